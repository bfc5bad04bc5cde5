package cmd

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/rlock-dev/rlock/internal/duration"
	"github.com/rlock-dev/rlock/internal/ui"
	"github.com/rlock-dev/rlock/pkg/lock"
)

type listOptions struct {
	stuck     bool
	olderThan time.Duration
}

func newList(a *app) *cobra.Command {
	var o listOptions
	cmd := &cobra.Command{
		Use:        "list [PATTERN] [flags]",
		Short:      "List the locks in use",
		SuggestFor: []string{"ls", "ps", "locks"},
		Long: `List the locks that are held or waited for. It uses SCAN, and changes nothing.

PATTERN is a Redis glob; quote it. Only with a PATTERN are other clients' keys
listed too, since any short string could be a lock. Only those can be --stuck,
and only rlock's own have an age; with both filters, either is enough.`,
		Example: `  rlock list
  rlock list --older-than 2h
  rlock list 'lock:*' --stuck
  rlock list --json | jq -r .name`,
		Args:              arguments(0, 1, "one quoted pattern at most"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              a.inSession(o.run),
	}
	cmd.Flags().BoolVar(&o.stuck, "stuck", false, "only locks with no expiry, or a deadline that has passed")
	cmd.Flags().Var(durationValue(&o.olderThan, 0), "older-than", "only locks held for longer than `D`")
	a.addJSONFlag(cmd)
	return cmd
}

func (o *listOptions) run(ctx context.Context, s *session, args []string) error {
	options := s.listOptions(args)
	infos, err := s.locks.List(ctx, options)
	s.ClearStatus()
	if err != nil {
		return err
	}
	s.Stepf("found %s", ui.Count(len(infos), "lock"))
	if o.stuck || o.olderThan > 0 {
		infos = slices.DeleteFunc(infos, func(info lock.Info) bool { return !o.wants(info) })
	}
	if o.stuck && options.Pattern == "" {
		s.Notef("only other clients' locks get stuck, and they are listed only for a pattern, as in: %s", s.suggest("list", "*", "--stuck"))
	}
	switch {
	case s.JSON:
		return ui.PrintJSON(s.Console, infos...)
	case len(infos) == 0:
		s.Notef("no locks found")
		return nil
	}
	rows := []ui.Row{ui.NewRow(ui.Plain, "NAME", "STATE", "AGE", "ENDS", "WAITING", "HOLDER")}
	for _, info := range infos {
		rows = append(rows, lockRow(info))
	}
	return s.PrintTable(rows)
}

func (o *listOptions) wants(info lock.Info) bool {
	return o.stuck && info.Stuck() || o.olderThan > 0 && info.HeldFor() > o.olderThan
}

// listOptions are for a command whose only argument, if any, is a pattern.
func (s *session) listOptions(args []string) lock.ListOptions {
	options := lock.ListOptions{Scanning: s.scanProgress()}
	if len(args) > 0 {
		options.Pattern = args[0]
	}
	return options
}

// scanProgress shows on a screen that a long scan is alive.
func (s *session) scanProgress() func(found int) {
	if !ui.IsScreen(s.Stderr) {
		return nil
	}
	const interval = 500 * time.Millisecond
	var shown atomic.Int64 // a quorum's servers report at once
	began := time.Now()
	return func(found int) {
		if beat := time.Since(began) / interval; shown.Swap(int64(beat)) < int64(beat) {
			s.Status(fmt.Sprintf("scanning for %s, %d found so far", duration.Format(beat*interval), found))
		}
	}
}

func lockRow(info lock.Info) ui.Row {
	tint, age, ends, holder := ui.Plain, "-", "-", "-"
	switch {
	case info.Foreign != nil:
		tint, ends, holder = ui.Yellow, describeExpiry(info), "another client ("+info.Foreign.Kind+"?)"
		if info.Stuck() {
			tint = ui.Red
		}
	case len(info.Holders) > 0:
		last := slices.MaxFunc(info.Holders, func(a, b lock.Holder) int { return a.Expires.Compare(b.Expires) })
		tint, age, ends = ui.Green, duration.Format(info.HeldFor()), relative(last.Expires, info.Now)
		holder = info.Holders[0].String() + describePurpose(lock.Caller{Reason: info.Holders[0].Reason})
		if i := slices.IndexFunc(info.Holders, func(h lock.Holder) bool { return h.Survivors != nil }); i >= 0 {
			tint, holder = ui.Red, holder+", with "+describeSurvivors(info.Holders[i])
		}
	}
	return ui.NewRow(tint, info.Name, describeState(info), age, ends, strconv.Itoa(countWaiting(info)), holder)
}
