package protocol

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// NoChannel marks an entry whose client polls.
const NoChannel = "-"

// A Phase is where an entry stands.
type Phase string

// The phases.
const (
	PhaseWaiting Phase = "waiting"
	PhaseGranted Phase = "granted" // handed over, and not yet confirmed by its owner
	PhaseHeld    Phase = "held"
	PhaseRevoked Phase = "revoked" // its work is being stopped
)

// An Entry is a holder or a waiter, as lua/entry.lua stores it.
type Entry struct {
	Token                    string // kept beside the entry, and so not always known
	Phase                    Phase
	Deadline, Renewed, Since int64
	Fence, Slot              int64
	Channel                  string
	Terms
	Details string // JSON that describes the caller

	storedTerms string // with any that this release does not know
}

// ParseEntry reads an entry of any format.
func ParseEntry(text string) (*Entry, error) {
	r := reader{rest: text}
	e := &Entry{Phase: Phase(r.word())}
	e.Deadline, e.Renewed, e.Since, e.Fence, e.Slot = r.number(), r.number(), r.number(), r.number(), r.number()
	e.Channel = r.word()
	end := strings.IndexByte(r.rest, '{')
	if end < 0 {
		end = len(r.rest)
	}
	e.storedTerms, e.Details = r.rest[:end], r.rest[end:]
	e.Terms = r.terms(e.storedTerms)
	return e, r.err
}

// String returns the stored form.
func (e *Entry) String() string {
	terms := e.storedTerms
	if terms == "" {
		terms = e.Terms.String()
	}
	return fmt.Sprintf("%s %d %d %d %d %d %s %s%s",
		e.Phase, e.Deadline, e.Renewed, e.Since, e.Fence, e.Slot, cmp.Or(e.Channel, NoChannel), terms, e.Details)
}

// freshGrant returns the entry of a holder that got a free lock at the time of its fence.
func freshGrant(fence int64, terms Terms, details string) *Entry {
	now := fence / 1000
	return &Entry{
		Phase: PhaseHeld, Deadline: now + terms.TTL, Renewed: now, Since: now, Fence: fence, Channel: NoChannel,
		Terms: terms, Details: details,
	}
}

// A reader takes stored text apart word by word, and remembers the first fault.
type reader struct {
	rest string
	err  error
}

func (r *reader) word() string {
	var word string
	word, r.rest, _ = strings.Cut(r.rest, " ")
	return word
}

func (r *reader) number() int64 { return r.parse(r.word()) }

func (r *reader) parse(word string) int64 {
	n, err := strconv.ParseInt(word, 10, 64)
	if err != nil && r.err == nil {
		r.err = fmt.Errorf("a stored record is damaged: %.20q is not a number", word)
	}
	return n
}
