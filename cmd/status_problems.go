package cmd

import (
	"cmp"
	"fmt"

	"github.com/rlock-dev/rlock/internal/duration"
	"github.com/rlock-dev/rlock/pkg/lock"
)

// A lockProblem is one reason for status to exit 1. Scripts and alert rules rely on the kinds.
type lockProblem struct {
	Kind    string `json:"kind"`
	Detail  string `json:"detail"`
	Command string `json:"command"` // to run next
}

// problemsOf puts first what is wrong now, and then what went wrong earlier.
func (o *statusOptions) problemsOf(s *session, l *lock.Status) []lockProblem {
	problems := []lockProblem{}
	add := func(kind, command, format string, args ...any) {
		if l.State != lock.StateFree && kind == "missed" { // whoever has the lock is the likely cause
			command = "inspect"
		}
		problems = append(problems, lockProblem{kind, fmt.Sprintf(format, args...), s.suggest(command, l.Name)})
	}
	if l.Stuck() {
		add("stuck", "inspect", "another client's key: %s", describeForeign(l.Info))
	}
	if o.heldUnder > 0 && l.HeldFor() >= o.heldUnder {
		add("slow", "inspect", "not released within %s", duration.Format(o.heldUnder))
	}
	if l.Missed() {
		add("missed", "history", "no run for the turn of %s", moment(l.NextDue, l.Now))
	}
	switch run := l.LastRun; {
	case run == nil || run.Succeeded():
	case run.ExitCode != nil:
		add("failed", "history", "the last run failed with exit %d on %s", *run.ExitCode, hostOf(run))
	default:
		add("lost", "history", "the last run lost its lock on %s: %s", hostOf(run), describeLoss(*run))
	}
	switch {
	case o.succeededWithin == 0 || l.Foreign != nil && l.LastRun == nil: // other clients record no runs
	case l.LastSuccess == nil:
		add("stale", "history", "no success is on record")
	case l.Now.Sub(endOf(l.LastSuccess)) > o.succeededWithin:
		add("stale", "history", "no success within %s; the last was %s", duration.Format(o.succeededWithin), relative(endOf(l.LastSuccess), l.Now))
	}
	return problems
}

// describeLoss says why a run has no result.
func describeLoss(run lock.Event) string {
	if run.By != nil {
		return "forced by " + run.By.String() + describePurpose(*run.By)
	}
	return cmp.Or(run.Why, string(run.Kind))
}
