package cmd

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/rlock-dev/rlock/internal/ui"
	"github.com/rlock-dev/rlock/pkg/lock"
)

// partingTime is how long an interrupted caller may take to give back a lock that came just then.
const partingTime = time.Second

// errUnsettled means that we were interrupted and Redis has not said how our request ended.
var errUnsettled = errors.New("interrupted before Redis answered")

type grant struct {
	lease *lock.Lease
	err   error
}

// obtain takes the lock as r asks, and reports on a long wait. It gives up on a signal, and when ctx ends.
func (s *session) obtain(ctx context.Context, name string, r request) (*lock.Lease, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	p := &progress{session: s, line: s.NewProgress(), name: name, priority: r.Priority, began: time.Now()}
	r.Waiting = p.hear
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
			if r.busyExit != 0 { // or cron would mail the wait of a call that is to be silent
				p.show()
			}
		case g := <-answer:
			p.end(g.err == nil)
			if ctx.Err() != nil {
				return nil, s.withdraw(g, exit{code: exitSignal + int(syscall.SIGHUP), reason: context.Cause(ctx)})
			} else if busy, ok := errors.AsType[*lock.BusyError](g.err); ok {
				return nil, s.busy(busy, r)
			} else if g.err == nil {
				s.Stepf("acquired %q with fence %d", name, g.lease.Fence())
			}
			return g.lease, g.err
		case sig := <-signals:
			p.end(false)
			cancel()
			return nil, s.withdraw(<-answer, exit{code: exitSignal + int(sig.(syscall.Signal)), signal: sig.(syscall.Signal)})
		}
	}
}

func (s *session) acquire(ctx context.Context, name string, r request) (*lock.Lease, error) {
	switch {
	case r.step != "":
		return s.locks.Attach(ctx, name, lock.Step{
			ID: r.step, Token: r.Token, TTL: r.TTL, Grace: r.Grace, MaxWait: r.MaxWait, Within: r.Within, Waiting: r.Waiting,
		})
	case r.MaxWait > 0:
		return s.locks.Acquire(ctx, name, r.Options)
	}
	return s.locks.TryAcquire(ctx, name, r.Options)
}

// withdraw sees a cancelled request out of the queue, or gives back a lock that came just then.
func (s *session) withdraw(g grant, end exit) error {
	if g.err == nil {
		ctx, cancel := context.WithTimeout(context.Background(), partingTime)
		defer cancel()
		_ = g.lease.Finish(ctx, lock.Outcome{Unstarted: true}) // Close tells
	}
	if s.locks.Close() != nil {
		end.reason = errUnsettled
	}
	return end
}

func (s *session) busy(busy *lock.BusyError, r request) error {
	p := ui.Problemf(busy, "lock %q is busy: %s", busy.Name, describeQueue(busy.Queue, true))
	switch {
	case busy.DismissedBy != nil:
		p = ui.Problemf(busy, "%v%s", busy, describePurpose(*busy.DismissedBy))
	case r.step != "":
		p = stepInTheWay(busy)
	}
	p = s.withInspectHint(p, busy.Name)
	if r.MaxWait == 0 {
		p = p.Hint("to queue for it, add --wait 5m or --wait forever")
	}
	if r.busyExit == 0 || r.quietBusy {
		s.Stepf("%v", p)
		return exit{code: r.busyExit}
	}
	return exit{code: r.busyExit, reason: p}
}

func (s *session) withInspectHint(p *ui.Problem, name string) *ui.Problem {
	return p.Hint("look closer with: %s", s.suggest("inspect", name))
}

func stepInTheWay(busy *lock.BusyError) *ui.Problem {
	return ui.Problemf(busy, "lock %q is busy: another run, or the keeper of acquire --while, is already at work under this token", busy.Name)
}
