package cmd

import (
	"context"
	"errors"

	"github.com/rlock-dev/rlock/internal/job"
	"github.com/rlock-dev/rlock/pkg/lock"
)

// Keep is what the keeper of acquire --while does: it attaches to the lock, and holds it for as long as its target lives.
func Keep(keeper *job.Keeper, payload []byte) error {
	c, s, err := openCleanup(payload)
	if err != nil {
		return err
	}
	defer s.locks.Close()
	ctx, name := context.Background(), c.names[0]
	lease, err := s.locks.Attach(ctx, name, lock.Step{Token: c.options.Token, TTL: c.options.TTL, Grace: defaultGrace, Keeper: true})
	if errors.Is(err, lock.ErrBusy) {
		return job.ErrAlreadyKept
	} else if err != nil {
		return err
	}
	ending := keeper.Watch(lease, defaultGrace)
	if ending == job.Finished {
		_ = c.tokenFile.remove(c.options.Token) // first, or it could be in the way of the next holder's
	}
	_ = s.release(ctx, name, lease, lock.Outcome{Stopped: ending == job.Lost}) // nobody is left to tell
	return nil
}
