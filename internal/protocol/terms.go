package protocol

import (
	"crypto/sha256"
	"encoding/hex"
	"net/url"
	"strconv"
	"strings"
)

// SharedLimit as [Terms.Limit] lets any number of readers in.
const SharedLimit = -1

// Terms are what a caller asked for, and what scripts have noted about it since.
// They are stored as name=value. A zero value is left out, and an unknown name is skipped.
type Terms struct {
	ID       string // of the call that made the entry
	TTL      int64
	Limit    int64  // 0 for an exclusive lock, SharedLimit, or the size of a pool
	Pool     string // the names of a pool's slots, between commas
	Detached bool
	Unit     int64 // of a deadline lock's value, in ms

	Priority  int64
	Supersede bool
	Ticket    int64 // the order among waiters of one priority
	Behind    int64 // callers of the same client that wait behind this entry

	Once          string // the key of a turn
	Turn, TurnEnd int64  // or its time, and that of the next
	Zone          int64  // the caller's offset from UTC at Turn
	Overdue       int64  // when the next turn counts as missed
	Retry, Again  bool

	History bool
	Keep    int64  // for how long the turn and the summary of runs are kept
	Owner   string // the [Digest] of the token, by which the history knows it
	Origin  string
	Why     string // it was lost

	Step      string // the id of the call that is attached
	StepUntil int64
	Keeper    bool
	Failed    int64  // the exit code of the first step that did
	Released  bool   // it was revoked by its owner's release
	Survivors string // pids, between commas
}

// A term says where one name's value is kept. Exactly one of the pointers is set.
type term struct {
	name   string
	text   *string
	number *int64
	flag   *bool
}

// all lists the terms. The scripts' shortcuts count on id and ttl coming first.
func (t *Terms) all() [28]term {
	return [...]term{
		{name: "id", text: &t.ID},
		{name: "ttl", number: &t.TTL},
		{name: "limit", number: &t.Limit},
		{name: "pool", text: &t.Pool},
		{name: "detached", flag: &t.Detached},
		{name: "unit", number: &t.Unit},
		{name: "priority", number: &t.Priority},
		{name: "supersede", flag: &t.Supersede},
		{name: "ticket", number: &t.Ticket},
		{name: "behind", number: &t.Behind},
		{name: "once", text: &t.Once},
		{name: "turn", number: &t.Turn},
		{name: "turn_end", number: &t.TurnEnd},
		{name: "zone", number: &t.Zone},
		{name: "overdue", number: &t.Overdue},
		{name: "retry", flag: &t.Retry},
		{name: "again", flag: &t.Again},
		{name: "history", flag: &t.History},
		{name: "keep", number: &t.Keep},
		{name: "owner", text: &t.Owner},
		{name: "origin", text: &t.Origin},
		{name: "why", text: &t.Why},
		{name: "step", text: &t.Step},
		{name: "step_until", number: &t.StepUntil},
		{name: "keeper", flag: &t.Keeper},
		{name: "failed", number: &t.Failed},
		{name: "released", flag: &t.Released},
		{name: "survivors", text: &t.Survivors},
	}
}

// String returns the stored form, in which each term ends with a space. Escaping keeps spaces and braces out of values.
func (t *Terms) String() string {
	text := make([]byte, 0, 128)
	for _, term := range t.all() {
		var value string
		switch {
		case term.text != nil && *term.text != "":
			value = url.QueryEscape(*term.text)
		case term.number != nil && *term.number != 0:
			value = strconv.FormatInt(*term.number, 10)
		case term.flag != nil && *term.flag:
			value = "1"
		default:
			continue
		}
		text = append(append(append(append(text, term.name...), '='), value...), ' ')
	}
	return string(text)
}

func (r *reader) terms(text string) (t Terms) {
	if !strings.HasPrefix(text, "id=") {
		return r.format1Terms(text)
	}
	all := t.all()
	for word := range strings.FieldsSeq(text) {
		name, value, _ := strings.Cut(word, "=")
		for i := range all {
			switch term := &all[i]; {
			case term.name != name:
				continue
			case term.text != nil:
				*term.text = unescape(value)
			case term.number != nil:
				*term.number = r.parse(value)
			default:
				*term.flag = true
			}
			break
		}
	}
	return t
}

func unescape(value string) string {
	if text, err := url.QueryUnescape(value); err == nil {
		return text
	}
	return value
}

// HasTurn reports whether the caller named a turn, by key or by time.
func (t *Terms) HasTurn() bool { return t.Once != "" || t.Turn != 0 }

// shortcut returns the argument that lets a script take its shortcut, if the call allows it and the terms are plain.
func (t *Terms) shortcut(allowed bool) string {
	switch {
	case !allowed || t.Limit != 0 || t.Unit != 0 || t.Supersede || t.HasTurn():
		return ""
	case t.History:
		return "recorded"
	}
	return "unrecorded"
}

// Digest stands for a token in records that outlast its lock.
func Digest(token string) string {
	sum := sha256.Sum256([]byte(token))
	return hex.EncodeToString(sum[:8])
}
