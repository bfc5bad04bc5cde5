package cmd

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/rlock-dev/rlock/internal/duration"
	"github.com/rlock-dev/rlock/internal/ui"
	"github.com/rlock-dev/rlock/pkg/lock"
)

func newHistory(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:        "history NAME [flags]",
		Short:      "Show a lock's recent runs, skips, losses and forced releases",
		SuggestFor: []string{"log", "logs", "events", "last"},
		Long: `Show the last 100 events of the lock NAME, for up to 7 days, oldest first.

  run       a job ended under its lock, with this exit code
  holding   a holder has it now
  released  a lock from acquire was released in time
  lost      a holder was revoked, cut off or killed, or ran out of time
  forced    someone took the lock away
  busy      so many calls found it held; the latest is shown
  skipped   so many calls were not due under --once-per`,
		Example: `  rlock history backup

  # When did it last succeed?
  rlock history backup --json | jq -r 'select(.exit_code == 0).ended' | tail -1`,
		Args:              oneName(),
		ValidArgsFunction: a.completeName(cobra.ShellCompDirectiveNoFileComp),
		RunE:              a.inSession(history),
	}
	a.addJSONFlag(cmd)
	return cmd
}

func history(ctx context.Context, s *session, args []string) error {
	events, err := s.locks.History(ctx, args[0])
	if err != nil {
		return err
	}
	s.Stepf("read %s", ui.Count(len(events), "event"))
	switch {
	case s.JSON:
		return ui.PrintJSON(s.Console, events...)
	case len(events) == 0:
		s.Notef("lock %q has no history from the last 7 days", args[0])
		return nil
	}
	rows := []ui.Row{ui.NewRow(ui.Plain, "TIME", "EVENT", "TOOK", "WHO")}
	for _, event := range events {
		rows = append(rows, eventRow(event))
	}
	return s.PrintTable(rows)
}

func eventRow(e lock.Event) ui.Row {
	tint, what, took, who := ui.Plain, string(e.Kind), "-", "another client"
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
	return ui.NewRow(tint, timestamp(e.Time), what, took, who)
}
