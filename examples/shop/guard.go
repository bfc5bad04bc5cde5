package main

import (
	"context"
	"errors"
	"time"

	"github.com/rlock-dev/rlock/pkg/lock"
)

// A guard runs work while nobody else works under the same name.
// The context that it gives to work ends before anyone else could begin.
type guard func(ctx context.Context, name string, work func(context.Context) error) error

// waiting serves callers in the order they came. One that runs out of patience gets lock.ErrBusy.
func waiting(locks *lock.Client, patience time.Duration) guard {
	return func(ctx context.Context, name string, work func(context.Context) error) error {
		ctx, cancel := context.WithTimeout(ctx, patience) // bounds the wait, not the work
		defer cancel()
		return locks.Do(ctx, name, lock.Options{}, func(ctx context.Context, _ *lock.Lease) error {
			return work(ctx)
		})
	}
}

// turningAway answers lock.ErrBusy at once, so that no queue builds up.
func turningAway(locks *lock.Client) guard {
	return func(ctx context.Context, name string, work func(context.Context) error) (err error) {
		lease, err := locks.TryAcquire(ctx, name, lock.Options{})
		if err != nil {
			return err
		}
		// The lock is released even if the customer has hung up.
		defer func() { err = errors.Join(err, lease.Release(context.WithoutCancel(ctx))) }()
		return work(lease.Context())
	}
}

// unguarded shows what goes wrong without a lock.
func unguarded(ctx context.Context, _ string, work func(context.Context) error) error {
	return work(ctx)
}
