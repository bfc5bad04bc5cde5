package job

import (
	"errors"
	"fmt"
	"math"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rlock-dev/rlock/internal/clock"
)

const (
	guardianName = "rlock-guardian"
	never        = clock.Time(math.MaxInt64)
)

// IsGuardian reports whether Start launched this process, which must then call Guard.
func IsGuardian() bool { return len(os.Args) == 2 && os.Args[0] == guardianName }

// Guard is the guardian's main function, and returns its exit code. It calls
// release if the wrapper dies before Close, once nothing of the job is left.
func Guard(release func(will []byte, started bool)) int {
	fd, err := strconv.Atoi(os.Args[1])
	if err != nil {
		return 1
	}
	syscall.CloseOnExec(fd)
	s := &supervisor{wake: make(chan os.Signal, 1), timeoutAt: never, graceEnd: never, noticeAt: never}
	s.catchSignals()
	fault := errors.Join(s.tree.adoptOrphans(), s.kernel.open())
	s.link = newLink(fd)

	will, alive := <-s.link.inbox
	if !alive {
		return 0
	}
	if start, alive := <-s.link.inbox; alive {
		if fault != nil {
			s.link.send(newMessage(msgFault).putText(fault.Error()))
		} else {
			s.link.send(s.run(start.plan(), start.deadline()))
		}
	}
	for alive { // until Close kills us, or the wrapper dies
		_, alive = <-s.link.inbox
	}
	if s.result.Survivors {
		return 1
	}
	release(will.body, s.started)
	return 0
}

// A plan is what the guardian knows of a Spec.
type plan struct {
	args, env      []string
	grace, timeout time.Duration
	leaveRunning   bool
	callerGroup    int // the wrapper's process group
	group          int // for the job: callerGroup on a terminal, to share it; 0 for a new one
}

// A supervisor is the guardian's state. One goroutine runs it.
type supervisor struct {
	plan
	link     link
	wake     chan os.Signal
	kernel   kernel
	tree     tree
	deadline deadline
	result   Result
	started  bool

	interrupt syscall.Signal // the last signal that asked the job to end
	timeoutAt clock.Time
	graceEnd  clock.Time    // never, until the job has had SIGTERM
	noticeAt  clock.Time    // when to say that we wait for workers
	lookAt    clock.Time    // when to look again at what COMMAND left behind
	pause     time.Duration // the time between the last two looks
}

// catchSignals makes each signal a mere wake-up: the wrapper says which ones to
// pass on. They are caught and not ignored, or the job would ignore them too.
func (s *supervisor) catchSignals() {
	caught := append(catchable(endingSignals), syscall.SIGCHLD, syscall.SIGCONT)
	go func() { // Notify is slow, and the job need not wait for it
		signal.Notify(s.wake, caught...)
		s.wake <- syscall.SIGCHLD // for any that came earlier
	}()
}

// run runs the job and returns the report for the wrapper.
func (s *supervisor) run(p plan, d deadline) *message {
	s.plan, s.deadline, s.tree.callerGroup = p, d, p.callerGroup
	defer s.kernel.standDown()

	// The timers are set before the last check, so that a freeze after it cannot
	// start the job late.
	termAt := d.termAt(p.grace)
	if clock.Now() < termAt {
		s.kernel.killUsAt(d.lastResortAt())
		s.kernel.wakeUsAt(termAt)
	}
	if clock.Now() >= termAt {
		return newMessage(msgResult).putResult(Result{Lost: true, Unstarted: true})
	}
	attr := jobAttr()
	attr.Pgid = p.group
	ownGroup := p.group != p.callerGroup
	if ownGroup {
		s.kernel.killWithUs(p.group, 0)
	}
	pid, errno := spawn(p.args, p.env, attr)
	if errno != 0 {
		return newMessage(msgExecFailed).putInt(int64(errno))
	}
	if ownGroup {
		s.kernel.killWithUs(p.group, pid)
	}
	s.started = true
	s.link.send(newMessage(msgStarted).putInt(int64(pid)))
	s.tree.follow(pid, p.group)
	if p.timeout > 0 {
		s.timeoutAt = after(p.timeout)
	}
	time.AfterFunc(settleTime, func() { dropPipes() })

	if !s.watch() {
		s.kill()
	}
	if clock.Now() >= s.deadline.end {
		s.result.Lost = true
	}
	status := s.tree.status
	switch {
	case s.tree.command != 0: // it survived us
		s.result.endBy(syscall.SIGKILL)
	case status.Signaled():
		s.result.endBy(status.Signal())
	case status.ExitStatus() != 0:
		s.result.Code, s.result.Signal = status.ExitStatus(), 0
	}
	return newMessage(msgResult).putResult(s.result)
}

