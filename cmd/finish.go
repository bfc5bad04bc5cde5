package cmd

import (
	"context"
	"errors"
	"time"

	"github.com/rlock-dev/rlock/internal/duration"
	"github.com/rlock-dev/rlock/internal/fault"
	"github.com/rlock-dev/rlock/internal/job"
	"github.com/rlock-dev/rlock/internal/ui"
	"github.com/rlock-dev/rlock/pkg/lock"
)

// finish releases the lock, and gives the verdict on a job that has ended.
func (o *runOptions) finish(ctx context.Context, s *session, lease *lock.Lease, result job.Result) error {
	outcome := lock.Outcome{ExitCode: result.Code, Stopped: result.Lost, Unstarted: result.Unstarted}
	if result.TimedOut {
		outcome.ExitCode = exitTimedOut
	}
	lost := s.release(ctx, o.name, lease, outcome)
	if lost == nil && result.Lost {
		lost = ui.Problemf(lock.ErrLost, "lock %q was lost: the job was stopped, as its lease could not be kept", o.name)
	}

	switch {
	case lost != nil:
		return ui.Problemf(lock.ErrLost, "%s", fault.WithoutEcho(lost)).
			Hint("the job may be half done; see what happened with: %s", s.suggest("history", o.name))
	case result.TimedOut:
		return ui.Problemf(errTimedOut, "the job was stopped at its --timeout of %s", duration.Format(o.timeout))
	}
	return exit{code: result.Code, signal: result.Signal}
}

// release keeps trying while the lease lasts, or until a signal comes. It returns an
// error only if the lock was lost: one that is left to lapse did cover the job.
func (s *session) release(ctx context.Context, name string, lease *lock.Lease, outcome lock.Outcome) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// A signal that comes with the job's end is meant for the job, so the first moments are safe from it.
	listening := time.AfterFunc(100*time.Millisecond, func() {
		select {
		case <-s.signals():
			cancel()
		case <-ctx.Done():
		}
	})
	defer listening.Stop()
	err := s.patiently("still releasing the lock, for as long as its lease lasts", "", func() error {
		for {
			err := lease.Finish(ctx, outcome)
			if errors.Is(err, lock.ErrLost) || !fault.Retryable(err) || ctx.Err() != nil || lease.TimeLeft() == 0 {
				return err
			}
		}
	})
	switch {
	case errors.Is(err, lock.ErrLost):
		return err
	case err != nil:
		s.Complain(ui.Problemf(err, "could not release lock %q, which will lapse by itself: %s", name, fault.WithoutEcho(err)))
	default:
		s.Stepf("released %q", name)
	}
	return nil
}
