package lock_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rlock-dev/rlock/internal/redistest"
	"github.com/rlock-dev/rlock/pkg/lock"
)

func TestWorkEndsWithItsCallerAndKeepsTheLockUntilThen(t *testing.T) {
	c, _, name := setup(t)
	ctx, shutDown := context.WithCancel(t.Context())
	err := c.Do(ctx, name, lock.Options{MaxWait: time.Millisecond}, func(ctx context.Context, lease *lock.Lease) error {
		renews(t, lease, 1) // long past MaxWait
		shutDown()
		receive(t, "the work's context to end", ctx.Done())
		receive(t, "a renewal", lease.Renewed())
		c.refused(name, exclusive, lock.ErrBusy)
		return ctx.Err()
	})
	is(t, err, context.Canceled)
	equal(t, "state", c.info(name).State, lock.StateFree)
}

func TestMaxWaitAndTryDo(t *testing.T) {
	c, _, name := setup(t)
	never := func(context.Context, *lock.Lease) error { return errors.New("the work has run") }
	ok(t, c.TryDo(t.Context(), name, exclusive, func(context.Context, *lock.Lease) error {
		is(t, c.TryDo(t.Context(), name, exclusive, never), lock.ErrBusy)
		is(t, c.Do(t.Context(), name, lock.Options{MaxWait: 50 * time.Millisecond}, never), lock.ErrBusy)
		return nil
	}))
	equal(t, "history", c.story(name), "run=0 busy×2")
}

func TestNestedDoFailsAtOnce(t *testing.T) {
	_, _, name := setup(t)
	c := dial(t, lock.Config{}, redistest.Shared(t).URL())
	nothing := func(context.Context, *lock.Lease) error { return nil }
	var inner context.Context
	ok(t, c.Do(t.Context(), name, exclusive, func(ctx context.Context, _ *lock.Lease) error {
		return c.Do(ctx, name+"2", exclusive, func(ctx context.Context, _ *lock.Lease) error {
			inner = context.WithoutCancel(ctx)
			is(t, c.Do(ctx, name, exclusive, nothing), lock.ErrInvalid)
			is(t, c.Do(ctx, name+"3", lock.Options{Also: []string{name}}, nothing), lock.ErrInvalid)
			return nil
		})
	}))
	ok(t, c.Do(inner, name, exclusive, nothing))
}

func TestCallsReturnWithTheirContextAndUndoLater(t *testing.T) {
	other, _, name := setup(t)
	proxy := redistest.NewProxy(t, redistest.Shared(t).Addr)
	rdb := redis.NewClient(&redis.Options{Addr: proxy.Addr, ReadTimeout: time.Hour}) // and no ContextTimeoutEnabled
	defer rdb.Close()
	plain, err := lock.New(rdb, lock.Config{Timeout: time.Hour})
	c := adopt(t, plain, err)
	lease := c.hold(name+"2", lock.Options{TTL: time.Hour})
	proxy.Silence(redistest.ToClient)

	for _, call := range []func(context.Context) error{
		func(ctx context.Context) error {
			_, err := c.Acquire(ctx, name, lock.Options{TTL: time.Hour})
			return err
		},
		func(ctx context.Context) error { _, err := c.Inspect(ctx, name); return err },
		func(ctx context.Context) error { _, err := c.List(ctx, lock.ListOptions{}); return err },
		func(ctx context.Context) error { _, err := c.Extend(ctx, name, "token", 0); return err },
		lease.Release,
	} {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(100*time.Millisecond, cancel)
		err := call(ctx) // it would take an hour otherwise
		is(t, err, context.Canceled)
		is(t, err, lock.ErrUnavailable)
	}
	proxy.Heal()
	redistest.Eventually(t, "both locks are free", func() bool { return len(other.names(name+"*")) == 0 })
}

