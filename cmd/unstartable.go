package cmd

import (
	"context"
	"errors"
	"os"
	"strings"

	"github.com/rlock-dev/rlock/internal/fault"
	"github.com/rlock-dev/rlock/internal/job"
	"github.com/rlock-dev/rlock/internal/ui"
	"github.com/rlock-dev/rlock/pkg/lock"
)

// checkCommand keeps a host that cannot start the job from taking the lock, for which other hosts
// would skip or give up. Only a plain wait does without: the holder may be installing the command.
func (o *runOptions) checkCommand(ctx context.Context, s *session) error {
	if o.step != "" || o.MaxWait > 0 && o.Turn == (lock.Turn{}) && len(o.Also) == 0 {
		return nil
	}
	err := job.Check(o.command, os.Environ())
	if err == nil {
		return nil
	}
	options := o.Options
	for _, name := range o.names() {
		if failure := s.locks.ReportFailure(ctx, name, options, exitCode(err)); failure != nil {
			s.Complain(ui.Problemf(failure, "could not record this failure in the history: %s", fault.WithoutEcho(failure)))
			break
		}
		options.Turn, options.RetryFailed, options.Again = lock.Turn{}, false, false // the turn is the first lock's
	}
	return o.explainStart(err)
}

func (o *runOptions) explainStart(err error) error {
	switch {
	case errors.Is(err, job.ErrBadInterpreter):
		return ui.Problemf(err, "%v", err).Hint("check the script's first line, after #!")
	case errors.Is(err, job.ErrNotFound) && strings.ContainsAny(o.command[0], " \t\n="):
		return ui.Problemf(err, "the command that starts with %q is not a program", o.Command).
			Hint("no shell is involved; for pipes or variables, use: -c '...'")
	case errors.Is(err, job.ErrNotFound):
		return ui.Problemf(err, "%v", err).Hint("give its full path, or check PATH, which is short under cron")
	case errors.Is(err, os.ErrPermission):
		return ui.Problemf(err, "%v", err).Hint("check that it is a file, and executable (chmod +x)")
	}
	return err
}
