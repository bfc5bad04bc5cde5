package lock

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/rlock-dev/rlock/internal/clock"
	"github.com/rlock-dev/rlock/internal/duration"
	"github.com/rlock-dev/rlock/internal/fault"
	"github.com/rlock-dev/rlock/internal/protocol"
	"github.com/rlock-dev/rlock/internal/store"
	"github.com/rlock-dev/rlock/internal/transport"
)

const (
	// maxWaiterLease bounds how long frozen waiters, however many, can hold up a queue.
	maxWaiterLease = 5 * time.Second
	// maxOutage is how long a waiter carries on without reaching Redis: enough for a failover.
	maxOutage = time.Minute
	// maxClosed is how long a caller sits out a server that grants nothing, whatever its MaxWait.
	maxClosed = transport.HoldOff + 5*transport.Window
	// undoTime is how long a caller whose context has ended stays to see itself out of the queue.
	undoTime = 50 * time.Millisecond

	closedPoll             = 200 * time.Millisecond
	firstPoll, slowestPoll = 4 * time.Millisecond, 600 * time.Millisecond
)

// A waiter is the way from asking for one lock to having it.
type waiter struct {
	client   *Client
	lease    *Lease
	name     string
	first    bool // it is the lock that the caller named first
	options  *Options
	details  string
	mode     protocol.Mode
	giveUpAt time.Time // zero for never
	line     *line     // that it is at the head of, if any

	request   *protocol.Request
	handle    store.Handle
	poll      time.Duration
	reached   time.Time // when Redis last answered, or we first asked
	closed    time.Time // since when it has been granting nothing, or zero
	lateGrant int
}

// An obstacle is what keeps a waiter from its lock: an error, or else the queue that a reply shows.
type obstacle struct {
	err    error
	reply  *protocol.Reply
	closed bool // the server grants nothing for now
}

// asError returns the obstacle as the reason for giving up. cause is the error of the context, if that has ended.
func (o obstacle) asError(name string, cause error) error {
	switch {
	case o.err == nil:
		return &BusyError{Name: name, Queue: queueOf(name, o.reply), cause: cause}
	case cause != nil && !errors.Is(o.err, cause):
		return fault.Also(o.err, cause)
	}
	return o.err
}

func (w *waiter) newRequest(ctx context.Context) *protocol.Request {
	o := w.options
	r := &protocol.Request{
		Lock: w.client.keys(w.name), Terms: o.terms(w.client.config.History), Details: w.details, Mode: w.mode,
		WaiterLease: min(max(o.TTL, time.Second), maxWaiterLease), Within: append(enclosingTokens(ctx, w.name), o.Within...),
	}
	r.ID = uuid.NewString()
	r.Token = cmp.Or(o.Token, r.ID)
	if r.History && o.Detached {
		r.Owner = protocol.Digest(r.Token)
	}
	if w.first && o.hasTurn() {
		o.addTurn(&r.Terms)
	}
	return r
}

// take gets the lock, and adds its session to the lease.
func (w *waiter) take(ctx context.Context) (err error) {
	if w.request == nil {
		w.request = w.newRequest(ctx)
	}
	if w.handle, err = w.client.store.Open(w.request); err != nil {
		return err
	}
	w.poll, w.reached = firstPoll, time.Now()
	if err = w.wait(ctx); err != nil || !w.request.Keeper {
		w.handle.StopWakeups()
	}
	if err != nil {
		w.undo(ctx, err)
	}
	return err
}

func (w *waiter) wait(ctx context.Context) error {
	var last obstacle
	for {
		r, err := w.handle.Acquire(ctx, w.line.behind())
		if ctx.Err() != nil && err != nil && last.reply != nil {
			return last.asError(w.name, ctx.Err()) // a call that we cut short is no sign of an outage
		}
		if err == nil && r.Info.Eviction == protocol.EvictsAll && !w.client.config.AllowEviction && !w.request.Attach {
			return fault.Errorf(ErrEviction, "its maxmemory-policy, %s, can evict a lock while it is held", cmp.Or(r.Info.Policy, "allkeys"))
		}
		if err == nil && r.Status == protocol.Held && r.Closed == nil {
			if done, err := w.begin(ctx, &r, min(w.options.TTL, millis(r.Entry.TTL))); done {
				return err
			}
			continue
		}

		var pause time.Duration
		if pause, last = w.classify(&r, err); pause == 0 {
			return last.asError(w.name, nil)
		}
		w.line.report(last)
		if done, err := w.sleep(ctx, pause, last); done {
			return err
		}
	}
}

// sleep waits until it is time to ask again, unless the wait is done before that.
func (w *waiter) sleep(ctx context.Context, pause time.Duration, o obstacle) (done bool, err error) {
	last := !w.giveUpAt.IsZero() && !o.closed && time.Until(w.giveUpAt) <= pause
	if last {
		pause = time.Until(w.giveUpAt)
	}
	timer := time.NewTimer(pause)
	defer timer.Stop()
	select {
	case <-timer.C:
		if last {
			return true, o.asError(w.name, context.DeadlineExceeded)
		}
	case woken := <-w.handle.Wakeups():
		// These two must know that the server counts them as started.
		if w.request.Detached || w.request.HasTurn() {
			break
		}
		if r, ok := w.handle.Accept(woken); ok && fresh(&r, clock.Now(), w.request.WaiterLease) {
			return w.begin(ctx, &r, w.request.WaiterLease)
		}
	case <-w.client.ctx.Done():
		return true, ErrClosed
	case <-w.lease.ctx.Done(): // a lock that we took before this one is lost
		if ctx.Err() == nil {
			return true, context.Cause(w.lease.ctx)
		}
		return true, o.asError(w.name, ctx.Err())
	case <-ctx.Done():
		return true, o.asError(w.name, ctx.Err())
	}
	return false, nil
}

