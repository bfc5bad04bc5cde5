package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rlock-dev/rlock/internal/redistest"
	"github.com/rlock-dev/rlock/pkg/lock"
)

func waitersTable() table {
	return table{
		title: "A long queue", columns: []string{"10 waiters", "10,000 waiters"}, ratio: "Growth",
		note: "Ten clients, whose callers queue again after each turn. Times are Redis's own, from `INFO commandstats`.",
		benchmarks: []benchmark{{
			id: "waiters", work: "One lock",
			figures: []figure{
				{name: "a release that hands over", unit: "µs"},
				{name: "keeping the waiters' places while nothing moves", unit: "ms/s"},
			},
			entrants: func(l *lab) []entrant {
				return []entrant{
					{column: "10 waiters", trial: func(length time.Duration) []float64 { return l.queue(10, length) }},
					{column: "10,000 waiters", trial: func(length time.Duration) []float64 { return l.queue(10_000, length) }},
				}
			},
		}},
	}
}

func (l *lab) queue(waiters int, length time.Duration) []float64 {
	server, name := l.redis(), l.name()
	clients := make([]*lock.Client, 10)
	for i := range clients {
		rdb := l.client(server.Addr, tuning{})
		rdb.AddHook(releasesApart{l.client(server.Addr, tuning{})})
		clients[i] = l.locks(rdb, lock.Config{})
	}
	gate, err := clients[0].Acquire(l.ctx, name, lock.Options{})
	l.must(err)
	leave := l.enqueue(clients, name, waiters)

	const pollPeriod = 5 * time.Second / 3
	server.Do("CONFIG", "RESETSTAT")
	start := time.Now()
	time.Sleep(pollPeriod)
	_, polling := l.commandStats("evalsha")
	idle := millis(polling) / time.Since(start).Seconds()

	l.must(gate.Release(l.ctx))
	server.Do("CONFIG", "RESETSTAT")
	time.Sleep(length / 2)
	releases, releasing := l.commandStats("exec")
	leave()
	return []float64{1000 * millis(releasing) / float64(releases), idle}
}

// enqueue returns when so many callers wait for a held lock. They take turns until leave is called.
func (l *lab) enqueue(clients []*lock.Client, name string, waiters int) (leave func()) {
	ctx, stop := context.WithCancelCause(l.ctx)
	var occupied atomic.Bool
	var all sync.WaitGroup
	for i := range waiters {
		all.Go(func() {
			for ctx.Err() == nil {
				// With a token of its own, each caller has a place in Redis's queue and none in its client's line.
				err := clients[i%len(clients)].Do(ctx, name, lock.Options{Token: rand.Text()}, func(context.Context, *lock.Lease) error {
					if occupied.Swap(true) {
						return errOverlap
					}
					runtime.Gosched() // lets an intruder show itself
					occupied.Store(false)
					return nil
				})
				if err != nil {
					stop(err)
				}
			}
		})
	}
	redistest.Eventually(l, fmt.Sprint(waiters, " callers to queue"), func() bool {
		l.must(context.Cause(ctx))
		info, err := clients[0].Inspect(ctx, name)
		return err == nil && len(info.Waiters) == waiters
	})
	return func() {
		l.must(context.Cause(ctx))
		stop(nil)
		all.Wait()
	}
}

func (l *lab) commandStats(command string) (calls int, spent time.Duration) {
	stats := l.client(l.redis().Addr, tuning{}).InfoMap(l.ctx, "commandstats")
	_, err := fmt.Sscanf(stats.Item("Commandstats", "cmdstat_"+command), "calls=%d,usec=%d", &calls, &spent)
	if err != nil {
		l.Fatalf("Redis counted no %s: %v", command, errors.Join(stats.Err(), err))
	}
	return calls, spent * time.Microsecond
}

// releasesApart sends each release as a transaction. Redis then counts its time
// under EXEC as well, where it is not mixed with that of the waiters' scripts.
type releasesApart struct{ rdb redis.UniversalClient }

func (releasesApart) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (releasesApart) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (h releasesApart) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		var others []redis.Cmder
		var err error
		for _, cmd := range cmds {
			if slices.Contains(cmd.Args(), "end") { // how the release script is told that work has ended
				tx := h.rdb.TxPipeline()
				err = errors.Join(err, tx.Process(ctx, cmd))
				_, failure := tx.Exec(ctx)
				err = errors.Join(err, failure)
			} else {
				others = append(others, cmd)
			}
		}
		if others != nil {
			err = errors.Join(err, next(ctx, others))
		}
		return err
	}
}
