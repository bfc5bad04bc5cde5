package cmd

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rlock-dev/rlock/internal/duration"
	"github.com/rlock-dev/rlock/internal/ui"
	"github.com/rlock-dev/rlock/pkg/lock"
)

type statusOptions struct {
	succeededWithin time.Duration
	heldUnder       time.Duration
	prometheus      bool
}

func newStatus(a *app) *cobra.Command {
	var o statusOptions
	cmd := &cobra.Command{
		Use:        "status [PATTERN] [flags]",
		Short:      "Show how every job last ran, and which need attention",
		SuggestFor: []string{"overview", "jobs", "metrics", "monitor", "stats", "top"},
		Long: `Show every lock that is in use or has run, with problems first. PATTERN is a
name or a quoted Redis glob. Nothing is changed, so a read-only user will do.

  FAILED  the last run ended with an exit code other than 0
  LOST    the last run lost its lock, or its holder died
  MISSED  a turn of --schedule or --once-per has passed with no run
  STUCK   another client's key under PATTERN will not free itself
  STALE   there was no success within --succeeded-within
  SLOW    it has been held for --held-under, or longer

Exits 1 for any of these, or if PATTERN matches nothing. With -q it prints
one line for each problem, and nothing else. RECENT has the last runs, oldest
first: . succeeded, x failed, ! lost.`,
		Example: `  rlock status
  rlock status -q backup --succeeded-within 26h --held-under 2h
  rlock status --json | jq -r 'select(.problems != []).name'
  rlock status --prometheus > rlock.tmp && mv rlock.tmp rlock.prom`,
		Args:              arguments(0, 1, "one quoted pattern at most"),
		ValidArgsFunction: a.completeName(cobra.ShellCompDirectiveNoFileComp),
		RunE:              a.inSession(o.run),
	}
	flags := cmd.Flags()
	flags.Var(durationValue(&o.succeededWithin, time.Millisecond), "succeeded-within", "each lock must have had a success in the last `D`")
	flags.Var(durationValue(&o.heldUnder, time.Millisecond), "held-under", "no lock may have been held for `D` or longer")
	flags.BoolVar(&o.prometheus, "prometheus", false, "print metrics, and exit 0 whatever they say")
	a.addJSONFlag(cmd)
	return cmd
}

// A checkedLock is a lock's status with its problems, the gravest first.
type checkedLock struct {
	*lock.Status
	problems []lockProblem
}

func (o *statusOptions) run(ctx context.Context, s *session, args []string) error {
	if o.prometheus && s.JSON {
		return ui.Contradiction("--prometheus", "--json")
	}
	options := s.listOptions(args)
	statuses, err := s.locks.Status(ctx, options)
	s.ClearStatus()
	if err != nil {
		return err
	}
	s.Stepf("found %s", ui.Count(len(statuses), "lock"))
	var troubled, healthy []checkedLock
	for i := range statuses {
		if l := (checkedLock{&statuses[i], o.problemsOf(s, &statuses[i])}); len(l.problems) > 0 {
			troubled = append(troubled, l)
		} else {
			healthy = append(healthy, l)
		}
	}
	locks := slices.Concat(troubled, healthy)

	switch {
	case o.prometheus:
		return s.PrintGauges(gaugesOf(locks)...)
	case len(locks) == 0:
		return o.nothingFound(s, options.Pattern)
	case s.JSON:
		err = printStatusJSON(s.Console, locks)
	case s.Quiet:
		err = s.Print(problemLines(troubled)...)
	default:
		err = s.printStatusTable(locks)
	}
	switch {
	case err != nil || len(troubled) == 0:
		return err
	case s.Quiet || s.JSON:
		return exit{code: exitNo}
	}
	return exit{code: exitNo, reason: fmt.Errorf("problems with %d of %s", len(troubled), ui.Count(len(locks), "lock"))}
}

