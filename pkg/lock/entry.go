package lock

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// What a stored summary or history line starts with.
const (
	fullFormat  = "1"
	briefFormat = "2" // a summary that is the one holder's fence, terms and token
)

// entry is a holder or waiter as lua/entry.lua stores it. Times are in ms on Redis's clock.
type entry struct {
	text                        string // as stored
	status                      string
	deadline, renewed, since    int64
	fence                       int64 // a waiter's ticket
	slot, limit                 int64
	channel, flags, id, details string
}

// The statuses of an entry that we tell apart.
const (
	entryGranted = "granted" // handed over, and not yet confirmed by its owner
	entryRevoked = "revoked"
)

func parseEntry(text string) (entry, error) {
	r := record{rest: text}
	e := entry{text: text, status: r.word()}
	e.deadline, e.renewed, e.since, e.fence, e.slot = r.number(), r.number(), r.number(), r.number(), r.number()
	e.channel, e.limit = r.word(), r.number()
	r.number() // ttl
	r.number() // period
	e.flags, e.id, e.details = r.word(), r.word(), r.rest
	return e, r.err
}

// briefEntry returns the entry that a fence and terms stand for in the brief form.
func briefEntry(fence int64, terms string) string {
	r := record{rest: terms}
	r.word() // limit
	since, ttl := fence/1000, r.number()
	text := append(make([]byte, 0, 128), "held "...)
	for _, n := range []int64{since + ttl, since, since, fence} {
		text = append(strconv.AppendInt(text, n, 10), ' ')
	}
	return string(text) + "0 - " + terms
}

func (e entry) detached() bool { return strings.Contains(e.flags, flagDetached) }

func (e entry) caller() Caller {
	if c := parseCaller(e.details); c != nil {
		return *c
	}
	return Caller{Labels: map[string]string{}}
}

func (e entry) request(token string) Request {
	return Request{
		Token: token, Caller: e.caller(), Since: timeOf(e.since),
		Shared: e.limit == sharedLimit, Limit: int(max(e.limit, 0)), Detached: e.detached(),
	}
}

func (e entry) holder(token string) Holder {
	return Holder{
		Request: e.request(token), Fence: e.fence, Slot: int(e.slot),
		Renewed: timeOf(e.renewed), Expires: timeOf(e.deadline), Revoked: e.status == entryRevoked, id: e.id,
	}
}

func timeOf(millis int64) time.Time { return time.UnixMilli(millis).UTC() }

// record reads stored text field by field, and remembers the first fault.
type record struct {
	rest string
	err  error
}

func (r *record) word() string {
	var word string
	word, r.rest, _ = strings.Cut(r.rest, " ")
	return word
}

func (r *record) number() int64 {
	word := r.word()
	n, err := strconv.ParseInt(word, 10, 64)
	if err != nil && r.err == nil {
		r.err = fmt.Errorf("a stored record is damaged: %.20q is not a number", word)
	}
	return n
}

// version reads the format version and refuses any but the full one.
func (r *record) version() {
	if version := r.word(); version != fullFormat {
		r.err = formatError(version)
	}
}

func formatError(version string) error {
	return errorOf(ErrUnavailable, "the lock is stored in format %.20q, which this rlock does not know: upgrade rlock", version)
}
