package main

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rlock-dev/rlock/pkg/lock"
)

// A guard runs work while nobody else works under the same name.
// The context that it gives to work ends with the caller's, and before anyone else could begin.
type guard func(ctx context.Context, name string, work func(context.Context) error) error

// waiting serves callers in the order they came. One that runs out of patience gets lock.ErrBusy.
func waiting(locks *lock.Client, patience time.Duration) guard {
	return func(ctx context.Context, name string, work func(context.Context) error) error {
		return locks.Do(ctx, name, lock.Options{MaxWait: patience}, func(ctx context.Context, _ *lock.Lease) error {
			return work(ctx)
		})
	}
}

// turningAway answers lock.ErrBusy at once, so that no queue builds up.
func turningAway(locks *lock.Client) guard {
	return func(ctx context.Context, name string, work func(context.Context) error) error {
		return locks.TryDo(ctx, name, lock.Options{}, func(ctx context.Context, _ *lock.Lease) error {
			return work(ctx)
		})
	}
}

// spinning is the classic lock, for comparison: SET NX in a loop. It has no order, no renewal and no word of a loss.
func spinning(rdb *redis.Client, retry time.Duration) guard {
	free := redis.NewScript(`return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('DEL', KEYS[1]) or 0`)
	return func(ctx context.Context, name string, work func(context.Context) error) error {
		key, token := "lock:"+name, rand.Text()
		for {
			if taken, err := rdb.SetNX(ctx, key, token, lock.DefaultTTL).Result(); err != nil {
				return err
			} else if taken {
				defer free.Run(context.WithoutCancel(ctx), rdb, []string{key}, token)
				return work(ctx)
			}
			time.Sleep(retry)
		}
	}
}

// unguarded shows what goes wrong without a lock.
func unguarded(ctx context.Context, _ string, work func(context.Context) error) error {
	return work(ctx)
}
