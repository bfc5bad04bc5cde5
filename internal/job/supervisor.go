package job

import (
	"math"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rlock-dev/rlock/internal/clock"
)

const (
	never = clock.Time(math.MaxInt64)
	// noticeDelay is how long a wait may last before the user hears of it.
	noticeDelay = time.Second
)

// A supervisor stops a job in time. It is the state of a guardian, of a keeper, and of a
// wrapper that stands in for its guardian. One goroutine runs it.
type supervisor struct {
	plan
	cleanup  []byte
	inbox    <-chan message // new deadlines and signals; closed if the wrapper dies
	report   func(*message) // to the wrapper
	wake     chan os.Signal
	kernel   *kernel // nil in a wrapper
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

func newSupervisor() supervisor {
	return supervisor{
		report: func(*message) {}, wake: make(chan os.Signal, 4),
		timeoutAt: never, graceEnd: never, noticeAt: never,
	}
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

// termAt is when to give up on a renewal and stop the job.
func (s *supervisor) termAt() clock.Time {
	if s.onStop != "" {
		return s.deadline.termAt(max(s.grace, hookTime))
	}
	return s.deadline.termAt(s.grace)
}

// watch waits until the job is over, or until it must be killed.
func (s *supervisor) watch(isOver func() bool) (over bool) {
	for !isOver() {
		now := clock.Now()
		termAt := s.termAt()
		s.result.Lost = s.result.Lost || now >= termAt
		if now >= min(s.graceEnd, s.deadline.killAt()) {
			return false
		}
		if !s.stopping() {
			s.result.TimedOut = now >= s.timeoutAt
			if s.result.Lost || s.result.TimedOut || s.interrupt != 0 && s.tree.command == 0 && !s.leaveRunning {
				s.graceEnd, s.lookAt, s.pause = after(s.grace), now, 0
				s.startHook()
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
		if !s.tree.foreign { // a keeper's death would take nobody along
			s.kernel.killUsAt(s.deadline.lastResortAt())
		}
		s.kernel.wakeUsAt(next)
		select {
		case <-s.wake:
		case m, alive := <-s.inbox:
			if !alive {
				return false
			}
			s.handle(m)
		}
	}
	return true
}

func (s *supervisor) stopping() bool { return s.graceEnd != never }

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
		s.startHook()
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

func (s *supervisor) notice(text string) { s.report(newMessage(msgNotice).putText(text)) }

// after returns the instant d from now. However long d is, that is before never.
func after(d time.Duration) clock.Time {
	now := clock.Now()
	return now.Add(min(d, time.Duration(never-1-now)))
}
