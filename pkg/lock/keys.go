package lock

import (
	"strings"
	"unicode"
)

// A companion key is NAME:rlock{NAME}:kind. It starts with the lock's key, so an ACL on a
// prefix covers it, and its first hash tag is NAME or NAME's own, so it shares the slot.
const (
	companionMark = ":rlock{"
	stateKind     = "}:state"
)

// keys names the Redis keys of one lock.
type keys struct {
	lock, state, queue, waiters, history string
	base                                 string
}

func keysOf(key string) keys {
	base := key + companionMark + key
	return keys{
		lock: key, base: base,
		state: base + stateKind, queue: base + "}:queue", waiters: base + "}:waiters", history: base + "}:history",
	}
}

// all returns the keys of a script, in the order of lua/common.lua. The last is the receipt of call id.
func (k keys) all(id string) []string {
	return []string{k.lock, k.state, k.queue, k.waiters, k.history, k.base + "}:" + id}
}

// lockOfState returns the key of the lock whose state is kept at the given one.
func lockOfState(state string) (key string, ok bool) {
	key = state[:max(0, len(state)-len(companionMark)-len(stateKind))/2]
	return key, keysOf(key).state == state
}

func checkName(name string) error {
	switch {
	case name == "":
		return errorOf(ErrInvalid, "the lock name is empty")
	case len(name) > MaxNameBytes:
		return checkLength("lock name", len(name), MaxNameBytes)
	case strings.ContainsFunc(name, unicode.IsControl):
		return errorOf(ErrInvalid, "the lock name %q has control characters", name)
	case strings.Contains(name, companionMark):
		return errorOf(ErrInvalid, "the lock name %q contains %q, which marks rlock's own keys", name, companionMark)
	}
	return nil
}
