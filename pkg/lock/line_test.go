package lock_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rlock-dev/rlock/internal/redistest"
	"github.com/rlock-dev/rlock/pkg/lock"
)

// headOfLine returns a client that passes its locks on for as long as a test lasts, and the lease of its first caller.
func headOfLine(t *testing.T, name string) (client, *redistest.Proxy, *lock.Lease) {
	t.Helper()
	c, proxy := proxied(t, lock.Config{})
	c.SetPassTime(time.Hour)
	return c, proxy, c.start(name, exclusive).granted()
}

// lineUp returns once the call waits inside its client.
func (c client) lineUp(name string, options lock.Options) *pending {
	c.t.Helper()
	before := c.Lines()[name]
	p := c.start(name, options)
	redistest.Eventually(c.t, "the caller is in line", func() bool { return c.Lines()[name] > before })
	return p
}

func TestLockPassesDownTheLineWithoutRedis(t *testing.T) {
	other, _, name := setup(t)
	c, proxy, lease := headOfLine(t, name)
	line := []*pending{c.lineUp(name, exclusive), c.lineUp(name, exclusive), c.lineUp(name, exclusive)}
	redistest.Eventually(t, "Inspect shows them", func() bool { return other.info(name).Holders[0].Behind == 3 })
	theirs := other.enqueue(name, exclusive)
	proxy.Silence(redistest.BothWays)
	for _, next := range line {
		next.stillWaits()
		release(t, lease, lease)
		earlier := lease
		lease = next.granted()
		equal(t, "fence", lease.Fence(), earlier.Fence()+1)
		equal(t, "the earlier lease", earlier.Context().Err() != nil && earlier.TimeLeft() == 0, true)
		ok(t, lease.Context().Err())
	}
	proxy.Heal()
	release(t, lease)
	equal(t, "the next client's fence is higher", theirs.granted().Fence() > lease.Fence(), true)
	equal(t, "lines left", len(c.Lines()), 0)
}

func TestFencesGrowPastALineOnAClockThatStandsStill(t *testing.T) {
	_, _, name := setup(t)
	c, proxy := proxied(t, lock.Config{})
	proxy.SetClock(redistest.Clock{Resolution: time.Second})
	c.SetPassTime(time.Hour)
	var last int64
	for range 5 {
		lease, next := c.start(name, exclusive).granted(), c.lineUp(name, exclusive)
		equal(t, "the fence grew", lease.Fence() > last, true)
		release(t, lease)
		last = next.granted().Fence()
		release(t, next.granted())
	}
}

func TestLineGivesTheLockBackWhenItsTimeIsUp(t *testing.T) {
	other, _, name := setup(t)
	c, _ := proxied(t, lock.Config{})
	lease := c.start(name, exclusive).granted()
	ours := c.lineUp(name, exclusive)
	theirs := other.enqueue(name, exclusive)
	renews(t, lease, 1) // which is no new grant
	release(t, lease)
	lease = theirs.granted()
	ours.stillWaits()
	release(t, lease)
	release(t, ours.granted())
}

func TestBusyClientStarvesNobody(t *testing.T) {
	other, _, name := setup(t)
	c := dial(t, lock.Config{}, redistest.Shared(t).URL())
	ctx, stop := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	var grants atomic.Int64
	for range 4 {
		callers.Go(func() {
			for c.Do(ctx, name, exclusive, func(context.Context, *lock.Lease) error { time.Sleep(100 * time.Microsecond); return nil }) == nil {
				grants.Add(1)
			}
		})
	}
	for range 5 {
		before := grants.Load()
		redistest.Eventually(t, "the busy client has the lock", func() bool { return grants.Load() > before+5 })
		release(t, other.start(name, exclusive).granted())
	}
	stop()
	callers.Wait()
}

func TestLossEndsTheCurrentLeaseAndFailsNoLaterCaller(t *testing.T) {
	_, rdb, name := setup(t)
	c, _, first := headOfLine(t, name)
	second, third := c.lineUp(name, exclusive), c.lineUp(name, exclusive)
	release(t, first)
	lease := second.granted()
	ok(t, rdb.Del(t.Context(), name).Err())
	_ = loses(t, lease)
	third.stillWaits()
	is(t, lease.Release(t.Context()), lock.ErrLost)
	release(t, first, third.granted())
}

func TestLineMovesOnWithoutARelease(t *testing.T) {
	other, rdb, name := setup(t)
	c, _, lost := headOfLine(t, name)
	next := c.lineUp(name, exclusive)
	ok(t, rdb.Del(t.Context(), name, companion(name, "state")).Err())
	release(t, next.granted())
	_ = loses(t, lost)

	held := other.hold(name, exclusive)
	quitter := c.start(name, exclusive)
	redistest.Eventually(t, "the head is queued", func() bool { return len(other.info(name).Waiters) == 1 })
	next = c.lineUp(name, exclusive)
	quitter.cancel()
	_, err := quitter.result()
	is(t, err, context.Canceled) // it may not have heard yet that the lock is busy
	release(t, held)
	release(t, next.granted())
	equal(t, "lines left", len(c.Lines()), 0)
}

