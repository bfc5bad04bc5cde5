package cmd

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rlock-dev/rlock/internal/config"
	"github.com/rlock-dev/rlock/internal/duration"
	"github.com/rlock-dev/rlock/internal/fault"
	"github.com/rlock-dev/rlock/internal/job"
	"github.com/rlock-dev/rlock/internal/ui"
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

func (o *runOptions) takeArguments(cmd *cobra.Command, args []string) error {
	usage := func(text string) error { return ui.Usagef("%s", text).Hint("usage: %s", cmd.UseLine()) }
	switch dash := cmd.ArgsLenAtDash(); {
	case dash > 0:
		o.name, o.Also, o.command = args[0], args[1:dash], args[dash:]
	case dash == 0 && len(args) > 1 && strings.HasPrefix(args[0], "-") && args[1] == "--": // run -- -NAME -- COMMAND
		o.name, o.command = args[0], args[2:]
	case dash == 0 && len(args) == 1 && strings.HasPrefix(args[0], "-") && o.shellText != "": // run -c TEXT -- -NAME
		o.name = args[0]
	case dash == 0 || len(args) == 0:
		return usage("run needs a lock name")
	case len(args) > 1:
		return missingDashes()
	default:
		o.name = args[0]
	}
	switch {
	case len(o.command) == 0 && o.shellText == "":
		return usage("run needs a command")
	case len(o.command) > 0 && o.shellText != "":
		return ui.Contradiction("-c", "a command after --")
	case o.nonblock && o.MaxWait > 0:
		return ui.Contradiction("-n", "--wait")
	case o.exclusive && o.Shared:
		return ui.Contradiction("-x", "--shared")
	case o.exclusive && max(o.Limit, len(o.Slots)) > 1:
		return ui.Contradiction("-x", "--limit or --slots")
	}
	if err := cmp.Or(o.checkStep(cmd.Flags()), o.setTurn(&o.Options)); err != nil {
		return err
	}
	if o.shellText != "" {
		o.command = []string{cmp.Or(os.Getenv("SHELL"), "/bin/sh"), "-c", o.shellText}
	}
	o.quietBusy = o.app.Quiet
	o.Command, o.Token = programName(o.command[0]), uuid.NewString()
	return o.complete(o.name)
}

// checkStep refuses what only acquire could have chosen for the lock that a step attaches to.
func (o *runOptions) checkStep(flags *pflag.FlagSet) error {
	if o.token == "" && o.file == "" {
		return nil
	} else if len(o.Also) > 0 {
		return ui.Contradiction("a token", "several lock names")
	}
	for _, name := range strings.Fields("shared limit slots compat priority supersede reason label schedule once-per once") {
		if flags.Changed(name) {
			return ui.Usagef("--%s does not go with a token, whose lock is already taken", name)
		}
	}
	o.step = uuid.NewString()
	return nil
}

// parseShellText refuses a second -c, which would drop the first one's work in silence.
func (o *runOptions) parseShellText(text string) (string, error) {
	switch {
	case o.shellText != "":
		return "", errors.New("is given twice")
	case strings.TrimSpace(text) == "":
		return "", config.ErrEmpty
	}
	return text, nil
}

func missingDashes() error {
	return ui.Usagef("run needs -- before the command").Hint("usage: rlock run NAME [flags] -- COMMAND [ARG...]")
}

// programName stops at a space or =, where a command line that was quoted whole has its secrets.
func programName(command string) string {
	if end := strings.IndexAny(command, " \t\n="); end >= 0 {
		if _, err := os.Stat(command); err != nil {
			command = command[:end]
		}
	}
	return filepath.Base(command)
}

func (o *runOptions) run(ctx context.Context, s *session, _ []string) error {
	if err := cmp.Or(o.app.startGuardian(), o.findToken(), o.checkCommand(ctx, s)); err != nil {
		return err
	}
	guardian := o.app.guardian
	guardian.SetCleanup(cleanup{names: append([]string{o.name}, o.Also...), options: o.Options, step: o.step}.encode(s.settings))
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

// findToken gives a step the token of its lock.
func (o *runOptions) findToken() (err error) {
	if o.step != "" {
		o.Token, err = o.requireToken(o.name)
	}
	return err
}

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
	if failure := s.locks.ReportFailure(ctx, o.name, o.Options, exitCode(err)); failure != nil {
		s.Complain(ui.Problemf(failure, "could not record this failure in the history: %s", fault.WithoutEcho(failure)))
	}
	return o.explainStart(err)
}

func (o *runOptions) finish(ctx context.Context, s *session, lease *lock.Lease, result job.Result) error {
	outcome := lock.Outcome{ExitCode: result.Code, Stopped: result.Lost, Unstarted: result.Unstarted}
	if result.TimedOut {
		outcome.ExitCode = exitTimedOut
	}
	lost := s.release(ctx, o.name, lease, outcome)
	if lost == nil && result.Lost {
		lost = ui.Problemf(lock.ErrLost, "lock %q was lost: the job was stopped, as its lease could not be kept", o.name)
	}

	switch {
	case lost != nil:
		return ui.Problemf(lock.ErrLost, "%s", fault.WithoutEcho(lost)).
			Hint("the job may be half done; see what happened with: %s", s.suggest("history", o.name))
	case result.TimedOut:
		return ui.Problemf(errTimedOut, "the job was stopped at its --timeout of %s", duration.Format(o.timeout))
	}
	return exit{code: result.Code, signal: result.Signal}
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
