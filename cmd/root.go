// Package cmd is rlock's command line: a file for each command, and what they share.
package cmd

import (
	"errors"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/rlock-dev/rlock/internal/config"
	"github.com/rlock-dev/rlock/internal/headstart"
	"github.com/rlock-dev/rlock/internal/job"
	"github.com/rlock-dev/rlock/internal/ui"
)

// app is what every command works with.
type app struct {
	*ui.Console
	guardian *job.Guardian // once started
}

func newApp() *app { return &app{Console: ui.NewConsole()} }

// Execute runs the command that the program's arguments name. It returns
// the exit code, and the signal that it stands for, if any.
func Execute() (code int, sig syscall.Signal) {
	a := newApp()
	a.guardian = headstart.Guardian
	err := newRoot(a).Execute()
	// After an unsettled request the guardian stays, to undo a grant that may still come.
	if end, _ := errors.AsType[exit](err); a.guardian != nil && !errors.Is(end.reason, errUnsettled) {
		a.guardian.Close()
	}
	return a.conclude(err)
}

func (a *app) startGuardian() (err error) {
	if a.guardian == nil {
		a.guardian, err = job.Start()
	}
	return err
}

// NewRoot returns the tree of commands, for generating documentation and completions.
func NewRoot() *cobra.Command { return newRoot(newApp()) }

func newRoot(a *app) *cobra.Command {
	var showVersion bool
	root := &cobra.Command{
		Use:   "rlock",
		Short: "Hold a lock in Redis while a command runs",
		Long: `rlock is flock for many machines: it holds a lock in Redis while a command runs.

Two jobs never run under one exclusive lock at once, and a job that lost its
lock is stopped and never reported as a success.`,
		Example: `  rlock run --local demo -- echo hello
  export RLOCK_REDIS=redis://redis.internal:6379
  rlock run backup -- ./backup.sh
  rlock status`,
		SilenceErrors: true,
		SilenceUsage:  true,
		Args:          noUnknownCommand,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if showVersion {
				return printVersion(a)
			}
			cmd.SetOut(a.Stderr)
			_ = cmd.Help() // it reports its own failure
			return exit{code: exitUsage}
		},
	}
	root.SetOut(a.Stdout)
	root.SetErr(a.Stderr)
	root.SetFlagErrorFunc(explainFlagError)
	useGroupedHelp(root)
	root.SetHelpCommand(newHelp())
	guardHelpFlag(root, 0)
	root.Flags().BoolVar(&showVersion, "version", false, "print the version")

	flags := root.PersistentFlags()
	config.AddFlags(flags)
	flags.BoolVarP(&a.Quiet, "quiet", "q", false, "print errors only")
	flags.BoolVarP(&a.Verbose, "verbose", "v", false, "print each step with its timing")

	root.AddCommand(
		newRun(a), newAcquire(a), newExtend(a), newRelease(a),
		newStatus(a), newInspect(a), newList(a), newHistory(a), newForget(a), newDoctor(a),
		newCompletion(a), newVersion(a), newExitCodesTopic(), newEnvironmentTopic(),
	)
	return root
}

func (a *app) addJSONFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&a.JSON, "json", false, "print one JSON object a line")
}