// fresh reports whether enough is left of a grant that lasts for length.
func fresh(r *store.Result, now clock.Time, length time.Duration) bool {
	return now <= r.Sent.Add(length/2)
}

// begin turns a grant that lasts for length into a session. If too much of it has gone by, the waiter is not done.
func (w *waiter) begin(ctx context.Context, r *store.Result, length time.Duration) (done bool, err error) {
	if now := clock.Now(); fresh(r, now, length) {
		return true, w.startSession(ctx, r, now, length)
	} else if w.lateGrant++; w.lateGrant == 3 {
		return true, fault.Errorf(ErrUnavailable, "replies take too long for a lease of %v", length)
	}
	return false, nil
}

// classify returns what keeps us from the lock, and when to ask again: 0 for never.
func (w *waiter) classify(r *store.Result, err error) (pause time.Duration, o obstacle) {
	if err != nil || r.Closed == nil {
		w.closed = time.Time{}
	}
	if err != nil {
		if w.mode == protocol.Queue && time.Since(w.reached) < maxOutage && fault.Retryable(err) {
			pause = slowestPoll
		}
		return pause, obstacle{err: err}
	}
	w.reached = time.Now()
	if r.Closed != nil {
		if w.closed = cmp.Or(w.closed, w.reached); time.Since(w.closed) < maxClosed {
			pause = min(closedPoll, w.options.TTL/3)
		}
		if opens := millis(r.Epoch.Opens - r.Now + 1); opens > 0 {
			pause = min(pause, opens)
		}
		w.client.trouble(r.Closed)
		return pause, obstacle{err: r.Closed, closed: true}
	}

	switch {
	case r.Status == protocol.Busy && w.request.Attach && slices.Contains(w.request.Within, w.request.Token):
		r.Status = protocol.Nested
	case r.Status == protocol.Waiting, r.Status == protocol.Busy && w.mode == protocol.Queue:
		if w.options.Waiting != nil {
			w.options.Waiting(queueOf(w.name, &r.Reply))
		}
		return w.nextPoll(r), obstacle{reply: new(r.Reply)}
	case r.Status == protocol.Busy:
		return 0, obstacle{reply: new(r.Reply)}
	}
	return 0, obstacle{err: w.refusal(&r.Reply)}
}

func (w *waiter) nextPoll(r *store.Result) time.Duration {
	pause := w.request.WaiterLease / 3
	// Nobody tells us when another client's key goes, and only the head of the queue cares.
	if wakeable := r.Entry != nil && r.Entry.Channel != protocol.NoChannel; !wakeable || r.Holders == 0 && r.Place == 1 {
		pause = min(pause, w.poll-rand.N(w.poll/6))
		w.poll = min(2*w.poll, slowestPoll)
	}
	if r.LeaseEnds >= 0 {
		pause = min(pause, r.LeaseEnds+2*time.Millisecond)
	}
	return pause
}

// refusal returns the error for a reply that no wait can change.
func (w *waiter) refusal(r *protocol.Reply) error {
	switch r.Status {
	case protocol.Skipped:
		return notDue(w.name, &w.request.Terms, r.Run)
	case protocol.Dismissed:
		return &BusyError{Name: w.name, DismissedBy: new(callerOf(r.By)), Superseded: r.Superseded}
	case protocol.Revoked:
		return lostBy(w.name, r)
	case protocol.Missing:
		return notHeld(w.name)
	case protocol.Skewed:
		if skew := time.Since(timeOf(r.Now)).Abs(); skew > time.Minute {
			return fault.Errorf(ErrClockSkew, "this machine's clock is %s off the server's, so it could name the wrong turn", duration.Format(skew))
		}
		return invalid("the turn of lock %q has not begun yet", w.name)
	case protocol.Data:
		return fault.Errorf(ErrNotALock, "key %q cannot be a lock, and may be an application's data", w.request.Lock.Lock)
	case protocol.OtherPool:
		if r.Pool != "" || w.request.Pool != "" {
			return invalid("lock %q is held with other slots: %s", w.name, cmp.Or(r.Pool, "they have no names"))
		}
		return invalid("lock %q is held with a limit of %d, not %d", w.name, r.Limit, w.options.Limit)
	case protocol.Reused:
		return invalid("lock %q is already held with this token, but in another way", w.name)
	case protocol.Nested:
		return invalid("lock %q is held by the job that this call is part of, which would wait for itself", w.name)
	}
	return fault.Also(protocol.ErrBadReply, ErrUnavailable)
}

// undo leaves the queue, and gives back a grant that we may have without knowing. Should that fail, the entry's lease ends it.
func (w *waiter) undo(ctx context.Context, cause error) {
	ending, budget := protocol.Ending{Kind: protocol.KindUndone}, w.client.config.Timeout
	if errors.Is(cause, ErrBusy) {
		ending.Kind = protocol.KindBusy
	} else if errors.Is(cause, ErrUnavailable) && ctx.Err() == nil {
		budget /= 12
	}
	w.client.awaitBriefly(ctx, func(ctx context.Context) { _, _ = w.handle.Release(ctx, budget, ending) })
}

// awaitBriefly runs a release, and leaves it to go on in the background soon after ctx has ended.
func (c *Client) awaitBriefly(ctx context.Context, release func(context.Context)) {
	done := make(chan struct{})
	c.inBackground(func() {
		defer close(done)
		release(context.WithoutCancel(ctx))
	})
	select {
	case <-done:
		return
	case <-ctx.Done():
	}
	select {
	case <-done:
	case <-time.After(undoTime):
	}
}