// watch waits until the job is over, or until it must be killed.
func (s *supervisor) watch() (over bool) {
	for !s.over() {
		now := clock.Now()
		termAt := s.deadline.termAt(s.grace)
		s.result.Lost = s.result.Lost || now >= termAt
		if now >= min(s.graceEnd, s.deadline.killAt()) {
			return false
		}
		if !s.stopping() {
			s.result.TimedOut = now >= s.timeoutAt
			if s.result.Lost || s.result.TimedOut || s.interrupt != 0 && s.tree.command == 0 {
				s.graceEnd, s.lookAt, s.pause = after(s.grace), now, 0
				s.tree.terminate()
			}
		}

		next := min(termAt, s.timeoutAt)
		if s.stopping() {
			next = min(s.graceEnd, s.deadline.killAt())
		}
		if s.tree.command == 0 {
			next = min(next, s.lookAt)
		}
		s.kernel.killUsAt(s.deadline.lastResortAt())
		s.kernel.wakeUsAt(next)
		select {
		case <-s.wake:
		case m, alive := <-s.link.inbox:
			if !alive {
				return false
			}
			s.handle(m)
		}
	}
	return true
}

func (s *supervisor) stopping() bool { return s.graceEnd != never }

// over reports whether the lock may be released.
func (s *supervisor) over() bool {
	reaped := s.tree.reap()
	switch {
	case s.tree.command != 0:
		return false
	case s.tree.surelyGone(), s.leaveRunning && !s.stopping():
		return true
	case !reaped && clock.Now() < s.lookAt:
		return false
	}
	// Nothing tells us when a worker turns into a daemon, so we have to poll.
	if s.lookAt == 0 {
		s.noticeAt = after(patience)
	}
	s.pause = longer(s.pause)
	s.lookAt = after(s.pause)
	left, gone := s.tree.look()
	if gone || len(left) == 0 || s.stopping() || s.interrupt != 0 {
		return gone
	}
	workers := countWorkers(left)
	if workers > 0 && clock.Now() >= s.noticeAt {
		s.noticeAt = never
		s.notice(waitingFor(workers))
	}
	return workers == 0
}

func (s *supervisor) handle(m message) {
	switch m.kind {
	case msgRenewed:
		s.deadline = m.deadline()
	case msgLost:
		s.deadline, s.result.Lost = m.deadline(), true
	case msgSignal:
		s.passOn(syscall.Signal(m.int()), m.bool())
	}
}

// passOn sends sig to COMMAND, unless COMMAND got it as one of the caller's group.
func (s *supervisor) passOn(sig syscall.Signal, groupGotIt bool) {
	if isEnding(sig) {
		s.interrupt = sig
	}
	if s.tree.command == 0 {
		if isEnding(sig) && !s.stopping() {
			s.result.endBy(sig) // it cuts the workers short, so COMMAND's 0 is no success
		}
		return
	}
	if group, _ := unix.Getpgid(s.tree.command); !groupGotIt || group != s.callerGroup {
		_ = syscall.Kill(s.tree.command, sig)
	}
}

// kill kills the job, and outwaits what cannot be killed while the lease lasts.
func (s *supervisor) kill() {
	// First, or on a busy machine our death would cut short the search for what has left the job's group.
	s.kernel.killNow(s.tree.command)
	s.result.Survivors = !s.tree.destroy(s.notice, func() bool {
		for len(s.link.inbox) > 0 {
			s.handle(<-s.link.inbox)
		}
		return clock.Now() >= s.deadline.end
	})
}

func (s *supervisor) notice(text string) { s.link.send(newMessage(msgNotice).putText(text)) }

func waitingFor(workers int) string {
	if workers == 1 {
		return "waiting for 1 background worker"
	}
	return fmt.Sprintf("waiting for %d background workers", workers)
}

// after returns the instant d from now. However long d is, that is before never.
func after(d time.Duration) clock.Time {
	now := clock.Now()
	return now.Add(min(d, time.Duration(never-1-now)))
}
