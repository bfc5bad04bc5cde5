package doctor

import (
	"slices"
	"strconv"
	"strings"

	"github.com/rlock-dev/rlock/internal/protocol"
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
	forSymfony
	forCluster

	lockerNeeds = forLocking | forSafety | forReplicas | forWaking | forHistory
)

// channels is the ACL rule for those on which waiters are woken.
const channels = "&rlock:*"

// A permission is a command that rlock uses, with arguments that write nothing.
type permission struct {
	probe string // KEY stands for a key that does not exist
	needs need
}

// permissions lists the commands of pkg/lock and of its scripts.
func permissions() []permission {
	return []permission{
		{"eval return 1 KEY", forLocking},
		{"evalsha 0000000000000000000000000000000000000000 1 KEY", forLocking},
		{"time", forLocking | forInspecting},
		{"exists KEY", forLocking},
		{"getrange KEY 0 0", forLocking | forInspecting},
		{"set KEY x xx", forLocking},
		{"del KEY", forLocking},
		{"pexpireat KEY 1", forLocking},
		{"hget KEY x", forLocking | forInspecting},
		{"hmget KEY x", forLocking},
		{"hgetall KEY", forLocking | forInspecting},
		{"hset KEY x x x", forLocking}, // fails for its odd argument, once it is allowed
		{"hdel KEY x", forLocking},
		{"zadd KEY xx 0 x", forLocking},
		{"zrem KEY x", forLocking},
		{"zrange KEY 0 0", forLocking | forSymfony},
		{"zrank KEY x", forLocking},

		{"info server", forSafety},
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

// name is the permission as an ACL rule spells it.
func (p permission) name() string {
	words := strings.Fields(p.probe)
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

// LockerACL returns the command that makes a user for run, acquire, extend, forget and release by token.
func (s Scope) LockerACL() string { return s.acl("locker", lockerNeeds, channels) }

// InspectorACL returns the command that makes a read-only user for status, inspect, list and history.
func (s Scope) InspectorACL() string { return s.acl("inspector", forInspecting|forSymfony) }

func (s Scope) acl(user string, needs need, extra ...string) string {
	// Keys go by prefix, and a pattern can hold no space.
	keys := "~" + strings.ReplaceAll(protocol.EscapeGlob(s.Prefix), " ", "?") + "*"
	if strings.ContainsAny(keys, `"'`) {
		keys = strconv.Quote(keys)
	}
	rules := slices.Concat([]string{"ACL SETUSER", user, "on >PASSWORD", keys, "resetchannels"}, extra)
	if s.Cluster {
		needs |= forCluster
	}
	rules = append(rules, rulesFor(permissions(), needs)...)
	if s.Database != 0 {
		rules = append(rules, "+select")
	}
	return strings.Join(rules, " ")
}
