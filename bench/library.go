package main

import (
	"slices"
	"time"
)

var retries = []tuning{{retry: atOnce}, {retry: time.Millisecond}, {retry: 10 * time.Millisecond}, {retry: 50 * time.Millisecond}}

func libraryTable() table {
	// With many goroutines on one client, a release can be stuck behind others' tries for a connection.
	retriesAndPools := slices.Concat(retries, []tuning{
		{retry: time.Millisecond, pipelined: true}, {retry: time.Millisecond, pool: 100}, {retry: 10 * time.Millisecond, pool: 100},
	})
	pools := []tuning{{}, {pool: 64}, {pipelined: true}}
	rate := func(against ...string) figure {
		return figure{name: "grants", unit: "/s", rising: true, against: against}
	}

	t := table{
		title: "Library", columns: []string{"rlock", "spin", "redsync", "redislock", "rueidislock", ceiling}, ratio: "rlock's lead",
		note: "`spin` is `SET NX PX` in a loop, with a compare-and-delete. rlock runs on its defaults. " +
			"Each peer's figure is on the settings that were best for that figure. " +
			"`ceiling` is no lock: it only sends a `PING` for each round trip that a lock needs if it asks Redis for every grant. A lead above 1× means that rlock is ahead.",
	}
	add := func(id, work string, k link, tunings []tuning, c crowd, share float64, figures ...figure) {
		t.benchmarks = append(t.benchmarks, benchmark{
			id: k.id(id), work: work + ", " + string(k), figures: figures, splits: c.splits(),
			entrants: func(l *lab) []entrant {
				return c.trial(share).entrants(l, append(l.libraries(tunings), l.ceiling(c)), k)
			},
		})
	}
	clients, goroutines, locks, alone := crowd{32, 32, 1}, crowd{100, 1, 1}, crowd{64, 1, 64}, crowd{1, 1, 1}
	defaults := []tuning{{}}

	longestWait := figure{name: "longest wait", unit: "ms", peersOnly: true}
	for _, k := range links {
		add("goroutines", "100 goroutines of one client on one lock", k, retriesAndPools, goroutines, 0.5, rate())
		add("clients", "32 clients on one lock", k, retries[:3], clients, 1, rate(bestPeer, ceiling), longestWait)
		add("locks", "64 goroutines on 64 locks", k, pools, locks, 1, rate(bestPeer, ceiling))
	}
	add("alone", "One caller on a free lock", loopback, defaults, alone, 1, rate())
	return t
}

// splits is high where no queue has to build up first.
func (c crowd) splits() int {
	if !c.contends() {
		return 5
	}
	return 1
}

type libraryTrial func(l *lab, lib library, k link, length time.Duration) []float64

func (trial libraryTrial) entrants(l *lab, libraries []library, k link) (entrants []entrant) {
	for _, lib := range libraries {
		entrants = append(entrants, entrant{lib.column, lib.settings, func(length time.Duration) []float64 { return trial(l, lib, k, length) }})
	}
	return entrants
}

// trial does nothing under the lock, and takes this share of the usual time.
func (c crowd) trial(share float64) libraryTrial {
	return func(l *lab, lib library, k link, length time.Duration) []float64 {
		t := l.contend(c, lib, k, time.Duration(share*float64(length)), func() error { return nil })
		return []float64{t.perSecond, millis(t.longestWait)}
	}
}
