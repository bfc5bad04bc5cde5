package cmd

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/uuid"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rlock-dev/rlock/internal/config"
	"github.com/rlock-dev/rlock/internal/ui"
)

// takeArguments reads the names and the command, and refuses flags that contradict each other.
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
	case len(args) > 1 && o.shellText != "": // in "run NAME python -c TEXT", python is no lock and TEXT is not for a shell
		return ui.Usagef("run needs -- before the command").Hint("-c goes with one lock; for several, write: rlock run NAME... -- sh -c TEXT")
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

// stepFlags are those that a step obeys, besides the job's and the global ones.
var stepFlags = []string{"wait", "busy-exit", "nonblock", "ttl", "exclusive", "token", "token-file"}

// checkStep refuses what only acquire could have chosen for the lock that a step attaches to.
func (o *runOptions) checkStep(flags *pflag.FlagSet) error {
	if o.token == "" && o.file == "" {
		return nil
	} else if len(o.Also) > 0 {
		return ui.Contradiction("a token", "several lock names")
	}
	var refused string
	flags.Visit(func(f *pflag.Flag) {
		if g := groupOf(f); g != noGroup && g != groupJob && !slices.Contains(stepFlags, f.Name) {
			refused = f.Name
		}
	})
	if refused != "" {
		return ui.Usagef("--%s does not go with a token, whose lock is already taken", refused)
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
