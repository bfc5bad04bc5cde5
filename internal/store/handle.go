package store

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"github.com/redis/go-redis/v9"

	"github.com/rlock-dev/rlock/internal/protocol"
	"github.com/rlock-dev/rlock/internal/transport"
)

// A handle is a Handle on one deployment.
type handle struct {
	*protocol.Request
	store *Single
	wake  <-chan *protocol.Entry
	// unanswered counts the calls that failed or are under way: they may take effect without our knowing.
	unanswered atomic.Int32

	mu       sync.Mutex
	last     *Result // the latest with our entry in it
	granted  bool    // by a reply that we could act on
	ticket   int64
	released time.Time // when we first asked to
}

var noReply Result

func (s *Single) open(request *protocol.Request) *handle {
	h := &handle{Request: request, store: s, last: &noReply}
	if request.Mode == protocol.Queue || request.Keeper {
		h.wake = s.Expect(request.ID)
	}
	return h
}

func (h *handle) Wakeups() <-chan *protocol.Entry { return h.wake }

func (h *handle) StopWakeups() {
	if h.wake != nil {
		h.store.Forget(h.ID)
	}
}

// state returns the latest reply, and whether it makes us a holder.
func (h *handle) state() (last *Result, holds bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.last, h.granted && h.last.Holds()
}

func (h *handle) note(r Result, granted bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if r.Entry != nil && r.Sent >= h.last.Sent {
		r.Entry.Token = h.Token
		h.last, h.granted, h.ticket = &r, h.granted || granted, max(h.ticket, r.Entry.Ticket)
	}
}

func (h *handle) Acquire(ctx context.Context, behind int) (r Result, err error) {
	// The last tenth of the time is kept for undoing a grant that we never heard of.
	err = h.store.Retry(ctx, h.store.Timeout()*9/10, func(deadline time.Time) error {
		h.mu.Lock()
		var op protocol.Op = protocol.Acquire{Request: h.Request, Ticket: h.ticket, Behind: int64(behind), Clock: time.Now().UnixMilli()}
		h.mu.Unlock()
		if h.Attach {
			op = protocol.Attach{Request: h.Request}
		}
		h.unanswered.Add(1)
		// The marker says which replicas to expect. One that it has given up on must not be held against the lease.
		if r, err = h.store.Attempt(ctx, deadline, op, transport.ReplicaSet{}); err == nil {
			h.unanswered.Add(-1)
		}
		h.note(r, err == nil && r.Status == protocol.Held && r.Closed == nil)
		return err
	})
	if err == nil && r.Entry != nil && (r.Status == protocol.Waiting || h.Keeper) && h.wake != nil {
		r.Listen()
	}
	return r, err
}

// Accept trusts only a wake-up with the very deadline that our last reply gave: any other is from an earlier
// turn in the queue. That reply must have been one to act on, from the present epoch, with no replica to confirm.
func (h *handle) Accept(woken *protocol.Entry) (Result, bool) {
	last, _ := h.state()
	if woken == nil || woken.Phase != protocol.PhaseGranted || last.Status != protocol.Waiting || woken.Deadline != last.Entry.Deadline {
		return Result{}, false
	}
	if last.Outdated() || last.Closed != nil || !h.store.NeedsNoAck(last) {
		return Result{}, false
	}
	r := *last
	r.Status, r.Entry = protocol.Held, woken
	h.note(r, true)
	return r, true
}

func (h *handle) Renew(ctx context.Context, deadline time.Time, behind int) (r Result, err error) {
	last, holds := h.state()
	if !holds { // a server of a quorum that never granted
		r.Status = protocol.Missing
		return r, nil
	}
	renew := protocol.Renew{Request: h.Request, Entry: last.Entry, Behind: int64(behind)}
	reclaim := protocol.Reclaim{Renew: renew}
	outdated := last.Outdated()
	if outdated { // asking first would double the calls of a client with many leases
		r, err = h.store.Attempt(ctx, deadline, reclaim, last.Replicas)
	}
	if !outdated || redis.IsTryAgainError(err) { // only a plain renewal works while a slot migrates
		r, err = h.store.Attempt(ctx, deadline, renew, last.Replicas)
	}
	if err == nil && r.Status == protocol.Missing && r.Closed != nil && !h.isReleased() {
		r, err = h.store.Attempt(ctx, deadline, reclaim, last.Replicas)
	}
	if r.Holds() {
		h.note(r, false)
	}
	if r.Holds() && h.Keeper && h.wake != nil {
		r.Listen()
	}
	return r, err
}

func (h *handle) isReleased() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return !h.released.IsZero()
}

func (h *handle) Release(ctx context.Context, budget time.Duration, ending protocol.Ending) (r Result, err error) {
	unsure := h.unanswered.Load() > 0
	h.mu.Lock()
	if h.released.IsZero() {
		h.released = time.Now()
	}
	h.mu.Unlock()
	last, holds := h.state()
	if last.Entry == nil && !unsure {
		r.Status = protocol.Missing
		return r, nil
	}
	op := protocol.Release{Request: h.Request, Ending: ending, Grant: h.ID}
	// Our token may have held the lock before we asked. Work may be going on under that grant, so undoing our call leaves it be.
	borrowed := holds && !h.Attach && last.Entry.ID != h.ID && (ending.Kind == protocol.KindUndone || ending.Kind == protocol.KindBusy)
	if holds && !borrowed {
		op.Grant, op.Fence = last.Entry.ID, last.Entry.Fence
		op.Contended = last.Entry.Ticket != 0
	}
	r, err = h.store.Deployment.Run(ctx, budget, op, last.Replicas)
	if err != nil || r.Status != protocol.Missing || !holds {
		return r, err
	} else if borrowed {
		r.Status = protocol.Released
		return r, nil
	}
	return h.explainMissing(ctx, budget, last, r.Now, ending)
}

// explainMissing finds out why the server did not have the lock when our release arrived, and records how the run ended.
func (h *handle) explainMissing(ctx context.Context, budget time.Duration, last *Result, arrived int64, ending protocol.Ending) (Result, error) {
	h.mu.Lock()
	replayed := time.Since(h.released) > h.store.Timeout()
	h.mu.Unlock()
	r, err := h.store.Deployment.Run(ctx, budget, protocol.Ping{Key: h.Lock.Lock}, transport.ReplicaSet{})
	switch {
	case err != nil:
		return r, err
	case r.Closed != nil: // it has forgotten, and has granted nothing since
		r.Status = protocol.Released
	case arrived > last.Entry.Deadline:
		r.Status = protocol.Lapsed
	case replayed: // an earlier try may have released it, and its receipt is gone by now
		r.Status = protocol.Released
		return r, nil
	default:
		r.Status = protocol.Missing
		if ending.Kind == protocol.KindEnd {
			ending.Kind, ending.Why = protocol.KindLost, "the server no longer had it"
		}
	}
	if !h.Attach && (h.History || h.HasTurn()) {
		report := protocol.Report{Call: protocol.Call{Lock: h.Lock, ID: uuid.NewString()}, Ending: ending, Entry: last.Entry}
		_, _ = h.store.Deployment.Run(ctx, budget, report, last.Replicas) // without it the run shows as lost, which is safe
	}
	return r, nil
}
