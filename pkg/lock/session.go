package lock

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rlock-dev/rlock/internal/clock"
	"github.com/rlock-dev/rlock/internal/fault"
	"github.com/rlock-dev/rlock/internal/protocol"
	"github.com/rlock-dev/rlock/internal/store"
)

const (
	// renewalTimeout lets a few unanswered renewals overlap.
	renewalTimeout = 2 * time.Second
	// firstRenewal follows a hand-over, which lasts only as long as the waiter's place did. A holder that is done sooner saves the call.
	firstRenewal = 10 * time.Millisecond
)

// A session is one entry in Redis, from its grant to its release. It renews the entry, and ends
// the context of its lease in time. It serves one lease, or those of a line one after another.
type session struct {
	client   *Client
	handle   store.Handle
	name     string
	options  *Options
	ttl      time.Duration
	entry    *protocol.Entry // as it was granted
	began    clock.Time
	values   context.Context // for the hooks of renewals; it never ends
	line     *line
	leftLine atomic.Bool
	ended    chan struct{} // nil unless the session listens for wake-ups

	mu       sync.Mutex
	lease    *Lease
	passes   int64 // from one lease to the next
	timer    *time.Timer
	deadline clock.Time // when someone else may get the lock
	// replicated is the latest deadline that every replica knows of, and so the one that counts if any is promoted.
	replicated clock.Time
	stopAt     clock.Time // when the lease's context ends
	renewAt    clock.Time
	interval   time.Duration // between renewals
	failure    error         // of the latest renewal
	cause      error         // why the work must stop, once it must
	over       bool          // no more renewals

	ending   protocol.Ending
	lost     error // the verdict on the work
	released bool
	retrying bool // the release, in the background
}

func (w *waiter) startSession(ctx context.Context, r *store.Result, now clock.Time, length time.Duration) error {
	r.Entry.Token = w.request.Token
	s := &session{
		client: w.client, handle: w.handle, name: w.name, options: w.options, ttl: min(w.options.TTL, millis(r.Entry.TTL)),
		entry: r.Entry, began: now, values: context.WithoutCancel(ctx), line: w.line,
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !w.client.sessions.add(s) {
		return ErrClosed
	}
	s.bind(w.lease, w.first)
	s.confirmed(r, length)
	if r.Entry.Phase == protocol.PhaseGranted {
		s.renewAt = s.began.Add(min(firstRenewal, s.interval))
	}
	s.timer = time.AfterFunc(s.untilNextTick(now), s.tick)
	s.line.set(obstacle{}, s)
	if w.request.Keeper {
		s.ended = make(chan struct{})
		go s.listen()
	}
	return nil
}

// bind makes l the session's lease. s.mu is held.
func (s *session) bind(l *Lease, first bool) {
	s.lease, l.sessions = l, append(l.sessions, s)
	if first {
		l.entry, l.fence = s.entry, s.lastFence()
	}
	s.client.debug(l.ctx, "lock: acquired", s.name, s.lastFence())
}

// lastFence is that of the current lease. s.mu is held.
func (s *session) lastFence() int64 {
	if s.entry.Fence == 0 {
		return 0
	}
	return s.entry.Fence + s.passes
}

// confirmed notes that the server has given us length more time. s.mu is held.
func (s *session) confirmed(r *store.Result, length time.Duration) {
	drift := length/100 + 2*time.Millisecond
	s.deadline = max(s.deadline, r.Sent.Add(length-drift))
	s.stopAt = max(s.stopAt, r.Sent.Add(length-drift-s.grace(length)))
	if r.Replicated {
		s.replicated = max(s.replicated, r.Sent.Add(length-drift))
	}
	s.interval = min(s.client.renewalInterval(), s.ttl/3)
	s.renewAt = max(s.renewAt, r.Sent.Add(s.interval))
	if r.Outdated() { // the news of a restart has overtaken this reply
		s.renewAt = r.Sent
	}
}

func (s *session) grace(length time.Duration) time.Duration {
	return min(cmp.Or(s.options.Grace, time.Second), length/3)
}

func (s *session) timeLeft() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return max(clock.Until(s.deadline), 0)
}

// untilNextTick is never long, because Go's timers stand still while the machine sleeps. s.mu is held.
func (s *session) untilNextTick(now clock.Time) time.Duration {
	next := s.stopAt
	if !s.options.Detached {
		next = min(next, s.renewAt)
	}
	return min(time.Duration(next-now), time.Second)
}

