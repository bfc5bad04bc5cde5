package main

import (
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rlock-dev/rlock/cmd"
)

// An option is a flag as --help shows it.
type option struct{ Syntax, Meaning string }

// An optionGroup is the options under one heading, which is "" where a command has no groups.
type optionGroup struct {
	Title   string
	Options []option
}

var usageLine = regexp.MustCompile(`^ +(-.*?)   +(.*)$`)

// options lists a command's own flags, which for the root are the global ones.
// It reads pflag's table, since nothing else tells which defaults are worth showing.
func options(c *cobra.Command) (groups []optionGroup) {
	flags := c.LocalFlags()
	if !c.HasParent() {
		flags = c.PersistentFlags()
	}
	for _, g := range cmd.FlagGroups(flags) {
		group := optionGroup{Title: g.Title}
		for _, line := range g.Lines {
			columns := usageLine.FindStringSubmatch(line)
			group.Options = append(group.Options, option{columns[1], columns[2]})
		}
		groups = append(groups, group)
	}
	return groups
}

// reformat converts each paragraph of a help text, where an indented one is a table.
func reformat(text string, prose, table func(string) string) string {
	paragraphs := strings.Split(text, "\n\n")
	for i, paragraph := range paragraphs {
		if strings.HasPrefix(paragraph, " ") {
			paragraphs[i] = table(unindent(paragraph))
		} else {
			paragraphs[i] = prose(paragraph)
		}
	}
	return strings.Join(paragraphs, "\n\n")
}

// unindent removes the first line's indentation from every line.
func unindent(block string) string {
	text := strings.TrimLeft(block, " ")
	indent := strings.TrimSuffix(block, text)
	return strings.ReplaceAll(text, "\n"+indent, "\n")
}
