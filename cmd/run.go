package cmd

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rlock-dev/rlock/internal/job"
	"github.com/rlock-dev/rlock/pkg/lock"
)

const defaultGrace = 5 * time.Second

type runOptions struct {
	request
	turnOptions
	tokenOptions
	name                string
	command             []string
	shellText           string // of -c; like all of a job's arguments, it may hold secrets
	nonblock, exclusive bool
	timeout             time.Duration
	leaveRunning        bool
	onStop              string
	app                 *app
}

func newRun(a *app) *cobra.Command {
	o := runOptions{app: a}
	cmd := &cobra.Command{
		Use:        "run NAME... [flags] -- COMMAND [ARG...]",
		Short:      "Hold a lock while a command runs",
		SuggestFor: []string{"exec", "with", "with-lock", "lock", "flock", "do", "start"},
		Long: `Take the lock NAME, or several, run COMMAND, and release when COMMAND and its
background workers have ended. The exit code is COMMAND's, or 75 if the lock is
busy, which -q does not print. No shell is involved, except with -c.

The lock is renewed while the job runs, so --ttl only bounds how long a dead
host keeps it. If the lock is lost, the job is stopped before anyone else can
get it, and the exit code is 76. A call whose turn is taken exits 0.

The job gets RLOCK_NAME, RLOCK_TOKEN, RLOCK_FENCE and, in a pool, RLOCK_SLOT.
A duration D is 90s, 5m, 1h30m, 2d, or a number of seconds.`,
		Example: `  # Queue for up to ten minutes
  rlock run deploy --wait 10m --reason "release 42" -- ./deploy.sh
  # In the crontab of many hosts: once each night
  rlock run backup --schedule '0 3 * * *' --timeout 2h -- ./backup.sh
  # Four at a time, each with a database of its own
  rlock run testdb --limit 4 -w forever -- sh -c './test.sh "db$RLOCK_SLOT"'`,
		Args:              o.takeArguments,
		ValidArgsFunction: a.completeName(cobra.ShellCompDirectiveDefault),
		RunE:              a.inSession(o.run),
	}
	o.TTL, o.Grace = lock.DefaultTTL, defaultGrace
	o.addFlags(cmd)
	groupWaiting.add(cmd, func(flags *pflag.FlagSet) {
		flags.BoolVarP(&o.nonblock, "nonblock", "n", false, "do not wait; the default, as flock spells it")
	})
	groupLock.add(cmd, func(flags *pflag.FlagSet) {
		flags.Var(durationValue(&o.TTL, time.Second), "ttl", "a dead host keeps the lock for up to `D`")
		flags.BoolVarP(&o.exclusive, "exclusive", "x", false, "hold it alone; the default, as flock spells it")
		flags.Var(textValue(&o.token), "token", "run under the lock that acquire gave `TOKEN`")
		flags.Var(textValue((*string)(&o.file)), "token-file", "the same, with the token in `FILE`")
	})
	o.addTurnFlags(cmd, &o.Options)
	groupJob.add(cmd, func(flags *pflag.FlagSet) {
		flags.VarP(&parsed[string]{to: &o.shellText, kind: "string", parse: o.parseShellText}, "command", "c", "run `TEXT` with $SHELL -c, in place of -- COMMAND")
		flags.Var(durationValue(&o.timeout, 0), "timeout", "stop the job after `D`, and exit 124")
		flags.Var(durationValue(&o.Grace, 0), "grace", "leave `D` between SIGTERM and SIGKILL")
		flags.Var(textValue(&o.onStop), "on-stop", "run the shell `TEXT` whenever the job is stopped")
		flags.BoolVar(&o.leaveRunning, "leave-running", false, "do not wait for COMMAND's background workers")
	})
	guardHelpFlag(cmd, 1)
	return cmd
}

func (o *runOptions) run(ctx context.Context, s *session, _ []string) error {
	if err := cmp.Or(o.app.startGuardian(), o.findToken(), o.checkCommand(ctx, s)); err != nil {
		return err
	}
	guardian := o.app.guardian
	guardian.SetCleanup(cleanup{names: o.names(), options: o.Options, step: o.step}.encode(s.settings))
	lease, err := s.obtain(ctx, o.name, o.request)
	if notDue, ok := errors.AsType[*lock.NotDueError](err); ok {
		return s.skipped(notDue)
	} else if errors.Is(err, lock.ErrNotHeld) {
		return s.explainNotHeld(ctx, o.name, err)
	} else if err != nil {
		return err
	}

	s.trouble.setHolding(true)
	result, err := guardian.Run(job.Spec{
		Args: o.command, Env: jobEnvironment(o.name, lease),
		Lease: lease, Grace: o.Grace, Timeout: o.timeout, LeaveRunning: o.leaveRunning, OnStop: o.onStop,
		Signals: s.signals(), Notice: func(text string) { s.Notef("%s", text) },
	})
	s.trouble.setHolding(false)
	if err != nil {
		_ = s.release(ctx, o.name, lease, lock.Outcome{ExitCode: exitCode(err), Unstarted: true}) // with no job, a loss harms nothing
		return o.explainStart(err)
	}
	s.Stepf("the job ended with code %d", result.Code)
	return o.finish(ctx, s, lease, result)
}

func (o *runOptions) names() []string { return append([]string{o.name}, o.Also...) }

// findToken gives a step the token of its lock.
func (o *runOptions) findToken() (err error) {
	if o.step != "" {
		o.Token, err = o.requireToken(o.name)
	}
	return err
}
