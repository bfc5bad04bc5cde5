package lock

import (
	"cmp"
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/rlock-dev/rlock/internal/fault"
	"github.com/rlock-dev/rlock/internal/protocol"
	"github.com/rlock-dev/rlock/internal/transport"
)

// Extend gives the lock that token holds ttl more time, counted from now, and returns its
// holder. A ttl of 0 means the one it was acquired with. Only a detached lock can be shortened.
// It fails with [ErrNotHeld] if the token holds nothing, and never takes a lock anew.
func (c *Client) Extend(ctx context.Context, name, token string, ttl time.Duration) (Holder, error) {
	if err := cmp.Or(checkName(name), checkToken(token), checkTTL(ttl), c.usable(ctx)); err != nil {
		return Holder{}, err
	}
	for began := time.Now(); ; {
		r, err := c.store.Run(ctx, protocol.Extend{Call: c.newCall(name), Token: token, TTL: ttl})
		switch {
		case err != nil:
			return Holder{}, err
		case r.Closed != nil && time.Since(began) > maxClosed:
			return Holder{}, r.Closed
		case r.Closed != nil: // the entry may be from a snapshot, and about to give way to a live holder
		case r.Status == protocol.Held:
			r.Entry.Token = token
			return holderOf(r.Entry), nil
		default:
			return Holder{}, notHeld(name)
		}
		if err := transport.Sleep(ctx, closedPoll); err != nil {
			return Holder{}, fault.Also(r.Closed, err)
		}
	}
}

// Release frees the lock that token holds, or takes it out of the queue, or fails with [ErrNotHeld]. A detached
// lock goes at once, and so does another client's key whose value is token. A live [Lease] is revoked:
// its context ends, and Release waits as [Client.Force] does. reason may be empty.
func (c *Client) Release(ctx context.Context, name, token, reason string) error {
	if err := cmp.Or(checkName(name), checkToken(token), checkDetails(len(reason)), c.usable(ctx)); err != nil {
		return err
	}
	status, err := c.revoke(ctx, name, reason, []Holder{{Request: Request{Token: token}}})
	switch {
	case err != nil:
		return err
	case status == protocol.Lapsed:
		return fault.Errorf(ErrLapsed, "lock %q is no longer held with this token", name)
	case status == protocol.Missing:
		return notHeld(name)
	}
	c.sessions.endDetached(name, token)
	return nil
}

// Forget deletes a lock's turns, history and leftovers, and reports whether it had any.
// It fails with a [BusyError] if anyone holds the lock or waits for it.
func (c *Client) Forget(ctx context.Context, name string) (known bool, err error) {
	if err := cmp.Or(checkName(name), c.usable(ctx)); err != nil {
		return false, err
	}
	r, err := c.store.Run(ctx, protocol.Forget{Call: c.newCall(name)})
	if err == nil && r.Status == protocol.Busy {
		err = &BusyError{Name: name, Queue: queueOf(name, &r.Reply)}
	}
	return err == nil && r.Status == protocol.Released, err
}

func (c *Client) newCall(name string) protocol.Call {
	return protocol.Call{Lock: c.keys(name), ID: uuid.NewString()}
}

func notHeld(name string) error {
	return fault.Errorf(ErrNotHeld, "lock %q is not held with this token", name)
}
