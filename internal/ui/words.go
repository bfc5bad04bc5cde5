package ui

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
)

// typoDistance is how many edits a word may be from the one that was meant.
const typoDistance = 2

// Mention quotes a mistyped word, unless it looks more like a value than a word.
func Mention(dashes, word string) string {
	if word == "" || len(word) > 24 || strings.Trim(strings.ToLower(word), "abcdefghijklmnopqrstuvwxyz0123456789-_.") != "" {
		return ""
	}
	return " " + strconv.Quote(dashes+word)
}

// Closest returns the known word that was probably meant, or "". cobra offers its measure only for commands.
func Closest(word string, known []string) string {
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

// Count gives a number with its noun, as in "2 locks".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
