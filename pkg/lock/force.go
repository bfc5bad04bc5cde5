package lock

import (
	"cmp"
	"context"
	"time"

	"github.com/google/uuid"
)

// Force takes a lock from the holders in seen, which [Client.Inspect] returned, and never from
// a successor. To spare some holders, remove them from seen first. As with [Client.Release],
// a live holder is told and stops its work before the lock is free.
//
// Another client's key is deleted if it is unchanged, and refused with [ErrInvalid] unless it
// is [Foreign.Removable]. If none of what was seen is left, the error matches [ErrNotHeld].
func (c *Client) Force(ctx context.Context, seen Info, reason string) error {
	if err := cmp.Or(checkName(seen.Name), checkDetails(len(reason))); err != nil {
		return err
	}
	var evicted bool
	if seen.Foreign != nil {
		var err error
		if evicted, err = c.evict(ctx, seen.Name, reason, seen.Foreign); err != nil {
			return err
		}
	}
	revoked, err := c.revoke(ctx, seen.Name, reason, seen.Holders)
	if err == nil && !revoked && !evicted {
		return errorOf(ErrNotHeld, "lock %q is no longer held as it was seen", seen.Name)
	}
	return err
}

// revoke tells all the holders first, so that they stop together, and then waits until they have gone.
func (c *Client) revoke(ctx context.Context, name, reason string, holders []Holder) (freed bool, err error) {
	note := details("", reason, nil)
	stopping := make(map[string]Holder, len(holders)) // by the id of our call
	for _, h := range holders {
		stopping[uuid.NewString()] = h
	}
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		for id, h := range stopping {
			r, err := c.operate(ctx, revokeScript, name, id, func(s *server) []any {
				return []any{h.Token, h.id, note, c.config.History, s.receiptLife()}
			})
			if err != nil {
				return freed, err
			}
			freed = freed || r.status != statusMissing
			if r.status != statusRevoking {
				delete(stopping, id)
			}
		}
		if len(stopping) == 0 {
			return freed, nil
		}
		if err := sleep(ctx, pause); err != nil {
			return freed, err
		}
	}
}

func (c *Client) evict(ctx context.Context, name, reason string, key *Foreign) (bool, error) {
	if !key.Removable() {
		return false, errorOf(ErrInvalid, "key %q is a %s that does not look like a lock, and may be an application's data", name, key.Type)
	}
	r, err := c.operate(ctx, evictScript, name, uuid.NewString(), func(s *server) []any {
		args := []any{key.Type, details("", reason, nil), c.config.History, s.receiptLife()}
		for _, part := range key.content {
			args = append(args, part)
		}
		return args
	})
	return r.status == statusReleased, err
}
