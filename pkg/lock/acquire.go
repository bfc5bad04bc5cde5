package lock

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/google/uuid"

	"github.com/rlock-dev/rlock/internal/clock"
)

const (
	// maxWaiterLease bounds how long frozen waiters, however many, can hold up a queue.
	maxWaiterLease = 5 * time.Second
	// maxOutage is how long a waiter carries on without reaching Redis: enough for a failover.
	maxOutage = time.Minute

	startingPoll           = 100 * time.Millisecond
	firstPoll, slowestPoll = 4 * time.Millisecond, 600 * time.Millisecond
)

// Acquire takes the lock, waiting its turn until ctx ends. It then fails with a
// [BusyError], or with [ErrUnavailable] if Redis was out of reach. ctx bounds only
// the wait: the lease lasts until it is released.
func (c *Client) Acquire(ctx context.Context, name string, options Options) (*Lease, error) {
	if options.Waiting != nil {
		return c.acquire(ctx, name, options, watch)
	}
	return c.acquire(ctx, name, options, queueUp)
}

// TryAcquire takes the lock if it is free and nobody is waiting for it, and otherwise
// fails with a [BusyError]. It waits only for a server that has just started.
func (c *Client) TryAcquire(ctx context.Context, name string, options Options) (*Lease, error) {
	return c.acquire(ctx, name, options, tryOnce)
}

// Do waits for the lock, calls work with the lease's context, and releases. If the lock was
// lost meanwhile, its error matches [ErrLost], whatever work returned.
func (c *Client) Do(ctx context.Context, name string, options Options, work func(context.Context, *Lease) error) (err error) {
	lease, err := c.Acquire(ctx, name, options)
	if err != nil {
		return err
	}
	outcome := Outcome{ExitCode: 1} // as it stays if work panics
	defer func() {
		if failure := lease.Finish(context.WithoutCancel(ctx), outcome); failure != nil {
			err = errors.Join(err, failure)
		}
	}()
	if err = work(lease.Context(), lease); err == nil {
		outcome = Outcome{}
	}
	return err
}

func (c *Client) acquire(ctx context.Context, name string, options Options, p patience) (*Lease, error) {
	if err := cmp.Or(options.Validate(name), c.checkQuorum(options), ctx.Err()); err != nil {
		return nil, err
	}
	id := uuid.NewString()
	options.TTL = cmp.Or(options.TTL, DefaultTTL).Truncate(time.Millisecond)
	options.Token = cmp.Or(options.Token, id)
	a := c.newAsk(ctx, name, options, p)
	w := &wait{client: c, name: name, options: options, ask: a, poll: firstPoll}
	if len(c.servers) > 1 {
		w.claim = newQuorum(c.servers, a, id)
	} else {
		w.claim = newSeat(c.servers[0], a, id)
	}
	defer w.claim.stopWaiting()

	lease, err := w.run(ctx)
	if err != nil {
		w.giveUp(ctx, err)
		a.place.leave()
	}
	return lease, err
}

func (c *Client) newAsk(ctx context.Context, name string, options Options, p patience) *ask {
	a := &ask{
		keys: c.keys(name), token: options.Token, patience: p, within: options.Within,
		terms:       options.terms(c.config.History),
		details:     details(options.Command, options.Reason, options.Labels),
		waiterLease: min(max(options.TTL, time.Second), maxWaiterLease),
		acquire:     acquireScript, release: releaseScript,
	}
	if plain(a.terms) {
		a.acquire, a.release = acquirePlainScript, releasePlainScript
		if p.queues() && len(c.servers) == 1 {
			a.place = &place{lines: c.servers[0].lines, key: a.keys.lock, cancel: ctx.Done()}
		}
	}
	return a
}

// wait is the way from asking for a lock to having it.
type wait struct {
	client  *Client
	name    string
	options Options
	ask     *ask
	claim   claim

	poll      time.Duration
	heard     clock.Time // when we last stood in the queue
	lateGrant int
}

