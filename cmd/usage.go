package cmd

import (
	"errors"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// The messages of cobra and pflag quote the command line, which may hold a password
// or a job's arguments. The ones here name at most a flag or a command.

const typoDistance = 2

func helpHint(p *problem, cmd *cobra.Command) *problem {
	return p.hint("see %s --help", cmd.CommandPath())
}

func noUnknownCommand(root *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	p := usagef("unknown command%s", mention("", args[0]))
	if similar := root.SuggestionsFor(args[0]); len(similar) > 0 {
		return p.hint("did you mean rlock %s?", similar[0])
	}
	return helpHint(p.hint("to run a job under a lock: rlock run NAME -- COMMAND [ARG...]"), root)
}

// mention quotes a mistyped word, unless it looks more like a value than a word.
func mention(dashes, word string) string {
	if word == "" || len(word) > 24 || strings.Trim(strings.ToLower(word), "abcdefghijklmnopqrstuvwxyz0123456789-_.") != "" {
		return ""
	}
	return " " + strconv.Quote(dashes+word)
}

// arguments accepts from least to most arguments; wanted says so in words.
func arguments(least, most int, wanted string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return usagef("%s takes %s, but got %d", cmd.Name(), wanted, len(args)).hint("usage: %s", cmd.UseLine())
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
	case cmd.Name() == "run" && len(before) > 1:
		return missingDashes()
	}
	if bad, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		if bad.GetFlag().Value.Type() == "bool" {
			return helpHint(usagef("--%s %v", bad.GetFlag().Name, errNotSwitch), cmd)
		}
		return helpHint(usagef("--%s %v", bad.GetFlag().Name, bad.Unwrap()), cmd)
	}
	if bare, ok := errors.AsType[*pflag.ValueRequiredError](err); ok {
		return helpHint(usagef("--%s needs a value", bare.GetFlag().Name), cmd)
	}
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		return unknownFlag(cmd, unknown)
	}
	return helpHint(usagef("a flag is malformed"), cmd)
}

func unknownFlag(cmd *cobra.Command, unknown *pflag.NotExistError) error {
	name := unknown.GetSpecifiedName()
	if unknown.GetSpecifiedShortnames() != "" {
		return helpHint(usagef("unknown flag%s", mention("-", name)), cmd)
	}
	p := usagef("unknown flag%s", mention("--", name))
	if name == keyPassword {
		return p.hint("anyone could read a password there; use RLOCK_PASSWORD or --password-file")
	}
	var known []string
	cmd.Flags().VisitAll(func(f *pflag.Flag) { known = append(known, f.Name) })
	if similar := closest(name, known); similar != "" {
		p = p.hint("did you mean --%s?", similar)
	}
	return helpHint(p, cmd)
}

// closest returns the known word that was probably meant, or "". cobra offers its measure only for commands.
func closest(word string, known []string) string {
	var parent cobra.Command
	for _, name := range known {
		parent.AddCommand(&cobra.Command{Use: name, Run: func(*cobra.Command, []string) {}})
	}
	for parent.SuggestionsMinimumDistance = range typoDistance + 1 {
		if similar := parent.SuggestionsFor(word); len(similar) > 0 {
			return similar[0]
		}
	}
	return ""
}

// guardHelpFlag makes -h an error once more than so many arguments have come before it.
// Otherwise "rlock run job df -h" would print our help and exit 0, as if the job had run.
func guardHelpFlag(cmd *cobra.Command, most int) {
	help := &parsed[bool]{to: new(bool), kind: "bool", text: "false", parse: func(text string) (bool, error) {
		if cmd.Flags().NArg() > most {
			return false, errUsage // explainFlagError has the words
		}
		return strconv.ParseBool(text)
	}}
	cmd.Flags().VarPF(help, "help", "h", "help for "+cmd.Name()).NoOptDefVal = "true"
}
