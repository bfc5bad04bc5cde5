// Package calendar divides time into periods by the clock on the wall.
package calendar

import "time"

const (
	day  = 24 * time.Hour
	week = 7 * day
)

// Period returns the period of length d that now lies in, by the clock of now's location: start <= now < end.
// d must be positive.
//
// Seven days begin on Monday, and 30 or 31 days are the month. Other lengths count from the midnight that began 1970,
// so those that divide a day begin at every midnight.
//
// Periods follow each other with no gap or overlap. One that is longer than an hour grows or shrinks with a
// clock change, so a day may have 23 or 25 hours. Shorter ones go on through a repeated hour, which has periods of its own.
func Period(d time.Duration, now time.Time) (start, end time.Time) {
	if d <= time.Hour {
		return shortPeriod(d, now)
	}
	from, to := wallPeriod(d, reached(now))
	return First(from, now.Location()), First(to, now.Location())
}

// shortPeriod follows the real clock. A clock change ends the period that is under way.
func shortPeriod(d time.Duration, now time.Time) (start, end time.Time) {
	from, to := wallPeriod(d, Wall(now))
	start, end = from.Add(-offset(now)), to.Add(-offset(now))
	switch c := ChangeNear(now); {
	case !now.Before(c.At):
		start = later(start, c.At)
	case c.At.Before(end):
		end = c.At
	}
	return start.In(now.Location()), end.In(now.Location())
}

// wallPeriod is Period for wall times.
func wallPeriod(d time.Duration, wall time.Time) (from, to time.Time) {
	origin := time.Date(1970, time.January, 1, 0, 0, 0, 0, time.UTC)
	switch d {
	case 30 * day, 31 * day:
		from = time.Date(wall.Year(), wall.Month(), 1, 0, 0, 0, 0, time.UTC)
		return from, from.AddDate(0, 1, 0)
	case week:
		origin = origin.AddDate(0, 0, -3) // The Monday before.
	}
	from = origin.Add(wall.Sub(origin) / d * d)
	if from.After(wall) { // A clock that was never set may read 1969.
		from = from.Add(-d)
	}
	return from, from.Add(d)
}
