package cmd

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"

	"github.com/rlock-dev/rlock/internal/ui"
	"github.com/rlock-dev/rlock/pkg/lock"
)

// partingTime is how long an interrupted caller may take to leave the queue.
const partingTime = time.Second

// errUnsettled means that we were interrupted and Redis has not said how our request ended.
var errUnsettled = errors.New("interrupted before Redis answered")

type grant struct {
	lease *lock.Lease
	err   error
}

// obtain takes the lock as r asks, reports on a long wait, and gives up on a signal.
func (s *session) obtain(ctx context.Context, name string, r request) (*lock.Lease, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	p := &progress{line: s.NewProgress(), name: name, began: time.Now()}
	if r.busyExit != 0 { // or cron would mail the wait of a call that is to be silent
		r.Waiting = p.hear
	}
	answer := make(chan grant, 1)
	go func() {
		lease, err := s.acquire(ctx, name, r)
		answer <- grant{lease, err}
	}()

	signals := s.signals() // while the request travels: catching them takes as long
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			p.show()
		case g := <-answer:
			p.end(g.err == nil)
			if busy, ok := errors.AsType[*lock.BusyError](g.err); ok {
				return nil, s.busy(busy, r)
			}
			if g.err == nil {
				s.Stepf("acquired %q with fence %d", name, g.lease.Fence())
			}
			return g.lease, g.err
		case sig := <-signals:
			p.end(false)
			cancel()
			return nil, withdraw(sig.(syscall.Signal), answer, signals)
		}
	}
}

func (s *session) acquire(ctx context.Context, name string, r request) (*lock.Lease, error) {
	if r.wait > 0 {
		waiting, cancel := context.WithTimeout(ctx, r.wait)
		defer cancel()
		lease, err := s.locks.Acquire(waiting, name, r.Options)
		// A wait may be over before the lock was looked at, which is neither busy nor an outage.
		tooShort := errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, lock.ErrBusy) && !errors.Is(err, lock.ErrUnavailable)
		if !tooShort && !errors.Is(err, lock.ErrStarting) {
			return lease, err
		}
	}
	return s.locks.TryAcquire(ctx, name, r.Options)
}

// withdraw lets a cancelled request leave the queue, or give back a lock that came just then.
// Nothing interrupts a call to a silent server, so it does not wait for long.
func withdraw(sig syscall.Signal, answer <-chan grant, signals <-chan os.Signal) error {
	gone := make(chan struct{})
	go func() {
		defer close(gone)
		if g := <-answer; g.err == nil {
			_ = g.lease.Finish(context.Background(), lock.Outcome{Unstarted: true}) // or it lapses
		}
	}()
	end := exit{code: exitSignal + int(sig), signal: sig}
	select {
	case <-gone:
		return end
	case <-signals:
	case <-time.After(partingTime):
	}
	end.reason = errUnsettled
	return end
}

func (s *session) busy(busy *lock.BusyError, r request) error {
	p := ui.Problemf(busy, "lock %q is busy: %s", busy.Name, describeQueue(busy.Queue, true)).
		Hint("look closer with: %s", s.suggest("inspect", busy.Name))
	if r.wait == 0 {
		p = p.Hint("to queue for it, add --wait 5m or --wait forever")
	}
	if r.busyExit == 0 || r.quietBusy {
		s.Stepf("%v", p)
		return exit{code: r.busyExit}
	}
	return exit{code: r.busyExit, reason: p}
}
