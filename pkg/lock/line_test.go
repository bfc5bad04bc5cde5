package lock_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rlock-dev/rlock/internal/redistest"
	"github.com/rlock-dev/rlock/pkg/lock"
)

// headOfLine returns a client whose callers stay in line, and the lease of its first.
func headOfLine(t *testing.T, name string) (client, *redistest.Proxy, *lock.Lease) {
	t.Helper()
	c, proxy := proxied(t, lock.Config{})
	c.WaitInLineForever()
	return c, proxy, c.start(name, exclusive).granted()
}

// lineUp returns once the call is held back.
func (c client) lineUp(name string) *pending {
	c.t.Helper()
	before := c.Lines()[name]
	p := c.start(name, exclusive)
	redistest.Eventually(c.t, "the caller is in line", func() bool { return c.Lines()[name] > before })
	return p
}

func TestReleaseTakesTheNextInLineAlong(t *testing.T) {
	other, _, name := setup(t)
	c, proxy, lease := headOfLine(t, name)
	line := []*pending{c.lineUp(name), c.lineUp(name), c.lineUp(name)}
	proxy.Record()
	for _, next := range line {
		next.stillWaits()
		release(t, lease)
		earlier := lease.Fence()
		lease = next.granted()
		equal(t, "holder", other.info(name).Holders[0].Token, lease.Token())
		equal(t, "the fence grew", lease.Fence() > earlier, true)
	}
	release(t, lease)
	equal(t, "anyone had to be woken", slices.ContainsFunc(proxy.Recorded(), redistest.Named("subscribe")), false)
	equal(t, "lines left", len(c.Lines()), 0)
}

func TestLineDoesNotOvertakeAnotherClient(t *testing.T) {
	other, _, name := setup(t)
	c, _, lease := headOfLine(t, name)
	theirs := other.enqueue(name, exclusive)
	ours := c.lineUp(name)
	release(t, lease)
	lease = theirs.granted()
	ours.stillWaits()
	equal(t, "waiters", len(other.info(name).Waiters), 1)
	release(t, lease)
	release(t, ours.granted())
}

func TestLineWaitsForItsOwnCallersInTheQueue(t *testing.T) {
	_, _, name := setup(t)
	c, _ := proxied(t, lock.Config{})
	lease := c.start(name, exclusive).granted()
	queued := c.enqueue(name, exclusive) // once its time in line is up
	c.WaitInLineForever()
	late := c.lineUp(name)
	release(t, lease)
	lease = queued.granted()
	equal(t, "held back", c.Lines()[name], 1)
	release(t, lease)
	release(t, late.granted())
}

func TestWaitThatEndsInLineIsBusy(t *testing.T) {
	_, _, name := setup(t)
	c, _, lease := headOfLine(t, name)
	quitter, stayer := c.lineUp(name), c.lineUp(name)
	quitter.cancel()
	_, err := quitter.result()
	is(t, err, context.Canceled)
	if busy, ok := errors.AsType[*lock.BusyError](err); !ok || busy.Holder == nil || busy.Holder.Token != lease.Token() {
		t.Fatalf("got %v, want the holder's name", err)
	}
	release(t, lease)
	release(t, stayer.granted())
	equal(t, "lines left", len(c.Lines()), 0)
}

func TestLineMovesOnWithoutARelease(t *testing.T) {
	other, rdb, name := setup(t)
	c, _, lost := headOfLine(t, name)
	next := c.lineUp(name)
	ok(t, rdb.Del(t.Context(), name, companion(name, "state")).Err())
	release(t, next.granted())
	_ = loses(t, lost)

	held := other.hold(name, exclusive)
	quitter := c.enqueue(name, exclusive)
	next = c.lineUp(name)
	quitter.cancel()
	release(t, held)
	if lease, err := quitter.result(); err == nil {
		release(t, lease)
	}
	release(t, next.granted())

	_, err := c.Acquire(t.Context(), name, lock.Options{Token: other.hold(name, shared).Token()})
	is(t, err, lock.ErrInvalid)
	equal(t, "lines left", len(c.Lines()), 0)
}

func TestLostReplyToAReleaseAndItsRider(t *testing.T) {
	other, _, name := setup(t)
	c, proxy, lease := headOfLine(t, name)
	next := c.lineUp(name)
	trap := proxy.CutAtReply(isRelease)
	release(t, lease)
	equal(t, "a reply was lost", trap.Sprung(), true)
	equal(t, "holder", next.granted().Token(), other.info(name).Holders[0].Token)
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
				for range 40 {
					if random.IntN(20) == 0 {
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
