package protocol

import (
	"strings"

	"github.com/rlock-dev/rlock/internal/fault"
)

// A Kind says what a line of history records.
type Kind string

// The kinds of line.
const (
	KindStart   Kind = "start"
	KindEnd     Kind = "end" // the work ended under its lease, or could not be started
	KindLost    Kind = "lost"
	KindUndone  Kind = "undone" // the grant was given back unused
	KindForced  Kind = "forced"
	KindTold    Kind = "told" // the owner of a lost lock has tried to release it, and so knows
	KindBusy    Kind = "busy"
	KindSkipped Kind = "skipped"
)

// A Line is what lua/history.lua records.
type Line struct {
	Kind   Kind
	Time   int64
	Number int64  // an exit code, or a count
	Entry  *Entry // nil for another client's key
	By     string // JSON that describes who did it from outside
}

// ParseLine reads a line of history. It returns nil for "".
func ParseLine(text string) (*Line, error) {
	if text == "" {
		return nil, nil
	}
	text, by, _ := strings.Cut(text, "\n")
	r := reader{rest: text}
	if version := r.word(); version != "1" && version != "3" {
		return nil, fault.Format(version)
	}
	line := &Line{Kind: Kind(r.word()), Time: r.number(), Number: r.number(), By: by}
	if r.err == nil && r.rest != "" {
		line.Entry, r.err = ParseEntry(r.rest)
	}
	return line, r.err
}

// Runs is the summary of a lock's runs, which outlasts its history.
type Runs struct {
	Open    *Line // the latest start that has had no end
	Last    *Line
	Success *Line
	Results string // oldest first: s for a success, f for a failure, l for a loss
}
