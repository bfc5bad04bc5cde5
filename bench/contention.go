package main

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A crowd is callers that take locks in a loop. They are dealt out evenly to the clients and the locks.
type crowd struct {
	callers, clients, locks int
}

// contends reports whether any caller has to wait for another.
func (c crowd) contends() bool { return c.callers > c.locks }

// A tally is what a crowd got done.
type tally struct {
	grants      int     // in all
	perSecond   float64 // once warmed up
	longestWait time.Duration
}

var errStuck = errors.New("a caller never got its lock")

// contend has callers do work under the locks for about this long. It fails if two are ever under one.
func contend(ctx context.Context, callers int, clients []locker, names []string, length time.Duration, work func() error) (tally, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	defer time.AfterFunc(length+time.Minute/2, func() { fail(errStuck) }).Stop()

	from := time.Now().Add(length / 10) // connections are made by then
	until := from.Add(length)
	occupied := make([]atomic.Bool, len(names))
	waits := make([]time.Duration, callers)
	var grants, timed atomic.Int64

	turn := func(caller int) error {
		n, asked := caller%len(names), time.Now()
		release, err := clients[caller%len(clients)](ctx, names[n])
		if err != nil {
			return err
		}
		granted := time.Now()
		if occupied[n].Swap(true) {
			return errOverlap
		}
		if callers > len(names) {
			runtime.Gosched() // lets an intruder show itself
		}
		err = work()
		occupied[n].Store(false)

		grants.Add(1)
		if granted.After(from) {
			waits[caller] = max(waits[caller], granted.Sub(asked))
			if granted.Before(until) {
				timed.Add(1)
			}
		}
		return errors.Join(err, release())
	}
	var all sync.WaitGroup
	for caller := range callers {
		all.Go(func() {
			for ctx.Err() == nil && time.Now().Before(until) {
				if err := turn(caller); err != nil {
					fail(err)
				}
			}
		})
	}
	all.Wait()
	return tally{int(grants.Load()), float64(timed.Load()) / length.Seconds(), slices.Max(waits)}, context.Cause(ctx)
}

// contend sets a crowd loose on new locks, with new clients of a library.
func (l *lab) contend(c crowd, lib library, k link, length time.Duration, work func() error) tally {
	clients, names := make([]locker, c.clients), make([]string, c.locks)
	for i := range clients {
		clients[i] = lib.connect(l.via(k, l.redis().Addr))
	}
	for i := range names {
		names[i] = l.name()
	}
	t, err := contend(l.ctx, c.callers, clients, names, length, work)
	if err != nil {
		l.Fatalf("%s %s: %v", lib.column, lib.settings, err)
	}
	return t
}