// Nothing can interrupt a call on its caller's goroutine, so that one must give up soon, and leave the rest to a worker.
func TestCallOnItsCallersGoroutineIsBrief(t *testing.T) {
	other, _, name := setup(t)
	proxy := redistest.NewProxy(t, redistest.Shared(t).Addr)
	rdb := redis.NewClient(&redis.Options{Addr: proxy.Addr, ReadTimeout: time.Hour})
	defer rdb.Close()
	var stalled atomic.Bool
	rdb.AddHook(hook(func(ctx context.Context, send func() error) error {
		if !bytes.Contains(debug.Stack(), []byte("(*Client).TryAcquire")) || stalled.Swap(true) {
			return send()
		}
		deadline, _ := ctx.Deadline()
		equal(t, "it has at most 50 ms", time.Until(deadline) <= 50*time.Millisecond, true)
		proxy.Silence(redistest.ToClient)
		defer proxy.Heal()
		return send()
	}))
	c := hooked(t, rdb)
	redistest.Eventually(t, "such a call", func() bool {
		for range 10 {
			release(t, c.hold(name, exclusive))
		}
		return stalled.Load()
	})
	equal(t, "state", other.info(name).State, lock.StateFree)
}

func TestReleaseGoesOnAfterItsCallHasReturned(t *testing.T) {
	other, _, name := setup(t)
	c, proxy := proxied(t, lock.Config{Timeout: time.Second})
	lease := c.hold(name, lock.Options{TTL: time.Hour})
	proxy.Silence(redistest.BothWays)
	is(t, lease.Release(t.Context()), lock.ErrUnavailable)
	proxy.Cut()
	proxy.Heal()
	other.start(name, exclusive).granted()
	release(t, lease)
}

func TestWaiterSitsOutAClosedPortFromItsFirstCall(t *testing.T) {
	t.Parallel()
	server := settled(t)
	reopen := server.ClosePort()
	troubles := make(chan error, 1000)
	c := dial(t, lock.Config{Timeout: 300 * time.Millisecond, OnTrouble: func(err error) { troubles <- err }}, server.URL())
	waiter := c.start("job", exclusive)
	for range 20 { // more than one Timeout has room for
		is(t, receive(t, "a word on the delay", troubles), lock.ErrUnavailable)
	}
	reopen()
	waiter.granted()
}

type traceKey struct{}

func TestContextValuesReachHooks(t *testing.T) {
	_, rdb, name := setup(t)
	var traces sync.Map
	rdb.AddHook(hook(func(ctx context.Context, send func() error) error {
		traces.Store(ctx.Value(traceKey{}), true)
		return send()
	}))
	plain, err := lock.New(rdb, lock.Config{})
	c := adopt(t, plain, err)
	traced := func(trace string) context.Context { return context.WithValue(t.Context(), traceKey{}, trace) }
	lease, err := c.Acquire(traced("acquire"), name, exclusive)
	ok(t, err)
	_, err = c.Inspect(traced("inspect"), name)
	ok(t, errors.Join(err, lease.Release(traced("release"))))
	for _, trace := range []string{"acquire", "inspect", "release"} {
		_, seen := traces.Load(trace)
		equal(t, trace+" was traced", seen, true)
	}
}

func TestLogger(t *testing.T) {
	_, rdb, name := setup(t)
	var log bytes.Buffer
	logger := slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	lease := dial(t, lock.Config{Logger: logger}, redistest.Shared(t).URL()).hold(name, exclusive)
	ok(t, rdb.Del(t.Context(), name).Err())
	_ = loses(t, lease)
	is(t, lease.Release(t.Context()), lock.ErrLost)
	for _, want := range []string{`DEBUG msg="lock: acquired" name=` + name, `ERROR msg="lock: lost"`, `DEBUG msg="lock: released"`} {
		if !strings.Contains(log.String(), want) || strings.Contains(log.String(), lease.Token()) {
			t.Errorf("the log lacks %s, or has the token:\n%s", want, &log)
		}
	}
}

func TestWorkUnderAClosedClientSaysSo(t *testing.T) {
	_, rdb, name := setup(t)
	c := hooked(t, rdb)
	is(t, c.Do(t.Context(), name, exclusive, func(context.Context, *lock.Lease) error { return errors.Join(c.Close(), rdb.Close()) }), lock.ErrClosed)
}
