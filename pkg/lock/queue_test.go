package lock_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/rlock-dev/rlock/internal/redistest"
	"github.com/rlock-dev/rlock/pkg/lock"
)

func (c client) queueReasons(name string) (reasons string) {
	for _, w := range c.info(name).Waiters {
		reasons += w.Reason
	}
	return reasons
}

func TestPriorityOutlastsALostQueue(t *testing.T) {
	c, rdb, name := setup(t)
	lease, waiters := c.hold(name, exclusive), map[string]*pending{}
	for i, priority := range []int{0, -1, 5, 0, 5} {
		reason := string(rune('a' + i))
		waiters[reason] = c.enqueue(name, lock.Options{Priority: priority, Reason: reason})
	}
	const order = "ceadb"
	equal(t, "queue", c.queueReasons(name), order)
	for _, lost := range [][]string{{companion(name, "queue"), companion(name, "waiters")}, {companion(name, "queue")}, {companion(name, "waiters")}} {
		ok(t, rdb.Del(t.Context(), lost...).Err())
		redistest.Eventually(t, "the waiters are back", func() bool {
			return c.queueReasons(name) == order && rdb.ZCard(t.Context(), companion(name, "queue")).Val() == 5
		})
	}
	for _, reason := range order {
		release(t, lease)
		lease = waiters[string(reason)].granted()
	}
}

func dismissal(t *testing.T, p *pending) *lock.BusyError {
	t.Helper()
	_, err := p.result()
	busy, _ := errors.AsType[*lock.BusyError](err)
	if busy == nil || busy.DismissedBy == nil {
		t.Fatalf("got %v, want a dismissal", err)
	}
	return busy
}

func TestOnlyTheNewestSupersedingWaiterStays(t *testing.T) {
	c, _, name := setup(t)
	lease := c.hold(name, lock.Options{Supersede: true})
	first := c.enqueue(name, lock.Options{Supersede: true, Reason: "1"})
	c.enqueue(name, lock.Options{Reason: "2"})
	c.refused(name, lock.Options{Supersede: true}, lock.ErrBusy) // it does not wait, and so replaces nobody
	equal(t, "queue", c.queueReasons(name), "12")
	c.enqueue(name, lock.Options{Supersede: true, Reason: "3"})
	busy := dismissal(t, first)
	equal(t, "replaced", fmt.Sprint(busy.Superseded, busy.DismissedBy.Reason), "true3")
	equal(t, "queue", c.queueReasons(name), "23")
	renews(t, lease, 1)
}

func TestWaiterThatWasCutOffIsSupersededAllTheSame(t *testing.T) {
	c, _, name := setup(t)
	far, proxy := proxied(t, lock.Config{})
	c.hold(name, exclusive)
	old := far.enqueue(name, lock.Options{Supersede: true, TTL: lock.MinTTL})
	proxy.Silence(redistest.BothWays)
	redistest.Eventually(t, "its place lapses", func() bool { return len(c.info(name).Waiters) == 0 })
	c.enqueue(name, lock.Options{Reason: "1"}) // these two clear the dead away
	c.enqueue(name, lock.Options{Reason: "2"})
	redistest.Eventually(t, "it is cleared away", func() bool {
		return redistest.Shared(t).Do("hlen", companion(name, "waiters")).Val() == int64(2)
	})
	c.enqueue(name, lock.Options{Supersede: true, Reason: "3"})
	proxy.Heal()
	equal(t, "replaced by", dismissal(t, old).DismissedBy.Reason, "3")
	equal(t, "queue", c.queueReasons(name), "123")
}

func TestReleaseTakesAWaiterOut(t *testing.T) {
	c, _, name := setup(t)
	c.hold(name, exclusive)
	waiter := c.enqueue(name, exclusive)
	ok(t, c.Release(t.Context(), name, c.info(name).Waiters[0].Token, "not today"))
	busy := dismissal(t, waiter)
	equal(t, "taken out", fmt.Sprint(busy.Superseded, busy.DismissedBy.Reason), "falsenot today")
	equal(t, "waiters", len(c.info(name).Waiters), 0)
}

func TestNamedSlots(t *testing.T) {
	c, _, name := setup(t)
	regions := lock.Options{Slots: []string{"eu west", "us"}}
	first, second := c.hold(name, regions), c.hold(name, regions)
	equal(t, "names", first.SlotName()+","+second.SlotName()+","+c.info(name).Holders[1].SlotName, "eu west,us,us")
	for _, other := range []lock.Options{{Slots: []string{"us", "eu west"}}, {Limit: 2}, {Slots: []string{"a", "a"}}, {Slots: []string{""}}} {
		c.refused(name, other, lock.ErrInvalid)
	}
	waiter := c.enqueue(name, regions)
	release(t, first)
	equal(t, "slot handed over", waiter.granted().SlotName(), "eu west")
}

func TestOverlappingSetsOfLocksAllFinish(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 0)
	cluster.WaitSettled()
	names := []string{"a", "b", "c", "d", "e"}
	var inside [5]atomic.Int32
	var callers sync.WaitGroup
	for caller := range uint64(20) {
		c, random := dial(t, lock.Config{}, cluster.URL()), rand.New(rand.NewPCG(1, caller))
		callers.Go(func() {
			chosen := random.Perm(5)[:2+random.IntN(3)]
			var also []string
			for _, i := range chosen {
				also = append(also, names[i])
			}
			err := c.Do(t.Context(), also[0], lock.Options{Also: also}, func(context.Context, *lock.Lease) error {
				for _, i := range chosen {
					defer inside[i].Add(-1)
					if inside[i].Add(1) > 1 || c.info(names[i]).State != lock.StateHeld {
						t.Errorf("%s is not ours alone", names[i])
					}
				}
				return nil
			})
			if err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
}

func TestSeveralLocksAreAllOrNone(t *testing.T) {
	c, rdb, name := setup(t)
	a, b, z := name+"a", name+"b", name+"z"
	blocker := c.hold(z, exclusive)
	busy, _ := errors.AsType[*lock.BusyError](c.refusal(b, lock.Options{Also: []string{z, a}}, lock.ErrBusy))
	equal(t, "the lock in the way", busy.Name, z)
	equal(t, "held", slices.Equal(c.names(name+"*"), []string{z}), true)
	equal(t, "history", c.story(a), "")

	// One that is lost during the wait for the next ends that wait.
	waiter := c.start(b, lock.Options{Also: []string{z, a}})
	redistest.Eventually(t, "it waits for the last", func() bool { return len(c.info(z).Waiters) == 1 })
	ok(t, rdb.Del(t.Context(), a).Err())
	_, err := waiter.result()
	is(t, err, lock.ErrLost)
	release(t, blocker)

	lease := c.hold(b, lock.Options{Also: []string{z, a}, Turn: today, RetryFailed: true})
	equal(t, "fence", lease.Fence(), c.info(b).Holders[0].Fence)
	equal(t, "the others have a turn", c.info(a).LastTurn != nil, false)
	c.refused(b, lock.Options{Also: []string{a}, Turn: today}, lock.ErrNotDue)
	ok(t, rdb.Del(t.Context(), z).Err())
	is(t, lease.Release(t.Context()), lock.ErrLost)
	equal(t, "held", len(c.names(name+"*")), 0)
	release(t, c.hold(b, daily)) // the run was no success
}
