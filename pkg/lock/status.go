package lock

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/rlock-dev/rlock/internal/protocol"
	"github.com/rlock-dev/rlock/internal/store"
)

// Status is a lock with a summary of its runs. The summary is kept for 35 days after the last run, or for three turns if that is longer.
type Status struct {
	Info
	LastRun     *Event   // the latest that is over; nil if none is known
	LastSuccess *Event   // nil if none is known
	Results     []Result // of the last 20 runs, oldest first
	// Overdue is when the turn at NextDue counts as missed; see [Turn.Overdue]. It is zero if no turn is expected.
	Overdue time.Time
}

// A Result is how a run ended.
type Result byte

// The results.
const (
	ResultSuccess Result = 's'
	ResultFailure Result = 'f'
	ResultLost    Result = 'l'
)

const maxResults = 20

// Status returns the locks that are in use or have run, by name. It only reads, with SCAN.
// Only clients with [Config.History] leave a record of their runs.
func (c *Client) Status(ctx context.Context, options ListOptions) ([]Status, error) {
	statuses := []Status{}
	add := func(s Status, state *protocol.State) {
		if inUse(state, options) || s.LastRun != nil || !s.NextDue.IsZero() {
			statuses = append(statuses, s)
		}
	}
	// A lock's keys are not read in one step, so a run that starts or ends in between can look dead
	// or stuck. Such locks are read again, as are those with no known success, this time with their history.
	var doubtful []string
	parts := store.Parts{Queue: true, Key: true, Runs: true}
	err := c.each(ctx, options, protocol.TraceGlob, parts, func(name string, state *protocol.State) {
		s := statusOf(name, state)
		died, vanished := s.LastRun != nil && s.LastRun.Ended.IsZero(), s.Stuck() && s.Foreign.Value == ""
		if died || vanished || s.LastSuccess == nil && s.Foreign == nil {
			doubtful = append(doubtful, name)
		} else {
			add(s, state)
		}
	})
	if err != nil {
		return nil, err
	}
	parts.History = true
	if err := c.read(ctx, doubtful, parts, func(i int, state *protocol.State) { add(statusOf(doubtful[i], state), state) }); err != nil {
		return nil, err
	}
	slices.SortFunc(statuses, func(a, b Status) int { return strings.Compare(a.Name, b.Name) })
	return statuses, nil
}

// Missed reports whether the turn at NextDue has had no run, and is overdue.
func (s Status) Missed() bool { return !s.Overdue.IsZero() && s.Now.After(s.Overdue) }

func statusOf(name string, state *protocol.State) Status {
	s := Status{
		Info: infoOf(name, state), Results: []Result(state.Runs.Results),
		LastRun: eventIn(name, state, state.Runs.Last), LastSuccess: eventIn(name, state, state.Runs.Success),
	}
	for _, event := range eventsOf(name, state) { // the history stands in for what the summary lacks, as in format 1
		if state.Runs.Last == nil && resultOf(event) != 0 {
			s.addRun(&event)
		} else if state.Runs.Success == nil && event.Succeeded() {
			s.LastSuccess = &event
		}
	}
	open := eventIn(name, state, state.Runs.Open)
	if open != nil && open.Kind == EventLost && (s.LastRun == nil || state.Runs.Last != nil) {
		s.addRun(open)
	}
	if state.LastTurn != nil && state.LastTurn.Entry != nil {
		s.Overdue = timeOf(state.LastTurn.Entry.Overdue)
	}
	return s
}

func (s *Status) addRun(run *Event) {
	s.LastRun, s.Results = run, append(s.Results[max(0, len(s.Results)+1-maxResults):], resultOf(*run))
	if run.Succeeded() {
		s.LastSuccess = run
	}
}

// resultOf returns 0 for an event that is not the end of a run.
func resultOf(e Event) Result {
	switch {
	case e.Succeeded():
		return ResultSuccess
	case e.Kind == EventRun:
		return ResultFailure
	case e.Kind == EventLost, e.Kind == EventForced && !e.Ended.IsZero(): // a forced run has a loss of its own, and a detached lock has not
		return ResultLost
	}
	return 0
}
