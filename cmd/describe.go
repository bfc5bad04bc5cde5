package cmd

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rlock-dev/rlock/internal/duration"
	"github.com/rlock-dev/rlock/pkg/lock"
)

func timestamp(t time.Time) string { return t.Local().Format("2006-01-02 15:04:05 MST") }

func relative(t, now time.Time) string {
	if t.After(now) {
		return "in " + duration.Format(t.Sub(now))
	}
	return duration.Format(now.Sub(t)) + " ago"
}

func moment(t, now time.Time) string { return timestamp(t) + " (" + relative(t, now) + ")" }

// endOf returns when a run ended, or when it began if its holder never said.
func endOf(run *lock.Event) time.Time { return cmp.Or(run.Ended, run.Time) }

func hostOf(run *lock.Event) string { return cmp.Or(cmp.Or(run.Caller, &lock.Caller{}).Host, "?") }

// countWaiting includes the callers that wait inside a process, behind its one entry.
func countWaiting(info lock.Info) int {
	count := len(info.Waiters)
	for _, h := range info.Holders {
		count += h.Behind
	}
	for _, w := range info.Waiters {
		count += w.Behind
	}
	return count
}

func describeState(info lock.Info) string {
	switch {
	case info.Stuck():
		return "foreign, stuck"
	case info.State != lock.StateHeld:
		return string(info.State)
	case info.Holders[0].Shared:
		return fmt.Sprintf("held, shared by %d", len(info.Holders))
	case info.Holders[0].Limit > 0:
		return fmt.Sprintf("held, %d of %d slots", len(info.Holders), info.Holders[0].Limit)
	}
	return string(info.State)
}

// describeHolding says in a clause who has the lock.
func describeHolding(info lock.Info) string {
	switch {
	case len(info.Holders) > 0:
		return "it is " + describeQueue(lock.Queue{Holders: len(info.Holders), Holder: &info.Holders[0], HeldFor: info.HeldFor()}, true)
	case info.Foreign != nil:
		return "its key is another client's"
	}
	return "it is free"
}

func describeForeign(info lock.Info) string {
	key := info.Foreign
	text := fmt.Sprintf("a %s that looks like a %s lock", key.Type, key.Kind)
	if !key.Removable() {
		text = fmt.Sprintf("a %s that does not look like a lock", key.Type)
	} else if key.Kind == "unknown" {
		text = fmt.Sprintf("a %s of unknown origin", key.Type)
	}
	return text + ", " + describeExpiry(info)
}

// describeExpiry says when another client's key ends.
func describeExpiry(info lock.Info) string {
	switch key := info.Foreign; {
	case !key.Deadline.IsZero() && info.Stuck():
		return "deadline passed " + relative(key.Deadline, info.Now)
	case !key.Deadline.IsZero():
		return "deadline " + relative(key.Deadline, info.Now)
	case key.TTLMillis < 0:
		return "no expiry"
	default:
		return "expires in " + duration.Format(time.Duration(key.TTLMillis)*time.Millisecond)
	}
}

// describePurpose gives a caller's reason and labels, to go at the end of a line.
func describePurpose(c lock.Caller) (text string) {
	if c.Reason != "" {
		text = fmt.Sprintf(" %q", c.Reason)
	}
	for _, label := range sortedLabels(c) {
		text += " " + label
	}
	return text
}

func sortedLabels(c lock.Caller) (labels []string) {
	for _, key := range slices.Sorted(maps.Keys(c.Labels)) {
		labels = append(labels, key+"="+c.Labels[key])
	}
	return labels
}

func describeSurvivors(h lock.Holder) string {
	if len(h.Survivors) == 0 {
		return "processes that rlock can neither see nor kill"
	}
	return fmt.Sprintf("processes that rlock cannot kill (pid %s on %s)", joinPIDs(h.Survivors), h.Host)
}

func joinPIDs(pids []int) string { return strings.Trim(fmt.Sprint(pids), "[]") }
