package protocol

import "strings"

// A companion key is NAME:rlock{NAME}:kind. It starts with the lock's key, so an ACL on a
// prefix covers it, and its first hash tag is NAME or NAME's own, so it shares the slot.
const (
	CompanionMark = ":rlock{"
	kindMark      = "}:"
)

// Globs for SCAN that follow a prefix. No receipt matches them, since a receipt's kind starts with a hex digit.
const (
	StateGlob = "*}:state"
	TraceGlob = "*}:[shr]*" // state, history and runs
)

// Keys names the Redis keys of one lock.
type Keys struct {
	Lock, State, Queue, Waiters, History, Runs string
	base                                       string
}

// KeysOf returns the keys of the lock whose own key this is.
func KeysOf(key string) Keys {
	base := key + CompanionMark + key + kindMark
	return Keys{
		Lock: key, base: base,
		State: base + "state", Queue: base + "queue", Waiters: base + "waiters", History: base + "history", Runs: base + "runs",
	}
}

// with returns the keys of a script, in the order of lua/common.lua. The last is the receipt of call id.
func (k *Keys) with(id string) []string {
	return []string{k.Lock, k.State, k.Queue, k.Waiters, k.History, k.Runs, k.base + id}
}

// SplitKey returns the lock's key that a companion belongs to, and its kind. Any other key is returned as it is, with no kind.
func SplitKey(key string) (lock, kind string) {
	lock, rest, _ := strings.Cut(key, CompanionMark)
	if kind, ok := strings.CutPrefix(rest, lock+kindMark); ok {
		return lock, kind
	}
	return key, ""
}

// EscapeGlob returns a Redis glob that matches only text.
func EscapeGlob(text string) string {
	return strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`).Replace(text)
}
