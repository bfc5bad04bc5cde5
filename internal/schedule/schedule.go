// Package schedule says which tick of a crontab schedule a moment belongs to, as Debian's cron would fire it.
package schedule

import (
	"time"

	cron "github.com/netresearch/go-cron"

	"github.com/rlock-dev/rlock/internal/calendar"
)

// A Schedule is the time fields of a crontab line.
type Schedule struct {
	spec *cron.SpecSchedule // asked only about wall times, since its own handling of clock changes is not cron's

	// With a star for its minute or hour, a job fires whenever the clock shows its time: never in an hour that
	// is left out, and twice in one that is repeated. Any other job fires once, when the clock first gets that far.
	followsClock bool
}

// Turn returns the latest tick at or before now, and the next one, by the clock of now's location.
func (s *Schedule) Turn(now time.Time) (start, end time.Time) {
	consider := func(wall time.Time) {
		for _, tick := range s.ticks(wall, now) {
			if !tick.After(now) && tick.After(start) {
				start = tick
			} else if tick.After(now) && (end.IsZero() || tick.Before(end)) {
				end = tick
			}
		}
	}
	// Near a clock change, wall times within its size of now can fire on either side of now.
	change := calendar.ChangeNear(now)
	size := (change.After - change.Before).Abs()
	from, to := calendar.Wall(now).Add(-size), calendar.Wall(now).Add(size)

	first := s.spec.Next(from)
	for wall := first; end.IsZero() || !wall.After(to); wall = s.spec.Next(wall) {
		consider(wall)
	}
	for wall := first; start.IsZero(); {
		wall = s.spec.Prev(wall)
		consider(wall)
	}
	return start, end
}

// ticks returns the moments at which cron fires for a wall time of the schedule, in now's location.
func (s *Schedule) ticks(wall, now time.Time) []time.Time {
	// The limit ends the search for a job whose only times are in the hour that every spring leaves out.
	const limit = searchYears * 366 * 24 * time.Hour
	if s.followsClock && wall.Sub(now).Abs() < limit {
		return calendar.Every(wall, now.Location())
	}
	return []time.Time{calendar.First(wall, now.Location())}
}