func (w *wait) run(ctx context.Context) (*Lease, error) {
	for {
		r, err := w.claim.take(ctx)
		if err == nil && r.status == statusHeld {
			if lease, ok, err := w.begin(ctx, r, w.options.TTL); ok {
				return lease, err
			}
			if w.lateGrant++; w.lateGrant == 3 {
				return nil, errorOf(ErrUnavailable, "replies take too long for a lease of %v", w.options.TTL)
			}
			continue
		}
		pause, obstacle := w.judge(r, err)
		if pause == 0 {
			return nil, obstacle
		}

		timer := time.NewTimer(pause)
		select {
		case <-timer.C:
		case woken := <-w.claim.wakeups():
			timer.Stop()
			// These two must know that the server counts them as started.
			if w.options.Detached || w.options.OncePer > 0 {
				continue
			}
			if r, ok := w.claim.accept(woken); ok {
				if lease, ok, err := w.begin(ctx, r, w.ask.waiterLease); ok {
					return lease, err
				}
			}
		case <-w.client.ctx.Done():
			return nil, ErrClosed
		case <-ctx.Done():
			if busy, ok := obstacle.(*BusyError); ok { //nolint:errorlint // judge made it
				busy.cause = ctx.Err()
				return nil, busy
			}
			return nil, cutShort(obstacle, ctx.Err())
		}
	}
}

// begin turns a grant that lasts for length into a lease, unless too much of it has gone by.
func (w *wait) begin(ctx context.Context, r reply, length time.Duration) (lease *Lease, ok bool, err error) {
	if clock.Since(r.sent) > length/2 {
		return nil, false, nil
	}
	lease, err = w.client.startLease(ctx, w, r, length)
	return lease, true, err
}

// judge returns what keeps us from the lock, and when to ask again: 0 for never.
func (w *wait) judge(r reply, err error) (pause time.Duration, obstacle error) {
	invalid := func(format string, args ...any) (time.Duration, error) {
		return 0, errorOf(ErrInvalid, "lock %q "+format, append([]any{w.name}, args...)...)
	}
	switch {
	case err != nil && w.heard != 0 && clock.Since(w.heard) < maxOutage && errors.Is(err, ErrUnavailable):
		return slowestPoll, err
	case err != nil:
		return 0, err
	}
	switch r.status {
	case statusWaiting:
		return w.queued(r)
	case statusBusy:
		return 0, &BusyError{Name: w.name, Queue: r.queue()}
	case statusStarting:
		return startingPoll, ErrStarting
	case statusSkipped:
		return 0, errorOf(ErrNotDue, "lock %q has had its run for this period", w.name)
	case statusEvicting:
		return 0, errorOf(ErrEviction, "its maxmemory-policy, %s, can evict a lock while it is held", r.policy)
	case statusRevoked:
		return 0, lostBy(w.name, r)
	case statusLimit:
		return invalid("is held with a limit of %d, not %d", r.poolSize, w.options.Limit)
	case statusReused:
		return invalid("is already held with this token, but in another way")
	case statusNested:
		return invalid("is held by the job that this call is part of, which would wait for itself")
	}
	return 0, explain(errBadReply)
}

func (w *wait) queued(r reply) (pause time.Duration, obstacle error) {
	busy := &BusyError{Name: w.name, Queue: r.queue()}
	if w.options.Waiting != nil && w.heard != 0 { // the first reply leaves the holder out
		w.options.Waiting(busy.Queue)
	}
	w.heard = r.sent

	pause = w.ask.waiterLease / 3
	// Nobody tells us when another client's key goes, and only the head of the queue cares.
	if wakeable := r.entry.channel != "" && r.entry.channel != noChannel; !wakeable || r.holders == 0 && r.place == 1 {
		pause = min(pause, w.poll-rand.N(w.poll/6))
		w.poll = min(2*w.poll, slowestPoll)
	}
	if r.leaseEnds >= 0 {
		pause = min(pause, r.leaseEnds+2*time.Millisecond)
	}
	return pause, busy
}

// giveUp leaves the queue, and undoes a grant that we may have without knowing.
// Should that fail, the entry's lease ends it.
func (w *wait) giveUp(ctx context.Context, cause error) {
	how, budget := endedUndone, w.client.config.Timeout
	var busy *BusyError
	if errors.As(cause, &busy) {
		how = endedBusy
	} else if errors.Is(cause, ErrUnavailable) {
		budget /= 12
	}
	r, err := w.claim.leave(context.WithoutCancel(ctx), budget, how, 0)
	if err == nil && busy != nil && r.holders > 0 {
		busy.Queue = r.queue()
	}
}
