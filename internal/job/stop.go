package job

import (
	"errors"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rlock-dev/rlock/internal/clock"
)

// coverDelay is how long a process may outlive SIGKILL before it counts as a
// survivor. The lease may have only 50 ms left at the SIGKILL.
const coverDelay = 20 * time.Millisecond

// A CoverFunc keeps the lock held, until stop is called, for processes of the job that
// cannot be killed. It must return at once. It is given what SetCleanup or StartKeeper
// was given, and the survivors' pids, of which there are none if /proc hides them.
type CoverFunc func(cleanup []byte, pids []int) (stop func())

var (
	coverFunc CoverFunc
	coverSet  = make(chan struct{})
)

// SetCover registers f for whichever process comes to kill a job: guardian, wrapper or
// keeper. It must be called once, at the start of main.
func SetCover(f CoverFunc) {
	coverFunc = f
	close(coverSet)
}

func cover(cleanup []byte, pids []int) (stop func()) {
	<-coverSet // a guardian may be at work before main
	return coverFunc(cleanup, pids)
}

// destroy kills the job, and returns when nothing is left of it or of its stop hook.
// Survivors are covered and waited for, with no time limit.
func (s *supervisor) destroy() {
	s.startHook()
	coverAt, noticeAt := never, after(noticeDelay)
	var uncover func()
	for pause := longer(0); ; pause = longer(pause) {
		s.tree.reap()
		hookRuns := s.tendHook()
		left, refused, gone := s.tree.sweep()
		if gone && !hookRuns {
			break
		} else if gone {
			s.awaitHook()
			pause = 0 // another round, for what the hook has left or has hidden from us
			continue
		}
		now := clock.Now()
		if uncover == nil && (refused || now >= coverAt) {
			uncover = cover(s.cleanup, pidsOf(left))
		}
		if noticeAt != never && (refused || now >= noticeAt) {
			noticeAt = never
			s.notice(cannotKill(left))
		}
		next := after(pause)
		if uncover == nil {
			coverAt = min(coverAt, after(coverDelay))
			next = min(next, coverAt)
		}
		s.sleep(next)
	}
	if uncover != nil {
		uncover()
	}
}

// sleep follows the deadline until the given time. It ends early if a child dies or
// the stop hook is due to be killed.
func (s *supervisor) sleep(until clock.Time) {
	for {
		next := min(until, s.tree.hook.killAt(s.deadline))
		if s.kernel != nil {
			s.kernel.wakeUsAt(next) // in case we are frozen
		}
		select {
		case <-time.After(clock.Until(next)):
			return
		case sig := <-s.wake:
			if sig == syscall.SIGCHLD || clock.Now() >= next {
				return
			}
		case m, alive := <-s.inbox:
			if alive {
				s.handle(m)
			} else {
				s.inbox = nil
			}
		}
	}
}

// sweep sends SIGKILL to every member. If the kernel refused that for some, it returns
// those. Otherwise it returns all that were alive until then.
func (t *tree) sweep() (left []process, refused, gone bool) {
	if t.surelyGone() {
		return nil, false, true
	}
	t.halt()
	members, gone := t.look()
	t.signalGroup(unix.SIGKILL)
	if len(members) == 0 && !gone && t.command != 0 {
		refused = errors.Is(unix.Kill(t.command, unix.SIGKILL), unix.EPERM)
	}
	var protected []process
	for _, p := range members {
		switch err := unix.Kill(p.PID, unix.SIGKILL); {
		case p.zombie:
		case errors.Is(err, unix.EPERM):
			protected = append(protected, p)
		default:
			left = append(left, p)
		}
		// No fork outruns a signal to the group.
		if p.group > 1 && p.group != t.callerGroup && p.group != syscall.Getpgrp() {
			_ = unix.Kill(-p.group, unix.SIGKILL)
		}
	}
	if len(protected) > 0 {
		return protected, true, false
	}
	return left, refused, gone
}

// halt keeps the members from forking while we look for them, which takes time.
func (t *tree) halt() {
	t.signalGroup(unix.SIGSTOP) // it orphans nobody
	switch {
	case t.adopts:
		// Killing our children, and then the orphans that they leave us, is quick enough
		// to catch a process that keeps forking and exiting.
		t.signalEach(children, unix.SIGKILL)
	case t.foreign:
		t.signalEach(t.memberPIDs, unix.SIGSTOP)
	}
}

// signalEach goes through pids again and again, until they have all had sig.
func (t *tree) signalEach(pids func(yield func(int) bool), sig syscall.Signal) {
	const maxRounds = 100
	done := map[int]bool{}
	for range maxRounds {
		before := len(done)
		for pid := range pids {
			if !done[pid] && !t.spares(pid) {
				_ = unix.Kill(pid, sig)
				done[pid] = true
			}
		}
		if len(done) == before {
			return
		}
	}
}

func (t *tree) memberPIDs(yield func(pid int) bool) {
	members, _ := t.look()
	for _, p := range members {
		if !yield(p.PID) {
			return
		}
	}
}

func pidsOf(list []process) (pids []int) {
	for _, p := range list {
		pids = append(pids, p.PID)
	}
	return pids
}

func cannotKill(survivors []process) string {
	switch len(survivors) {
	case 0:
		return "cannot see or kill what is left of the job; the lock stays held until it ends"
	case 1:
		return "cannot kill " + describe(survivors) + "; the lock stays held until it ends"
	}
	return "cannot kill " + describe(survivors) + "; the lock stays held until they end"
}
