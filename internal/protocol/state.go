package protocol

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/rlock-dev/rlock/internal/fault"
)

// A State is all that is known of a lock at one moment.
type State struct {
	Now     int64
	Holders []*Entry // oldest first
	Waiters []*Entry // next first
	Value   string   // that the lock's key should have
	Foreign *Foreign

	LastTurn *Line // a start, if that turn is under way or its holder has died
	NextDue  int64
	Runs     Runs
	History  []*Line // oldest first
}

// Stored is the content of a lock's companion keys, or of those that were read.
type Stored struct {
	State, Waiters, Runs map[string]string
	History              []string
}

// Parse returns the state at the given time. Entries whose time is up are left out.
func (s Stored) Parse(now int64) (state State, err error) {
	state.Now = now
	line := func(text string) *Line {
		line, failure := ParseLine(text)
		err = cmp.Or(err, failure)
		return line
	}
	if err := errors.Join(state.readSummary(s.State["lock"]), state.readEntries(s)); err != nil {
		return state, err
	}
	if marker, ok := s.State["once"]; ok {
		state.NextDue, err = periodEnd(marker)
	}
	state.readTurn(line(s.State["turn"]))
	expired := func(e *Entry) bool { return e.Deadline < now }
	state.Holders, state.Waiters = slices.DeleteFunc(state.Holders, expired), slices.DeleteFunc(state.Waiters, expired)

	state.Runs = Runs{Open: line(s.Runs["open"]), Last: line(s.Runs["last"]), Success: line(s.Runs["success"]), Results: s.Runs["results"]}
	for _, text := range slices.Backward(s.History) {
		if line := line(text); line != nil {
			state.History = append(state.History, line)
		}
	}
	return state, err
}

// readSummary skips the counts and bounds, which only the scripts need.
func (state *State) readSummary(summary string) error {
	r := reader{rest: summary}
	var skipped int
	switch version := r.word(); {
	case summary == "":
	case version == "1":
		skipped = 8
	case version == "2":
		holder := r.briefHolder()
		state.Holders, state.Value = []*Entry{holder}, holder.Token
		return r.err
	case version == "3":
		skipped = 13
	default:
		return fault.Format(version)
	}
	for range skipped {
		r.word()
	}
	state.Value = r.rest
	return nil
}

func (state *State) readEntries(s Stored) (err error) {
	entry := func(token, text string) *Entry {
		e, failure := ParseEntry(text)
		e.Token, err = token, cmp.Or(err, failure)
		return e
	}
	for field, text := range s.State {
		if token, ok := strings.CutPrefix(field, "h:"); ok {
			state.Holders = append(state.Holders, entry(token, text))
		}
	}
	for token, text := range s.Waiters {
		state.Waiters = append(state.Waiters, entry(token, text))
	}
	slices.SortFunc(state.Holders, func(a, b *Entry) int { return cmp.Compare(a.Fence, b.Fence) })
	slices.SortFunc(state.Waiters, func(a, b *Entry) int { // format 1 has the ticket in place of the fence
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Ticket, b.Ticket), cmp.Compare(a.Fence, b.Fence))
	})
	return err
}

// readTurn needs the holders whose time is up too: no script may have noticed their end yet.
func (state *State) readTurn(ended *Line) {
	state.LastTurn = ended
	for _, e := range state.Holders {
		if e.HasTurn() {
			state.LastTurn = &Line{Kind: KindStart, Time: e.Since, Entry: e}
		}
	}
	if state.LastTurn != nil && state.LastTurn.Entry != nil {
		state.NextDue = state.LastTurn.Entry.TurnEnd
	}
}

// Holds reports whether the call with this id is among the holders.
func (state *State) Holds(id string) bool {
	return slices.ContainsFunc(state.Holders, func(e *Entry) bool { return e.ID == id })
}
