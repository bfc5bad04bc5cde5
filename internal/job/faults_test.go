package job

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rlock-dev/rlock/internal/clock"
)

// Shell prefixes that run a program in a new session or a new process group.
const (
	inSession = `perl -MPOSIX -e 'setsid; exec @ARGV' `
	inGroup   = `perl -e 'setpgrp; exec @ARGV' `
)

// beginFamily starts a job with a worker in each place where one can hide from us.
func beginFamily(t *testing.T, o options) (*trial, []string) {
	t.Helper()
	script := `("$SELF" work orphan &);` + inSession + `"$SELF" work session &` + inGroup + `"$SELF" work group &`
	workers := []string{"orphan", "session", "group", "command"}
	if subreaper {
		script += `(` + inSession + `"$SELF" work daemon &);`
		workers = append(workers, "daemon")
	}
	r := begin(t, o, script+`exec "$SELF" work command`, workers...)
	r.awaitMore("deadlines", 1)
	return r, workers
}

func TestJobOutlastsARenewedLease(t *testing.T) {
	t.Parallel()
	r := begin(t, options{TTL: shortTTL}, `"$SELF" work a; exit 3`, "a")
	r.awaitMore("deadlines", 25)
	r.touch("a.stop")
	r.expect(Result{Code: 3})
	r.expectLines("a.signals")
	_ = r.cmd.Wait()
	if _, guardian := r.pids(); syscall.Kill(guardian, 0) == nil {
		t.Error("Close left the guardian behind")
	}
	r.expectLines("released")
}

func TestLeaseEnds(t *testing.T) {
	t.Parallel()
	for name, o := range map[string]options{
		"silent":  {TTL: shortTTL, Grace: time.Hour},
		"revoked": {TTL: time.Hour, Grace: time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, workers := beginFamily(t, o)
			r.touch(name)
			r.expect(lost(endedBy(syscall.SIGKILL)))
			r.expectGoneInTime(workers...)
			r.expectLines("notices") // the guardian needed no stand-in
			for _, worker := range workers {
				r.expectLines(worker+".signals", "SIGTERM")
			}
		})
	}
}

func TestCleanExitAfterLossIsStillLost(t *testing.T) {
	t.Parallel()
	r := begin(t, options{Grace: time.Hour, LeaveRunning: true}, `trap 'exit 0' TERM; "$SELF" work a & wait`, "a")
	r.touch("revoked")
	r.expectLines("a.signals", "SIGTERM")
	r.awaitMore("a.ticks", 10)
	r.touch("a.stop")
	r.expect(Result{Lost: true})
}

func TestLockGoneCutsTheGraceShort(t *testing.T) {
	t.Parallel()
	r := begin(t, options{TTL: time.Hour, Grace: time.Hour}, `exec "$SELF" work a`, "a")
	r.touch("revoked")
	r.expectLines("a.signals", "SIGTERM")
	r.touch("gone")
	r.expect(lost(endedBy(syscall.SIGKILL)))
}

func TestLockGoneKillsAtOnce(t *testing.T) {
	t.Parallel()
	r, _ := beginFamily(t, options{TTL: time.Hour, Grace: time.Hour})
	r.touch("gone")
	r.expect(lost(endedBy(syscall.SIGKILL)))
	r.expectLines("command.signals")
	r.expectLines("notices")
}

func TestRenewalShortensTheLease(t *testing.T) {
	t.Parallel()
	t.Run("to little", func(t *testing.T) {
		t.Parallel()
		r, workers := beginFamily(t, options{TTL: time.Hour, Grace: time.Hour})
		note(r.path("shortened"), shortTTL.String())
		r.expect(lost(endedBy(syscall.SIGKILL)))
		r.expectGoneInTime(workers...)
		r.expectLines("command.signals", "SIGTERM")
	})
	t.Run("to nothing, with the guardian frozen", func(t *testing.T) {
		t.Parallel()
		r, _ := beginFamily(t, options{TTL: time.Hour, Grace: time.Hour})
		_, guardian := r.pids()
		send(syscall.SIGSTOP, guardian)
		note(r.path("shortened"), "0s")
		r.expect(lost(endedBy(syscall.SIGKILL)))
		r.expectLines("command.signals")
	})
}

