package main

import (
	"regexp"
	"strings"

	"github.com/spf13/cobra"
)

// An option is a flag as --help shows it.
type option struct{ Syntax, Meaning string }

var usageLine = regexp.MustCompile(`(?m)^ +(-.*?)   +(.*)$`)

// options lists a command's own flags, which for the root are the global ones.
// It reads pflag's table, since nothing else tells which defaults are worth showing.
func options(c *cobra.Command) (list []option) {
	flags := c.LocalFlags()
	if !c.HasParent() {
		flags = c.PersistentFlags()
	}
	for _, line := range usageLine.FindAllStringSubmatch(flags.FlagUsages(), -1) {
		if !strings.HasSuffix(line[1], "--help") {
			list = append(list, option{line[1], line[2]})
		}
	}
	return list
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
