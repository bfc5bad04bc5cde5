package lock

import (
	"errors"
	"time"

	"github.com/rlock-dev/rlock/internal/clock"
)

// status is the first word of a script's reply.
type status string

const (
	statusHeld        status = "held"
	statusWaiting     status = "waiting"
	statusBusy        status = "busy"
	statusSkipped     status = "skipped"
	statusStarting    status = "starting"
	statusEvicting    status = "evicting"
	statusLimit       status = "limit"  // the pool has another size
	statusReused      status = "reused" // the token holds another kind of lock
	statusNested      status = "nested"
	statusReleased    status = "released"
	statusRevoking    status = "revoking"
	statusRevoked     status = "revoked"
	statusOverwritten status = "overwritten" // revoked, and another client is already in
	statusLapsed      status = "lapsed"      // missing, but due to have run out
	statusMissing     status = "missing"
)

// reply is what a script answered.
type reply struct {
	status   status
	runID    string // "" if unknown
	replicas int    // online; -1 if not counted
	policy   string // of a server that may evict locks
	mode     string // such as "cluster"; "" if unknown
	lastSave int64  // what LASTSAVE says until the server saves or restarts; 0 if that proves nothing
	entry    entry  // the caller's own

	note                string // who revoked
	poolSize            int
	holders, place      int
	oldest, oldestToken string
	oldestAge           time.Duration
	leaseEnds           time.Duration // negative if no lease stands in the way

	sent clock.Time // every deadline counts from here
	acks int        // replicas that confirmed
}

var errBadReply = errors.New("the reply is not one that rlock's scripts give")

// parseReply reads what a script returned. The shortcuts leave out all that they can.
func parseReply(result any) (reply, error) {
	switch result := result.(type) {
	case int64:
		return reply{status: statusHeld, replicas: -1, entry: entry{fence: result}}, nil
	case string:
		return reply{status: status(result)}, nil
	case []any:
		return parseFullReply(result)
	}
	return reply{}, errBadReply
}

func parseFullReply(values []any) (reply, error) {
	text := func(i int) string { return element[string](values, i) }
	number := func(i int) int { return int(element[int64](values, i)) }
	millis := func(i int) time.Duration { return time.Duration(element[int64](values, i)) * time.Millisecond }

	r := reply{status: status(text(0)), runID: text(2), replicas: number(3), policy: text(4), mode: text(5), lastSave: element[int64](values, 6)}
	switch r.status {
	case "":
		return r, errBadReply
	case statusRevoked, statusOverwritten:
		r.note = text(7)
	case statusLimit:
		r.poolSize = number(7)
	case statusBusy, statusWaiting, statusMissing:
		r.holders, r.place, r.leaseEnds = number(7), number(8), millis(9)
		r.oldest, r.oldestToken, r.oldestAge = text(10), text(11), millis(12)
	}
	var err error
	if own := text(1); own != "" {
		r.entry, err = parseEntry(own)
	}
	return r, err
}

// element returns the zero value for a detail that a script left out.
func element[T string | int64](values []any, i int) (value T) {
	if i < len(values) {
		value, _ = values[i].(T)
	}
	return value
}

// complete fills in the entry of a grant that came by the shortcut.
func (r *reply) complete(terms string) (err error) {
	if r.status == statusHeld && r.entry.text == "" {
		r.entry, err = parseEntry(briefEntry(r.entry.fence, terms))
	}
	return err
}

// holds reports whether the caller has a place among the holders.
func (r reply) holds() bool { return r.status == statusHeld || r.status == statusRevoked }

func (r reply) queue() Queue {
	q := Queue{Holders: r.holders, Place: r.place}
	if e, err := parseEntry(r.oldest); err == nil {
		holder := e.holder(r.oldestToken)
		q.Holder, q.HeldFor = &holder, r.oldestAge
	}
	return q
}
