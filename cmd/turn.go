package cmd

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rlock-dev/rlock/internal/schedule"
	"github.com/rlock-dev/rlock/internal/ui"
	"github.com/rlock-dev/rlock/pkg/lock"
)

// scheduleSlack is how long after its time a tick counts as missed.
const scheduleSlack = 5 * time.Minute

// turnOptions are the three ways to name a turn.
type turnOptions struct {
	schedule *schedule.Schedule
	period   time.Duration
	key      string
	zone     *time.Location
}

func (o *turnOptions) addTurnFlags(cmd *cobra.Command, options *lock.Options) {
	groupTurns.add(cmd, func(flags *pflag.FlagSet) {
		flags.Var(explained(&o.schedule, schedule.Parse), "schedule", "run once for each tick of the crontab `TIMES`")
		flags.Var(durationValue(&o.period, time.Millisecond), "once-per", "run once in each calendar period `D`: 1h, 1d, 1w, 1mo")
		flags.Var(textValue(&o.key), "once", "run until it has succeeded once for `KEY`")
		flags.Var(explained(&o.zone, schedule.LoadZone), "tz", "go by the clock of `ZONE`, such as Europe/Berlin")
		flags.BoolVar(&options.RetryFailed, "retry-failed", false, "a failed run does not use up its turn")
		flags.BoolVar(&options.Again, "again", false, "run although the turn is taken")
	})
}

// explained takes a value whose parser gives a bare cause.
func explained[T any](to *T, parse func(string) (T, error)) pflag.Value {
	return &parsed[T]{to: to, kind: "string", parse: func(text string) (T, error) {
		value, err := parse(text)
		if err != nil {
			err = fmt.Errorf("is wrong: %w", err)
		}
		return value, err
	}}
}

// setTurn names the turn that the present moment belongs to, by this machine's clock, as cron does.
func (o *turnOptions) setTurn(options *lock.Options) (err error) {
	timed := o.schedule != nil || o.period != 0
	switch {
	case o.schedule != nil && o.period != 0:
		return ui.Contradiction("--schedule", "--once-per")
	case timed && o.key != "":
		return ui.Contradiction("--once", "--schedule or --once-per")
	case !timed && o.zone != nil:
		return ui.Usagef("--tz needs --schedule or --once-per")
	case !timed && o.key == "" && (options.RetryFailed || options.Again):
		return ui.Usagef("--retry-failed and --again need --schedule, --once-per or --once")
	case !timed:
		options.Turn.Key = o.key
		return nil
	case o.zone == nil:
		if o.zone, err = schedule.LocalZone(); err != nil {
			return ui.Usagef("%v", err).Hint("correct TZ, or pass --tz")
		}
	}
	now := time.Now().In(o.zone)
	if o.schedule == nil {
		options.Turn = lock.Period(o.period, now)
		return lock.Options{OncePer: o.period}.Validate("any")
	}
	start, end := o.schedule.Turn(now)
	options.Turn = lock.Turn{Start: start, End: end, Overdue: end.Add(scheduleSlack)}
	return nil
}

// skipped ends a run whose turn is taken. Only a person at a terminal is told, since cron would mail it.
func (s *session) skipped(notDue *lock.NotDueError) error {
	text := fmt.Sprintf("skipped %q: this turn has had its run", notDue.Name)
	if run := notDue.Run; run != nil {
		text = fmt.Sprintf("skipped %q: %s", notDue.Name, describeTurn(*run, time.Now()))
	}
	if s.Quiet || !ui.IsTerminal(s.Stderr) {
		s.Stepf("%s", text)
		return nil
	}
	p := ui.Problemf(notDue, "%s", text)
	if !notDue.NextDue.IsZero() {
		p = p.Hint("the next turn is due at %s", moment(notDue.NextDue, time.Now()))
	}
	return exit{reason: p.Hint("to run it now all the same, add --again")}
}

// describeTurn says who ran a turn, and how that ended.
func describeTurn(run lock.Event, now time.Time) string {
	turn := "the turn of " + timestamp(run.Turn)
	if run.Once != "" {
		turn = fmt.Sprintf("the turn %q", run.Once)
	}
	outcome := "succeeded"
	switch {
	case run.Kind == lock.EventHolding:
		outcome = "is under way"
	case run.ExitCode != nil && *run.ExitCode != 0:
		outcome = fmt.Sprintf("failed with exit %d", *run.ExitCode)
	case !run.Succeeded():
		outcome = "lost its lock: " + cmp.Or(run.Why, string(run.Kind))
	}
	return fmt.Sprintf("%s was taken by %s %s, and %s", turn, run.Caller, relative(run.Time, now), outcome)
}
