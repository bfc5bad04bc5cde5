package main

import (
	"cmp"
	"runtime"
	"slices"
	"time"
)

// A table is benchmarks with the same columns. Its ratios compare the first column with another.
type table struct {
	title, note string
	columns     []string
	ratio       string // the heading of the ratios, if there are any
	benchmarks  []benchmark
}

// A benchmark is one kind of work. Each trial of it gives a value for each of its figures.
type benchmark struct {
	id, work string
	figures  []figure
	once     bool // it counts more than it times, and one round is enough
	splits   int  // of each round into shorter ones, for work whose speed drifts within a second
	entrants func(*lab) []entrant
}

// A figure is a row of a table.
type figure struct {
	name, unit string
	rising     bool     // more is better
	against    []string // columns to give a ratio to; by default, the best of the others
	peersOnly  bool     // the ceiling says nothing about it
}

// An entrant is a column with one choice of settings.
type entrant struct {
	column, settings string
	trial            func(length time.Duration) []float64
}

// A score is an entrant's median.
type score struct {
	entrant
	value float64
}

// A result has, for each figure, each column's score on its best settings.
type result struct {
	benchmark
	best []map[string]score
}

// run interleaves the entrants, so that a machine whose speed drifts favours none of them.
func (p plan) run(l *lab, b benchmark) result {
	entrants := slices.DeleteFunc(b.entrants(l), func(e entrant) bool { return !p.entrants.MatchString(e.column) })
	if len(b.figures) == 1 { // or else each figure may want other settings
		entrants = heats(l, b.figures[0], entrants, p.length/4)
	}
	rounds, length := p.rounds*max(b.splits, 1), p.length/time.Duration(max(b.splits, 1))
	if b.once {
		rounds = 1
	}
	trials := make([][][]float64, len(entrants))
	for round := range rounds {
		for turn := range entrants {
			i := (turn + round) % len(entrants)
			trials[i] = append(trials[i], l.try(entrants[i], length))
		}
	}

	r := result{benchmark: b}
	for n, f := range b.figures {
		scores := make([]score, len(entrants))
		for i, e := range entrants {
			var values []float64
			for _, trial := range trials[i] {
				values = append(values, trial[n])
			}
			scores[i] = score{e, median(values)}
		}
		r.best = append(r.best, f.bestByColumn(scores))
	}
	return r
}

// heats tries each of a column's settings briefly, and keeps the best.
func heats(l *lab, f figure, entrants []entrant, length time.Duration) []entrant {
	var scores []score
	for _, e := range entrants {
		if slices.ContainsFunc(entrants, func(o entrant) bool { return o.column == e.column && o.settings != e.settings }) {
			scores = append(scores, score{e, l.try(e, length)[0]})
		}
	}
	best := f.bestByColumn(scores)
	return slices.DeleteFunc(entrants, func(e entrant) bool {
		winner, raced := best[e.column]
		return raced && winner.settings != e.settings
	})
}

func (l *lab) try(e entrant, length time.Duration) []float64 {
	defer l.trial.Close()
	l.must(l.ctx.Err())
	runtime.GC()
	return e.trial(length)
}

func (f figure) bestByColumn(scores []score) map[string]score {
	best := map[string]score{}
	for _, s := range scores {
		if rival, ok := best[s.column]; !ok || f.lead(s, rival) > 1 {
			best[s.column] = s
		}
	}
	return best
}

// lead returns how many times better a is than b.
func (f figure) lead(a, b score) float64 {
	if f.rising {
		return a.value / b.value
	}
	return b.value / a.value
}

func median[T cmp.Ordered](values []T) T {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

// repeat calls f for about this long, at least once, and returns the median of the times that it reports.
func repeat(length time.Duration, f func() time.Duration) (medianMillis float64) {
	var times []time.Duration
	for start := time.Now(); times == nil || time.Since(start) < length; {
		times = append(times, f())
	}
	return millis(median(times))
}

func millis(d time.Duration) float64 { return d.Seconds() * 1000 }
