package job

import (
	"errors"
	"os"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A tree is COMMAND and the processes under it. For a subreaper these are simply
// its descendants. Others go by the job's group and by what they saw earlier.
type tree struct {
	adopts      bool            // we are a subreaper
	foreign     bool            // we are a keeper: the processes are not under us at all
	command     int             // 0 once reaped, and for a keeper
	status      unix.WaitStatus // COMMAND's, once reaped
	group       int             // the job's own process group, while there is one
	callerGroup int             // never killed as a whole
	session     int             // a member that has left it is a daemon
	childless   bool
	seen        map[int]int64 // the members at the last look, with their start times

	// These are no members, and nor is what runs under them.
	strangers map[int]bool // children from before this program was exec'd
	ours      []Process    // a keeper and its starter
	hook      stopHook
}

// adoptOrphans keeps the job's processes under this one, where the system can.
func (t *tree) adoptOrphans() error {
	if t.reap(); subreaper && !t.childless {
		all, err := processes()
		if err != nil {
			return err
		}
		t.strangers = map[int]bool{}
		for _, p := range all {
			if p.parent == os.Getpid() {
				t.strangers[p.PID] = true
			}
		}
	}
	t.adopts = subreaper
	return becomeSubreaper()
}

// follow notes that COMMAND has started, in the given group or, for 0, at the head of a new one.
func (t *tree) follow(command, group int) {
	t.command, t.seen = command, map[int]int64{command: 0}
	t.session, _ = unix.Getsid(0)
	if group == 0 {
		t.group = command
	} else if group != t.callerGroup {
		t.group = group
	}
}

// followForeign makes a keeper's tree, of target and what is seen under it.
func (t *tree) followForeign(target, starter Process) {
	self, _ := lookUp(os.Getpid())
	t.foreign, t.ours = true, []Process{self.Process, starter}
	t.seen = map[int]int64{target.PID: target.Start}
	t.callerGroup, _ = unix.Getpgid(target.PID)
	t.session, _ = unix.Getsid(target.PID)
}

// reap collects our dead children, and reports whether there were any.
func (t *tree) reap() (reaped bool) {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WNOHANG|unix.WUNTRACED, nil)
		if pid <= 0 {
			t.childless = errors.Is(err, unix.ECHILD)
			break
		}
		if status.Stopped() {
			if status.StopSignal() == unix.SIGTSTP && t.group == 0 {
				undoSuspend(t.callerGroup)
			}
			continue
		}
		reaped = true
		delete(t.seen, pid)
		delete(t.strangers, pid)
		t.hook.reaped(pid, status)
		if pid == t.command {
			t.command, t.status = 0, status
		}
	}
	if t.group != 0 && errors.Is(unix.Kill(-t.group, 0), unix.ESRCH) {
		t.group = 0 // the number is free for anyone to use
	}
	return reaped
}

// surelyGone reports whether the last reap showed that nothing is left.
func (t *tree) surelyGone() bool {
	if t.adopts {
		return t.childless
	}
	return t.group == 0 && len(t.seen) == 0
}

// look lists the members, parents first. An empty list does not prove that they are
// gone: they may be hidden from us.
func (t *tree) look() (members []process, gone bool) {
	all, err := t.candidates()
	if err != nil {
		return nil, false
	}
	self := os.Getpid()
	roots := map[int]bool{}
	for _, p := range all {
		roots[p.PID] = t.isRoot(p, self)
	}
	byParent := map[int][]process{}
	var queue []process
	for _, p := range all {
		if roots[p.PID] && !roots[p.parent] {
			queue = append(queue, p)
		} else if !slices.Contains(t.ours, p.Process) {
			byParent[p.parent] = append(byParent[p.parent], p)
		}
	}
	t.seen = map[int]int64{}
	for i := 0; i < len(queue); i++ {
		p := queue[i]
		queue = append(queue, byParent[p.PID]...)
		delete(byParent, p.PID)
		// A child of ours counts until it is reaped: it may have forked and died
		// while we read the list, and be the only trace of its successor.
		if !p.zombie || p.parent == self {
			members = append(members, p)
			t.seen[p.PID] = p.Start
		}
	}
	hidden := t.adopts && !t.childless && len(t.strangers) == 0 && t.hook.pid == 0
	return members, len(members) == 0 && !hidden
}

// spares reports whether pid, a child of ours, is no part of the job.
func (t *tree) spares(pid int) bool { return t.strangers[pid] || t.hook.owns(pid) }

// isRoot reports whether p is a member whoever its parent is.
func (t *tree) isRoot(p process, self int) bool {
	if t.adopts {
		return p.parent == self && !t.spares(p.PID)
	}
	start, seen := t.seen[p.PID]
	return seen && (start == 0 || start == p.Start) || t.group != 0 && p.group == t.group
}

func (t *tree) candidates() ([]process, error) {
	if t.foreign {
		return processesUnder(t.seen)
	}
	return processes()
}

// workers leaves out the daemons, which have left the job's session.
func (t *tree) workers(members []process) []process {
	return slices.DeleteFunc(members, func(p process) bool {
		session, err := unix.Getsid(p.PID)
		return err == nil && session != t.session
	})
}

// terminate sends every member one SIGTERM. It wakes none that is suspended. Parents get
// it first, since a shell whose child dies before it would go on to its next command.
func (t *tree) terminate() {
	members, _ := t.look()
	t.signalGroup(unix.SIGTERM)
	for _, p := range members {
		if t.group == 0 || p.group != t.group {
			_ = unix.Kill(p.PID, unix.SIGTERM)
		}
	}
}

func (t *tree) signalGroup(sig syscall.Signal) {
	if t.group != 0 {
		_ = unix.Kill(-t.group, sig)
	}
}

// longer returns the next pause between two looks.
func longer(pause time.Duration) time.Duration {
	return min(max(2*pause, time.Millisecond), 500*time.Millisecond)
}
