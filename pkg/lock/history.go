package lock

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"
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
	EventRun      EventKind = "run"      // work that ended under its lease
	EventReleased EventKind = "released" // a detached lock that was released in time
	EventLost     EventKind = "lost"     // a holder that was revoked, cut off or killed, or ran out of time
	EventForced   EventKind = "forced"   // someone took the lock away
	EventBusy     EventKind = "busy"     // calls that found it held
	EventSkipped  EventKind = "skipped"  // calls that were not due
)

// Event is one line of a lock's history.
type Event struct {
	Kind EventKind `json:"event"`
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
}

// History returns a lock's last 100 events of the past week, oldest first.
// Only clients with [Config.History] leave any.
func (c *Client) History(ctx context.Context, name string) ([]Event, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	k := c.keys(name)
	histories, err := gather(ctx, c.servers, func(ctx context.Context, s *server) (events []Event, err error) {
		err = s.read(ctx, func(ctx context.Context) error {
			pipe := s.reader().Pipeline()
			lines, fields := pipe.LRange(ctx, k.history, 0, -1), pipe.HGetAll(ctx, k.state)
			now, err := readAll(ctx, pipe)
			if err != nil {
				return err
			}
			state, err := parseState(fields.Val(), now)
			if err == nil {
				events, err = parseHistory(lines.Val(), state.holders, now)
			}
			return err
		})
		return events, err
	})
	if err != nil {
		return nil, err
	}
	// Of a quorum's servers, the one that has seen the most has missed the least.
	events := slices.MaxFunc(histories, func(a, b []Event) int { return cmp.Compare(len(a), len(b)) })
	for i := range events {
		events[i].Fence = c.withoutQuorumFence(Holder{Fence: events[i].Fence}).Fence
	}
	return events, nil
}

// historyLine is what lua/history.lua records.
type historyLine struct {
	kind       string
	at, number int64
	entry      entry // zero for another client's key
	by         *Caller
}

func parseHistoryLine(text string) (line historyLine, err error) {
	text, note, _ := strings.Cut(text, "\n")
	r := record{rest: text}
	r.version()
	line = historyLine{kind: r.word(), at: r.number(), number: r.number(), by: parseCaller(note)}
	if r.err != nil || r.rest == "" {
		return line, r.err
	}
	line.entry, err = parseEntry(r.rest)
	return line, err
}

// parseHistory makes events of lines that come newest first. A grant's end takes the place of its start.
func parseHistory(lines []string, holders []Holder, now time.Time) ([]Event, error) {
	events := []Event{}
	starts := map[string]int{} // by the id of the call that acquired
	for _, text := range slices.Backward(lines) {
		line, err := parseHistoryLine(text)
		if err != nil {
			return nil, err
		}
		id, event := line.entry.id, line.event()
		if line.kind == "start" {
			starts[id] = len(events)
			if slices.ContainsFunc(holders, func(h Holder) bool { return h.id == id }) {
				event.Kind = EventHolding
			}
		} else if at, ok := starts[id]; ok && (!event.Ended.IsZero() || event.Kind == EventForced && line.entry.detached()) {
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
		stale := e.Kind != EventHolding && now.Sub(cmp.Or(e.Ended, e.Time)) > historyAge
		return stale || e.Kind == EventKind(endedUndone)
	})
	return events[max(0, len(events)-historyEvents):], nil
}

func (line historyLine) event() Event {
	event := Event{Kind: EventKind(line.kind), Time: timeOf(line.at), By: line.by}
	if line.entry.text != "" {
		caller := line.entry.caller()
		event.Caller = &caller
	}
	if event.Kind == EventBusy || event.Kind == EventSkipped {
		event.Count = int(line.number)
		return event
	}
	event.Fence = line.entry.fence
	switch ending(line.kind) {
	case "start": // unless something shows otherwise
		event.Kind = EventLost
	case endedWork, endedLost, endedUndone:
		event.Time, event.Ended = timeOf(line.entry.since), timeOf(line.at)
	}
	if ending(line.kind) == endedWork {
		event.Kind = EventReleased
		if !line.entry.detached() {
			event.Kind, event.ExitCode = EventRun, new(int(line.number))
		}
	}
	return event
}
