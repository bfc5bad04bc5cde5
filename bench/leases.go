package main

import (
	"errors"
	"sync"
	"time"

	"github.com/rlock-dev/rlock/internal/redistest"
	"github.com/rlock-dev/rlock/pkg/lock"
)

func leasesTable() table {
	return table{
		title: "Many leases", columns: []string{"rlock"},
		note: "One client, 1 ms away. The leases last 6s and are held for 8s, so that each depends on its renewals.",
		benchmarks: []benchmark{{
			id: "leases", work: "10,000 leases", once: true,
			figures: []figure{
				{name: "lost"},
				{name: "commands", unit: "/s"},
				{name: "round trips", unit: "/s"},
				{name: "connections"},
			},
			entrants: func(l *lab) []entrant { return []entrant{{column: "rlock", trial: l.manyLeases}} },
		}},
	}
}

func (l *lab) manyLeases(time.Duration) []float64 {
	const ttl, hold = 6 * time.Second, 8 * time.Second
	proxy := redistest.NewProxy(&l.trial, l.redis().Addr)
	proxy.SetLatency(time.Millisecond)
	leases := l.hold(l.locks(l.client(proxy.Addr, tuning{}), lock.Config{}), 10_000, lock.Options{TTL: ttl}, l.name)

	before := proxy.Stats()
	time.Sleep(hold)
	after := proxy.Stats()

	var lost float64
	for _, err := range inParallel(len(leases), func(i int) error { return leases[i].Release(l.ctx) }) {
		if errors.Is(err, lock.ErrLost) {
			lost++
		} else {
			l.must(err)
		}
	}
	return []float64{
		lost, float64(after.Commands-before.Commands) / hold.Seconds(),
		float64(after.RoundTrips-before.RoundTrips) / hold.Seconds(), float64(after.Connections),
	}
}

// hold takes n leases, on the locks that name returns.
func (l *lab) hold(c *lock.Client, n int, options lock.Options, name func() string) []*lock.Lease {
	names, leases := make([]string, n), make([]*lock.Lease, n)
	for i := range names {
		names[i] = name()
	}
	for _, err := range inParallel(n, func(i int) (err error) {
		leases[i], err = c.TryAcquire(l.ctx, names[i], options)
		return err
	}) {
		l.must(err)
	}
	return leases
}

func inParallel(n int, f func(i int) error) []error {
	const workers = 200
	errs := make([]error, n)
	var all sync.WaitGroup
	for worker := range workers {
		all.Go(func() {
			for i := worker; i < n; i += workers {
				errs[i] = f(i)
			}
		})
	}
	all.Wait()
	return errs
}
