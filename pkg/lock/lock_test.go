package lock_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/redis/go-redis/v9"

	"github.com/rlock-dev/rlock/internal/redistest"
	"github.com/rlock-dev/rlock/pkg/lock"
)

func TestLeaseOutlastsItsTTL(t *testing.T) {
	c, _, name := setup(t)
	ctx, cancel := context.WithCancel(t.Context())
	lease, err := c.Acquire(ctx, name, lock.Options{TTL: 1500 * time.Millisecond, Grace: time.Millisecond})
	ok(t, err)
	cancel() // it bounds only the wait
	waiter := c.enqueue(name, exclusive)
	renews(t, lease, 30)
	waiter.stillWaits()
	release(t, lease)
	waiter.granted()
}

func TestDetachedLeaseEndsBeforeItsLock(t *testing.T) {
	c, _, name := setup(t)
	lease := c.hold(name, lock.Options{Detached: true, TTL: time.Second})
	c.start(name, exclusive).granted()
	is(t, context.Cause(lease.Context()), lock.ErrLost)
	is(t, lease.Release(t.Context()), lock.ErrLost)
	equal(t, "the successor's lock", c.info(name).State, lock.StateHeld)
}

func TestExtendedDetachedLeaseIsNotLost(t *testing.T) {
	c, _, name := setup(t)
	lease := c.hold(name, lock.Options{Detached: true, TTL: 2 * time.Second})
	_, err := c.Extend(t.Context(), name, lease.Token(), time.Hour)
	ok(t, err)
	_ = loses(t, lease)
	release(t, lease)
}

func TestExtendNeverShortensALiveLease(t *testing.T) {
	c, _, name := setup(t)
	lease := c.hold(name, lock.Options{TTL: time.Hour})
	holder, err := c.Extend(t.Context(), name, lease.Token(), time.Second)
	ok(t, err)
	if left := holder.Expires.Sub(holder.Renewed); left < 50*time.Minute {
		t.Fatalf("the holder counts on an hour, but has %v", left)
	}
}

func TestTokenCannotChangeItsKindOfLock(t *testing.T) {
	c, _, name := setup(t)
	token := c.hold(name, shared).Token()
	c.refused(name, lock.Options{Token: token}, lock.ErrInvalid)
	c.refused(name, lock.Options{Token: token, Shared: true, Detached: true, TTL: time.Hour}, lock.ErrInvalid)
}

func TestWriterIsNotStarved(t *testing.T) {
	c, _, name := setup(t)
	reader := c.hold(name, shared)
	writer := c.enqueue(name, exclusive)
	c.refused(name, shared, lock.ErrBusy)
	late, later := c.enqueue(name, shared), c.enqueue(name, shared)
	release(t, reader)
	lease := writer.granted()
	late.stillWaits()
	release(t, lease)
	release(t, late.granted(), later.granted())
}

func TestEachSharedHolderHasItsOwnLease(t *testing.T) {
	c, rdb, name := setup(t)
	long := c.hold(name, lock.Options{Shared: true, Detached: true, TTL: time.Hour})
	c.hold(name, lock.Options{Shared: true, Detached: true, TTL: 500 * time.Millisecond})
	release(t, long)
	redistest.Eventually(t, "the key goes with its last holder", func() bool { return rdb.Exists(t.Context(), name).Val() == 0 })
}

func TestNestedCallFailsOnlyIfItWouldWait(t *testing.T) {
	c, _, name := setup(t)
	outer := c.hold(name, shared)
	within := []string{"an outer run of another lock", outer.Token()}
	release(t, c.hold(name, lock.Options{Shared: true, Within: within}))
	_, err := c.Acquire(t.Context(), name, lock.Options{Within: within})
	is(t, err, lock.ErrInvalid)
	equal(t, "waiters", len(c.info(name).Waiters), 0)

	c.enqueue(name, exclusive)
	_, err = c.Acquire(t.Context(), name, lock.Options{Shared: true, Within: within})
	is(t, err, lock.ErrInvalid)
}