func TestWaitThatEndsInLineIsBusy(t *testing.T) {
	_, _, name := setup(t)
	c, _, lease := headOfLine(t, name)
	quitter, stayer := c.lineUp(name, exclusive), c.lineUp(name, exclusive)
	quitter.cancel()
	_, cancelled := quitter.result()
	is(t, cancelled, context.Canceled)
	_, timedOut := c.Acquire(t.Context(), name, lock.Options{MaxWait: time.Millisecond})
	for _, err := range []error{cancelled, timedOut} {
		if busy, ok := errors.AsType[*lock.BusyError](err); !ok || busy.Holder == nil || busy.Holder.Token != lease.Token() {
			t.Fatalf("got %v, want the holder's name", err)
		}
	}
	release(t, lease)
	release(t, stayer.granted())
}

func TestWaitThatEndsBehindASilentServerIsNotBusy(t *testing.T) {
	_, _, name := setup(t)
	c, proxy := proxied(t, lock.Config{Timeout: time.Hour})
	proxy.Silence(redistest.BothWays)
	c.start(name, exclusive)
	redistest.Eventually(t, "the head has asked", func() bool { return len(c.Lines()) == 1 })
	follower := c.lineUp(name, exclusive)
	follower.cancel()
	_, err := follower.result()
	is(t, err, lock.ErrUnavailable)
	proxy.Heal()
}

func TestCloseEndsALine(t *testing.T) {
	_, _, name := setup(t)
	c, _, _ := headOfLine(t, name)
	line := []*pending{c.lineUp(name, exclusive), c.lineUp(name, exclusive)}
	ok(t, c.Close())
	for _, p := range line {
		_, err := p.result()
		is(t, err, lock.ErrClosed)
	}
}

// A release that asks nobody cannot know of a loss. Those who need every release confirmed keep out of the line.
func TestOnlyAConfirmedReleaseReportsAFreshLoss(t *testing.T) {
	_, rdb, name := setup(t)
	c, proxy, lease := headOfLine(t, name)
	next := c.lineUp(name, exclusive)
	proxy.Silence(redistest.BothWays)
	ok(t, rdb.Set(t.Context(), name, "theirs", 0).Err())
	release(t, lease)
	proxy.Heal()
	is(t, next.granted().Release(t.Context()), lock.ErrLost)

	ok(t, rdb.Del(t.Context(), name).Err())
	lease = c.start(name, lock.Options{Token: "mine"}).granted()
	c.enqueue(name, exclusive)
	ok(t, rdb.Set(t.Context(), name, "theirs", 0).Err())
	is(t, lease.Release(t.Context()), lock.ErrLost)
}

func TestOtherTermsAreAnotherLine(t *testing.T) {
	other, _, name := setup(t)
	c, _, _ := headOfLine(t, name)
	for _, options := range []lock.Options{{TTL: time.Hour}, {Reason: "another"}, {Priority: 1}, shared} {
		c.start(name, options)
	}
	redistest.Eventually(t, "each has a place of its own", func() bool { return len(other.info(name).Waiters) == 4 })
	equal(t, "anyone in line", c.Lines()[name], 0)
}

func TestLinesKeepCallersApartThroughFaults(t *testing.T) {
	_, _, name := setup(t)
	var fence, inside atomic.Int64
	work := func(_ context.Context, lease *lock.Lease) error {
		defer inside.Add(-1)
		if inside.Add(1) > 1 || fence.Swap(lease.Fence()) >= lease.Fence() {
			t.Error("two callers were inside, or the fence fell")
		}
		time.Sleep(10 * time.Microsecond)
		return nil
	}
	for id := range uint64(2) {
		c, proxy := proxied(t, lock.Config{})
		var callers sync.WaitGroup
		for caller := range uint64(8) {
			random := rand.New(rand.NewPCG(id, caller))
			callers.Go(func() {
				for range 100 {
					if random.IntN(40) == 0 {
						proxy.CutAtReply(isScript)
					}
					ctx, cancel := context.WithTimeout(t.Context(), time.Duration(random.Int64N(int64(50*time.Millisecond))))
					err := c.Do(ctx, name, exclusive, work)
					if cancel(); err != nil && !errors.Is(err, context.DeadlineExceeded) {
						t.Error(err)
					}
				}
			})
		}
		defer func() {
			callers.Wait()
			equal(t, "lines left", len(c.Lines()), 0)
			equal(t, "anyone got the lock", fence.Load() > 0, true)
		}()
	}
}

func TestPanicAtTheHeadOfALineLeavesItOpen(t *testing.T) {
	_, _, name := setup(t)
	proxy := redistest.NewProxy(t, redistest.Shared(t).Addr)
	c := dial(t, lock.Config{OnTrouble: func(error) { panic("a fault of the user's") }}, proxy.URL())
	proxy.CutAtReply(isScript)
	func() {
		defer func() { equal(t, "it panicked", recover() != nil, true) }()
		_, _ = c.Acquire(t.Context(), name, lock.Options{TTL: time.Second})
	}()
	c.start(name, lock.Options{TTL: time.Second}).granted()
}
