package lock

import (
	"cmp"
	"context"
	"errors"

	"github.com/rlock-dev/rlock/internal/clock"
	"github.com/rlock-dev/rlock/internal/fault"
	"github.com/rlock-dev/rlock/internal/protocol"
	"github.com/rlock-dev/rlock/internal/store"
)

// stop ends renewals, and returns an error if the work has outlasted the lease.
func (s *session) stop() (lost *LostError) {
	s.mu.Lock()
	cause := errReleased
	if clock.Until(s.deadline) <= 0 {
		cause = s.ranOut()
	}
	if lost, _ = errors.AsType[*LostError](s.cause); lost == nil {
		lost, _ = cause.(*LostError) //nolint:errorlint // it is never wrapped
	}
	if lost != nil {
		s.lost = lost
	}
	s.mu.Unlock()
	s.end(cause)
	return lost
}

// markLost has the release record a loss, although this lock was held throughout.
func (s *session) markLost(other *LostError) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ending.Kind, s.ending.Why = protocol.KindLost, other.Error()
}

// release frees the lock of a session that has stopped, and returns the verdict on its work.
func (s *session) release(ctx context.Context) error {
	defer s.leaveLine()
	err := s.tryRelease(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.released {
		return s.lost
	}
	if !s.retrying && fault.Retryable(err) {
		s.retrying = true
		s.client.inBackground(s.retryRelease)
	}
	return cmp.Or(s.lost, err)
}

// retryRelease spares the next in line the wait for our lease to run out.
func (s *session) retryRelease() {
	for s.timeLeft() > 0 {
		if err := s.tryRelease(s.values); !fault.Retryable(err) || s.client.ctx.Err() != nil {
			return
		}
	}
}

func (s *session) tryRelease(ctx context.Context) error {
	s.mu.Lock()
	released, ending, left := s.released, s.ending, clock.Until(s.deadline)
	ending.LastFence = s.lastFence()
	s.mu.Unlock()
	if released {
		return nil
	}
	// Once the lease has lapsed there is little to gain by trying.
	timeout := s.client.config.Timeout
	r, err := s.handle.Release(ctx, min(timeout, max(left, timeout/10)), ending)
	if err == nil {
		s.conclude(&r)
	} else if s.client.ctx.Err() != nil {
		return fault.Also(ErrClosed, err)
	}
	return err
}

// conclude takes the server's last word on the lease.
func (s *session) conclude(r *store.Result) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.released {
		return
	}
	s.released = true
	switch {
	case r.Status == protocol.Released && s.options.Detached:
		s.lost = nil // it may have been extended
	// A lock that ran out while the release was on its way was not lost.
	case r.Status == protocol.Revoked, r.Status == protocol.Missing, r.Status == protocol.Lapsed && clock.Until(s.deadline) > 0:
		s.lost = cmp.Or[error](s.lost, lostBy(s.name, &r.Reply))
	}
	s.client.debug(s.values, "lock: released", s.name, s.lastFence())
}