func TestWaitingReportsHolderAndPlace(t *testing.T) {
	c, _, name := setup(t)
	lease := c.hold(name, exclusive)
	c.enqueue(name, exclusive)
	reports := make(chan lock.Queue, 100)
	c.start(name, lock.Options{Waiting: func(q lock.Queue) { reports <- q }})
	q := receive(t, "a report", reports)
	equal(t, "place", q.Place, 2)
	equal(t, "holder", q.Holder.Token, lease.Token())
}

func TestDoReportsALossOverSuccess(t *testing.T) {
	c, rdb, name := setup(t)
	is(t, c.Do(t.Context(), name, exclusive, func(ctx context.Context, _ *lock.Lease) error {
		return rdb.Del(ctx, name).Err()
	}), lock.ErrLost)

	failure := errors.New("work failed")
	is(t, c.Do(t.Context(), name, exclusive, func(context.Context, *lock.Lease) error { return failure }), failure)
	func() {
		defer func() { equal(t, "panic", recover(), "work panicked") }()
		_ = c.Do(t.Context(), name, exclusive, func(context.Context, *lock.Lease) error { panic("work panicked") })
	}()
	equal(t, "history", c.story(name), "lost run=1 run=1")
}

func TestCloseEndsLeasesAndWaitsButFreesNothing(t *testing.T) {
	c, rdb, name := setup(t)
	lease := c.hold(name, exclusive)
	waiter := c.enqueue(name, exclusive)
	ok(t, c.Close())
	is(t, context.Cause(lease.Context()), lock.ErrClosed)
	_, err := waiter.result()
	is(t, err, lock.ErrClosed)
	equal(t, "the key", rdb.Get(t.Context(), name).Val(), lease.Token())
	c.refused(name+"2", exclusive, lock.ErrClosed)
	_, err = c.Inspect(t.Context(), name)
	is(t, err, lock.ErrClosed)
	is(t, c.Release(t.Context(), name, lease.Token(), ""), lock.ErrClosed)
	equal(t, "keys of a lock taken too late", rdb.Exists(t.Context(), name+"2").Val(), 0)
}

func TestNothingPilesUp(t *testing.T) {
	_, rdb, name := setup(t)
	c := dial(t, lock.Config{Timeout: 2 * time.Second}, redistest.Shared(t).URL())
	lease := c.hold(name, exclusive)
	waiter := c.enqueue(name, shared)
	release(t, lease)
	release(t, waiter.granted())
	redistest.Eventually(t, "all keys are gone", func() bool { return len(rdb.Keys(t.Context(), name+"*").Val()) == 0 })
}

func TestUncontendedLockIsTwoRoundTrips(t *testing.T) {
	t.Parallel()
	release(t, dial(t, lock.Config{}, redistest.Shared(t).URL()).hold(uuid.NewString(), exclusive)) // which loads the scripts
	c, proxy := proxied(t, lock.Config{History: true})
	release(t, c.hold(uuid.NewString(), exclusive))
	equal(t, "connections and round trips", [2]int{proxy.Stats().Connections, proxy.Stats().RoundTrips}, [2]int{1, 2})
}

func TestManyLeasesShareAFewConnections(t *testing.T) {
	_, _, name := setup(t)
	c, proxy := proxied(t, lock.Config{})
	proxy.SetLatency(5 * time.Millisecond)
	var holders sync.WaitGroup
	for i := range 300 {
		holders.Go(func() {
			if err := c.Do(t.Context(), name+strconv.Itoa(i), exclusive, func(context.Context, *lock.Lease) error { return nil }); err != nil {
				t.Error(err)
			}
		})
	}
	holders.Wait()
	if stats := proxy.Stats(); stats.Connections > 8 || stats.RoundTrips >= stats.Commands {
		t.Fatalf("calls were not batched: %+v", stats)
	}
}

