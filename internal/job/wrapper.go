package job

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// idleTime puts off reserving a group until we are waiting anyway, for Redis or for the guardian.
	idleTime = 2 * time.Millisecond
	// settleTime puts off the chores that only a lasting job needs.
	settleTime = 20 * time.Millisecond
	// recheckTime is how often a lost lease is asked whether it is gone altogether, and a stop hook whether it has ended.
	recheckTime = 50 * time.Millisecond
)

// Guardian is the wrapper's handle on its guardian process. It runs one job.
type Guardian struct {
	pid      int
	link     link
	tree     tree // what we must kill if the guardian dies
	terminal terminal
	cleanup  []byte
	closed   bool

	hookArmed   bool // the job has a stop hook, and may have started
	interrupted bool // we have had a signal that asks the job to end

	chosen   sync.Once
	group    int // for the job
	leader   int // of that group, if we reserved it; 0 once reaped
	groupErr error
}

// Start launches the guardian and does not wait for it to be ready.
func Start() (*Guardian, error) {
	g := &Guardian{tree: tree{callerGroup: syscall.Getpgrp()}}
	if err := g.launch(); err != nil {
		return nil, fmt.Errorf("start the guardian: %w", err)
	}
	g.terminal = openTerminal()
	time.AfterFunc(idleTime, g.chooseGroup)
	// A message of ours to a closed pipe must not end us, and so the job. The
	// guardian is already running, so the job does not inherit this.
	signal.Ignore(syscall.SIGPIPE)
	return g, nil
}

// SetCleanup must come before Run. If this process dies before Close, the guardian stops
// the job and hands cleanup to Guard's function. The CoverFunc gets it too.
func (g *Guardian) SetCleanup(cleanup []byte) {
	g.cleanup = cleanup
	g.link.send(&message{kind: msgCleanup, body: cleanup})
}

func (g *Guardian) launch() error {
	self, err := executable()
	if err != nil {
		return err
	}
	if err := g.tree.adoptOrphans(); err != nil {
		return err
	}
	ends, err := socketPair()
	if err != nil {
		return err
	}
	ours, theirs := ends[0], ends[1]
	defer syscall.Close(theirs)
	syscall.CloseOnExec(ours)

	// Their end keeps its number, since 3 may be a descriptor meant for the job.
	g.pid, err = syscall.ForkExec(self, []string{guardianName, strconv.Itoa(theirs)}, &syscall.ProcAttr{
		Env:   append([]string{"GOMAXPROCS=1"}, os.Environ()...), // fewer threads to start; the job gets Spec.Env
		Files: []uintptr{0, 1, 2},
		Sys:   &syscall.SysProcAttr{Setpgid: true},
	})
	if err != nil {
		syscall.Close(ours)
		return &os.PathError{Op: "exec", Path: self, Err: err}
	}
	g.link = newLink(ours)
	return nil
}

func socketPair() ([2]int, error) {
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return ends, err
	}
	return ends, errors.Join(syscall.SetNonblock(ends[0], true), syscall.SetNonblock(ends[1], true))
}

// Run runs the job and returns when it is over; the caller then releases the
// lock and calls Close. An error means that the job did not start.
//
// Inherited pipes other than stderr go to the job: the caller cannot use them again.
func (g *Guardian) Run(spec Spec) (Result, error) {
	if len(spec.Args) == 0 {
		return Result{}, ErrNotFound
	}
	if spec.Lease.Context().Err() != nil {
		return Result{Lost: true, Unstarted: true}, nil
	}
	if g.chooseGroup(); g.groupErr != nil {
		return Result{}, fmt.Errorf("make a process group: %w", g.groupErr)
	}
	current := deadlineOf(spec.Lease)
	defer time.AfterFunc(settleTime, g.thaw).Stop() // not at once, which would delay every job
	g.link.send(newMessage(msgStart).putPlan(plan{
		args: spec.Args, env: spec.Env, onStop: spec.OnStop,
		grace: spec.Grace, timeout: spec.Timeout, leaveRunning: spec.LeaveRunning,
		callerGroup: g.tree.callerGroup, group: g.group,
	}).putDeadline(current))

	done := make(chan struct{})
	defer close(done)
	updates := followLease(spec.Lease, current, done)
	var settled <-chan time.Time
	for {
		select {
		case m := <-updates:
			g.send(&m)
		case sig := <-spec.Signals:
			g.passOn(sig.(syscall.Signal))
		case <-settled:
			g.reapLeader()
			dropPipes(syscall.Stderr)
			g.terminal.postWitness()
		case m, alive := <-g.link.inbox:
			if !alive {
				return g.killJob(spec, updates), nil
			}
			switch m.kind {
			case msgStarting:
				g.hookArmed = true
			case msgHook:
				g.tree.hook = m.hook()
			case msgStarted:
				for len(spec.Signals) > 0 { // these may be older than COMMAND
					g.passOn((<-spec.Signals).(syscall.Signal))
				}
				g.tree.follow(int(m.int()), g.group)
				settled = time.After(settleTime)
			case msgNotice:
				spec.Notice(m.text())
			case msgResult:
				result := m.result()
				result.Lost = g.runMissedHook(spec, updates) || result.Lost
				return result, nil
			case msgExecFailed:
				return Result{}, execError(spec.Args[0], spec.Env, syscall.Errno(m.int()))
			case msgFault:
				return Result{}, errors.New("guardian: " + m.text())
			}
		}
	}
}

