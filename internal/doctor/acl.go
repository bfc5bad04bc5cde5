package doctor

import (
	"slices"
	"strconv"
	"strings"
)

// A need is something that commands are allowed for.
type need int

const (
	forLocking need = 1 << iota
	forInspecting
	forSafety
	forReplicas
	forWaking
	forHistory
	forSpeed
	forCluster

	lockerNeeds = forLocking | forSafety | forReplicas | forWaking | forHistory | forSpeed
)

// A right is a command that rlock uses, with arguments that write nothing.
type right struct {
	probe string // KEY stands for a key that does not exist
	needs need
}

// rights lists the commands of pkg/lock and of its scripts.
func rights() []right {
	return []right{
		{"eval return 1 KEY", forLocking},
		{"evalsha 0000000000000000000000000000000000000000 1 KEY", forLocking},
		{"time", forLocking | forInspecting},
		{"exists KEY", forLocking},
		{"getrange KEY 0 0", forLocking | forInspecting},
		{"set KEY x xx", forLocking},
		{"del KEY", forLocking},
		{"getdel KEY", forLocking},
		{"pexpireat KEY 1", forLocking},
		{"hget KEY x", forLocking | forInspecting},
		{"hmget KEY x", forLocking},
		{"hgetall KEY", forLocking | forInspecting},
		{"hset KEY x x x", forLocking}, // fails for its odd argument, once it is allowed
		{"hdel KEY x", forLocking},
		{"zadd KEY xx 0 x", forLocking},
		{"zrem KEY x", forLocking},
		{"zrange KEY 0 0", forLocking},
		{"zrank KEY x", forLocking},

		{"info server", forSafety},
		{"lastsave", forSpeed},
		{"wait 0 1", forReplicas},
		{"subscribe rlock:doctor", forWaking},
		{"publish rlock:doctor x", forWaking},
		{"pubsub numsub rlock:doctor", forWaking},
		{"lpush KEY x", forHistory}, // but for this one, which try undoes
		{"ltrim KEY 0 0", forHistory},
		{"lrem KEY 0 x", forHistory},
		{"pexpire KEY 1", forHistory},
		{"lrange KEY 0 0", forHistory | forInspecting},

		{"type KEY", forInspecting},
		{"pttl KEY", forInspecting},
		{"scan 0 count 1", forInspecting},
		{"hlen KEY", forInspecting},
		{"hkeys KEY", forInspecting},
		{"hstrlen KEY x", forInspecting},

		{"cluster slots", forCluster},
		{"asking", forCluster},
	}
}

// name is the right as an ACL rule spells it.
func (r right) name() string {
	words := strings.Fields(r.probe)
	if words[0] == "cluster" || words[0] == "pubsub" {
		return words[0] + "|" + words[1]
	}
	return words[0]
}

// Scope is where a user is to work.
type Scope struct {
	Prefix   string
	Cluster  bool
	Database int
}

// LockerACL returns the command that makes a user for run, acquire, extend and release by token.
func (s Scope) LockerACL() string { return s.acl("locker", lockerNeeds, "&rlock:*") }

// InspectorACL returns the command that makes a read-only user for inspect, list and history.
func (s Scope) InspectorACL() string { return s.acl("inspector", forInspecting) }

func (s Scope) acl(user string, needs need, channels ...string) string {
	// Keys go by prefix, and a pattern can hold no space.
	keys := "~" + strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, ` `, `?`).Replace(s.Prefix) + "*"
	if strings.ContainsAny(keys, `"'`) {
		keys = strconv.Quote(keys)
	}
	rules := slices.Concat([]string{"ACL SETUSER", user, "on >PASSWORD", keys, "resetchannels"}, channels)
	if s.Cluster {
		needs |= forCluster
	}
	for _, r := range rights() {
		if r.needs&needs != 0 {
			rules = append(rules, "+"+r.name())
		}
	}
	if s.Database != 0 {
		rules = append(rules, "+select")
	}
	return strings.Join(rules, " ")
}
