package cmd

import (
	"time"

	"github.com/rlock-dev/rlock/internal/ui"
)

// gaugesOf returns the metrics of status --prometheus. docs/monitoring.md lists them.
func gaugesOf(locks []checkedLock) (all []*ui.Gauge) {
	gauge := func(name, help string) *ui.Gauge {
		all = append(all, ui.NewGauge("rlock_"+name, help))
		return all[len(all)-1]
	}
	gauge("status_timestamp_seconds", "When these metrics were read.").Add(unixSeconds(time.Now()))
	gauge("locks", "Locks that are in use or have run.").Add(float64(len(locks)))
	var (
		problem  = gauge("problem", "1 for each problem that a lock has, by kind.")
		holders  = gauge("holders", "Holders of the lock.")
		waiters  = gauge("waiters", "Callers that wait for the lock.")
		held     = gauge("held_seconds", "For how long the oldest holder has had the lock, or 0.")
		ended    = gauge("last_run_timestamp_seconds", "When the last run ended, or began if its holder died.")
		took     = gauge("last_run_duration_seconds", "How long the last run took.")
		exitCode = gauge("last_run_exit_code", "The exit code of the last run, or 76 if it lost its lock.")
		success  = gauge("last_success_timestamp_seconds", "When the last successful run ended.")
		due      = gauge("next_due_timestamp_seconds", "When the turn after the last one taken begins.")
	)
	for _, l := range locks {
		name := []string{"name", l.Name}
		for _, p := range l.problems {
			problem.Add(1, "name", l.Name, "kind", p.Kind)
		}
		holders.Add(float64(len(l.Holders)), name...)
		waiters.Add(float64(countWaiting(l.Info)), name...)
		held.Add(l.HeldFor().Seconds(), name...)
		if run := l.LastRun; run != nil {
			code := 0
			if run.ExitCode != nil {
				code = *run.ExitCode
			} else if !run.Succeeded() {
				code = exitNotOurs
			}
			exitCode.Add(float64(code), name...)
			ended.Add(unixSeconds(endOf(run)), name...)
			if !run.Ended.IsZero() {
				took.Add(run.Ended.Sub(run.Time).Seconds(), name...)
			}
		}
		if l.LastSuccess != nil {
			success.Add(unixSeconds(endOf(l.LastSuccess)), name...)
		}
		if !l.NextDue.IsZero() {
			due.Add(unixSeconds(l.NextDue), name...)
		}
	}
	return all
}

func unixSeconds(t time.Time) float64 { return float64(t.UnixMilli()) / 1000 }