func TestRenewalThatGainsNothingKeepsTheSchedule(t *testing.T) {
	t.Parallel()
	d := deadline{end: after(time.Second), span: 3 * time.Second}
	if next := d.renewed(deadline{end: d.end, span: time.Second}); next != d {
		t.Errorf("got %+v, want %+v", next, d)
	}
}

func TestNoStartNearTheDeadline(t *testing.T) {
	t.Parallel()
	r := begin(t, options{TTL: 45 * time.Millisecond}, `echo >ran`)
	r.expect(Result{Lost: true, Unstarted: true})
	r.expectLines("ran")
}

func TestWrapperKilled(t *testing.T) {
	t.Parallel()
	for name, sign := range map[string]int{"alone": 1, "with its group": -1} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, _ := beginFamily(t, options{Grace: time.Hour})
			wrapper, _ := r.pids()
			send(syscall.SIGKILL, sign*wrapper)
			r.expectLines("released", "my cleanup, 0 alive")
		})
	}
	t.Run("at start-up", func(t *testing.T) {
		t.Parallel()
		for delay := range 10 {
			r := begin(t, options{}, `"$SELF" work a & wait`)
			for !exists(r.path("pids")) {
				time.Sleep(50 * time.Microsecond)
			}
			time.Sleep(time.Duration(delay*delay) * 100 * time.Microsecond)
			send(syscall.SIGKILL, r.cmd.Process.Pid)
			r.expectLines("released", "my cleanup, 0 alive")
		}
	})
	t.Run("in the queue", func(t *testing.T) {
		t.Parallel()
		r := begin(t, options{Queued: true}, `true`)
		wrapper, _ := r.pids()
		send(syscall.SIGKILL, wrapper)
		r.expectLines("released", "my cleanup, 0 alive")
	})
	t.Run("after the job", func(t *testing.T) {
		t.Parallel()
		r := begin(t, options{Unreleased: true, LeaveRunning: true}, `"$SELF" work a & `+untilTicks("a"))
		r.expect(Result{}, "a")
		send(syscall.SIGKILL, r.cmd.Process.Pid)
		r.expectLines("released", "my cleanup, 1 alive")
	})
}

func untilTicks(worker string) string {
	return fmt.Sprintf(`until [ -s %s.ticks ]; do sleep 0.01; done`, worker)
}

func TestWrapperFrozen(t *testing.T) {
	t.Parallel()
	r, workers := beginFamily(t, options{TTL: shortTTL})
	wrapper, _ := r.pids()
	send(syscall.SIGSTOP, wrapper)
	r.expectGoneInTime(workers...)
	send(syscall.SIGCONT, wrapper)
	r.expect(lost(endedBy(syscall.SIGKILL)))
}

func TestGuardianKilled(t *testing.T) {
	t.Parallel()
	r, _ := beginFamily(t, options{})
	_, guardian := r.pids()
	send(syscall.SIGKILL, guardian)
	r.expect(lost(endedBy(syscall.SIGKILL)))
}

func TestGuardianKilledInTheQueue(t *testing.T) {
	t.Parallel()
	r := begin(t, options{Queued: true}, `echo >ran`)
	_, guardian := r.pids()
	send(syscall.SIGKILL, guardian)
	r.touch("granted")
	r.expect(lost(endedBy(syscall.SIGKILL)))
	r.expectLines("ran")
}

func TestWrapperSparesChildrenThatAreNotTheJob(t *testing.T) {
	t.Parallel()
	r := prepare(t, options{}, "sh", "-c", `"$SELF" work a`).under(`"$SELF" work stranger &`).start("a", "stranger")
	r.awaitMore("deadlines", 1)
	_, guardian := r.pids()
	send(syscall.SIGKILL, guardian)
	r.expect(lost(endedBy(syscall.SIGKILL)), "stranger")
}

