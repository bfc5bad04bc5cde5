package lock_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rlock-dev/rlock/internal/redistest"
	"github.com/rlock-dev/rlock/pkg/lock"
)

const day = 24 * time.Hour

// today is a turn that no test sees the end of, whenever it runs.
var (
	today = turnFrom(time.Now().Add(-time.Hour).Truncate(time.Second))
	daily = lock.Options{Turn: today}
)

func turnFrom(start time.Time) lock.Turn { return lock.Turn{Start: start, End: start.Add(day)} }

func daysAgo(n int) lock.Options {
	return lock.Options{Turn: turnFrom(today.Start.Add(-time.Duration(n) * day))}
}

func once(key string) lock.Options { return lock.Options{Turn: lock.Turn{Key: key}} }

func TestEachTurnRunsOnceAndOlderOnesNever(t *testing.T) {
	c, _, name := setup(t)
	release(t, c.hold(name, daysAgo(2)))
	c.refused(name, daysAgo(2), lock.ErrNotDue)
	release(t, c.hold(name, daily))
	c.refused(name, daysAgo(1), lock.ErrNotDue)

	notDue, _ := errors.AsType[*lock.NotDueError](c.refusal(name, daily, lock.ErrNotDue))
	equal(t, "what the skipped caller hears", fmt.Sprint(notDue.Run.Succeeded(), notDue.Run.Turn.Equal(today.Start), notDue.NextDue.Equal(today.End)), "true true true")
	info := c.info(name)
	equal(t, "what Inspect shows", fmt.Sprint(info.LastTurn.Kind, info.NextDue.Equal(today.End)), "runtrue")
	release(t, c.hold(name, lock.Options{Turn: today, Again: true}))
	c.refused(name, daily, lock.ErrNotDue)
}

func TestOncePerGoesByTheCalendar(t *testing.T) {
	c, _, name := setup(t)
	before := time.Now()
	release(t, c.hold(name, lock.Options{OncePer: day}))
	due := c.info(name).NextDue.Local()
	if due.Hour()+due.Minute() != 0 || !due.After(before) || due.Sub(before) > 2*day {
		t.Fatalf("the next turn is due at %v", due)
	}
}

func TestScheduleThatMovesEarlierStillRuns(t *testing.T) {
	c, _, name := setup(t)
	release(t, c.hold(name, lock.Options{Turn: turnFrom(today.Start.Add(-21 * time.Hour))}))
	release(t, c.hold(name, daily))
}

func TestZonesDoNotGetARunEach(t *testing.T) {
	c, _, name := setup(t)
	east := today.Start.Add(-5 * time.Hour).In(time.FixedZone("east", 2*3600))
	west := today.Start.In(time.FixedZone("west", -3*3600)) // the same time on the wall
	release(t, c.hold(name, lock.Options{Turn: turnFrom(east)}))
	c.refused(name, lock.Options{Turn: turnFrom(west)}, lock.ErrNotDue)

	// An hourly job is not silenced for five hours when the east's host dies.
	hour := func(start time.Time) lock.Options {
		return lock.Options{Turn: lock.Turn{Start: start, End: start.Add(time.Hour)}}
	}
	release(t, c.hold(name+"2", hour(east)))
	release(t, c.hold(name+"2", hour(west.Add(-4*time.Hour))))
}

func TestBadClockCannotUseUpTheFuture(t *testing.T) {
	c, _, name := setup(t)
	c.refused(name, daysAgo(-1), lock.ErrInvalid)
	skewed, proxy := proxied(t, lock.Config{Prefix: name})
	proxy.SetClock(redistest.Clock{Offset: 6 * time.Minute})
	skewed.refused(name, daily, lock.ErrClockSkew)
	release(t, skewed.hold(name, once("keys need no clock")))
}

func TestOverrunIsBusyNotSkipped(t *testing.T) {
	c, _, name := setup(t)
	c.hold(name, daysAgo(1))
	c.refused(name, daily, lock.ErrBusy)
}

func TestTurnUnderWay(t *testing.T) {
	c, _, name := setup(t)
	for i, limit := range []int{0, 2} {
		name, retrying := name+strconv.Itoa(i), lock.Options{Turn: today, RetryFailed: true, Limit: limit}
		lease := c.hold(name, retrying)
		c.refused(name, lock.Options{Turn: today, Limit: limit}, lock.ErrNotDue)
		c.refused(name, retrying, lock.ErrBusy)

		second, third := c.enqueue(name, retrying), c.enqueue(name, lock.Options{Turn: today, Limit: limit})
		ok(t, lease.Finish(t.Context(), lock.Outcome{ExitCode: 1}))
		lease = second.granted()
		third.stillWaits()
		release(t, lease)
		_, err := third.result()
		is(t, err, lock.ErrNotDue)
	}
}

func TestQueuedCallersRunOnce(t *testing.T) {
	c, _, name := setup(t)
	lease := c.hold(name, exclusive)
	first, second, other := c.enqueue(name, daily), c.enqueue(name, daily), c.enqueue(name, exclusive)
	release(t, lease)
	release(t, first.granted())
	_, err := second.result()
	is(t, err, lock.ErrNotDue)
	other.granted()
}