// nothingFound fails if something was expected. A check of a job that has never run must not pass.
func (o *statusOptions) nothingFound(s *session, pattern string) error {
	text := "no lock is in use or has run"
	if pattern != "" {
		text = fmt.Sprintf("no lock that matches %q is in use or has run", pattern)
	} else if o.succeededWithin == 0 {
		s.Notef("%s", text)
		return nil
	}
	return exit{code: exitNo, reason: ui.Problemf(nil, "%s", text).Hint("use the same --redis and --prefix as the jobs do")}
}

func problemLines(locks []checkedLock) (lines []string) {
	for _, l := range locks {
		for _, p := range l.problems {
			lines = append(lines, l.Name+": "+p.Detail)
		}
	}
	return lines
}

func printStatusJSON(c *ui.Console, locks []checkedLock) error {
	type object struct {
		Name        string         `json:"name"`
		State       lock.State     `json:"state"`
		Problems    []lockProblem  `json:"problems"`
		LastRun     *lock.Event    `json:"last_run"`
		LastSuccess *lock.Event    `json:"last_success"`
		NextDue     *time.Time     `json:"next_due"`
		Recent      string         `json:"recent"`
		Holders     []lock.Holder  `json:"holders"`
		Waiters     []lock.Request `json:"waiters"`
		Foreign     *lock.Foreign  `json:"foreign,omitempty"`
	}
	objects := make([]object, len(locks))
	for i, l := range locks {
		objects[i] = object{l.Name, l.State, l.problems, l.LastRun, l.LastSuccess, nil, strip(l.Results), l.Holders, l.Waiters, l.Foreign}
		if !l.NextDue.IsZero() {
			objects[i].NextDue = &l.NextDue
		}
	}
	return ui.PrintJSON(c, objects...)
}

func (s *session) printStatusTable(locks []checkedLock) error {
	titles := []string{"NAME", "STATUS", "LAST RUN", "TOOK", "HOST", "SUCCEEDED", "NEXT", "RECENT"}
	var expendable []int
	for _, title := range []string{"TOOK", "HOST", "SUCCEEDED", "NEXT"} {
		expendable = append(expendable, slices.Index(titles, title))
	}
	rows := []ui.Row{ui.NewRow(ui.Plain, titles...)}
	for _, l := range locks {
		rows = append(rows, statusRow(l))
	}
	return s.PrintTable(rows, expendable...)
}

// stripLength is how many results the table has room for.
const stripLength = 10

func statusRow(l checkedLock) ui.Row {
	tint, status := ui.Green, "ok"
	if len(l.problems) > 0 {
		tint, status = ui.Red, strings.ToUpper(l.problems[0].Kind)
	} else if l.State != lock.StateFree {
		tint, status = ui.Yellow, string(l.State)
	}
	last, took, host, succeeded, next := "-", "-", "-", "-", "-"
	if run := l.LastRun; run != nil {
		last, host = relative(endOf(run), l.Now), hostOf(run)
		if !run.Ended.IsZero() {
			took = duration.Format(run.Ended.Sub(run.Time))
		}
	}
	if l.LastSuccess != nil {
		succeeded = relative(endOf(l.LastSuccess), l.Now)
	}
	if l.NextDue.After(l.Now) {
		next = relative(l.NextDue, l.Now)
	} else if !l.NextDue.IsZero() {
		next = "due"
	}
	recent := cmp.Or(strip(l.Results[max(0, len(l.Results)-stripLength):]), "-")

	row := ui.NewRow(tint, l.Name, status, last, took, host, succeeded, next, recent)
	for _, p := range l.problems {
		row.Note(p.Detail)
	}
	if len(l.Holders)+len(l.Waiters) > 0 {
		row.Note(describeUse(l.Info))
	}
	if len(l.problems) > 0 {
		row.Command(l.problems[0].Command)
	}
	return row
}

func describeUse(info lock.Info) string {
	text := strings.TrimPrefix(describeHolding(info), "it is ")
	if len(info.Waiters) > 0 {
		text += fmt.Sprintf("; %d waiting", countWaiting(info))
	}
	return text
}

var resultMarks = strings.NewReplacer(string(lock.ResultSuccess), ".", string(lock.ResultFailure), "x", string(lock.ResultLost), "!")

// strip draws results so that they read without color.
func strip(results []lock.Result) string { return resultMarks.Replace(string(results)) }