func TestGuardianFrozen(t *testing.T) {
	t.Parallel()
	r, _ := beginFamily(t, options{TTL: time.Hour})
	_, guardian := r.pids()
	send(syscall.SIGSTOP, guardian)
	r.touch("gone")
	r.expect(lost(endedBy(syscall.SIGKILL)))
}

func TestGuardianFrozenBeforeALongCommand(t *testing.T) {
	t.Parallel()
	filler := slices.Repeat([]string{strings.Repeat("x", 50_000)}, 10) // more than the link's buffer
	r := prepare(t, options{TTL: time.Hour, Queued: true}, append([]string{"true"}, filler...)...).start()
	_, guardian := r.pids()
	send(syscall.SIGSTOP, guardian)
	r.touch("granted")
	r.expect(Result{})
}

// killBoth freezes the wrapper first, so that it cannot stand in for the guardian.
func (r *trial) killBoth() {
	r.Helper()
	r.awaitMore("deadlines", 1)
	wrapper, guardian := r.pids()
	send(syscall.SIGSTOP, wrapper)
	send(syscall.SIGKILL, guardian, wrapper)
}

func TestBothKilled(t *testing.T) {
	t.Parallel()
	needsLinux(t)
	r := begin(t, options{}, `("$SELF" work orphan &); "$SELF" work child; true`, "orphan", "child")
	r.killBoth()
	r.awaitNoWorkers()
}

func TestBothKilledAsTheJobStarts(t *testing.T) {
	t.Parallel()
	needsLinux(t)
	// The guardian must have stopped, or it could end this shell between the two kills and then sleep for a lease.
	const script = `(sleep 5; echo survived) & echo killing
		until kill -STOP $PPID; read _ _ state wrapper _ </proc/$PPID/stat; [ $state = T ]; do :; done
		kill -KILL $wrapper $PPID`
	for range 30 {
		if got, _ := prepare(t, options{}, "sh", "-c", script).output(); strings.TrimSpace(got) != "killing" {
			t.Fatalf("the job said %q", got)
		}
	}
}

func TestBothKilledUnderTimeout(t *testing.T) {
	t.Parallel()
	needsLinux(t)
	r := begin(t, options{}, `exec timeout 1000 sh -c '"$SELF" work child; true'`, "child")
	r.killBoth()
	r.awaitNoWorkers()
}

func TestBothFrozen(t *testing.T) {
	t.Parallel()
	needsLinux(t)
	r, workers := beginFamily(t, options{TTL: shortTTL})
	wrapper, guardian := r.pids()
	send(syscall.SIGSTOP, wrapper)
	var status unix.WaitStatus
	_, err := unix.Wait4(wrapper, &status, unix.WUNTRACED, nil) // from here it cannot thaw the guardian
	must(err)
	send(syscall.SIGSTOP, guardian)
	r.expectGoneInTime(workers...)
	send(syscall.SIGCONT, wrapper)
	r.expect(lost(endedBy(syscall.SIGKILL)))
}

// Each process of a forkChain starts the next and exits, faster than /proc can be read.
const forkChain = `perl -MFcntl=:flock -e 'open F, ">chain.alive"; flock F, LOCK_EX; syswrite STDOUT, "\n";
	until (-e "chain.stop" or !-e "chain.alive") { exit if fork }' >chain.ticks`

// Beside a daemon, the chain must not look as if only daemons were left.
func TestForkChain(t *testing.T) {
	t.Parallel()
	needsLinux(t)
	r := begin(t, options{}, inSession+`"$SELF" work daemon & `+inGroup+forkChain, "daemon", "chain")
	r.awaitLines("notices", 1)
	r.touch("gone")
	r.expect(Result{Lost: true})
	if notices := r.lines("notices"); len(notices) > 1 {
		t.Errorf("the chain was hard to kill: %q", notices)
	}
}