func TestWhatUsesUpATurn(t *testing.T) {
	c, _, name := setup(t)
	for i, run := range []struct {
		retry   bool
		outcome lock.Outcome
		used    bool
	}{
		{outcome: lock.Outcome{ExitCode: 1}, used: true},
		{outcome: lock.Outcome{Stopped: true}, used: true},
		{outcome: lock.Outcome{ExitCode: 127, Unstarted: true}},
		{retry: true, used: true},
		{retry: true, outcome: lock.Outcome{ExitCode: 1}},
		{retry: true, outcome: lock.Outcome{Stopped: true}},
	} {
		name := fmt.Sprint(name, i)
		release(t, c.hold(name, daysAgo(1)))
		ok(t, c.hold(name, lock.Options{Turn: today, RetryFailed: run.retry}).Finish(t.Context(), run.outcome))
		c.refused(name, daysAgo(1), lock.ErrNotDue)
		if run.used {
			c.refused(name, daily, lock.ErrNotDue)
		} else {
			c.hold(name, daily)
		}
	}
}

func TestRetryingCallerIsNeverSkippedForAFailure(t *testing.T) {
	c, _, name := setup(t)
	ok(t, c.hold(name, daily).Finish(t.Context(), lock.Outcome{ExitCode: 1}))
	release(t, c.hold(name, lock.Options{Turn: today, RetryFailed: true}))
	c.refused(name, lock.Options{Turn: today, RetryFailed: true}, lock.ErrNotDue)
}

func TestRetryFailedCoversADeadHolder(t *testing.T) {
	c, _, name := setup(t)
	dying := dial(t, lock.Config{}, redistest.Shared(t).URL())
	retrying := lock.Options{Turn: today, RetryFailed: true, TTL: 3 * time.Second}
	dying.hold(name, retrying)
	ok(t, dying.Close())
	c.refused(name, retrying, lock.ErrBusy)
	c.start(name, retrying).granted()
}

func TestTheLastHundredKeysAreKept(t *testing.T) {
	c, rdb, name := setup(t)
	ok(t, c.hold(name, once("v 0")).Finish(t.Context(), lock.Outcome{ExitCode: 1}))
	for i := range 101 {
		release(t, c.hold(name, once(fmt.Sprint("v ", i))))
	}
	c.refused(name, once("v 1"), lock.ErrNotDue)
	c.refused(name, once("v 100"), lock.ErrNotDue)
	equal(t, "kept for", rdb.TTL(t.Context(), companion(name, "state")).Val().Round(day), 400*day)
	release(t, c.hold(name, once("v 0")))
}

// The job has ended in time, but its release arrives only when the lease is over.
func TestLateReleaseStillCountsAsASuccess(t *testing.T) {
	other, _, name := setup(t)
	c, proxy := proxied(t, lock.Config{Timeout: time.Hour, History: true})
	retrying := lock.Options{Turn: today, RetryFailed: true, TTL: 2 * time.Second}
	lease := c.hold(name, retrying)
	trap := proxy.HoldRequest(isRelease)
	released := make(chan error, 1)
	go func() { released <- lease.Release(t.Context()) }()
	redistest.Eventually(t, "the lock lapses", func() bool { return other.info(name).State == lock.StateFree })
	trap.Release()
	ok(t, receive(t, "the release", released))
	other.refused(name, retrying, lock.ErrNotDue)
	equal(t, "history", other.story(name), "run=0 skipped×1")
}

func TestGrantThatWasNeverHeardOfDoesNotUseUpItsTurn(t *testing.T) {
	for _, givesUp := range []bool{false, true} {
		t.Run(fmt.Sprint("gives up: ", givesUp), func(t *testing.T) {
			other, rdb, name := setup(t)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			var delayed atomic.Bool
			rdb.AddHook(hook(func(_ context.Context, send func() error) error {
				err := send()
				if other.info(name).State != lock.StateFree && !delayed.Swap(true) {
					redistest.Eventually(t, "the grant lapses", func() bool { return other.info(name).State == lock.StateFree })
					if givesUp {
						cancel()
					}
				}
				return err
			}))
			slow := hooked(t, rdb)
			_, err := slow.TryAcquire(ctx, name, lock.Options{Turn: today, TTL: time.Second})
			if !givesUp {
				ok(t, err)
				return
			}
			is(t, err, context.Canceled)
			ok(t, slow.Close()) // which waits for the undoing
			other.hold(name, daily)
		})
	}
}

func TestWaiterBehindASecondRunOfItsTurnStaysInTheQueue(t *testing.T) {
	c, _, name := setup(t)
	pool := lock.Options{Turn: today, Limit: 2}
	release(t, c.hold(name, pool))
	again := c.hold(name, lock.Options{Turn: today, Limit: 2, Again: true})
	waiter := c.enqueue(name, pool)
	release(t, again)
	_, err := waiter.result()
	is(t, err, lock.ErrNotDue)
}