func TestForgottenScriptsAreSentAgain(t *testing.T) {
	t.Parallel()
	server := settled(t)
	c := dial(t, lock.Config{}, server.URL())
	release(t, c.hold("job", exclusive))
	server.Do("script", "flush")
	release(t, c.hold("job", exclusive))
}

func TestNewerFormatIsRefused(t *testing.T) {
	c, rdb, name := setup(t)
	ok(t, rdb.HSet(t.Context(), companion(name, "state"), "lock", "4 of the future").Err())
	_, inspectErr := c.Inspect(t.Context(), name)
	for _, err := range []error{c.refusal(name, exclusive, lock.ErrUnavailable), inspectErr} {
		if err == nil || !strings.Contains(err.Error(), `format "4"`) {
			t.Errorf("got %v, want a word on the format", err)
		}
	}
}

func TestTextStaysText(t *testing.T) {
	c, _, name := setup(t)
	name += ` %s "') return 1 -- `
	options := lock.Options{Token: "a b\n%d \x00\xff", Reason: "line\nbreak %s \x1b[2J"}
	c.hold(name, options)
	c.refused(name, exclusive, lock.ErrBusy)
	holder := c.info(name).Holders[0]
	equal(t, "token and reason", holder.Token+holder.Reason, options.Token+options.Reason)
}

func TestBadRequestsAreRefused(t *testing.T) {
	c, _, name := setup(t)
	long := func(n int) string { return strings.Repeat("x", n) }
	for _, bad := range []string{"", long(513), "a\nb", "a\u009bb", companion("a", "state")} {
		c.refused(bad, exclusive, lock.ErrInvalid)
	}
	for _, bad := range []lock.Options{
		{TTL: -1}, {TTL: time.Millisecond}, {Detached: true}, {Grace: -1}, {Limit: -1}, {Limit: 2, Shared: true},
		{Token: long(257)}, {Reason: long(4000), Labels: map[string]string{"k": long(96)}},
		{Compat: "jedis"}, {Compat: lock.DeadlineMillis, Shared: true}, {RetryFailed: true}, {OncePer: -1},
	} {
		c.refused(name, bad, lock.ErrInvalid)
	}
	release(t, c.hold(name+long(512-len(name)), lock.Options{Token: long(256), Reason: long(4096), TTL: lock.MaxTTL}))

	ring := redis.NewRing(&redis.RingOptions{})
	defer ring.Close()
	_, err := lock.New(ring, lock.Config{})
	is(t, err, lock.ErrInvalid)
}

func TestForceSparesASuccessorWithTheSameToken(t *testing.T) {
	c, _, name := setup(t)
	options := detached
	options.Token = "nightly"
	lease := c.hold(name, options)
	seen := c.info(name)
	release(t, lease)
	c.hold(name, options)
	is(t, c.Force(t.Context(), seen, ""), lock.ErrNotHeld)
	equal(t, "state", c.info(name).State, lock.StateHeld)
}

func TestReleaseIsNotOfASuccessorWithTheSameToken(t *testing.T) {
	c, rdb, name := setup(t)
	lease := c.hold(name, lock.Options{Token: "nightly"})
	ok(t, rdb.Del(t.Context(), name, companion(name, "state")).Err())
	successor := c.hold(name, lock.Options{Token: "nightly"})
	is(t, lease.Release(t.Context()), lock.ErrLost)
	release(t, successor)
}

func TestOnlyWorkThatEndedWellIsASuccess(t *testing.T) {
	c, _, name := setup(t)
	for _, outcome := range []lock.Outcome{{Unstarted: true}, {Unstarted: true, ExitCode: 127}, {Unstarted: true, Stopped: true}, {Stopped: true}} {
		ok(t, c.hold(name, exclusive).Finish(t.Context(), outcome))
	}
	ok(t, c.ReportFailure(t.Context(), name, exclusive, 0))
	equal(t, "history", c.story(name), "run=127 lost lost run=1")
}
