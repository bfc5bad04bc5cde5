package lock

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/rlock-dev/rlock/internal/protocol"
)

// Do waits for the lock, calls work, and releases. The context of work ends when ctx does or when the
// lock is about to be lost, and the lock is kept until work returns. To bound only the wait, set
// [Options.MaxWait]. If the lock was lost meanwhile, the error matches [ErrLost], whatever work returned.
func (c *Client) Do(ctx context.Context, name string, options Options, work func(context.Context, *Lease) error) error {
	return c.do(ctx, name, options, protocol.Queue, work)
}

// TryDo is [Client.Do] with [Client.TryAcquire]: it fails with a [BusyError] rather than wait.
func (c *Client) TryDo(ctx context.Context, name string, options Options, work func(context.Context, *Lease) error) error {
	return c.do(ctx, name, options, protocol.TryOnce, work)
}

func (c *Client) do(ctx context.Context, name string, options Options, mode protocol.Mode, work func(context.Context, *Lease) error) (err error) {
	lease := newLease(ctx)
	if err := c.acquire(ctx, lease, name, options, mode); err != nil {
		return err
	}
	outcome := Outcome{ExitCode: 1} // as it stays if work panics
	defer func() {
		if failure := lease.Finish(context.WithoutCancel(ctx), outcome); failure != nil && !errors.Is(err, failure) {
			err = errors.Join(err, failure)
		}
	}()
	if err = work(lease.Context(), lease); err == nil {
		outcome = Outcome{}
	}
	return err
}

// Acquire takes the lock, waiting its turn until ctx ends or [Options.MaxWait] has passed. It then fails
// with a [BusyError], or with [ErrUnavailable] if Redis was out of reach. It also gives up after a
// minute without Redis. ctx bounds only the wait: the lease lasts until it is released.
func (c *Client) Acquire(ctx context.Context, name string, options Options) (*Lease, error) {
	lease := newLease(context.WithoutCancel(ctx))
	return orNil(lease, c.acquire(ctx, lease, name, options, protocol.Queue))
}

// TryAcquire takes the lock if it is free and nobody is waiting for it, and otherwise fails with a [BusyError].
// It waits only for a server that grants nothing just now: two seconds if it is
// new or has lost its data, and up to thirty if a replica may have replaced it.
func (c *Client) TryAcquire(ctx context.Context, name string, options Options) (*Lease, error) {
	lease := newLease(context.WithoutCancel(ctx))
	return orNil(lease, c.acquire(ctx, lease, name, options, protocol.TryOnce))
}

func orNil(lease *Lease, err error) (*Lease, error) {
	if err != nil {
		return nil, err
	}
	return lease, nil
}

// acquire gives lease a session for each lock, or none.
func (c *Client) acquire(ctx context.Context, lease *Lease, name string, options Options, mode protocol.Mode) (err error) {
	defer func() {
		if err != nil {
			lease.cancel(err)
		}
	}()
	if err := cmp.Or(options.Validate(name), c.usable(ctx)); err != nil {
		return err
	}
	w := c.newWaiter(lease, name, &options, mode)
	if len(options.Also) > 0 {
		return w.takeAll(ctx)
	} else if w.canLineUp() {
		return c.lines.join(ctx, w)
	}
	return w.take(ctx)
}

// takeAll takes several locks in sorted order.
func (w *waiter) takeAll(ctx context.Context) error {
	w.options.Token = cmp.Or(w.options.Token, uuid.NewString())
	names := slices.Compact(slices.Sorted(slices.Values(append([]string{w.name}, w.options.Also...))))
	turnLast := w.options.hasTurn() && names[0] != w.name
	if turnLast && w.mode == protocol.Queue {
		if err := w.peek(ctx); errors.Is(err, ErrNotDue) {
			return err
		}
	}
	for _, name := range names {
		each := *w
		each.name, each.first = name, name == w.name
		err := each.take(ctx)
		if err == nil {
			continue
		}
		w.lease.giveBack(ctx)
		// Whoever keeps us from this lock may be at work on our turn.
		if turnLast && errors.Is(err, ErrBusy) && name < w.name && ctx.Err() == nil {
			if notDue := w.peek(ctx); errors.Is(notDue, ErrNotDue) {
				return notDue
			}
		}
		return err
	}
	return nil
}

// peek asks whether the turn is taken, and takes nothing.
func (w *waiter) peek(ctx context.Context) error {
	peeker := *w
	peeker.mode = protocol.Peek
	if w.mode == protocol.Queue { // a turn that is under way is worth waiting for
		options := *w.options
		options.RetryFailed, peeker.options = true, &options
	}
	return peeker.take(ctx)
}

// ReportFailure records a run that failed before it asked for its lock, as when its program is missing.
// It takes neither the lock nor a turn, and does nothing without [Config.History].
func (c *Client) ReportFailure(ctx context.Context, name string, options Options, exitCode int) error {
	if err := cmp.Or(options.Validate(name), c.usable(ctx)); err != nil || !c.config.History {
		return err
	}
	request := c.newWaiter(nil, name, &options, protocol.TryOnce).newRequest(ctx)
	_, err := c.store.Run(ctx, protocol.Report{
		Call:   protocol.Call{Lock: request.Lock, ID: request.ID},
		Ending: protocol.Ending{Kind: protocol.KindEnd, Code: cmp.Or(exitCode, 1)},
		Entry:  &protocol.Entry{Token: request.Token, Terms: request.Terms, Details: request.Details},
	})
	return err
}

func (c *Client) newWaiter(lease *Lease, name string, options *Options, mode protocol.Mode) *waiter {
	options.TTL = cmp.Or(options.TTL, DefaultTTL).Truncate(time.Millisecond)
	w := &waiter{
		client: c, lease: lease, name: name, first: true, options: options, mode: mode,
		details: encodeCaller(options.Command, options.Reason, options.Labels),
	}
	if options.MaxWait > 0 && options.MaxWait < MaxTTL {
		w.giveUpAt = time.Now().Add(options.MaxWait)
	}
	return w
}
