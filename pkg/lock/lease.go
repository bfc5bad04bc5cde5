package lock

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rlock-dev/rlock/internal/fault"
	"github.com/rlock-dev/rlock/internal/protocol"
)

// Lease is a held lock, or several that were taken together. It is safe for concurrent use.
type Lease struct {
	ctx       context.Context
	cancel    context.CancelCauseFunc
	enclosing *Lease // whose context this one was acquired under
	renewed   chan struct{}

	// These are set before the caller gets the lease.
	sessions []*session
	entry    *protocol.Entry // of the first lock
	fence    int64

	finishing sync.Mutex
	finished  atomic.Bool
	passed    atomic.Bool // its session is another lease's now
}

// errReleased is the cause of a context whose lease was given up in good order.
var errReleased = fault.Errorf(context.Canceled, "lock was released")

type leaseKey struct{}

func newLease(parent context.Context) *Lease {
	l := &Lease{renewed: make(chan struct{}, 1)}
	l.enclosing, _ = parent.Value(leaseKey{}).(*Lease)
	l.ctx, l.cancel = context.WithCancelCause(context.WithValue(parent, leaseKey{}, l))
	return l
}

// enclosingTokens returns the tokens of the leases on this name that ctx descends from, and that are still held.
func enclosingTokens(ctx context.Context, name string) (tokens []string) {
	for l, _ := ctx.Value(leaseKey{}).(*Lease); l != nil; l = l.enclosing {
		if !l.finished.Load() && slices.ContainsFunc(l.sessions, func(s *session) bool { return s.name == name }) {
			tokens = append(tokens, l.Token())
		}
	}
	return tokens
}

func (l *Lease) encloses(name string) bool {
	return l.enclosing != nil && len(enclosingTokens(l.enclosing.ctx, name)) > 0
}

// Token returns the secret that owns the lock.
func (l *Lease) Token() string { return l.entry.Token }

// Fence returns a number that is higher for every later grant of this lock. A store that
// rejects writes with a lower fence than it has seen is safe from a holder that stalled.
// It is 0 on a quorum.
func (l *Lease) Fence() int64 { return l.fence }

// Slot returns this holder's place in a pool, from 1 to its size, and otherwise 0.
func (l *Lease) Slot() int { return int(l.entry.Slot) }

// SlotName returns this holder's name from [Options.Slots], or "".
func (l *Lease) SlotName() string { return slotName(l.entry) }

// Context ends when work under the lock must stop. [context.Cause] then returns a [LostError] or [ErrClosed],
// unless the lease was released or the context of [Client.Do] has ended. It has the values of the acquiring context.
//
// A call for the same lock with this context, or one derived from it, fails rather than wait for its own caller.
func (l *Lease) Context() context.Context { return l.ctx }

// TimeLeft returns how long the lock is certain to stay ours without another renewal.
func (l *Lease) TimeLeft() time.Duration {
	if l.passed.Load() {
		return 0
	}
	left := MaxTTL
	for _, s := range l.sessions {
		left = min(left, s.timeLeft())
	}
	return left
}

// Renewed receives whenever the deadline has moved, for the one goroutine that passes [Lease.TimeLeft] on.
// It moves back only if a replica has taken the server's place.
func (l *Lease) Renewed() <-chan struct{} { return l.renewed }

// Outcome is how the work under a lease ended, for the history and for its [Turn].
type Outcome struct {
	ExitCode  int  // anything but 0 is a failure
	Unstarted bool // the work never began, and so does not use up its turn
	Stopped   bool // the work was cut short for want of the lock
}

func (o Outcome) ending() protocol.Ending {
	ending := protocol.Ending{Kind: protocol.KindEnd, Code: o.ExitCode, Started: !o.Unstarted}
	if o.Stopped {
		ending.Kind = protocol.KindLost
	} else if o.Unstarted && o.ExitCode == 0 {
		ending.Kind = protocol.KindUndone
	}
	return ending
}

// Release frees the lock and hands it to the next in line. It returns a [LostError] if the lease ended before the call.
//
// It returns [ErrUnavailable] if the work was safe, but Redis did not answer within [Config.Timeout] or before ctx ended.
// The release then goes on in the background for as long as the lease lasts. Calling again waits for it again.
func (l *Lease) Release(ctx context.Context) error { return l.Finish(ctx, Outcome{}) }

// Finish is [Lease.Release] with a word on how the work went.
func (l *Lease) Finish(ctx context.Context, outcome Outcome) error {
	l.finishing.Lock()
	defer l.finishing.Unlock()
	if !l.finished.Swap(true) {
		if l.sessions[0].line != nil {
			l.cancel(errReleased) // before the next lease begins
			l.passed.Store(l.sessions[0].passOn())
		}
		if !l.passed.Load() {
			l.stop(outcome)
		}
	}
	if l.passed.Load() {
		return nil
	}
	return l.release(ctx)
}

// stop ends all renewals. If one lock was lost, the work was cut short under all of them.
func (l *Lease) stop(outcome Outcome) {
	var lost *LostError
	for _, s := range l.sessions {
		if err := s.stop(); err != nil && lost == nil && !s.options.Detached {
			lost = err
		}
	}
	ending := outcome.ending()
	if lost != nil {
		ending.Kind, ending.Why = protocol.KindLost, lost.why
	}
	for _, s := range l.sessions {
		s.ending = ending
	}
}

// release frees the first lock last. Its record then shows whether another turned out to be lost.
func (l *Lease) release(ctx context.Context) error {
	if len(l.sessions) == 1 {
		return l.sessions[0].release(ctx)
	}
	failures := make([]error, len(l.sessions))
	var others sync.WaitGroup
	first := slices.IndexFunc(l.sessions, func(s *session) bool { return s.entry == l.entry })
	for i, s := range l.sessions {
		if i != first {
			others.Go(func() { failures[i] = s.release(ctx) })
		}
	}
	others.Wait()
	if first >= 0 {
		if lost, ok := errors.AsType[*LostError](errors.Join(failures...)); ok {
			l.sessions[first].markLost(lost)
		}
		failures[first] = l.sessions[first].release(ctx)
	}
	if lost, ok := errors.AsType[*LostError](errors.Join(failures...)); ok {
		return lost
	}
	return cmp.Or(failures...)
}

// giveBack releases what a lease has, when it cannot have all its locks.
func (l *Lease) giveBack(ctx context.Context) {
	if len(l.sessions) > 0 {
		l.sessions[0].client.awaitBriefly(ctx, func(ctx context.Context) { _ = l.Finish(ctx, Outcome{Unstarted: true}) })
	}
}
