package cmd

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/rlock-dev/rlock/internal/duration"
	"github.com/rlock-dev/rlock/internal/ui"
	"github.com/rlock-dev/rlock/pkg/lock"
)

type historyOptions struct{ since time.Duration }

func newHistory(a *app) *cobra.Command {
	var o historyOptions
	cmd := &cobra.Command{
		Use:        "history [NAME] [flags]",
		Short:      "Show recent runs, skips, losses and forced releases",
		SuggestFor: []string{"log", "logs", "events", "last"},
		Long: `Show the last 100 events of the lock NAME, for up to 7 days, oldest first.
With no NAME, show those of all locks in one timeline.

  run       a job ended under its lock, with this exit code
  holding   a holder has it now
  released  a lock from acquire was released in time
  lost      a holder was revoked, cut off or killed, or ran out of time
  forced    someone took the lock away
  busy      so many calls found it held; the latest is shown
  skipped   so many calls found their turn taken`,
		Example: `  rlock history backup
  rlock history --since 12h

  # When did it last succeed?
  rlock history backup --json | jq -r 'select(.exit_code == 0).ended' | tail -1`,
		Args:              arguments(0, 1, "one lock name at most"),
		ValidArgsFunction: a.completeName(cobra.ShellCompDirectiveNoFileComp),
		RunE:              a.inSession(o.run),
	}
	cmd.Flags().Var(durationValue(&o.since, time.Millisecond), "since", "only what happened or went on in the last `D`")
	a.addJSONFlag(cmd)
	return cmd
}

func (o *historyOptions) run(ctx context.Context, s *session, args []string) (err error) {
	var events []lock.Event
	nothing, named := "no lock has any history", len(args) > 0
	if named {
		nothing = fmt.Sprintf("lock %q has no history", args[0])
		events, err = s.locks.History(ctx, args[0])
	} else {
		events, err = s.locks.Timeline(ctx, s.listOptions(nil))
		s.ClearStatus()
	}
	if err != nil {
		return err
	}
	span := "7 days"
	if o.since > 0 {
		span = duration.Format(o.since)
		events = slices.DeleteFunc(events, func(e lock.Event) bool { return e.Kind != lock.EventHolding && time.Since(endOf(&e)) > o.since })
	}
	s.Stepf("read %s", ui.Count(len(events), "event"))
	switch {
	case s.JSON:
		return ui.PrintJSON(s.Console, events...)
	case len(events) == 0:
		s.Notef("%s from the last %s", nothing, span)
		return nil
	}
	row := func(tint ui.Color, at, what, name, took, who string) ui.Row {
		if named {
			return ui.NewRow(tint, at, what, took, who)
		}
		return ui.NewRow(tint, at, what, name, took, who)
	}
	rows := []ui.Row{row(ui.Plain, "TIME", "EVENT", "NAME", "TOOK", "WHO")}
	for _, e := range events {
		tint, what, took, who := describeEvent(e)
		rows = append(rows, row(tint, timestamp(e.Time), what, e.Name, took, who))
	}
	return s.PrintTable(rows)
}

func describeEvent(e lock.Event) (tint ui.Color, what, took, who string) {
	tint, what, took, who = ui.Plain, string(e.Kind), "-", "another client"
	switch {
	case e.ExitCode != nil:
		tint, what = ui.Green, fmt.Sprintf("%s, exit %d", what, *e.ExitCode)
		if *e.ExitCode != 0 {
			tint = ui.Red
		}
	case e.Count > 1:
		what = fmt.Sprintf("%s, %d times", what, e.Count)
	case e.Kind == lock.EventLost || e.Kind == lock.EventForced:
		tint = ui.Red
	}
	if !e.Ended.IsZero() {
		took = duration.Format(e.Ended.Sub(e.Time))
	}
	if e.Caller != nil {
		who = e.String() + describePurpose(*e.Caller)
	}
	if e.By != nil && (e.Kind == lock.EventForced || e.By.Reason != "") {
		who += ", by " + e.By.String() + describePurpose(*e.By)
	}
	if e.Why != "" {
		who += ": " + e.Why
	}
	return tint, what, took, who
}
