package job

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// patience is how long a wait may last before the user hears of it.
const patience = time.Second

type process struct {
	pid, parent, group int
	zombie             bool
}

// A tree is COMMAND and the processes under it. For a subreaper these are simply
// its descendants. Others go by the job's group and by what they saw earlier.
type tree struct {
	command     int             // 0 once reaped
	status      unix.WaitStatus // COMMAND's, once reaped
	group       int             // the job's own process group, while there is one
	callerGroup int             // never killed as a whole
	childless   bool
	strangers   map[int]bool // children from before this program was exec'd
	seen        map[int]bool // the members at the last look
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
				t.strangers[p.pid] = true
			}
		}
	}
	return becomeSubreaper()
}

// follow notes that COMMAND has started, in the given group or, for 0, at the head of a new one.
func (t *tree) follow(command, group int) {
	t.command, t.seen = command, map[int]bool{command: true}
	if group == 0 {
		t.group = command
	} else if group != t.callerGroup {
		t.group = group
	}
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
	if subreaper {
		return t.childless
	}
	return t.group == 0 && len(t.seen) == 0
}

// look lists the members. An empty list does not prove that they are gone: they
// may be hidden from us.
func (t *tree) look() (members []process, gone bool) {
	all, err := processes()
	if err != nil {
		return nil, false
	}
	self := os.Getpid()
	byParent := map[int][]process{}
	var queue []process
	for _, p := range all {
		if subreaper && p.parent == self && !t.strangers[p.pid] ||
			!subreaper && (t.seen[p.pid] || t.group != 0 && p.group == t.group) {
			queue = append(queue, p)
		} else {
			byParent[p.parent] = append(byParent[p.parent], p)
		}
	}
	t.seen = map[int]bool{}
	for i := 0; i < len(queue); i++ {
		p := queue[i]
		queue = append(queue, byParent[p.pid]...)
		delete(byParent, p.pid)
		// A child of ours counts until it is reaped: it may have forked and died
		// while we read the list, and be the only trace of its successor.
		if !p.zombie || p.parent == self {
			members = append(members, p)
			t.seen[p.pid] = true
		}
	}
	hidden := subreaper && !t.childless && len(t.strangers) == 0
	return members, len(members) == 0 && !hidden
}

// countWorkers counts those that are not daemons, which have left our session.
func countWorkers(members []process) (n int) {
	ours, _ := unix.Getsid(0)
	for _, p := range members {
		if session, err := unix.Getsid(p.pid); err != nil || session == ours {
			n++
		}
	}
	return n
}

// terminate sends every member one SIGTERM. It wakes none that is suspended.
func (t *tree) terminate() {
	members, _ := t.look()
	t.signalGroup(unix.SIGTERM)
	for _, p := range members {
		if t.group == 0 || p.group != t.group {
			_ = unix.Kill(p.pid, unix.SIGTERM)
		}
	}
}

func (t *tree) signalGroup(sig syscall.Signal) {
	if t.group != 0 {
		_ = unix.Kill(-t.group, sig)
	}
}

// destroy kills until nothing is left. After each round it asks expired whether
// the lease is over, in which case it gives up on those that will not die.
func (t *tree) destroy(notice func(string), expired func() bool) (gone bool) {
	start, told := time.Now(), false
	for pause := longer(0); ; pause = longer(pause) {
		if t.reap(); t.surelyGone() {
			return true
		}
		members, gone := t.sweep()
		if gone {
			return true
		}
		late := expired()
		if time.Since(start) >= patience {
			if !told {
				told = true
				notice(cannotKill(members))
			}
			if late {
				return false
			}
		}
		time.Sleep(pause)
	}
}

// sweep sends SIGKILL to every member, and returns what look does.
func (t *tree) sweep() (members []process, gone bool) {
	// Looking takes time. This halts the group at once, yet orphans nobody.
	t.signalGroup(unix.SIGSTOP)
	t.killChildren()
	members, gone = t.look()
	t.signalGroup(unix.SIGKILL)
	if len(members) == 0 && !gone && t.command != 0 {
		_ = unix.Kill(t.command, unix.SIGKILL)
	}
	for _, p := range members {
		_ = unix.Kill(p.pid, unix.SIGKILL)
		// No fork outruns a signal to the group.
		if p.group > 1 && p.group != t.callerGroup && p.group != syscall.Getpgrp() {
			_ = unix.Kill(-p.group, unix.SIGKILL)
		}
	}
	return members, gone
}

// killChildren kills our children and then the orphans that they leave us. That is
// quick enough to catch a process that keeps forking and exiting, as look is not.
func (t *tree) killChildren() {
	const maxRounds = 100
	killed := map[int]bool{}
	for range maxRounds {
		before := len(killed)
		for pid := range children {
			if !killed[pid] && !t.strangers[pid] {
				_ = unix.Kill(pid, unix.SIGKILL)
				killed[pid] = true
			}
		}
		if len(killed) == before {
			return
		}
	}
}

func cannotKill(members []process) string {
	switch len(members) {
	case 0:
		return "cannot see or kill what is left of the job"
	case 1:
		return fmt.Sprintf("cannot kill pid %d", members[0].pid)
	}
	return fmt.Sprintf("cannot kill pid %d and %d more", members[0].pid, len(members)-1)
}

// longer returns the next pause between two looks.
func longer(pause time.Duration) time.Duration {
	return min(max(2*pause, time.Millisecond), 500*time.Millisecond)
}
