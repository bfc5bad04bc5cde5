package lock

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/rlock-dev/rlock/internal/protocol"
	"github.com/rlock-dev/rlock/internal/store"
)

const (
	historyEvents = 100
	historyAge    = 7 * 24 * time.Hour
)

// EventKind says what an [Event] was.
type EventKind string

// The kinds of event.
const (
	EventHolding  EventKind = "holding"  // a grant that has not ended
	EventRun      EventKind = "run"      // work that ended under its lease, or could not be started
	EventReleased EventKind = "released" // a detached lock that was released in time
	EventLost     EventKind = "lost"     // a holder that was revoked, cut off or killed, or ran out of time
	EventForced   EventKind = "forced"   // someone took the lock away
	EventBusy     EventKind = "busy"     // calls that found it held
	EventSkipped  EventKind = "skipped"  // calls whose turn was taken
)

// Event is one line of a lock's history.
type Event struct {
	Kind EventKind `json:"event"`
	Name string    `json:"name"`
	// Time is when a grant began, or when the latest of Count calls was made.
	Time time.Time `json:"time"`
	// Caller is the holder, or the latest caller. It is nil for another client's key.
	*Caller
	Fence int64 `json:"fence,omitempty"`
	// Ended is zero if the holder never said.
	Ended    time.Time `json:"ended,omitzero"`
	ExitCode *int      `json:"exit_code,omitempty"` // of a run
	Count    int       `json:"count,omitempty"`     // of busy or skipped calls
	By       *Caller   `json:"by,omitempty"`        // who released or forced it from outside
	Why      string    `json:"why,omitempty"`       // it was lost
	Turn     time.Time `json:"turn,omitzero"`       // the start of its turn
	Once     string    `json:"once,omitempty"`      // or the key

	Origin string `json:"-"`
	// Told means that the owner of a detached lock has learnt of its loss, from [Client.Release].
	Told bool `json:"-"`
}

// Succeeded reports whether the event is work that came to a good end.
func (e Event) Succeeded() bool {
	return e.Kind == EventReleased || e.ExitCode != nil && *e.ExitCode == 0
}

// History returns a lock's last 100 events of the past week, oldest first.
// Only clients with [Config.History] leave any.
func (c *Client) History(ctx context.Context, name string) ([]Event, error) {
	state, err := c.readOne(ctx, name, store.Parts{History: true})
	if err != nil {
		return nil, err
	}
	return eventsOf(name, &state), nil
}

// Timeline returns the histories of the locks that match, as one, oldest first.
func (c *Client) Timeline(ctx context.Context, options ListOptions) ([]Event, error) {
	events := []Event{}
	err := c.each(ctx, options, protocol.TraceGlob, store.Parts{History: true}, func(name string, state *protocol.State) {
		events = append(events, eventsOf(name, state)...)
	})
	slices.SortStableFunc(events, func(a, b Event) int { return a.Time.Compare(b.Time) })
	return events, err
}

// eventsOf makes events of a lock's lines. A grant's end takes the place of its start.
func eventsOf(name string, state *protocol.State) []Event {
	events := []Event{}
	starts := map[string]int{} // by the id of the call that acquired
	for _, line := range state.History {
		event := *eventIn(name, state, line)
		at, started := -1, false
		if line.Entry != nil {
			at, started = starts[line.Entry.ID]
		}
		switch {
		case line.Kind == protocol.KindStart && line.Entry != nil:
			starts[line.Entry.ID] = len(events)
		case line.Kind == protocol.KindTold:
			if started {
				events[at].Told = true
			}
			continue
		case started && (!event.Ended.IsZero() || event.Kind == EventForced && line.Entry.Detached):
			events[at] = event
			continue
		}
		// A run's end, which has moved up, may have split a count in two.
		for i := len(events) - 1; event.Count > 0 && i >= 0 && events[i].Count > 0; i-- {
			if events[i].Kind == event.Kind {
				event.Count += events[i].Count
				events = slices.Delete(events, i, i+1)
			}
		}
		events = append(events, event)
	}
	events = slices.DeleteFunc(events, func(e Event) bool {
		stale := e.Kind != EventHolding && timeOf(state.Now).Sub(cmp.Or(e.Ended, e.Time)) > historyAge
		return stale || e.Kind == EventKind(protocol.KindUndone)
	})
	return events[max(0, len(events)-historyEvents):]
}

// eventIn returns nil for no line.
func eventIn(name string, state *protocol.State, line *protocol.Line) *Event {
	if line == nil {
		return nil
	}
	return new(eventOf(name, line, line.Entry != nil && state.Holds(line.Entry.ID)))
}

// eventOf reads one line. holding says whether its entry still holds the lock.
func eventOf(name string, line *protocol.Line, holding bool) Event {
	event := Event{Kind: EventKind(line.Kind), Name: name, Time: timeOf(line.Time), By: parseCaller(line.By)}
	e := line.Entry
	if e == nil {
		return event
	}
	event.Caller, event.Turn, event.Once, event.Origin = new(callerOf(e.Details)), timeOf(e.Turn), e.Once, e.Origin
	if line.Kind == protocol.KindBusy || line.Kind == protocol.KindSkipped {
		event.Count = int(line.Number)
		return event
	}
	event.Fence = e.Fence
	if line.Kind == protocol.KindEnd || line.Kind == protocol.KindLost || line.Kind == protocol.KindUndone {
		event.Time, event.Ended = timeOf(e.Since), timeOf(line.Time)
	}
	switch {
	case line.Kind == protocol.KindStart && holding:
		event.Kind = EventHolding
	case line.Kind == protocol.KindEnd && e.Detached && line.Number == 0:
		event.Kind = EventReleased
	case line.Kind == protocol.KindEnd:
		event.Kind, event.ExitCode = EventRun, new(int(line.Number))
	case line.Kind == protocol.KindLost && e.Detached && event.By != nil:
		event.Kind = EventForced
	case line.Kind == protocol.KindStart || line.Kind == protocol.KindLost:
		event.Kind, event.Why, event.By = EventLost, whyLost(e, event.By), nil
	}
	return event
}

func whyLost(e *protocol.Entry, by *Caller) string {
	switch {
	case by != nil:
		return revokedBy(by)
	case e.Why != "":
		return e.Why
	case e.Phase == protocol.PhaseRevoked:
		return "its key was deleted or overwritten"
	case e.Detached:
		return "its time ran out"
	}
	return "its holder died or was cut off"
}