// chooseGroup settles on the job's process group. On a terminal that is the caller's.
func (g *Guardian) chooseGroup() {
	g.chosen.Do(func() {
		if g.group = g.tree.callerGroup; !g.terminal.present() {
			g.leader, g.groupErr = reserveGroup()
			g.group = g.leader
		}
	})
}

// send also thaws the guardian, which must not sleep through a message.
func (g *Guardian) send(m *message) {
	g.thaw()
	g.link.send(m)
}

func (g *Guardian) thaw() { _ = syscall.Kill(g.pid, syscall.SIGCONT) }

func (g *Guardian) passOn(sig syscall.Signal) {
	g.interrupted = g.interrupted || isEnding(sig)
	toGroup := g.tree.command != 0 && g.terminal.groupGot(sig)
	g.send(newMessage(msgSignal).putInt(int64(sig)).putBool(toGroup))
}

// standIn returns a supervisor with which this process does the guardian's work.
func (g *Guardian) standIn(spec Spec, updates <-chan message) *supervisor {
	s := newSupervisor()
	s.tree, s.cleanup, s.deadline, s.inbox = g.tree, g.cleanup, deadlineOf(spec.Lease), updates
	if g.hookArmed {
		s.onStop, s.env = spec.OnStop, spec.Env
	}
	s.report = func(m *message) {
		if m.kind == msgNotice {
			spec.Notice(m.text())
		}
	}
	return &s
}

// killJob kills the job of a guardian that has died.
func (g *Guardian) killJob(spec Spec, updates <-chan message) Result {
	g.Close() // once it is reaped, its children are ours
	if subreaper {
		// We find them all that way, and these numbers may have been reused.
		g.tree.command, g.tree.group = 0, 0
	}
	g.standIn(spec, updates).destroy()
	spec.Notice("the guardian process died or was stalled past the lease, so the job was stopped")
	result := Result{Lost: true}
	result.endBy(syscall.SIGKILL)
	return result
}

// runMissedHook runs the stop hook for a job that ended before its guardian heard of a signal.
// That happens when the job gets the signal at the same time as we do, as with Ctrl-C.
func (g *Guardian) runMissedHook(spec Spec, updates <-chan message) (lost bool) {
	if !g.hookArmed || g.tree.hook.started {
		return false
	}
	for settled := time.After(settleTime); !g.interrupted; { // our own signal may still be on its way
		select {
		case sig := <-spec.Signals:
			g.interrupted = isEnding(sig)
		case <-settled:
			if len(spec.Signals) == 0 {
				return false
			}
			settled = time.After(0)
		}
	}
	s := g.standIn(spec, updates)
	s.startHook()
	s.awaitHook()
	return s.result.Lost
}

// Close dismisses the guardian, which then does not run the cleanup.
func (g *Guardian) Close() {
	if g.closed {
		return
	}
	g.closed = true
	_ = syscall.Kill(g.pid, syscall.SIGKILL)
	g.chosen.Do(func() {}) // waits for a choice that is under way, and prevents a later one
	g.terminal.close()
	// Unreaped, it would hide the job's CPU time from time(1), and stay a zombie
	// in a container that has no init.
	wait(g.pid)
	g.reapLeader()
	g.link.socket.Close()
}

func (g *Guardian) reapLeader() {
	if g.leader != 0 {
		wait(g.leader)
		g.leader = 0
	}
}

// wait reaps a child.
func wait(pid int) (status unix.WaitStatus) {
	for {
		if _, err := unix.Wait4(pid, &status, 0, nil); !errors.Is(err, unix.EINTR) {
			return status
		}
	}
}
