package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/bsm/redislock"
	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
	"github.com/redis/rueidis/rueidislock"

	"github.com/rlock-dev/rlock/pkg/lock"
)

// A locker is one client of a library. It waits for a lock, and returns how to release it.
type locker func(ctx context.Context, name string) (release func() error, err error)

// A tuning is the settings of a library that polls over go-redis. The zero value is go-redis's defaults.
type tuning struct {
	retry     time.Duration
	pool      int
	pipelined bool
}

// atOnce is the shortest delay between tries that every library accepts.
const atOnce = time.Nanosecond

func (t tuning) String() string {
	var parts []string
	if t.retry == atOnce {
		parts = append(parts, "retry at once")
	} else if t.retry > 0 {
		parts = append(parts, fmt.Sprintf("retry %v ms", millis(t.retry)))
	}
	if t.pool > 0 {
		parts = append(parts, fmt.Sprint("pool ", t.pool))
	}
	if t.pipelined {
		parts = append(parts, "auto-pipelined")
	}
	return strings.Join(parts, ", ")
}

// client lasts until the end of the trial.
func (l *lab) client(addr string, t tuning) redis.UniversalClient {
	rdb := redis.NewClient(&redis.Options{Addr: addr, PoolSize: t.pool})
	l.trial.Cleanup(func() { rdb.Close() })
	if !t.pipelined {
		return rdb
	}
	pipelined, err := rdb.AutoPipeline()
	l.must(err)
	return pipelined
}

// locks lasts until the end of the trial.
func (l *lab) locks(rdb redis.UniversalClient, config lock.Config) *lock.Client {
	c, err := lock.New(rdb, config)
	l.must(err)
	l.trial.Cleanup(func() { c.Close() })
	return c
}

func rlockLocker(c *lock.Client) locker {
	return func(ctx context.Context, name string) (func() error, error) {
		lease, err := c.Acquire(ctx, name, lock.Options{})
		return func() error { return lease.Release(ctx) }, err
	}
}

var errNotOurs = errors.New("the lock was no longer ours")

func spinLocker(rdb redis.UniversalClient, retry time.Duration) locker {
	free := redis.NewScript(`if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('DEL', KEYS[1]) end return 0`)
	return func(ctx context.Context, name string) (func() error, error) {
		token := rand.Text()
		release := func() error {
			freed, err := free.Run(ctx, rdb, []string{name}, token).Bool()
			if err == nil && !freed {
				return errNotOurs
			}
			return err
		}
		for {
			if taken, err := rdb.SetNX(ctx, name, token, lock.DefaultTTL).Result(); taken || err != nil {
				return release, err
			}
			time.Sleep(retry)
		}
	}
}

func redsyncLocker(rdb redis.UniversalClient, retry time.Duration) locker {
	rs := redsync.New(goredis.NewPool(rdb))
	options := []redsync.Option{redsync.WithExpiry(lock.DefaultTTL), redsync.WithTries(math.MaxInt), redsync.WithRetryDelay(retry)}
	return func(ctx context.Context, name string) (func() error, error) {
		mutex := rs.NewMutex(name, options...)
		return func() error {
			freed, err := mutex.UnlockContext(ctx)
			if err == nil && !freed {
				return errNotOurs
			}
			return err
		}, mutex.LockContext(ctx)
	}
}

func redislockLocker(rdb redis.UniversalClient, retry time.Duration) locker {
	client, options := redislock.New(rdb), &redislock.Options{RetryStrategy: redislock.LinearBackoff(retry)}
	return func(ctx context.Context, name string) (func() error, error) {
		held, err := client.Obtain(ctx, name, lock.DefaultTTL, options)
		return func() error { return held.Release(ctx) }, err
	}
}

// newRueidisLocker uses one key for a lock, like the others, and the faster tracking of Redis 7.0.5.
func newRueidisLocker(addr string) (rueidislock.Locker, error) {
	return rueidislock.NewLocker(rueidislock.LockerOption{
		ClientOption: rueidis.ClientOption{InitAddress: []string{addr}, ForceSingleClient: true},
		KeyMajority:  1, KeyValidity: lock.DefaultTTL, NoLoopTracking: true,
		TryNextAfter: time.Second, // a time-out, which a busy machine would hit at the default of 20 ms
	})
}

// rueidisLocker asks again after a second, since a waiter now and then misses the last release.
func rueidisLocker(client rueidislock.Locker) locker {
	return func(ctx context.Context, name string) (func() error, error) {
		for {
			try, cancel := context.WithCancel(ctx)
			impatience := time.AfterFunc(time.Second, cancel)
			_, release, err := client.WithContext(try, name)
			inTime := impatience.Stop()
			if err == nil && inTime {
				return func() error { release(); cancel(); return nil }, nil
			}
			cancel() // which also frees a lock that came too late
			if inTime || ctx.Err() != nil {
				return nil, cmp.Or(err, ctx.Err())
			}
		}
	}
}

// A library is a way to make lockers.
type library struct {
	column, settings string
	connect          func(addr string) locker
}

// libraries returns rlock, and each peer on each of the tunings that it has.
func (l *lab) libraries(tunings []tuning) []library {
	all := []library{
		{column: "rlock", connect: func(addr string) locker { return rlockLocker(l.locks(l.client(addr, tuning{}), lock.Config{})) }},
		{column: "rueidislock", connect: func(addr string) locker {
			client, err := newRueidisLocker(addr)
			l.must(err)
			l.trial.Cleanup(client.Close)
			return rueidisLocker(client)
		}},
	}
	for _, t := range tunings {
		polling := func(column string, newLocker func(redis.UniversalClient, time.Duration) locker) library {
			return library{column, t.String(), func(addr string) locker { return newLocker(l.client(addr, t), t.retry) }}
		}
		all = append(all, polling("spin", spinLocker), polling("redsync", redsyncLocker), polling("redislock", redislockLocker))
	}
	return all
}
