package cmd

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// A group is a heading for flags in the help, the man pages and the reference.
type group string

const (
	groupWaiting group = "Waiting"
	groupLock    group = "The lock"
	groupTurns   group = "Running once"
	groupJob     group = "The job"
	noGroup      group = ""
)

var groupOrder = []group{groupWaiting, groupLock, groupTurns, groupJob, noGroup}

const groupAnnotation = "group"

// add gives cmd the flags that define declares, under this heading.
func (g group) add(cmd *cobra.Command, define func(flags *pflag.FlagSet)) {
	var flags pflag.FlagSet // the zero value keeps the order of declaration
	define(&flags)
	cmd.Flags().SortFlags = false
	flags.VisitAll(func(f *pflag.Flag) {
		_ = flags.SetAnnotation(f.Name, groupAnnotation, []string{string(g)}) // the flag exists
		cmd.Flags().AddFlag(f)
	})
}

func groupOf(f *pflag.Flag) group { return group(strings.Join(f.Annotations[groupAnnotation], "")) }

// A FlagGroup is some of a command's flags, as --help shows them.
type FlagGroup struct {
	Title string   // "" where the command has no groups
	Lines []string // aligned across all groups
}

// FlagGroups sorts flags under their headings, and leaves out --help.
func FlagGroups(flags *pflag.FlagSet) (groups []FlagGroup) {
	var shown pflag.FlagSet
	members := map[group][]int{} // the numbers of each group's lines
	count := 0
	flags.VisitAll(func(f *pflag.Flag) {
		if !f.Hidden && f.Name != "help" {
			shown.AddFlag(f)
			members[groupOf(f)] = append(members[groupOf(f)], count)
			count++
		}
	})
	lines := strings.Split(shown.FlagUsages(), "\n")
	for _, g := range groupOrder {
		section := FlagGroup{Title: string(g)}
		if g == noGroup && len(groups) > 0 {
			section.Title = "Other flags"
		}
		for _, i := range members[g] {
			section.Lines = append(section.Lines, lines[i])
		}
		if len(section.Lines) > 0 {
			groups = append(groups, section)
		}
	}
	return groups
}

// useGroupedHelp replaces cobra's usage text for every command but the root, which describes the global flags.
func useGroupedHelp(root *cobra.Command) {
	standard := root.UsageFunc()
	root.SetUsageFunc(func(cmd *cobra.Command) error {
		if cmd == root {
			return standard(cmd)
		}
		sections := []string{"Usage:\n  " + cmd.UseLine(), "Examples:\n" + cmd.Example}
		for _, g := range FlagGroups(cmd.LocalFlags()) {
			sections = append(sections, cmp.Or(g.Title, "Flags")+":\n"+strings.Join(g.Lines, "\n"))
		}
		sections = append(sections, nameGlobalFlags(root.PersistentFlags()))
		_, err := fmt.Fprintln(cmd.OutOrStderr(), strings.Join(sections, "\n\n"))
		return err
	})
}

const helpWidth = 80

func nameGlobalFlags(flags *pflag.FlagSet) string {
	var names []string
	flags.VisitAll(func(f *pflag.Flag) {
		switch {
		case f.Shorthand != "":
			names = append(names, "-"+f.Shorthand)
		case strings.HasPrefix(f.Name, "tls-"):
			names = append(names, "--tls-*")
		default:
			names = append(names, "--"+f.Name)
		}
	})
	text, line := "", "Global flags (see rlock --help):"
	for _, name := range slices.Compact(names) {
		if len(line+" "+name) > helpWidth {
			text, line = text+line+"\n", " "
		}
		line += " " + name
	}
	return text + line
}
