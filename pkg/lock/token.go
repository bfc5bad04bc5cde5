package lock

import (
	"cmp"
	"context"
	"time"

	"github.com/google/uuid"
)

// Extend gives the lock that token holds ttl more time, counted from now, and returns its
// holder. A ttl of 0 means the one it was acquired with. Only a detached lock can be shortened.
// It fails with [ErrNotHeld] if the token holds nothing, and never takes a lock anew.
func (c *Client) Extend(ctx context.Context, name, token string, ttl time.Duration) (Holder, error) {
	if err := cmp.Or(checkName(name), checkToken(token), checkTTL(ttl)); err != nil {
		return Holder{}, err
	}
	for {
		r, err := c.operate(ctx, extendScript, name, uuid.NewString(), func(s *server) []any {
			return []any{token, ttl.Milliseconds(), s.receiptLife()}
		})
		switch {
		case err != nil:
			return Holder{}, err
		case r.status == statusHeld:
			return c.withoutQuorumFence(r.entry.holder(token)), nil
		case r.status != statusStarting:
			return Holder{}, notHeld(name)
		}
		if err := sleep(ctx, startingPoll); err != nil {
			return Holder{}, cutShort(ErrStarting, err)
		}
	}
}

// Release frees the lock that token holds, or fails with [ErrNotHeld]. A detached lock goes at once,
// and so does another client's key whose value is token. A live [Lease] is revoked: its context
// ends, and Release returns when it has been released or has run out. reason may be empty.
func (c *Client) Release(ctx context.Context, name, token, reason string) error {
	if err := cmp.Or(checkName(name), checkToken(token), checkDetails(len(reason))); err != nil {
		return err
	}
	freed, err := c.revoke(ctx, name, reason, []Holder{{Request: Request{Token: token}}})
	if err == nil && !freed {
		return notHeld(name)
	}
	return err
}

// Abandon releases for a holder or waiter that has died, without waiting for its lease to
// run out. Call it only if its work is known to have stopped.
func (c *Client) Abandon(ctx context.Context, name, token string, outcome Outcome) error {
	if err := cmp.Or(checkName(name), checkToken(token)); err != nil {
		return err
	}
	_, err := c.operate(ctx, releaseScript, name, uuid.NewString(), func(s *server) []any {
		return []any{token, "", "", 0, s.receiptLife(), string(outcome.ending()), outcome.ExitCode, ""}
	})
	return err
}

// operate runs a script that needs no claim, as the call with the given id.
func (c *Client) operate(ctx context.Context, script *script, name, id string, args func(*server) []any) (reply, error) {
	keys := c.keys(name).all(id)
	return vote(ctx, c.servers, func(ctx context.Context, s *server) (reply, error) {
		return s.run(ctx, c.config.Timeout, call{script: script, keys: keys, args: fixed(args(s)...)})
	})
}

func notHeld(name string) error {
	return errorOf(ErrNotHeld, "lock %q is not held with this token", name)
}
