package protocol

import (
	"errors"
	"strings"
	"time"
)

// A Status is the first word of a script's reply.
type Status string

// The statuses.
const (
	Held        Status = "held"
	Waiting     Status = "waiting"
	Busy        Status = "busy"
	Skipped     Status = "skipped"   // the turn is taken
	Dismissed   Status = "dismissed" // the waiter was sent away
	Skewed      Status = "skewed"    // the caller's clock is too far off to name a turn
	Data        Status = "data"      // the key is no lock
	OtherPool   Status = "limit"     // the pool has another size, or other names
	Reused      Status = "reused"    // the token holds another kind of lock
	Nested      Status = "nested"
	Released    Status = "released"
	Revoking    Status = "revoking"
	Revoked     Status = "revoked"
	Overwritten Status = "overwritten" // revoked, and another client is already in
	Lapsed      Status = "lapsed"      // the token held the lock once
	Missing     Status = "missing"
	Pong        Status = "pong"
)

// A Reply is what a script answered.
type Reply struct {
	Status Status
	Now    int64  // 0 from the shortcut of a release
	Entry  *Entry // the caller's own, or the one that is Revoking

	By         string // JSON that describes who revoked or dismissed the caller
	Superseded bool
	Run        *Line // that has the turn, if known

	Limit int // of the OtherPool
	Pool  string

	Holders, Place int
	LeaseEnds      time.Duration // negative if no lease stands in the way

	oldest, oldestToken string
}

// ErrBadReply means that something other than our scripts has answered.
var ErrBadReply = errors.New("the reply is not one that rlock's scripts give")

// ParseReply reads what op's script returned. The shortcuts leave out all that they can.
func ParseReply(op Op, result any) (Reply, error) {
	switch result := result.(type) {
	case int64:
		if acquire, ok := op.(Acquire); ok {
			e := freshGrant(result, acquire.Terms, acquire.Details)
			return Reply{Status: Held, Now: e.Since, Entry: e}, nil
		}
	case string:
		return Reply{Status: Status(result)}, nil
	case []any:
		return parseFullReply(result)
	}
	return Reply{}, ErrBadReply
}

func parseFullReply(values []any) (r Reply, err error) {
	text := func(i int) string { return element[string](values, i) }
	number := func(i int) int { return int(element[int64](values, i)) }

	r = Reply{Status: Status(text(0)), Now: element[int64](values, 1)}
	switch r.Status {
	case "":
		return r, ErrBadReply
	case Revoked, Overwritten:
		r.By = text(3)
	case Dismissed:
		how, by, _ := strings.Cut(text(3), " ")
		r.Superseded, r.By = how == "superseded", by
	case Skipped:
		r.Run, err = ParseLine(text(3))
	case OtherPool:
		r.Limit, r.Pool = number(3), unescape(strings.TrimPrefix(text(4), "-"))
	case Busy, Waiting:
		r.Holders, r.Place, r.LeaseEnds = number(3), number(4), time.Duration(element[int64](values, 5))*time.Millisecond
		r.oldest, r.oldestToken = text(6), text(7)
	}
	if own := text(2); own != "" {
		r.Entry, err = ParseEntry(own)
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

// Holds reports whether the caller has a place among the holders.
func (r *Reply) Holds() bool { return r.Status == Held || r.Status == Revoked }

// Oldest returns the oldest holder of a busy lock, or nil. It is parsed on demand, since most waits end before anyone asks.
func (r *Reply) Oldest() *Entry {
	e, err := ParseEntry(r.oldest)
	if err != nil {
		return nil
	}
	e.Token = r.oldestToken
	return e
}

// OldestToken returns the token of [Reply.Oldest], or "".
func (r *Reply) OldestToken() string { return r.oldestToken }
