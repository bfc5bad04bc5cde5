package schedule

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/rlock-dev/rlock/internal/calendar"
)

const day = 24 * time.Hour

// A turnFunc names the turn at a moment.
type turnFunc func(now time.Time) (start, end time.Time)

func oncePer(d time.Duration) turnFunc {
	return func(now time.Time) (start, end time.Time) { return calendar.Period(d, now) }
}

// A ledger is what Redis remembers, the latest turn taken, with its rule for the next.
type ledger struct{ start, end time.Time }

func (last *ledger) take(start, end time.Time) bool {
	if !start.After(last.start) || start.Before(last.end) && !calendar.Wall(start).After(calendar.Wall(last.start)) {
		return false
	}
	*last = ledger{start, end}
	return true
}

func TestCallsThatMustAllRun(t *testing.T) {
	for name, c := range map[string]struct {
		turn  turnFunc
		calls []string
	}{
		"first tried by hand":      {oncePer(day), []string{"2026-06-10 15:00", "2026-06-11 03:00"}},
		"a night caught up":        {oncePer(day), []string{"2026-06-09 03:00", "2026-06-10 14:00", "2026-06-11 03:00"}},
		"moved to midnight":        {oncePer(day), []string{"2026-06-10 03:00", "2026-06-11 00:00"}},
		"twice a day":              {oncePer(12 * time.Hour), []string{"2026-06-10 09:00", "2026-06-10 17:00", "2026-06-11 09:00"}},
		"monthly":                  {oncePer(31 * day), []string{"2026-01-01 03:00", "2026-02-01 03:00", "2026-03-01 03:00", "2026-04-01 03:00"}},
		"6h in spring":             {oncePer(6 * time.Hour), []string{"2026-03-29 00:00", "2026-03-29 06:00", "2026-03-29 12:00"}},
		"a schedule, off its beat": {must(Parse("0 3 * * *")).Turn, []string{"2026-06-10 15:00", "2026-06-11 03:00"}},
		"uneven":                   {must(Parse("0 7,12,14 * * 1-5")).Turn, []string{"2026-06-12 07:00", "2026-06-12 12:00", "2026-06-12 14:00", "2026-06-15 07:00"}},
		"a poller":                 {oncePer(time.Minute), []string{"2026-06-10 15:00", "2026-06-10 15:01", "2026-06-10 15:02"}},
	} {
		var redis ledger
		for i, call := range c.calls {
			now := inBerlin(call).Add(time.Duration(i%2) * 55 * time.Second) // every other call is late
			if !redis.take(c.turn(now)) || redis.take(c.turn(now.Add(time.Second))) {
				t.Errorf("%s: the call at %s does not run exactly once", name, call)
			}
		}
	}
}

// runs has each host call once for each of its ticks, and returns the ticks that ran, in order.
// The hosts' clocks are up to 90 seconds apart, and each call is up to 59 seconds late.
func runs(r *rand.Rand, turn turnFunc, hosts ...[]time.Time) (ran []time.Time) {
	type call struct{ tick, clock, arrival time.Time }
	upTo := func(d time.Duration) time.Duration { return time.Duration(r.Int64N(int64(d))) }
	var calls []call
	for _, ticks := range hosts {
		skew := upTo(90 * time.Second)
		for _, tick := range ticks {
			clock := tick.Add(upTo(59 * time.Second))
			calls = append(calls, call{tick, clock, clock.Add(skew)})
		}
	}
	slices.SortFunc(calls, func(a, b call) int { return a.arrival.Compare(b.arrival) })
	var redis ledger
	for _, c := range calls {
		if redis.take(turn(c.clock)) {
			ran = append(ran, c.tick)
		}
	}
	return ran
}

func wantSame(t *testing.T, e entry, ran, ticks []time.Time) {
	t.Helper()
	for i := range max(len(ran), len(ticks)) {
		if i == len(ran) || i == len(ticks) || !ran[i].Equal(ticks[i]) {
			t.Fatalf("%q: from tick %d, ran %v; want %v", e, i, ran[i:min(i+2, len(ran))], ticks[i:min(i+2, len(ticks))])
		}
	}
}

func yearIn(zone string) (from, to time.Time) {
	from = time.Date(2028, time.January, 1, 0, 0, 0, 0, time.UTC).In(must(LoadZone(zone)))
	return from, from.AddDate(1, 0, 0)
}

