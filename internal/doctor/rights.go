package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/rlock-dev/rlock/internal/fault"
)

// checkRights finds what the user may not do by trying it, since ACL commands are rarely allowed.
func (c *checker) checkRights(ctx context.Context) error {
	if c.isLocal() || c.Unsafe() && c.info.Role != "master" {
		return nil
	}
	var denied []permission
	var keyDenied, refusesWrites bool
	for _, p := range permissions() {
		mustNotWrite := refusesWrites || slices.ContainsFunc(denied, func(p permission) bool { return p.name() == "del" })
		if p.needs == forCluster && !c.inCluster || p.name() == "lpush" && mustNotWrite {
			continue
		}
		err := c.try(ctx, p)
		if !answered(err) {
			return err
		}
		switch fault.CauseOf(err) {
		case fault.KeyDenied:
			keyDenied, denied = true, append(denied, p)
		case fault.Denied:
			denied = append(denied, p)
		case fault.Redirected:
			c.inCluster = true
		case fault.ReadOnly, fault.Full, fault.CannotSave, fault.Unready: // the trial lock reports these
			refusesWrites = true
		}
	}
	if keyDenied {
		c.cannotLock = true
		c.find("rights", Fail, fmt.Sprintf("this user may not write keys that start with %q", c.Config.Prefix),
			"if it is confined to some keys, pass their start as --prefix", "to lock: "+c.scope().LockerACL())
	} else {
		c.explainDenied(denied)
	}
	return nil
}

func (c *checker) try(ctx context.Context, p permission) error {
	words := strings.Fields(p.probe)
	if p.name() == "subscribe" {
		subscription := c.rdb.Subscribe(ctx, words[1])
		defer subscription.Close()
		_, err := subscription.Receive(ctx)
		return err
	}
	var args []any
	for _, word := range words {
		args = append(args, strings.ReplaceAll(word, "KEY", c.key))
	}
	pipe := c.rdb.Pipeline()
	pipe.Do(ctx, args...)
	if p.name() == "lpush" {
		pipe.Del(ctx, c.key)
	}
	_, err := pipe.Exec(ctx)
	return err
}

func (c *checker) scope() Scope { return Scope{c.Config.Prefix, c.inCluster, c.rdb.Options().DB} }

// rulesFor returns the ACL rules that would allow those of the permissions that serve a need.
func rulesFor(permissions []permission, needs need) (rules []string) {
	for _, p := range permissions {
		if p.needs&needs != 0 {
			rules = append(rules, "+"+p.name())
		}
	}
	return rules
}

// explainDenied says what each missing permission costs.
func (c *checker) explainDenied(denied []permission) {
	if len(denied) == 0 {
		c.find("rights", OK, "all that rlock uses is allowed")
		return
	}
	c.cannotLock = c.cannotLock || len(rulesFor(denied, forLocking)) > 0
	if slices.Contains(rulesFor(denied, forLocking), "+set") && len(rulesFor(denied, forInspecting)) == 0 {
		c.find("rights", Fail, "this user is read-only: status, inspect, list and history work, but no lock can be taken",
			"that is enough for monitoring; run rlock doctor as the user that jobs run as", "to lock: "+c.scope().LockerACL())
		denied = slices.DeleteFunc(denied, func(p permission) bool { return p.needs&(forSymfony|forCluster) == 0 })
		c.explainCosts(denied, forSymfony|forCluster)
		return
	}
	c.explainCosts(denied, ^need(0))
	last := &c.Findings[len(c.Findings)-1]
	last.Advice = append(last.Advice, "to lock: "+c.scope().LockerACL(), "to inspect: "+c.scope().InspectorACL())
}

func (c *checker) explainCosts(denied []permission, relevant need) {
	waitLevel := Warn
	if c.Config.Replicas > 0 || c.Config.Replicas == 0 && len(c.info.Replicas) > 0 {
		waitLevel = Fail
	}
	for _, cost := range []struct {
		needs need
		level Level
		text  string
	}{
		{forLocking, Fail, "no lock can be taken"},
		{forCluster, Fail, "locks on other shards are out of reach"},
		{forSafety, Warn, "replicas and an allkeys-* policy go unnoticed, and either can let two jobs overlap"},
		{forReplicas, waitLevel, "no lock is granted where there is a replica"},
		{forWaking, Warn, "waiters poll, and so take over more slowly"},
		{forHistory, Warn, "history and status are incomplete"},
		{forInspecting, Warn, "status, inspect, list, history and release --force may be refused"},
		{forSymfony, Warn, "a Symfony lock is shown as an application's data"},
	} {
		rules := strings.Join(rulesFor(denied, cost.needs&relevant), " ")
		if rules == "" {
			continue
		}
		advice := "if the server has these commands, add to the user's ACL: " + rules
		if cost.needs == forWaking {
			advice += " " + channels
		}
		c.find("rights", cost.level, "without "+rules+", "+cost.text, advice)
	}
}
