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
	var unsummarised []string
	err := c.each(ctx, options, protocol.TraceGlob, store.Parts{Queue: true, Key: true, Runs: true}, func(name string, state *protocol.State) {
		if s := statusOf(name, state); inUse(state, options) || s.LastRun != nil || !s.NextDue.IsZero() {
			statuses = append(statuses, s)
		}
		if state.Runs.Last == nil && state.Foreign == nil {
			unsummarised = append(unsummarised, name)
		}
	})
	if err != nil {
		return nil, err
	}
	// A history can stand in for a summary that is missing, as with format 1.
	sorted := len(statuses)
	err = c.read(ctx, unsummarised, store.Parts{History: true}, func(i int, state *protocol.State) {
		name := unsummarised[i]
		at, listed := slices.BinarySearchFunc(statuses[:sorted], name, compareName)
		runs := slices.DeleteFunc(eventsOf(name, state), func(e Event) bool { return resultOf(e) == 0 })
		if !listed && len(runs) > 0 {
			at, statuses = len(statuses), append(statuses, statusOf(name, state))
		}
		for j := range runs {
			if j == 0 {
				statuses[at].Results = nil
			}
			statuses[at].addRun(&runs[j])
		}
	})
	slices.SortFunc(statuses, func(a, b Status) int { return compareName(a, b.Name) })
	return statuses, err
}

func compareName(s Status, name string) int { return strings.Compare(s.Name, name) }

func statusOf(name string, state *protocol.State) Status {
	s := Status{
		Info: infoOf(name, state), Results: []Result(state.Runs.Results),
		LastRun: eventIn(name, state, state.Runs.Last), LastSuccess: eventIn(name, state, state.Runs.Success),
	}
	if open := eventIn(name, state, state.Runs.Open); open != nil && open.Kind == EventLost {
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
	case e.Kind == EventLost:
		return ResultLost
	}
	return 0
}
