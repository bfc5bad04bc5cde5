package cmd

import (
	"context"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rlock-dev/rlock/internal/config"
	"github.com/rlock-dev/rlock/internal/ui"
	"github.com/rlock-dev/rlock/pkg/lock"
)

// completionTime is how long a press of Tab may wait for Redis.
const completionTime = time.Second

func newCompletion(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "completion (bash | zsh | fish)",
		Short: "Print a shell's completion script",
		Long:  "Print a script that completes commands, flags and the names of live locks.",
		Example: `  source <(rlock completion bash)
  rlock completion zsh > "${fpath[1]}/_rlock"
  rlock completion fish > ~/.config/fish/completions/rlock.fish`,
		ValidArgs: []string{"bash", "zsh", "fish"},
		Args:      arguments(1, 1, "the name of one shell"),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch args[0] {
			case "bash":
				return WriteBashCompletion(cmd.Root(), a.Stdout)
			case "zsh":
				return cmd.Root().GenZshCompletion(a.Stdout)
			case "fish":
				return cmd.Root().GenFishCompletion(a.Stdout, true)
			}
			return ui.Usagef("unknown shell%s", ui.Mention("", args[0])).Hint("usage: %s", cmd.UseLine())
		},
	}
}

// bashWords replaces cobra's function of this name, which is called where
// _init_completion is missing, and yet needs the bash-completion package too.
const bashWords = `
# Finds the words up to the cursor, without the bash-completion package.
__rlock_init_completion()
{
    local line=${COMP_LINE:0:COMP_POINT}
    IFS=$' \t' read -ra words <<<"$line"
    [[ $line == *[[:blank:]] ]] && words+=("")
    cword=$((${#words[@]} - 1))
    cur=${words[cword]}
}
`

// WriteBashCompletion writes the completion script for bash.
func WriteBashCompletion(root *cobra.Command, w io.Writer) error {
	if err := root.GenBashCompletionV2(w, true); err != nil {
		return err
	}
	_, err := io.WriteString(w, bashWords)
	return err
}

// completeName offers live locks for the first argument, and leaves the others to rest.
func (a *app) completeName(rest cobra.ShellCompDirective) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, rest
		}
		return a.completeNames(cmd, args, typed)
	}
}

func (a *app) completeNames(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	found := make(chan []lock.Info, 1)
	go func() { found <- a.liveLocks(cmd) }()
	var names []string
	select {
	case infos := <-found:
		for _, info := range infos {
			if strings.HasPrefix(info.Name, typed) && ui.IsPrintable(info.Name) && !slices.Contains(args, info.Name) {
				names = append(names, info.Name)
			}
		}
	case <-time.After(completionTime):
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

// liveLocks returns nothing on any failure, which the command itself will report.
func (a *app) liveLocks(cmd *cobra.Command) []lock.Info {
	// To complete, cobra parses the flags twice, and so doubles a list.
	if urls, err := cmd.Flags().GetStringArray(config.KeyRedis); err == nil {
		slices.Sort(urls)
		_ = cmd.Flag(config.KeyRedis).Value.(pflag.SliceValue).Replace(slices.Compact(urls)) // strings always fit
	}
	settings, err := config.Load(cmd.Flags())
	if err != nil {
		return nil
	}
	s, err := openSession(a.Console, settings)
	if err != nil {
		return nil
	}
	infos, _ := s.locks.List(context.Background(), lock.ListOptions{})
	return infos
}
