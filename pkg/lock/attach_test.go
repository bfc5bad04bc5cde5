package lock_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/rlock-dev/rlock/internal/redistest"
	"github.com/rlock-dev/rlock/pkg/lock"
)

func (c client) attach(name string, step lock.Step) *lock.Lease {
	c.t.Helper()
	lease, err := c.Attach(c.t.Context(), name, step)
	ok(c.t, err)
	return lease
}

// steps is a rule of TestConformance.
func steps(t *testing.T, a, b client) {
	taken := a.hold("job", lock.Options{Detached: true, TTL: 3 * time.Second})
	step := lock.Step{Token: taken.Token()}
	_, err := b.Attach(t.Context(), "job", lock.Step{Token: "wrong"})
	is(t, err, lock.ErrNotHeld)

	lease := b.attach("job", step)
	equal(t, "fence", lease.Fence(), taken.Fence())
	renews(t, lease, 4) // past the lock's TTL
	_, err = a.Attach(t.Context(), "job", step)
	is(t, err, lock.ErrBusy)
	equal(t, "attached", a.info("job").Holders[0].Attached, true)
	release(t, lease)

	step.MaxWait = patience
	lease = a.attach("job", step)
	released := make(chan error, 1)
	go func() { released <- b.Release(t.Context(), "job", step.Token, "cancelled") }()
	_ = loses(t, lease)
	b.refused("job", exclusive, lock.ErrBusy)
	equal(t, "Release has returned while the step is stopping", len(released), 0)
	is(t, lease.Release(t.Context()), lock.ErrLost)
	ok(t, receive(t, "Release", released))
	b.start("job", exclusive).granted()
}

func TestStepCannotAttachToALiveLease(t *testing.T) {
	c, _, name := setup(t)
	_, err := c.Attach(t.Context(), name, lock.Step{Token: c.hold(name, exclusive).Token()})
	is(t, err, lock.ErrBusy)
}

func TestNestedStepFailsAtOnce(t *testing.T) {
	c, _, name := setup(t)
	step := lock.Step{Token: c.hold(name, detached).Token(), MaxWait: time.Hour}
	_, err := c.Attach(c.attach(name, step).Context(), name, step)
	is(t, err, lock.ErrInvalid)
}

func TestOwnerCannotPullTheLockFromUnderAStep(t *testing.T) {
	c, _, name := setup(t)
	taken := c.hold(name, detached)
	step := c.attach(name, lock.Step{Token: taken.Token()})
	holder, err := c.Extend(t.Context(), name, taken.Token(), time.Second)
	ok(t, err)
	equal(t, "the step still has its lease", holder.Expires.Sub(holder.Renewed) > 30*time.Second, true)
	release(t, taken)
	c.refused(name, exclusive, lock.ErrBusy)
	_ = loses(t, step)
	is(t, step.Release(t.Context()), lock.ErrLost)
	equal(t, "history", c.story(name), "run=143 busy×1")
}

func TestDeadStepDelaysAReleaseOnlyByItsOwnLease(t *testing.T) {
	c, _, name := setup(t)
	step := lock.Step{Token: c.hold(name, detached).Token(), TTL: time.Second}
	dying := dial(t, lock.Config{}, redistest.Shared(t).URL())
	lease := dying.attach(name, step)
	ok(t, dying.Close())
	ok(t, c.Release(t.Context(), name, step.Token, ""))
	equal(t, "time that the step had left", lease.TimeLeft(), 0)
}

func TestDetachFreesOnlyItsOwnStep(t *testing.T) {
	c, _, name := setup(t)
	step := lock.Step{Token: c.hold(name, detached).Token(), ID: uuid.NewString()}
	c.attach(name, step)
	ok(t, c.Detach(t.Context(), name, lock.Step{Token: step.Token, ID: uuid.NewString()}))
	equal(t, "attached", c.info(name).Holders[0].Attached, true)
	ok(t, c.Detach(t.Context(), name, step))
	equal(t, "attached", c.info(name).Holders[0].Attached, false)
}

func TestKeeperLetsItsOwnerRelease(t *testing.T) {
	c, _, name := setup(t)
	keep := func() *lock.Lease {
		return c.attach(name, lock.Step{Token: c.hold(name, detached).Token(), Keeper: true})
	}
	release(t, keep())
	equal(t, "state once the keeper is done", c.info(name).State, lock.StateFree)

	keeper, done := keep(), make(chan error, 1)
	go func() { done <- c.Release(t.Context(), name, keeper.Token(), "") }()
	receive(t, "the keeper to hear", keeper.Context().Done())
	is(t, context.Cause(keeper.Context()), context.Canceled)
	release(t, keeper)
	ok(t, receive(t, "Release", done))

	keeper = keep()
	go func(seen lock.Info) { done <- c.Force(t.Context(), seen, "hung") }(c.info(name))
	_ = loses(t, keeper)
	is(t, keeper.Release(t.Context()), lock.ErrLost)
	ok(t, receive(t, "Force", done))
	equal(t, "history", c.story(name), "released released forced(hung)")
}

func TestStepReclaimsAfterARestart(t *testing.T) {
	t.Parallel()
	server := settled(t)
	c := dial(t, lock.Config{}, server.URL())
	step := lock.Step{Token: c.hold("job", detached).Token()}
	server.Save() // which has the lock, but no step
	lease := c.attach("job", step)
	for _, restart := range []func(){server.RestartFromSnapshot, server.Restart} {
		restart()
		c.refused("job", exclusive, lock.ErrBusy)
		equal(t, "attached", c.info("job").Holders[0].Attached, true)
	}
	release(t, lease)
	ok(t, c.Release(t.Context(), "job", step.Token, ""))
}

func TestCoverOutlastsARevocation(t *testing.T) {
	c, rdb, name := setup(t)
	options := lock.Options{TTL: 2 * time.Second, Token: "mine"}
	lease := c.hold(name, options)
	ctx, stop := context.WithCancel(t.Context())
	covered := make(chan error, 1)
	go func() { covered <- c.Cover(ctx, name, options, []int{7, 9}) }()
	redistest.Eventually(t, "the cover", func() bool { return c.info(name).Holders[0].Survivors != nil })

	busy, _ := errors.AsType[*lock.BusyError](c.Force(t.Context(), c.info(name), ""))
	if busy == nil || fmt.Sprint(busy.Holder.Survivors) != "[7 9]" {
		t.Fatalf("Force says %v", busy)
	}
	equal(t, "time that the lease has left", lease.TimeLeft(), 0)
	c.refused(name, exclusive, lock.ErrBusy)

	ok(t, rdb.Del(t.Context(), name, companion(name, "state")).Err())
	redistest.Eventually(t, "the lock is taken again", func() bool { return c.info(name).State == lock.StateHeld })
	stop()
	ok(t, receive(t, "Cover", covered))
	equal(t, "state", c.info(name).State, lock.StateFree)
}
