package e2e

import (
	"slices"
	"syscall"
	"time"

	"github.com/rlock-dev/rlock/internal/redistest"
)

// A trial is a call, as its caller's fault sees it.
type trial struct {
	*caller
	*call
}

type fault struct {
	name   string
	before func(trial)      // the call starts
	strike func(trial) bool // reports whether it hit

	early     bool // it strikes without waiting for the job to start
	fatal     bool // rlock must stop the job
	signals   bool // the job is told to end, so its exit 0 stands
	dismisses bool // the call may end as busy
	cutsOff   bool // the holder may be unable to renew or reclaim its lock; see arena.forgetting
	forgets   bool
	harm      harm
	lasts     time.Duration // if that is too long for the end of a run
}

// A harm is what a fault may do to calls other than its own.
type harm int

const (
	harmless   harm = iota
	stalls          // no server answers, so leases run out if it lasts
	revokesAll      // the holders of its lock
	cutsOffAll      // the callers of its library client
	rewinds         // the clock, on which fences rest while a lock is free
)

// strike brings on the fault, and notes for the judge when that was.
func (t trial) strike(f fault) {
	if f.strike == nil {
		return
	}
	began := time.Now()
	if f.strike(t) {
		t.fault = f
	}
	if f.harm != harmless {
		t.journal.disturbed(disturbance{f.harm, t.call.kind, began, time.Now()})
	}
}

// stall lasts for less or more than a lease.
func (t trial) stall() { time.Sleep(t.upTo(chaosLease * 3 / 2)) }

// The promise does not cover the death of both wrapper and guardian on a terminal, or for
// a worker that has left the job's process group. So no job here has either.
var processFaults = []fault{
	{name: "wrapper killed", fatal: true, strike: func(t trial) bool { return send(syscall.SIGKILL, t.Process) }},
	{name: "wrapper killed while starting or waiting", early: true, fatal: true, strike: func(t trial) bool {
		time.Sleep(t.upTo(100 * time.Millisecond))
		return send(syscall.SIGKILL, t.Process)
	}},
	{name: "guardian killed", fatal: true, strike: func(t trial) bool { return send(syscall.SIGKILL, t.guardian) }},
	{name: "both killed", fatal: true, strike: func(t trial) bool { return killTogether(t.Process, t.guardian) }},

	{name: "wrapper frozen", cutsOff: true, strike: trial.freeze},
	{name: "wrapper frozen while starting or waiting", early: true, cutsOff: true, strike: func(t trial) bool {
		time.Sleep(t.upTo(100 * time.Millisecond))
		return t.freeze()
	}},
	{name: "both frozen", cutsOff: true, strike: func(t trial) bool {
		defer send(syscall.SIGCONT, t.guardian)
		return send(syscall.SIGSTOP, t.guardian) && t.freeze()
	}},

	signalled("SIGTERM", syscall.SIGTERM), signalled("SIGHUP", syscall.SIGHUP),
	signalled("SIGINT", syscall.SIGINT), signalled("SIGQUIT", syscall.SIGQUIT),

	// The release of a kept lock is its script saying that it is done, and stops nobody.
	{name: "released by token", fatal: true, strike: func(t trial) bool { return t.style != kept && t.release("--token", t.token) }},
	{name: "released by force", fatal: true, harm: revokesAll, strike: func(t trial) bool { return t.release("--force") }},
	{name: "taken out of the queue", early: true, fatal: true, dismisses: true, strike: func(t trial) bool {
		token := t.awaitPlace()
		if token != "" {
			t.release("--token", token) // which may take effect although it fails
		}
		return token != ""
	}},
}

func (t trial) freeze() bool {
	defer send(syscall.SIGCONT, t.Process)
	hit := send(syscall.SIGSTOP, t.Process)
	t.stall()
	return hit
}

func signalled(name string, sig syscall.Signal) fault {
	return fault{name: name, fatal: true, signals: true, strike: func(t trial) bool { return send(sig, t.Process) }}
}

func (t trial) release(flags ...string) bool {
	return t.via(t.url).rlock(append([]string{"release", t.caller.kind.key()}, flags...)...).Run() == nil
}

var brokenLinks = []fault{
	silenced("link silent", redistest.BothWays),
	silenced("link silent to the server", redistest.ToServer),
	silenced("link silent to the holder", redistest.ToClient),
	{name: "link cut", strike: func(t trial) bool {
		t.link.Cut()
		return true
	}},
}

var linkFaults = slices.Concat(brokenLinks, []fault{
	replyLost("reply to an acquire lost", isScript, func(trial) {}),
	replyLost("reply to a renewal lost", isRenewal, func(trial) { time.Sleep(chaosLease / 2) }),
	replyLost("reply to a release lost", isRelease, func(t trial) {
		t.finish()
		<-t.exited
	}),

	{name: "wake-ups lost", before: func(t trial) { t.link.DropMessages() }, strike: trial.subscribed},
	{name: "wake-ups late", cutsOff: true, strike: trial.subscribed, before: func(t trial) {
		t.link.DelayMessages(t.upTo(chaosLease * 3 / 2))
	}},
})

func silenced(name string, way redistest.Direction) fault {
	return fault{name: name, cutsOff: true, strike: func(t trial) bool {
		t.link.Silence(way)
		t.stall()
		if t.IntN(2) == 0 {
			t.link.Cut() // or else what was held back arrives late
		}
		t.link.Heal()
		return true
	}}
}

func replyLost(name string, match func(redistest.Command) bool, await func(trial)) fault {
	return fault{
		name: name, cutsOff: true,
		before: func(t trial) {
			if t.IntN(2) == 0 {
				t.trap = t.link.DropReply(match)
			} else {
				t.trap = t.link.CutAtReply(match)
			}
		},
		strike: func(t trial) bool {
			await(t)
			return t.trap.Sprung()
		},
	}
}

// subscribed reports whether the call had to wait for a wake-up.
func (t trial) subscribed() bool {
	return slices.ContainsFunc(t.link.Recorded(), redistest.Named("subscribe"))
}
