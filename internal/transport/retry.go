package transport

import (
	"context"
	"errors"
	"regexp"
	"time"

	"github.com/rlock-dev/rlock/internal/fault"
)

// Retry calls try until it succeeds, fails for good, or the budget or ctx ends. It always tries once.
// Every script survives being replayed, so a try that hears nothing gets only half
// of the timeout, and leaves the rest for another. go-redis's own retries keep no such budget.
func (d *Deployment) Retry(ctx context.Context, budget time.Duration, try func(deadline time.Time) error) error {
	return d.retry(ctx, budget, fault.Retryable, try)
}

func (d *Deployment) retry(ctx context.Context, budget time.Duration, retryable func(error) bool, try func(time.Time) error) error {
	start := time.Now()
	end, attemptTimeout := start.Add(budget), min(budget, d.config.Timeout/2)
	var failure error
	for pause := 2 * time.Millisecond; ; pause, start = min(2*pause, 200*time.Millisecond), time.Now() {
		left := end.Sub(start)
		err := try(start.Add(min(attemptTimeout, left)))
		if err == nil {
			return nil
		}
		// A try that was cut short says less than the one before it.
		if hurried := left < attemptTimeout || ctx.Err() != nil; failure == nil || !hurried || fault.CauseOf(err) != fault.Timeout {
			failure = explain(err)
		}
		if ctx.Err() != nil {
			return fault.Also(failure, ctx.Err())
		} else if !retryable(failure) || time.Until(end) < 2*pause {
			return failure
		}
		d.config.OnTrouble(failure)
		if err := Sleep(ctx, pause); err != nil {
			return fault.Also(failure, err)
		}
	}
}

// explain turns what go-redis reports into one of our errors.
func explain(err error) error {
	if errors.Is(err, fault.ErrUnavailable) || errors.Is(err, fault.ErrInvalid) {
		return err
	}
	switch fault.CauseOf(err) {
	case fault.Timeout:
		return fault.ErrNoAnswer // not wrapped: it would pass for the end of the caller's own context
	case fault.CrossSlot:
		return fault.Errorf(fault.ErrInvalid, "on a Cluster, braces in a lock name must form a hash tag, as in {app}:job")
	case fault.ReadOnly:
		return fault.ErrReplica
	case fault.NewFormat:
		return fault.Format(regexp.MustCompile(`RLOCKFORMAT (\w*)`).FindStringSubmatch(err.Error())[1])
	}
	return fault.Also(err, fault.ErrUnavailable)
}

// Sleep returns early, with its error, if ctx ends.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

// await runs work, but returns as soon as ctx ends: go-redis does not interrupt a read for a context that is cancelled.
func await[T any](ctx context.Context, deadline time.Time, work func(context.Context) (T, error)) (value T, err error) {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	type outcome struct {
		value T
		err   error
	}
	done := make(chan outcome, 1)
	go func() {
		value, err := work(ctx)
		done <- outcome{value, err}
	}()
	select {
	case o := <-done:
		return o.value, o.err
	case <-ctx.Done():
		return value, fault.ErrNoAnswer
	}
}
