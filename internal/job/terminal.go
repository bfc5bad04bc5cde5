package job

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// A terminal is the wrapper's controlling terminal, if it has one. There the job
// shares our process group, so a signal to the group needs no passing on.
//
// A signal does not say to whom it was sent. So a witness waits in the group: an
// idle cat(1), which dies of what the whole group gets, as from `kill %1`.
type terminal struct {
	tty     *os.File
	witness int      // its pid, or 0
	input   *os.File // the witness exits when this closes
}

func openTerminal() terminal {
	fd, err := unix.Open("/dev/tty", unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return terminal{}
	}
	return terminal{tty: os.NewFile(uintptr(fd), "/dev/tty")}
}

func (t *terminal) present() bool { return t.tty != nil }

// groupGot reports whether sig, which we just got, went to our whole group. In
// doubt it says no: a signal had better arrive twice than not at all.
func (t *terminal) groupGot(sig syscall.Signal) bool {
	if !t.present() {
		return false
	}
	status := t.dismissWitness()
	t.postWitness()
	if status.Signaled() && status.Signal() == sig {
		return true
	}
	foreground, err := unix.IoctlGetInt(int(t.tty.Fd()), unix.TIOCGPGRP)
	return (sig == unix.SIGINT || sig == unix.SIGQUIT) && err == nil && foreground == syscall.Getpgrp()
}

func (t *terminal) postWitness() {
	if !t.present() || t.witness != 0 {
		return
	}
	dropPipes(syscall.Stderr) // or it would inherit them
	r, w, err := os.Pipe()
	if err != nil {
		return
	}
	defer r.Close()
	// It runs in /dev, to leave no core file among the user's after Ctrl-\.
	attr := &syscall.ProcAttr{Dir: "/dev", Files: []uintptr{r.Fd(), r.Fd(), r.Fd()}}
	if t.witness, err = syscall.ForkExec("/bin/cat", []string{"cat"}, attr); err != nil {
		w.Close()
		return
	}
	t.input = w
}

// dismissWitness ends the witness. A signal that it has pending ends it first.
func (t *terminal) dismissWitness() (status unix.WaitStatus) {
	if t.witness != 0 {
		t.input.Close()
		_ = unix.Kill(t.witness, unix.SIGCONT)
		status, t.witness = wait(t.witness), 0
	}
	return status
}

func (t *terminal) close() {
	if t.present() {
		t.dismissWitness()
		t.tty.Close()
	}
}

// undoSuspend resumes the caller's group after Ctrl-Z if it leads the session, as
// under `ssh -t`, where no shell is there to do so. The kernel would have ignored
// the key, but takes the guardian, a parent outside the group, for such a shell.
func undoSuspend(callerGroup int) {
	if session, _ := unix.Getsid(0); session == callerGroup && session > 1 {
		_ = unix.Kill(-callerGroup, unix.SIGCONT)
	}
}