func TestTimeout(t *testing.T) {
	t.Parallel()
	for script, want := range map[string]Result{
		`exec sleep 100`:            endedBy(syscall.SIGTERM),
		`trap '' TERM; sleep 100`:   endedBy(syscall.SIGKILL),
		`trap '' TERM; sleep 100 &`: {},
	} {
		t.Run(script, func(t *testing.T) {
			t.Parallel()
			want.TimedOut = true
			begin(t, options{Timeout: 700 * time.Millisecond}, script).expect(want)
		})
	}
	t.Run("longer than the clock", func(t *testing.T) {
		t.Parallel()
		begin(t, options{Timeout: time.Duration(never)}, `sleep 0.1`).expect(Result{})
	})
}

func TestBackgroundWorkersAreWaitedFor(t *testing.T) {
	t.Parallel()
	r := begin(t, options{}, `"$SELF" work a & "$SELF" work b & exit 3`, "a", "b")
	r.expectMatch("notices", `waiting for 2 background workers: pid \d+ \(job.test\), pid \d+ \(job.test\); --leave-running does not wait`)
	r.touch("a.stop")
	r.awaitMore("b.ticks", 10)
	r.touch("b.stop")
	r.expect(Result{Code: 3})
}

func TestDaemonsAreLeftAlone(t *testing.T) {
	t.Parallel()
	r := begin(t, options{}, `(sleep 0.2; exec `+inSession+`"$SELF" work daemon) &`, "daemon")
	r.await("the wrapper to finish", func() bool { return exists(r.path("outcome")) })
	must(r.cmd.Wait())
	r.awaitMore("daemon.ticks", 10)
	r.expectLines("daemon.signals")
}

func TestLeaveRunning(t *testing.T) {
	t.Parallel()
	r := begin(t, options{LeaveRunning: true}, `"$SELF" work a & `+untilTicks("a"))
	r.expect(Result{}, "a")
	must(r.cmd.Wait())
	r.awaitMore("a.ticks", 10)
}

func TestSignalsArePassedOnOnce(t *testing.T) {
	t.Parallel()
	r := begin(t, options{}, `"$SELF" work child & exec "$SELF" work a`, "a", "child")
	wrapper, guardian := r.pids()
	var want []string
	for _, sig := range []syscall.Signal{unix.SIGTERM, unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGUSR1, unix.SIGUSR2} {
		for _, targets := range [][]int{{wrapper}, {-wrapper}, {wrapper, guardian}} {
			send(sig, targets...)
			want = append(want, unix.SignalName(sig))
			r.expectLines("a.signals", want...)
		}
	}
	r.awaitMore("a.ticks", 50) // longer than the grace period: the job may carry on
	r.expectLines("a.signals", want...)
	r.expectLines("child.signals")

	r.touch("a.stop")
	r.expect(Result{})
}

func TestSignalStopsBackgroundWorkers(t *testing.T) {
	t.Parallel()
	r := begin(t, options{Grace: time.Second}, `"$SELF" work a &`, "a")
	r.expectMatch("notices", "waiting for 1 background worker: .*")
	send(syscall.SIGHUP, r.cmd.Process.Pid)
	r.expect(endedBy(syscall.SIGHUP))
	r.expectLines("a.signals", "SIGTERM")
}

func TestSchedule(t *testing.T) {
	t.Parallel()
	const ms, s = time.Millisecond, time.Second
	for _, c := range []struct{ span, grace, term, kill time.Duration }{
		{60 * s, 5 * s, 5 * s, 500 * ms},
		{60 * s, 0, 500 * ms, 500 * ms},
		{2400 * ms, 5 * s, 800 * ms, 400 * ms},
		{900 * ms, 5 * s, 300 * ms, 150 * ms},
		{0, 5 * s, 50 * ms, 50 * ms},
	} {
		d := deadline{span: c.span}
		got := []clock.Time{d.termAt(c.grace), d.killAt(), d.lastResortAt(), d.end}
		if got[0] != d.end.Add(-c.term) || got[1] != d.end.Add(-c.kill) || !slices.IsSorted(got) {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}
