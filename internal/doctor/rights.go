package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"
	"github.com/redis/go-redis/v9"
)

// checkRights finds what the user may not do by trying it, since ACL commands are rarely allowed.
func (e *exam) checkRights(ctx context.Context) error {
	if e.isLocal() || e.info["role"] != "master" && len(e.info) > 0 {
		return nil
	}
	key, err := e.probeKey(ctx)
	if key == "" {
		return err
	}
	var denied []right
	var keyDenied bool
	var refusal error
	for _, r := range rights() {
		if r.needs == forCluster && !e.inCluster || r.name() == "lpush" && (refusal != nil || slices.ContainsFunc(denied, isDel)) {
			continue
		}
		switch err := e.try(ctx, r, key); {
		case !answered(err):
			return err
		case redis.IsPermissionError(err) && hasAny(err, "keys used", "access a key", "' key"):
			keyDenied, denied = true, append(denied, r)
		case redis.IsPermissionError(err) || hasAny(err, "unknown command"):
			denied = append(denied, r)
		case hasAny(err, "READONLY", "OOM ", "MISCONF", "NOREPLICAS", "CLUSTERDOWN"):
			refusal = err
		}
	}
	if refusal != nil {
		e.find("writes", Fail, "refused: "+refusal.Error(), "no new lock is granted until the server takes writes")
	}
	e.judgeRights(denied, keyDenied)
	return nil
}

func isDel(r right) bool { return r.name() == "del" }

// probeKey returns an unused key that this node serves, or "" if the prefix keeps all locks on another.
func (e *exam) probeKey(ctx context.Context) (string, error) {
	const tries = 500
	pipe := e.rdb.Pipeline()
	for range tries {
		pipe.Exists(ctx, e.config.Prefix+"rlock-doctor-"+uuid.NewString())
		if !e.inCluster {
			break
		}
	}
	commands, err := pipe.Exec(ctx)
	if !answered(err) {
		return "", err
	}
	for _, command := range commands {
		if !hasAny(command.Err(), "MOVED", "ASK ") {
			return fmt.Sprint(command.Args()[1]), nil
		}
	}
	if !e.inCluster {
		e.inCluster = true
		e.find("rights", Fail, "this is a Cluster, and the user may not ask for its slots", "to lock: "+e.scope().LockerACL())
	}
	return "", nil
}

func (e *exam) try(ctx context.Context, r right, key string) error {
	words := strings.Fields(r.probe)
	if r.name() == "subscribe" {
		subscription := e.rdb.Subscribe(ctx, words[1])
		defer subscription.Close()
		_, err := subscription.Receive(ctx)
		return err
	}
	var args []any
	for _, word := range words {
		args = append(args, strings.ReplaceAll(word, "KEY", key))
	}
	pipe := e.rdb.Pipeline()
	pipe.Do(ctx, args...)
	if r.name() == "lpush" {
		pipe.Del(ctx, key)
	}
	_, err := pipe.Exec(ctx)
	return err
}

func (e *exam) scope() Scope { return Scope{e.config.Prefix, e.inCluster, e.rdb.Options().DB} }

func (e *exam) judgeRights(denied []right, keyDenied bool) {
	if keyDenied {
		e.find("rights", Fail, fmt.Sprintf("this user may not write keys that start with %q", e.config.Prefix),
			"if it is confined to some keys, pass their start as --prefix", "to lock: "+e.scope().LockerACL())
		return
	}
	waitLevel := Warn
	if e.config.Replicas > 0 || e.config.Replicas == 0 && e.replicasOnline() > 0 {
		waitLevel = Fail
	}
	before := len(e.findings)
	for _, cost := range []struct {
		needs need
		level Level
		text  string
	}{
		{forLocking, Fail, "no lock can be taken"},
		{forCluster, Fail, "locks on other shards are out of reach"},
		{forSafety, Warn, "restarts, evictions and replicas go unnoticed, and each of them can let two jobs overlap"},
		{forReplicas, waitLevel, "no lock is granted while a replica must confirm it"},
		{forWaking, Warn, "waiters poll, and so take over more slowly"},
		{forSpeed, Warn, "locks cost the server more time"},
		{forHistory, Warn, "the history is incomplete"},
		{forInspecting, Warn, "inspect, list, history and release --force may be refused"},
	} {
		var names []string
		for _, r := range denied {
			if r.needs&cost.needs != 0 {
				names = append(names, "+"+r.name())
			}
		}
		if len(names) == 0 {
			continue
		}
		advice := "allow them with ACL SETUSER"
		if cost.needs == forWaking {
			advice += ", and the channels &rlock:*"
		}
		e.find("rights", cost.level, "without "+strings.Join(names, " ")+", "+cost.text, advice)
	}
	if len(e.findings) == before {
		e.find("rights", OK, "all that rlock uses is allowed")
		return
	}
	last := &e.findings[len(e.findings)-1]
	last.Advice = append(last.Advice, "to lock: "+e.scope().LockerACL(), "to inspect: "+e.scope().InspectorACL())
}
