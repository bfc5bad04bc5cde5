package calendar

import (
	"sort"
	"time"
)

// A wall time is what a clock on the wall reads. It is kept as a time in UTC, where every day has 24 hours,
// so that arithmetic on it never meets a clock change.

// Wall returns the wall time at t, in t's location.
func Wall(t time.Time) time.Time { return t.UTC().Add(offset(t)) }

// reached returns the latest wall time that the clock has shown by now.
// It never goes back: it stands still while the clock repeats an hour.
func reached(now time.Time) time.Time {
	wall := Wall(now)
	if c := ChangeNear(now); !now.Before(c.At) {
		if before := Wall(c.At.Add(-time.Nanosecond)); before.After(wall) {
			return before
		}
	}
	return wall
}

// First returns the first moment at which the clock in zone shows the wall time, or jumps over it.
func First(wall time.Time, zone *time.Location) time.Time {
	c := ChangeNear(wall.In(zone))
	if t := wall.Add(-c.Before); t.Before(c.At) {
		return t.In(zone)
	}
	return later(c.At, wall.Add(-c.After)).In(zone)
}

// Every returns the moments at which the clock in zone shows the wall time: one, or near a clock change none or two.
func Every(wall time.Time, zone *time.Location) (moments []time.Time) {
	c := ChangeNear(wall.In(zone))
	if t := wall.Add(-c.Before); t.Before(c.At) {
		moments = append(moments, t.In(zone))
	}
	if t := wall.Add(-c.After); !t.Before(c.At) {
		moments = append(moments, t.In(zone))
	}
	return moments
}

// A Change is a moment at which a zone sets its clocks, with the offsets from UTC on either side of it.
type Change struct {
	At            time.Time
	Before, After time.Duration
}

// ChangeNear returns the clock change within two days of t, in t's location. If there is none, Before equals After.
// It does not use Time.ZoneBounds, which also reports moments at which no clock is set.
func ChangeNear(t time.Time) Change {
	const reach = 2 * day
	from := t.Add(-reach).Truncate(time.Second)
	c := Change{At: from, Before: offset(from), After: offset(t.Add(reach))}
	if c.Before != c.After {
		second := func(n int) time.Time { return from.Add(time.Duration(n) * time.Second) }
		c.At = second(sort.Search(int(2*reach/time.Second), func(n int) bool { return offset(second(n)) != c.Before }))
	}
	return c
}

func offset(t time.Time) time.Duration {
	_, seconds := t.Zone()
	return time.Duration(seconds) * time.Second
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