// stretches divides a year's ticks into unbroken runs. Of a dense schedule it keeps the start and the clock changes.
func stretches(ticks []time.Time) [][]time.Time {
	const many, margin = 2000, 130
	if len(ticks) <= many {
		return [][]time.Time{ticks}
	}
	kept := [][]time.Time{ticks[:many/4]}
	for i := 1; i < len(ticks); i++ {
		if ticks[i].IsDST() != ticks[i-1].IsDST() {
			kept = append(kept, ticks[max(i-margin, 0):min(i+margin, len(ticks))])
		}
	}
	return kept
}

// Havana and Santiago change their clocks at midnight, Lord Howe by half an hour, and Troll by two hours.
var zones = []string{"Europe/Berlin", "America/New_York", "America/Havana", "America/Santiago", "Australia/Lord_Howe", "Antarctica/Troll", "Asia/Kolkata"}

func TestEachTickOfAScheduleRunsOnce(t *testing.T) {
	for seed, zone := range zones {
		t.Run(zone, func(t *testing.T) {
			t.Parallel()
			r := rand.New(rand.NewPCG(uint64(seed), 1))
			for range 12 {
				e := randomEntry(r)
				s, err := Parse(e.String())
				year := e.fires(yearIn(zone))
				if err != nil && len(year) == 0 {
					continue
				} else if err != nil {
					t.Fatalf("%q: %v", e, err)
				}
				for _, ticks := range stretches(year) {
					wantSame(t, e, runs(r, s.Turn, ticks, ticks, ticks), ticks)
					for i := 1; i < len(ticks); i++ {
						start, end := s.Turn(ticks[i-1].Add(time.Duration(r.Int64N(int64(ticks[i].Sub(ticks[i-1]))))))
						wantSame(t, e, []time.Time{start, end}, ticks[i-1:i+1])
					}
				}
			}
		})
	}
}

func TestEachTickOfAPeriodRunsOnce(t *testing.T) {
	for seed, zone := range zones {
		t.Run(zone, func(t *testing.T) {
			t.Parallel()
			r := rand.New(rand.NewPCG(uint64(seed), 2))
			for _, c := range []struct {
				period time.Duration
				entry
			}{
				{time.Minute, entry{all, all, all, all, all}},
				{time.Hour, entry{values(r.IntN(60)), all, all, all, all}},
				{6 * time.Hour, entry{values(r.IntN(60)), values(0, 6, 12, 18), all, all, all}},
				{day, entry{values(r.IntN(60)), values(r.IntN(4)), all, all, all}},
				{7 * day, entry{values(0), values(r.IntN(24)), all, all, values(r.IntN(8))}},
				{30 * day, entry{values(0), values(r.IntN(24)), values(1 + r.IntN(31)), all, all}},
			} {
				for _, ticks := range stretches(c.fires(yearIn(zone))) {
					wantSame(t, c.entry, runs(r, oncePer(c.period), ticks, ticks, ticks), ticks)
				}
			}
		})
	}
}

// The host that is furthest east reaches each time first, so a fleet runs as often as that host would alone.
// That holds while the zones are closer together than the shortest turn is long.
func TestHostsInDifferentZonesDoNotGetARunEach(t *testing.T) {
	t.Parallel()
	r := rand.New(rand.NewPCG(1, 3))
	nightly, twice := entry{values(0), values(3), all, all, all}, entry{values(0), values(9, 17), all, all, span("1-5", 1, 5, 1)}
	for _, c := range []struct {
		entry
		turn turnFunc
	}{
		{nightly, must(Parse(nightly.String())).Turn}, {nightly, oncePer(day)},
		{twice, must(Parse(twice.String())).Turn}, {twice, oncePer(12 * time.Hour)},
	} {
		for _, pair := range [][2]string{{"Europe/Berlin", "UTC"}, {"Europe/Berlin", "America/New_York"}, {"Asia/Kolkata", "Europe/London"}} {
			east, west := c.fires(yearIn(pair[0])), c.fires(yearIn(pair[1]))
			// The west may have a turn before the east's first.
			if ran := len(runs(r, c.turn, east, west)); ran < len(east) || ran > len(east)+2 {
				t.Errorf("%q in %v: %d runs, and %d ticks in one zone", c.entry, pair, ran, len(east))
			}
		}
	}
}
