package job

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rlock-dev/rlock/internal/clock"
)

// hookTime is the time that we try to leave the stop hook, whatever the grace. A hook
// that starts when the lease is already over gets as much, or it could never do its work.
const hookTime = 5 * time.Second

// A stopHook is the shell that runs Spec.OnStop. It leads a session of its own,
// which keeps the terminal's signals from it and tells its processes from the job's.
type stopHook struct {
	started bool
	pid     int        // 0 unless it, or a process of its group, is running
	lateEnd clock.Time // when to kill a hook that started after the deadline; otherwise 0
	status  unix.WaitStatus
}

// killAt is when the hook's time is up.
func (h *stopHook) killAt(d deadline) clock.Time {
	if h.pid == 0 {
		return never
	}
	return max(d.killAt(), h.lateEnd)
}

// owns reports whether pid is the hook or a process that the hook started.
func (h *stopHook) owns(pid int) bool {
	if h.pid == 0 {
		return false
	}
	session, _ := unix.Getsid(pid)
	return session == h.pid
}

// reaped is told of each child that has ended.
func (h *stopHook) reaped(pid int, status unix.WaitStatus) {
	if pid == h.pid {
		h.status = status
	}
}

// ended reports whether the hook's process group is empty.
func (h *stopHook) ended() bool {
	for {
		var status unix.WaitStatus
		pid, _ := unix.Wait4(-h.pid, &status, unix.WNOHANG, nil)
		if pid <= 0 {
			return errors.Is(unix.Kill(-h.pid, 0), unix.ESRCH)
		}
		h.reaped(pid, status)
	}
}

// startHook starts the stop hook, if the job has one and it has not run yet.
func (s *supervisor) startHook() {
	h := &s.tree.hook
	if s.onStop == "" || h.started {
		return
	}
	h.started = true
	if clock.Now() >= s.deadline.killAt() {
		h.lateEnd = after(hookTime)
	}
	var err error
	h.pid, err = spawnShell(s.onStop, s.env)
	s.report(newMessage(msgHook).putHook(*h))
	if err != nil {
		s.notice(fmt.Sprintf("the --on-stop command could not start: %v", err))
	}
}

// spawnShell sends the shell's output to stderr, since stdout is the job's alone.
func spawnShell(text string, env []string) (pid int, err error) {
	null, err := os.Open(os.DevNull)
	if err != nil {
		return 0, err
	}
	defer null.Close()
	return syscall.ForkExec("/bin/sh", []string{"sh", "-c", "--", text}, &syscall.ProcAttr{
		Env: env, Files: []uintptr{null.Fd(), 2, 2}, Sys: &syscall.SysProcAttr{Setsid: true},
	})
}

// tendHook reports whether the stop hook is still running, and kills it if its time is up.
func (s *supervisor) tendHook() (running bool) {
	h := &s.tree.hook
	var failure string
	switch {
	case h.pid == 0:
		return false
	case h.ended():
		if h.status.Signaled() {
			failure = "was killed by " + unix.SignalName(h.status.Signal())
		} else if code := h.status.ExitStatus(); code != 0 {
			failure = fmt.Sprintf("failed with exit code %d", code)
		}
	case clock.Now() >= h.killAt(s.deadline):
		_ = unix.Kill(-h.pid, unix.SIGKILL)
		s.result.Lost, failure = true, "was killed, as the lease had run out"
	default:
		return true
	}
	h.pid = 0
	s.report(newMessage(msgHook).putHook(*h))
	if failure != "" {
		s.notice("the --on-stop command " + failure)
	}
	return false
}

func (s *supervisor) awaitHook() {
	for s.tendHook() {
		s.sleep(after(recheckTime))
	}
}