// schedule sets the time of the next tick. s.mu is held.
func (s *session) schedule() {
	if !s.over {
		s.timer.Reset(s.untilNextTick(clock.Now()))
	}
}

// renewNow returns when the renewal is over.
func (s *session) renewNow() {
	s.mu.Lock()
	s.renewAt = clock.Now()
	s.mu.Unlock()
	s.tick()
}

// listen lets a keeper hear at once that its owner has released the lock.
func (s *session) listen() {
	defer s.handle.StopWakeups()
	for {
		select {
		case <-s.handle.Wakeups():
			go s.renewNow()
		case <-s.ended:
			return
		}
	}
}

// tick sets the next tick before it renews. So the lease ends on time whatever a socket is doing, and
// a renewal that hears nothing is soon joined by another, on a connection that may be alive.
func (s *session) tick() {
	s.mu.Lock()
	now := clock.Now()
	if s.over || now >= s.stopAt {
		cause := s.ranOut()
		s.mu.Unlock()
		s.end(cause)
		return
	}
	due := !s.options.Detached && now >= s.renewAt
	if due {
		s.renewAt = now.Add(min(s.interval, heartbeat) / 2)
	}
	s.schedule()
	s.mu.Unlock()
	if due {
		s.renew()
	}
}

func (s *session) renew() {
	start := time.Now()
	r, err := s.handle.Renew(s.values, start.Add(renewalTimeout), s.line.behind())
	if onRenewal := s.client.config.OnRenewal; onRenewal != nil {
		onRenewal(s.name, time.Since(start), err)
	}
	if err != nil && s.client.ctx.Err() == nil {
		s.client.trouble(err)
	}
	if gone := s.applyRenewal(&r, err); gone {
		s.end(lostBy(s.name, &r.Reply))
	} else if r.Status == protocol.Revoked {
		s.leaveLine()
	}
}

// applyRenewal acts on the outcome of a renewal, and reports whether the lock is gone.
func (s *session) applyRenewal(r *store.Result, err error) (gone bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.over {
		return false
	}
	switch s.failure = err; {
	case err != nil:
		s.renewAt = min(s.renewAt, clock.Now().Add(min(s.interval, heartbeat)/9))
		if errors.Is(err, fault.ErrReplaced) && s.replicated < s.deadline {
			s.stopAt, s.deadline = s.replicated.Add(-s.grace(s.ttl)), s.replicated
			s.announce()
		}
	case r.Status == protocol.Held && s.cause == nil:
		s.confirmed(r, s.ttl)
		s.announce()
	case r.Holds():
		// It gets no more time, but must still reclaim what it has if the server forgets it.
		if r.Entry.Keeper && r.Entry.Released {
			s.cancel(errReleased)
		}
		s.cancel(lostBy(s.name, &r.Reply))
		s.stopAt, s.renewAt = s.deadline, r.Sent.Add(s.interval)
	default:
		s.deadline = clock.Now() // someone else may be in already
		return true
	}
	s.schedule()
	return false
}

// announce tells the lease that its deadline has moved. s.mu is held.
func (s *session) announce() {
	select {
	case s.lease.renewed <- struct{}{}:
	default:
	}
}

// ranOut explains a lease whose time is up. s.mu is held.
func (s *session) ranOut() *LostError {
	why := "it was not renewed in time: the server did not answer, or this process was stalled"
	if s.options.Detached {
		why = "its time ran out"
	} else if s.failure != nil {
		why = "it could not be renewed in time: " + fault.WithoutEcho(s.failure)
	}
	return &LostError{Name: s.name, why: why}
}

// cancel ends the lease's context. The first cause stands. s.mu is held.
func (s *session) cancel(cause error) {
	if s.cause != nil {
		return
	}
	s.cause = cause
	s.lease.cancel(cause)
	if lost, ok := cause.(*LostError); ok && !s.options.Detached { //nolint:errorlint // it is never wrapped
		s.client.config.Logger.ErrorContext(s.values, "lock: lost", "name", s.name, "why", lost.why)
	}
}

// end ends the lease's context and all renewals.
func (s *session) end(cause error) {
	s.mu.Lock()
	s.cancel(cause)
	s.timer.Stop()
	first := !s.over
	s.over = true
	s.mu.Unlock()
	if first && s.ended != nil {
		close(s.ended)
	}
	s.client.sessions.remove(s)
	if cause != errReleased { //nolint:errorlint // a release may never come
		s.leaveLine()
	}
}
