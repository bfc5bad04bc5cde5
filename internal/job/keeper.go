package job

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rlock-dev/rlock/internal/clock"
)

const (
	keeperName = "rlock-keeper"
	keeperLink = 3 // the descriptor of its socket
)

// ErrAlreadyKept is the one error of a keeper's that reaches its starter as more than text.
var ErrAlreadyKept = errors.New("another process keeps the lock")

// FindTarget returns the process with this pid, if a keeper could follow and stop it.
func FindTarget(pid int) (Process, error) {
	switch {
	case pid <= 0 || pid > math.MaxInt32:
		return Process{}, fmt.Errorf("%d is not a process id", pid)
	case pid == 1:
		return Process{}, errors.New("pid 1 cannot be killed, so it could not be stopped if the lock were lost")
	case pid == os.Getpid():
		return Process{}, fmt.Errorf("pid %d is rlock itself: the shell has replaced itself with its last command", pid)
	}
	switch err := unix.Kill(pid, 0); {
	case errors.Is(err, unix.ESRCH):
		return Process{}, fmt.Errorf("there is no process with pid %d", pid)
	case err != nil:
		return Process{}, fmt.Errorf("pid %d may not be signalled by this user, so it could not be stopped if the lock were lost: %w", pid, err)
	}
	all, err := processes()
	if err != nil {
		return Process{}, fmt.Errorf("cannot follow pid %d: %w", pid, err)
	}
	for _, p := range all {
		if p.PID == pid && p.zombie {
			return Process{}, fmt.Errorf("pid %d has already ended", pid)
		} else if p.PID == pid {
			return p.Process, nil
		}
	}
	return Process{}, fmt.Errorf("pid %d is not in the list of processes", pid)
}

// StartKeeper starts this program again, in a session of its own, as the keeper of target.
// It returns once the keeper is watching, or with the keeper's error. If ctx ends first,
// the keeper is killed. The payload travels over a socket, so it may hold secrets.
func StartKeeper(ctx context.Context, target Process, payload []byte) error {
	keeper, l, err := launchKeeper()
	if err != nil {
		return fmt.Errorf("start the keeper: %w", err)
	}
	defer l.socket.Close()
	starter, _ := lookUp(os.Getpid())
	go l.send(newMessage(msgKeep).putProcess(target).putProcess(starter.Process).putText(string(payload)))
	select {
	case m, alive := <-l.inbox:
		switch {
		case !alive:
			err = errors.New("the keeper died as it started")
		case m.kind == msgFault:
			err = errors.New(m.text())
		case m.kind == msgNotNeeded:
			err = ErrAlreadyKept
		default:
			return keeper.Release()
		}
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	_ = keeper.Kill()
	_, _ = keeper.Wait()
	return err
}

func launchKeeper() (*os.Process, link, error) {
	self, err := executable()
	if err != nil {
		return nil, link{}, err
	}
	ends, err := socketPair()
	if err != nil {
		return nil, link{}, err
	}
	syscall.CloseOnExec(ends[0])
	theirs := os.NewFile(uintptr(ends[1]), keeperName)
	defer theirs.Close()
	cmd := exec.Cmd{Path: self, Args: []string{keeperName}, ExtraFiles: []*os.File{theirs}, SysProcAttr: &syscall.SysProcAttr{Setsid: true}}
	if err := cmd.Start(); err != nil {
		syscall.Close(ends[0])
		return nil, link{}, err
	}
	return cmd.Process, newLink(ends[0]), nil
}

// IsKeeper reports whether StartKeeper launched this process, which must then call Keep.
func IsKeeper() bool { return len(os.Args) == 1 && os.Args[0] == keeperName }

// Keeper follows a process that is not its child, and stops it if the lock is lost.
type Keeper struct {
	supervisor
	starter link
	target  Process
}

// Keep is the keeper's main function, and returns its exit code. It calls hold, which gets
// a lease and calls Watch. If hold fails before that, StartKeeper returns the error's text.
func Keep(hold func(k *Keeper, payload []byte) error) int {
	nameSelf()
	syscall.CloseOnExec(keeperLink)
	for fd := range inheritedDescriptors {
		if fd > syscall.Stderr { // the first three are /dev/null
			syscall.Close(fd)
		}
	}
	k := &Keeper{supervisor: newSupervisor(), starter: newLink(keeperLink)}
	k.kernel = &kernel{}
	k.catchSignals() // the keeper ends when its target does
	m, alive := <-k.starter.inbox
	if !alive {
		return 1
	}
	k.target = m.process()
	k.tree.followForeign(k.target, m.process())
	k.cleanup = []byte(m.text())
	err := k.kernel.open()
	if err == nil {
		err = hold(k, k.cleanup)
	}
	switch {
	case err == nil:
		return 0
	case errors.Is(err, ErrAlreadyKept):
		k.starter.send(newMessage(msgNotNeeded))
	default:
		k.starter.send(newMessage(msgFault).putText(err.Error()))
	}
	return 1
}

// Ending says why Watch returned.
type Ending int

// The ends of a Watch.
const (
	Finished Ending = iota // the processes ended by themselves, under the lease
	Released               // the lease's context ended with context.Canceled, and nobody was stopped
	Lost                   // the lease gave out first, and the processes are gone
)

// Watch lets StartKeeper return, and follows the target and the processes seen under it until
// they have ended or the lock is released. If the lease gives out, it stops them in time.
func (k *Keeper) Watch(lease Lease, grace time.Duration) Ending {
	defer k.kernel.standDown()
	done := make(chan struct{})
	defer close(done)
	k.grace, k.deadline = grace, deadlineOf(lease)
	k.inbox = followLease(lease, k.deadline, done)
	k.kernel.wakeUsAfter(k.target.PID) // or the script's next run could still find the lock held
	k.tree.look()
	k.starter.send(newMessage(msgStarted))

	released := false
	over := k.watch(func() bool {
		released = !k.stopping() && errors.Is(context.Cause(lease.Context()), context.Canceled)
		return released || k.allEnded()
	})
	if !over {
		k.destroy()
	}
	switch {
	case released:
		return Released
	case k.result.Lost || clock.Now() >= k.deadline.end:
		return Lost
	}
	return Finished
}

// allEnded reports whether nothing is left that holds the lock.
func (k *Keeper) allEnded() bool {
	k.pause = min(longer(k.pause), pollTime)
	k.lookAt = after(k.pause)
	left, gone := k.tree.look()
	if gone || len(left) == 0 || k.stopping() || k.result.Lost {
		return gone
	}
	_, targetLives := k.tree.seen[k.target.PID]
	return !targetLives && len(k.tree.workers(left)) == 0
}
