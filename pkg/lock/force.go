package lock

import (
	"cmp"
	"context"
	"time"

	"github.com/rlock-dev/rlock/internal/fault"
	"github.com/rlock-dev/rlock/internal/protocol"
	"github.com/rlock-dev/rlock/internal/transport"
)

// Force takes a lock from the holders in seen, which [Client.Inspect] returned, and never from
// a successor. To spare some holders, remove them from seen first.
//
// A live holder is told, and stops its work before the lock is free. Force waits for that, at most one lease.
// If the holder then still has [Holder.Survivors], the lock stays held, and the error is a [BusyError].
//
// Another client's key is deleted if it is unchanged, and refused with [ErrInvalid] unless it
// is [Foreign.Removable]. If none of what was seen is left, the error matches [ErrNotHeld].
func (c *Client) Force(ctx context.Context, seen Info, reason string) error {
	if err := cmp.Or(checkName(seen.Name), checkDetails(len(reason)), c.usable(ctx)); err != nil {
		return err
	}
	var deleted bool
	if seen.Foreign != nil {
		var err error
		if deleted, err = c.deleteForeign(ctx, seen.Name, reason, seen.Foreign); err != nil {
			return err
		}
	}
	status, err := c.revoke(ctx, seen.Name, reason, seen.Holders)
	if err == nil && status != protocol.Released && !deleted {
		return fault.Errorf(ErrNotHeld, "lock %q is no longer held as it was seen", seen.Name)
	}
	return err
}

// survivorNews is how long after its lease a holder may take to say that it has survivors.
const survivorNews = 2 * time.Second

// revoke tells all the holders first, so that they stop together, and then waits until they have gone.
// The status is Released if it freed any of them.
func (c *Client) revoke(ctx context.Context, name, reason string, holders []Holder) (status protocol.Status, err error) {
	by := encodeCaller("", reason, nil)
	stopping := make(map[protocol.Revoke]time.Time, len(holders)) // each with the end of its lease, once known
	for _, h := range holders {
		stopping[protocol.Revoke{Call: c.newCall(name), Token: h.Token, Grant: h.id, By: by, Recorded: c.config.History}] = time.Time{}
	}
	status = protocol.Missing
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		for op, due := range stopping {
			r, err := c.store.Run(ctx, op)
			switch {
			case err != nil:
				return status, err
			case r.Status != protocol.Revoking:
				delete(stopping, op)
				if status != protocol.Released {
					status = r.Status
				}
			case due.IsZero():
				status, stopping[op] = protocol.Released, time.Now().Add(millis(r.Entry.Deadline-r.Now)+survivorNews)
			case time.Now().After(due) && r.Entry.Survivors != "":
				r.Entry.Token = op.Token
				return status, &BusyError{Name: name, Queue: Queue{Name: name, Holders: 1, Holder: new(holderOf(r.Entry)), HeldFor: millis(r.Now - r.Entry.Since)}}
			}
		}
		if len(stopping) == 0 {
			return status, nil
		}
		if err := transport.Sleep(ctx, pause); err != nil {
			return status, err
		}
	}
}

func (c *Client) deleteForeign(ctx context.Context, name, reason string, key *Foreign) (bool, error) {
	if !key.Removable() {
		return false, fault.Errorf(ErrNotALock, "key %q is a %s that does not look like a lock, and may be an application's data", name, key.Type)
	}
	r, err := c.store.Run(ctx, protocol.DeleteForeign{
		Call: c.newCall(name), Type: key.Type, Content: key.content, By: encodeCaller("", reason, nil), Recorded: c.config.History,
	})
	return r.Status == protocol.Released, err
}
