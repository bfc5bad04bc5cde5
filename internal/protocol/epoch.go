package protocol

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// An Epoch is a stretch of time in which a server has forgotten nothing, as far as rlock can tell.
// Its marker is one key with no expiry in each database or Cluster node. Whoever finds the marker
// missing, from another process or dated in the future begins a new epoch.
type Epoch struct {
	Since int64 // 0 if there is no marker
	// Opens is when grants begin to count. Until then, the holders of an earlier epoch reclaim their locks.
	Opens    int64
	RunID    string   // "" if the server does not say
	Replicas []string // the addresses of those that the server is expected to have
	Short    int64    // since when it has had fewer, or 0
}

// EpochKey returns the nth key that can hold the marker. A Cluster node uses the first that is in one of its slots.
// No lock can have this name.
func EpochKey(prefix string, n int) string {
	return prefix + CompanionMark + strconv.Itoa(n) + kindMark + "epoch"
}

// EpochScript returns the script that reads and writes a marker.
//
// A restart empties the server's script cache. Each marker has a script of its own, and whoever
// loads it checks that marker. So a client that finds the script cached can skip INFO, or lack it.
func EpochScript(db int, key string) *Script {
	return scriptOf(Keeps, "epoch", fmt.Sprintf("-- %d %s\n", db, Digest(key)))
}

// ParseEpoch reads a marker. A damaged one counts as missing.
func ParseEpoch(text string) Epoch {
	r := reader{rest: text}
	version := r.word()
	e := Epoch{Since: r.number(), Opens: r.number(), RunID: strings.TrimPrefix(r.word(), "-"), Short: r.number()}
	if replicas := r.word(); replicas != "-" {
		e.Replicas = strings.Split(replicas, ",")
	}
	if version != "3" || r.err != nil {
		return Epoch{}
	}
	return e
}

// An EpochUpdate is the arguments of lua/epoch.lua.
type EpochUpdate struct {
	RunID  string
	Forgot bool          // begin a new epoch whatever the marker says
	Window time.Duration // from the start of a new epoch until it opens
	Stay   bool          // an epoch that has yet to open stays closed for another Window
	Known  int64         // change nothing if this is the marker's Since

	SetReplicas bool
	Replicas    []string
	Short       bool
}

// Args returns the script's arguments.
func (u EpochUpdate) Args() []any {
	var replicas string
	if u.SetReplicas {
		replicas = cmp.Or(strings.Join(u.Replicas, ","), "-")
	}
	return []any{cmp.Or(u.RunID, "-"), u.Forgot, u.Window.Milliseconds(), u.Stay, replicas, u.Short, u.Known}
}
