package lock

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/rlock-dev/rlock/internal/clock"
)

// Lease is a held lock. It is safe for concurrent use.
type Lease struct {
	client  *Client
	claim   claim
	place   *place
	name    string
	options Options
	fence   int64
	slot    int
	ctx     context.Context
	cancel  context.CancelCauseFunc
	renewed chan struct{}

	mu       sync.Mutex
	timer    *time.Timer // nil before the first tick
	deadline clock.Time  // when someone else may get the lock
	stopAt   clock.Time  // when the context ends
	renewAt  clock.Time
	interval time.Duration // between renewals
	over     bool          // no more ticks
	failure  error         // of the latest renewal

	release  sync.Mutex
	finished bool
	lost     error
	released bool
}

// errReleased is the cause of a context whose lease was given up in good order.
var errReleased = errorOf(context.Canceled, "lock was released")

func (c *Client) startLease(ctx context.Context, w *wait, r reply, length time.Duration) (*Lease, error) {
	l := &Lease{
		client: c, claim: w.claim, place: w.ask.place, name: w.name, options: w.options, slot: int(r.entry.slot),
		renewed: make(chan struct{}, 1),
	}
	if len(c.servers) == 1 {
		l.fence = r.entry.fence
	}
	l.ctx, l.cancel = context.WithCancelCause(context.WithoutCancel(ctx))

	l.mu.Lock()
	defer l.mu.Unlock()
	if !c.leases.add(l) {
		return nil, ErrClosed
	}
	l.confirmed(r.sent, length)
	if l.untilNextTick() < firstTick {
		l.schedule()
	}
	if r.entry.status == entryGranted {
		l.renewAt = r.sent // so that its first tick gets it the full TTL
	}
	return l, nil
}

// Token returns the secret that owns the lock.
func (l *Lease) Token() string { return l.options.Token }

// Fence returns a number that is higher for every later grant of this lock. A store that
// rejects writes with a lower fence than it has seen is safe from a holder that stalled.
// It is 0 on a quorum.
func (l *Lease) Fence() int64 { return l.fence }

// Slot returns this holder's place in a pool, from 1 to [Options.Limit], and otherwise 0.
func (l *Lease) Slot() int { return l.slot }

// Context ends when work under the lock must stop. [context.Cause] then returns a [LostError]
// or [ErrClosed], unless the lease was released. It has the values of the acquiring context.
func (l *Lease) Context() context.Context { return l.ctx }

// TimeLeft returns how long the lock is certain to stay ours without another renewal.
func (l *Lease) TimeLeft() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return max(clock.Until(l.deadline), 0)
}

// Renewed receives after each renewal, for the one goroutine that passes [Lease.TimeLeft] on.
func (l *Lease) Renewed() <-chan struct{} { return l.renewed }

// Outcome is how the work under a lease ended, for the history and for [Options.OncePer].
type Outcome struct {
	ExitCode  int  // anything but 0 is a failure
	Unstarted bool // the work never began, and so does not use up its period
	Stopped   bool // the work was cut short for want of the lock
}

func (o Outcome) ending() ending {
	switch {
	case o.Unstarted:
		return endedUnstarted
	case o.Stopped:
		return endedLost
	}
	return endedWork
}

// Release frees the lock and hands it to the next in line. It returns a [LostError] if the lease
// ended before the call, and [ErrUnavailable] if the work was safe but the lock is left to lapse.
func (l *Lease) Release(ctx context.Context) error { return l.Finish(ctx, Outcome{}) }

// Finish is [Lease.Release] with a word on how the work went.
func (l *Lease) Finish(ctx context.Context, outcome Outcome) error {
	l.release.Lock()
	defer l.release.Unlock()
	defer l.place.leave()
	if !l.finished {
		l.finished, l.lost = true, l.stop()
	}
	if l.released {
		return l.lost
	}

	outcome.Stopped = outcome.Stopped || l.lost != nil && !l.options.Detached
	// Once the lease has lapsed there is little to gain by trying.
	timeout := l.client.config.Timeout
	r, err := l.claim.leave(ctx, min(timeout, max(l.TimeLeft(), timeout/10)), outcome.ending(), outcome.ExitCode)
	if err != nil {
		return cmp.Or(l.lost, err)
	}
	l.released = true
	switch {
	case r.status == statusReleased && l.options.Detached:
		l.lost = nil // it may have been extended
	// A lock that ran out while the release was on its way was not lost.
	case r.status == statusRevoked || r.status == statusMissing || r.status == statusLapsed && l.TimeLeft() > 0:
		l.lost = cmp.Or[error](l.lost, lostBy(l.name, r))
	}
	return l.lost
}

// stop ends renewals, and returns an error if the work has outlasted the lease.
func (l *Lease) stop() error {
	cause := errReleased
	if l.TimeLeft() == 0 {
		cause = l.ranOut()
	}
	l.end(cause)
	if ended := context.Cause(l.ctx); errors.Is(ended, ErrLost) {
		return ended
	} else if errors.Is(cause, ErrLost) {
		return cause
	}
	return nil
}

func (l *Lease) ranOut() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.options.Detached:
		return &LostError{Name: l.name, why: "its time ran out"}
	case l.failure != nil:
		return &LostError{Name: l.name, why: "it could not be renewed in time: " + l.failure.Error()}
	}
	return &LostError{Name: l.name, why: "it was not renewed in time: the server did not answer, or this process was stalled"}
}

// end ends the context and all renewals. The first cause stands.
func (l *Lease) end(cause error) {
	l.cancel(cause)
	l.mu.Lock()
	l.over = true
	if l.timer != nil {
		l.timer.Stop()
	}
	l.mu.Unlock()
	l.client.leases.remove(l)
	if !errors.Is(cause, errReleased) { // a release may never come
		l.place.leave()
	}
}
