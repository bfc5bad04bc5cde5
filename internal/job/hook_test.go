package job

import (
	"os"
	"slices"
	"syscall"
	"testing"
	"time"
)

const slowHook = `echo "$SELF" >>hook-runs; "$SELF" work hook; echo >hook-done`

// expectHookIsAwaited checks that slowHook outlives the job, unharmed, and that nothing is written to file until it ends.
func (r *trial) expectHookIsAwaited(file string) {
	r.Helper()
	r.awaitWorkers("hook")
	r.await("the job to end", func() bool { return slices.Equal(liveWorkers(r.dir), []string{"hook"}) })
	r.awaitMore("hook.ticks", 40) // longer than the grace
	r.expectLines(file)
	r.touch("hook.stop")
	r.awaitLines(file, 1)
	self, err := os.Executable()
	must(err)
	r.expectLines("hook-runs", self)
	r.expectLines("hook-done", "")
	r.expectLines("hook.signals")
}

func TestOnStop(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		timeout time.Duration
		fault   func(r *trial, wrapper, guardian int)
		file    string
	}{
		"timeout":         {time.Second, func(*trial, int, int) {}, "outcome"},
		"revoked":         {0, func(r *trial, _, _ int) { r.touch("revoked") }, "outcome"},
		"gone":            {0, func(r *trial, _, _ int) { r.touch("gone") }, "outcome"},
		"signal":          {0, func(_ *trial, wrapper, _ int) { send(syscall.SIGTERM, wrapper) }, "outcome"},
		"wrapper killed":  {0, func(_ *trial, wrapper, _ int) { send(syscall.SIGKILL, wrapper) }, "released"},
		"guardian killed": {0, func(_ *trial, _, guardian int) { send(syscall.SIGKILL, guardian) }, "outcome"},
		"guardian killed during the hook": {0, func(r *trial, _, guardian int) {
			r.touch("revoked")
			r.awaitLines("a.signals", 1)
			send(syscall.SIGKILL, guardian)
		}, "outcome"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := begin(t, options{OnStop: slowHook, Timeout: c.timeout}, `"$SELF" work a; true`, "a")
			r.awaitMore("deadlines", 1)
			wrapper, guardian := r.pids()
			c.fault(r, wrapper, guardian)
			r.expectHookIsAwaited(c.file)
		})
	}
}

func TestOnStopAfterCtrlC(t *testing.T) {
	t.Parallel()
	c := atPrompt(t, options{OnStop: slowHook}, `$RUN sleep 100`)
	c.awaitMore("deadlines", 3)
	c.press(ctrlC)
	c.awaitWorkers("hook")
	c.press(ctrlC)
	c.expectHookIsAwaited("outcome")
	c.expect(endedBy(syscall.SIGINT))
}

func TestOnStopWhenTheJobGetsTheSignalFirst(t *testing.T) {
	t.Parallel()
	r := begin(t, options{OnStop: slowHook}, `echo $$ >command; exec "$SELF" work a`, "a")
	wrapper, _ := r.pids()
	send(syscall.SIGSTOP, wrapper)
	r.touch("a.stop")
	r.await("the guardian to reap the job", func() bool {
		return syscall.Kill(int(r.lastTime("command")), 0) != nil
	})
	send(syscall.SIGTERM, wrapper)
	send(syscall.SIGCONT, wrapper)
	r.expectHookIsAwaited("outcome")
}

func TestOnStopIsKilledByTheDeadline(t *testing.T) {
	t.Parallel()
	r := begin(t, options{TTL: shortTTL, Grace: time.Nanosecond, OnStop: `"$SELF" work hook &`}, `exec sleep 100`)
	r.awaitMore("deadlines", 2)
	r.touch("silent")
	r.expectLines("notices", "the --on-stop command was killed, as the lease had run out")
	r.expectMatch("outcome", `.*"Lost":true.*`)
	r.expectGoneInTime("hook")
}

func TestOnStopFails(t *testing.T) {
	t.Parallel()
	r := prepare(t, options{Timeout: 200 * time.Millisecond, OnStop: `echo out; echo err >&2; exit 3 # secret`}, "sleep", "100")
	if out, _ := r.under("exec >/dev/null").output(); out != "out\nerr\nthe --on-stop command failed with exit code 3\n" {
		t.Errorf("stderr has %q", out)
	}
}

func TestOnStopIsNotForAJobThatEndsByItself(t *testing.T) {
	t.Parallel()
	o := options{OnStop: `echo hook`}
	for _, args := range [][]string{{"true"}, {"sh", "-c", "kill $$"}, {"/no/such"}} {
		want, _ := prepare(t, options{}, args...).output()
		if got, _ := prepare(t, o, args...).output(); got != want {
			t.Errorf("%q: got %q, want %q", args, got, want)
		}
	}
	r := begin(t, options{Queued: true, OnStop: slowHook}, `true`)
	_, guardian := r.pids()
	send(syscall.SIGKILL, guardian)
	r.touch("granted")
	r.expect(lost(endedBy(syscall.SIGKILL)))
	r.expectLines("hook-runs")
}
