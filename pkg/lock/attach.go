package lock

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/rlock-dev/rlock/internal/protocol"
	"github.com/rlock-dev/rlock/internal/transport"
)

// A Step is work under a detached lock that someone has already taken.
type Step struct {
	// Token owns the lock.
	Token string
	// TTL is the step's own lease: how long others must wait for a step that has died.
	// The default is [DefaultTTL], and it is never more than the lock's.
	TTL   time.Duration
	Grace time.Duration // as in [Options]
	// MaxWait is how long to wait for another step to end. By default the lock is busy at once.
	MaxWait time.Duration
	// Keeper marks a step that only looks after the lock for its owner. The owner's [Client.Release]
	// ends its context with no loss, and its own release frees the lock.
	Keeper bool
	// ID replaces the random one, for [Client.Detach]. It must be unique, and have only letters, digits and dashes.
	ID string

	Within  []string    // as in [Options]
	Waiting func(Queue) // as in [Options]
}

// Attach gives a step a lease on a detached lock, from any process. The lock is renewed until the lease
// is released, and then stays held with a fresh TTL. Whoever releases or forces the lock meanwhile stops the step first.
//
// One step is attached at a time; another gets a [BusyError]. It fails with [ErrNotHeld] if the token holds nothing.
func (c *Client) Attach(ctx context.Context, name string, step Step) (*Lease, error) {
	return c.attach(ctx, name, step, "")
}

func (c *Client) attach(ctx context.Context, name string, step Step, survivors string) (*Lease, error) {
	options := &Options{Token: step.Token, TTL: step.TTL, Grace: step.Grace, MaxWait: step.MaxWait, Within: step.Within, Waiting: step.Waiting}
	if err := cmp.Or(options.Validate(name), checkToken(step.Token), checkStepID(step.ID), c.usable(ctx)); err != nil {
		return nil, err
	}
	mode := protocol.TryOnce
	if step.MaxWait > 0 {
		mode = protocol.Queue
	}
	w := c.newWaiter(newLease(context.WithoutCancel(ctx)), name, options, mode)
	w.request = w.newRequest(ctx)
	w.request.Attach, w.request.Keeper, w.request.Survivors = true, step.Keeper, survivors
	w.request.ID = cmp.Or(step.ID, w.request.ID)
	return orNil(w.lease, w.take(ctx))
}

func checkStepID(id string) error {
	if strings.Trim(strings.ToLower(id), "abcdefghijklmnopqrstuvwxyz0123456789-") != "" || id != "" && len(id) < 16 {
		return invalid("a step's id needs at least 16 letters, digits or dashes, and nothing else")
	}
	return checkLength("step's id", len(id), MaxTokenBytes)
}

// Detach does for a step that has died what its release would have. Call it only if its work is known to have stopped.
func (c *Client) Detach(ctx context.Context, name string, step Step) error {
	if err := cmp.Or(checkName(name), checkToken(step.Token), checkStepID(cmp.Or(step.ID, "?")), c.usable(ctx)); err != nil {
		return err
	}
	request := &protocol.Request{Lock: c.keys(name), Token: step.Token, Terms: protocol.Terms{ID: step.ID}, Attach: true}
	_, err := c.store.Run(ctx, protocol.Release{Request: request, Ending: protocol.Ending{Kind: protocol.KindLost}})
	return err
}

// maxSurvivors is how many pids are stored.
const maxSurvivors = 50

// Cover keeps the lock that options.Token holds until ctx ends, even if it is revoked. It is for processes that were
// to be stopped and could not be. If the lock has lapsed, Cover takes it again with these options as soon as it is free.
// [Holder.Survivors] shows the pids to others.
func (c *Client) Cover(ctx context.Context, name string, options Options, pids []int) error {
	words := []string{"?"} // they may be hidden from us
	for _, pid := range pids[:min(len(pids), maxSurvivors)] {
		words = append(words, strconv.Itoa(pid))
	}
	survivors := strings.Join(words, ",")
	for ctx.Err() == nil {
		lease, err := c.attach(ctx, name, Step{Token: options.Token, TTL: options.TTL}, survivors)
		retaken := errors.Is(err, ErrNotHeld)
		if retaken {
			lease = newLease(context.WithoutCancel(ctx))
			w := c.newWaiter(lease, name, &options, protocol.TryAgain)
			w.request = w.newRequest(ctx)
			w.request.Survivors, w.request.History = survivors, false
			err = w.take(ctx)
		}
		if errors.Is(err, ErrInvalid) || errors.Is(err, ErrClosed) {
			return err
		} else if err == nil {
			select {
			case <-ctx.Done():
			case <-lease.ctx.Done():
			}
			// The holder releases its own entry. One that we took is ours to release.
			if lease.stop(Outcome{Unstarted: true}); retaken && ctx.Err() != nil {
				return lease.release(context.WithoutCancel(ctx))
			}
		}
		_ = transport.Sleep(ctx, closedPoll)
	}
	return nil
}

// Abandon releases for a holder or waiter that has died, without waiting for its lease to
// run out. Call it only if its work is known to have stopped.
func (c *Client) Abandon(ctx context.Context, name, token string, outcome Outcome) error {
	if err := cmp.Or(checkName(name), checkToken(token), c.usable(ctx)); err != nil {
		return err
	}
	ending := outcome.ending()
	ending.Why = "the process that held it was killed"
	request := &protocol.Request{Lock: c.keys(name), Token: token, Terms: protocol.Terms{ID: uuid.NewString()}}
	_, err := c.store.Run(ctx, protocol.Release{Request: request, Ending: ending})
	return err
}
