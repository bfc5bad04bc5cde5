package job

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/rlock-dev/rlock/internal/clock"
)

const guardianName = "rlock-guardian"

// IsGuardian reports whether Start launched this process, which must then call Guard.
func IsGuardian() bool { return len(os.Args) == 2 && os.Args[0] == guardianName }

// Guard is the guardian's main function, and returns its exit code. It calls
// runCleanup if the wrapper dies before Close, once nothing of the job is left.
func Guard(runCleanup func(cleanup []byte, started bool)) int {
	if s := <-guarding(); s.cleanup != nil {
		runCleanup(s.cleanup, s.started)
	}
	return 0
}

// GuardEarly lets a guardian begin during package initialisation. It holds up the
// other packages for a moment, since a short job is over before any of them is needed.
func GuardEarly() {
	guarding()
	time.Sleep(settleTime)
}

// guarding starts the guardian's work. Its channel receives once the wrapper and the job are both gone.
var guarding = sync.OnceValue(func() <-chan *supervisor {
	done := make(chan *supervisor, 1)
	go func() {
		s := newSupervisor()
		s.guard()
		done <- &s
	}()
	return done
})

func (s *supervisor) guard() {
	fd, err := strconv.Atoi(os.Args[1])
	if err != nil {
		return
	}
	syscall.CloseOnExec(fd)
	s.kernel = &kernel{}
	s.catchSignals()
	nameSelf()
	fault := errors.Join(s.tree.adoptOrphans(), s.kernel.open())
	wrapper := newLink(fd)
	s.inbox, s.report = wrapper.inbox, wrapper.send

	cleanup, alive := <-wrapper.inbox
	if !alive {
		return
	}
	s.cleanup = cleanup.body
	if start, alive := <-wrapper.inbox; alive {
		if fault != nil {
			wrapper.send(newMessage(msgFault).putText(fault.Error()))
		} else {
			wrapper.send(s.run(start.plan(), start.deadline()))
		}
	}
	for alive { // until Close kills us, or the wrapper dies
		_, alive = <-wrapper.inbox
	}
}

// A plan is what the guardian knows of a Spec.
type plan struct {
	args, env      []string
	onStop         string
	grace, timeout time.Duration
	leaveRunning   bool
	callerGroup    int // the wrapper's process group
	group          int // for the job: callerGroup on a terminal, to share it; 0 for a new one
}

// run runs the job and returns the report for the wrapper.
func (s *supervisor) run(p plan, d deadline) *message {
	s.plan, s.deadline, s.tree.callerGroup = p, d, p.callerGroup
	defer s.kernel.standDown()

	// The timers are set before the last check, so that a freeze after it cannot
	// start the job late.
	termAt := s.termAt()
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
	var keep []int
	if p.onStop != "" {
		keep = []int{syscall.Stderr}
		s.report(newMessage(msgStarting))
	}
	pid, errno := spawn(p.args, p.env, attr)
	if errno != 0 {
		return newMessage(msgExecFailed).putInt(int64(errno))
	}
	if ownGroup {
		s.kernel.killWithUs(p.group, pid)
	}
	s.started = true
	s.report(newMessage(msgStarted).putInt(int64(pid)))
	s.tree.follow(pid, p.group)
	if p.timeout > 0 {
		s.timeoutAt = after(p.timeout)
	}
	time.AfterFunc(settleTime, func() { dropPipes(keep...) })

	if !s.watch(s.over) {
		// First, or on a busy machine our death would cut short the search for what has left
		// the job's group. From here on the kernel does not kill us, so we can cover survivors.
		s.kernel.killNow(s.tree.command)
		s.destroy()
	}
	if clock.Now() >= s.deadline.end {
		s.result.Lost = true
	}
	status := s.tree.status
	switch {
	case s.tree.command != 0: // it was killed too lately to be reaped
		s.result.endBy(syscall.SIGKILL)
	case status.Signaled():
		s.result.endBy(status.Signal())
	case status.ExitStatus() != 0:
		s.result.Code, s.result.Signal = status.ExitStatus(), 0
	}
	return newMessage(msgResult).putResult(s.result)
}

// over reports whether the lock may be released.
func (s *supervisor) over() bool {
	reaped := s.tree.reap()
	switch {
	case s.tendHook():
		s.lookAt = after(recheckTime)
		return false
	case s.tree.command != 0:
		return false
	case s.tree.surelyGone(), s.leaveRunning && !s.stopping():
		return true
	case !reaped && clock.Now() < s.lookAt:
		return false
	}
	// Nothing tells us when a worker turns into a daemon, so we have to poll.
	if s.lookAt == 0 {
		s.noticeAt = after(noticeDelay)
	}
	s.pause = longer(s.pause)
	s.lookAt = after(s.pause)
	left, gone := s.tree.look()
	if gone || len(left) == 0 || s.stopping() || s.interrupt != 0 {
		return gone
	}
	workers := s.tree.workers(left)
	if len(workers) > 0 && clock.Now() >= s.noticeAt {
		s.noticeAt = never
		s.notice(waitingFor(workers))
	}
	return len(workers) == 0
}

func waitingFor(workers []process) string {
	count := fmt.Sprintf("%d background workers", len(workers))
	if len(workers) == 1 {
		count = "1 background worker"
	}
	return fmt.Sprintf("waiting for %s: %s; --leave-running does not wait", count, describe(workers))
}
