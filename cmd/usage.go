package cmd

import (
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rlock-dev/rlock/internal/config"
	"github.com/rlock-dev/rlock/internal/ui"
)

// The messages of cobra and pflag quote the command line, which may hold a password
// or a job's arguments. The ones here name at most a flag or a command.

func helpHint(p *ui.Problem, cmd *cobra.Command) *ui.Problem {
	return p.Hint("see %s --help", cmd.CommandPath())
}

func noUnknownCommand(root *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	p := ui.Usagef("unknown command%s", ui.Mention("", args[0]))
	if meant := commandMeant(root, args[0]); meant != "" {
		return p.Hint("did you mean rlock %s?", meant)
	}
	return helpHint(p.Hint("to run a job under a lock: rlock run NAME -- COMMAND [ARG...]"), root)
}

// commandMeant prefers a synonym to a typo: "rm" is release, though it is spelled more like run.
func commandMeant(root *cobra.Command, word string) string {
	var names []string
	for _, cmd := range root.Commands() {
		if slices.Contains(cmd.SuggestFor, strings.ToLower(word)) {
			return cmd.Name()
		}
		if cmd.IsAvailableCommand() {
			names = append(names, cmd.Name())
		}
	}
	return ui.Closest(word, names)
}

// arguments accepts from least to most arguments; wanted says so in words.
func arguments(least, most int, wanted string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return ui.Usagef("%s takes %s, but got %d", cmd.Name(), wanted, len(args)).Hint("usage: %s", cmd.UseLine())
		}
		return nil
	}
}

func oneName() cobra.PositionalArgs     { return arguments(1, 1, "one lock name") }
func noArguments() cobra.PositionalArgs { return arguments(0, 0, "no arguments") }

func explainFlagError(cmd *cobra.Command, err error) error {
	// Words that came before the flag may show that it was never meant for this command.
	switch before := cmd.Flags().Args(); {
	case !cmd.HasParent() && len(before) > 0:
		return noUnknownCommand(cmd, before)
	case cmd.Name() == "run" && len(before) > 1 && !slices.Contains(os.Args, "--"):
		return missingDashes()
	}
	if bad, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		if bad.GetFlag().Value.Type() == "bool" {
			return helpHint(ui.Usagef("--%s %v", bad.GetFlag().Name, config.ErrNotSwitch), cmd)
		}
		return helpHint(ui.Usagef("--%s %v", bad.GetFlag().Name, bad.Unwrap()), cmd)
	}
	if bare, ok := errors.AsType[*pflag.ValueRequiredError](err); ok {
		return helpHint(ui.Usagef("--%s needs a value", bare.GetFlag().Name), cmd)
	}
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		return unknownFlag(cmd, unknown)
	}
	return helpHint(ui.Usagef("a flag is malformed"), cmd)
}

func unknownFlag(cmd *cobra.Command, unknown *pflag.NotExistError) error {
	name := unknown.GetSpecifiedName()
	if unknown.GetSpecifiedShortnames() != "" {
		return helpHint(ui.Usagef("unknown flag%s", ui.Mention("-", name)), cmd)
	}
	p := ui.Usagef("unknown flag%s", ui.Mention("--", name))
	if name == config.KeyPassword {
		return p.Hint("anyone could read a password there; use RLOCK_PASSWORD or --password-file")
	}
	var known []string
	cmd.Flags().VisitAll(func(f *pflag.Flag) { known = append(known, f.Name) })
	if similar := ui.Closest(name, known); similar != "" {
		p = p.Hint("did you mean --%s?", similar)
	}
	return helpHint(p, cmd)
}

// guardHelpFlag makes -h an error once more than so many arguments have come before it.
// Otherwise "rlock run job df -h" would print our help and exit 0, as if the job had run.
func guardHelpFlag(cmd *cobra.Command, most int) {
	help := &parsed[bool]{to: new(bool), kind: "bool", text: "false", parse: func(text string) (bool, error) {
		if cmd.Flags().NArg() > most {
			return false, ui.ErrUsage // explainFlagError has the words
		}
		return strconv.ParseBool(text)
	}}
	cmd.Flags().VarPF(help, "help", "h", "help for "+cmd.Name()).NoOptDefVal = "true"
}
