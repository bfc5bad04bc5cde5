package lock_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rlock-dev/rlock/internal/redistest"
	"github.com/rlock-dev/rlock/pkg/lock"
)

const day = 24 * time.Hour

var daily = lock.Options{OncePer: day}

// age moves a lock's once-per marker into the past, as if that much time had gone by.
func age(t *testing.T, rdb *redis.Client, name string, by time.Duration) {
	t.Helper()
	var due, period, previous, fence int64
	_, err := fmt.Sscan(rdb.HGet(t.Context(), companion(name, "state"), "once").Val(), &due, &period, &previous, &fence)
	ok(t, err)
	ok(t, rdb.HSet(t.Context(), companion(name, "state"), "once", fmt.Sprint(due-by.Milliseconds(), period, previous, fence)).Err())
}

func TestScheduleDoesNotCreep(t *testing.T) {
	c, rdb, name := setup(t)
	release(t, c.hold(name, daily))
	for _, step := range []struct {
		after, nextDueIn time.Duration
		skipped          bool
	}{
		{after: 21 * time.Hour, skipped: true, nextDueIn: 3 * time.Hour},
		{after: 2 * time.Hour, nextDueIn: 25 * time.Hour}, // a 23-hour day
		{after: 27 * time.Hour, nextDueIn: 22 * time.Hour},
		{after: 25 * time.Hour, nextDueIn: day}, // over a tenth late
	} {
		age(t, rdb, name, step.after)
		if step.skipped {
			c.refused(name, daily, lock.ErrNotDue)
		} else {
			release(t, c.hold(name, daily))
		}
		info := c.info(name)
		equal(t, "next due in", info.NextDue.Sub(info.Now).Round(time.Hour), step.nextDueIn)
	}
}

func TestOverrunIsBusyNotSkipped(t *testing.T) {
	c, rdb, name := setup(t)
	c.hold(name, daily)
	age(t, rdb, name, day)
	c.refused(name, daily, lock.ErrBusy)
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

func TestWhatUsesUpAPeriod(t *testing.T) {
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
		ok(t, c.hold(name, lock.Options{OncePer: day, RetryFailed: run.retry}).Finish(t.Context(), run.outcome))
		if run.used {
			c.refused(name, daily, lock.ErrNotDue)
		} else {
			c.hold(name, daily)
		}
	}
}

func TestRetryFailedCoversADeadHolder(t *testing.T) {
	c, _, name := setup(t)
	dying := dial(t, lock.Config{}, redistest.Shared(t).URL())
	dying.hold(name, lock.Options{OncePer: day, RetryFailed: true, TTL: time.Second})
	ok(t, dying.Close())
	redistest.Eventually(t, "the lease ends", func() bool { return c.info(name).State == lock.StateFree })
	c.hold(name, daily)
}
