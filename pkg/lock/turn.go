package lock

import (
	"time"

	"github.com/rlock-dev/rlock/internal/calendar"
	"github.com/rlock-dev/rlock/internal/protocol"
)

// A Turn is something that must happen once, however many callers ask. It has either a Key or a time.
//
// The caller names its turn by its own clock, so hosts that are skewed still agree. A turn that is
// older than the last one taken counts as taken. So does the same time on the wall in a zone further west.
// A caller whose clock is over five minutes from Redis's is refused with [ErrClockSkew].
type Turn struct {
	// Key is a release, a commit or the like. A lock remembers the last 100 that succeeded, for 400 days.
	Key string

	// Start is when this turn began, in the caller's location, and End is when the next one will.
	Start, End time.Time
	// Overdue is when the next turn counts as missed if it has had no run; see [Status]. It is optional.
	Overdue time.Time
}

const keepKeys = 400 * 24 * time.Hour

// Period returns the turn that now lies in, for work that is to happen once in each period of length d.
//
// Periods go by the calendar in now's location. Those that divide a day begin at midnight, seven days
// begin on Monday, and 30 or 31 days are the month. Other lengths count from the start of 1970.
func Period(d time.Duration, now time.Time) Turn {
	if d <= 0 {
		return Turn{Start: now} // which Validate refuses
	}
	start, end := calendar.Period(d, now)
	_, overdue := calendar.Period(d, end)
	return Turn{Start: start, End: end, Overdue: overdue}
}

func (o *Options) checkTurn() error {
	t, timed := o.Turn, !o.Turn.Start.IsZero() || !o.Turn.End.IsZero()
	switch {
	case o.OncePer != 0 && (o.OncePer < time.Millisecond || o.OncePer > MaxTTL):
		return invalid("the period must be between 1ms and 10 years")
	case o.OncePer != 0 && (timed || t.Key != "") || timed && t.Key != "":
		return invalid("a turn has a key, a time or a period, but only one of them")
	case timed && (t.Start.UnixMilli() <= 0 || !t.End.After(t.Start) || t.End.Sub(t.Start) > 2*MaxTTL):
		return invalid("a turn must start after 1970, and end between then and 20 years later")
	case (o.RetryFailed || o.Again) && !o.hasTurn():
		return invalid("retrying or repeating a run needs a turn")
	}
	return checkLength("key of the turn", len(t.Key), MaxTokenBytes)
}

func (o *Options) hasTurn() bool { return o.OncePer != 0 || o.Turn.Key != "" || !o.Turn.Start.IsZero() }

func (o *Options) addTurn(terms *protocol.Terms) {
	t, keep := o.Turn, keepKeys
	if o.OncePer != 0 {
		t = Period(o.OncePer, time.Now())
	}
	terms.Once, terms.Retry, terms.Again = t.Key, o.RetryFailed || t.Key != "", o.Again
	if t.Key == "" {
		_, offset := t.Start.Zone()
		terms.Turn, terms.TurnEnd, terms.Zone = t.Start.UnixMilli(), t.End.UnixMilli(), int64(offset)*1000
		keep = 3*t.End.Sub(t.Start) + 10*time.Minute // the slowest clock that is let in may still name this turn
	}
	if !t.Overdue.IsZero() {
		terms.Overdue = t.Overdue.UnixMilli()
	}
	terms.Keep = max(terms.Keep, keep.Milliseconds())
}

func notDue(name string, terms *protocol.Terms, run *protocol.Line) *NotDueError {
	err := &NotDueError{Name: name, NextDue: timeOf(terms.TurnEnd)}
	if run != nil {
		err.Run = new(eventOf(name, run, run.Kind == protocol.KindStart))
	}
	return err
}
