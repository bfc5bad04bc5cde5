package cmd

import (
	"context"
	"errors"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/rlock-dev/rlock/internal/ui"
	"github.com/rlock-dev/rlock/pkg/lock"
)

func newForget(a *app) *cobra.Command {
	return &cobra.Command{
		Use:        "forget NAME [flags]",
		Short:      "Retire a lock: delete its turns, history and leftovers",
		SuggestFor: []string{"retire", "purge", "prune", "reset"},
		Long: `Delete all that rlock keeps about the lock NAME, so that status stops showing
it. Its turns go too: a job that has run under --schedule, --once-per or --once
will run again if it is called.

Exits 75 and changes nothing while anyone holds the lock or waits for it.
Another client's key is never deleted.`,
		Example:           "  rlock forget old-backup",
		Args:              oneName(),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              a.inSession(forget),
	}
}

func forget(ctx context.Context, s *session, args []string) error {
	name := args[0]
	switch known, err := s.locks.Forget(ctx, name); {
	case errors.Is(err, lock.ErrBusy):
		return ui.Problemf(err, "%v", err).Hint("only a lock that nobody holds or awaits can be forgotten; see %s", s.suggest("inspect", name))
	case err != nil || s.Quiet:
		return err
	case !known:
		s.Notef("nothing is kept about lock %q", name)
		return nil
	}
	return s.Print("forgot " + strconv.Quote(name))
}
