//go:build !portable

package job

import (
	"errors"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rlock-dev/rlock/internal/clock"
)

// kernel holds the orders that Linux carries out for a guardian that is frozen or dead.
type kernel struct {
	wake, kill timer
	// COMMAND starts in the reserved group, but may start one of its own, as timeout(1) does.
	reserved, commands tripwire
}

func (k *kernel) open() error {
	return errors.Join(k.wake.create(unix.SIGCONT), k.kill.create(unix.SIGKILL), k.reserved.create(), k.commands.create())
}

// wakeUsAt orders a SIGCONT, which also thaws a guardian that was stopped.
func (k *kernel) wakeUsAt(t clock.Time) { k.wake.set(t) }

// wakeUsAfter has a SIGCONT come when a process that is not our child ends. Before Linux 5.3 none comes.
func (k *kernel) wakeUsAfter(pid int) {
	fd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return
	}
	go func() {
		defer unix.Close(fd)
		for err := error(unix.EINTR); errors.Is(err, unix.EINTR); {
			_, err = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, -1)
		}
		_ = unix.Kill(os.Getpid(), unix.SIGCONT)
	}()
}

// killUsAt orders our own death, which takes the job along.
func (k *kernel) killUsAt(t clock.Time) { k.kill.set(t) }

// killWithUs orders SIGKILL, at our death, for the job's group and for any that COMMAND leads.
func (k *kernel) killWithUs(group, command int) {
	_ = errors.Join(k.reserved.set(unix.F_SETOWN, -group), k.commands.set(unix.F_SETOWN, -command))
}

// killNow does to the job what our death would, which then serves no purpose and is called off.
func (k *kernel) killNow(command int) {
	k.reserved.trip()
	k.commands.trip()
	if command != 0 {
		_ = unix.Kill(command, unix.SIGKILL)
	}
	k.killUsAt(never)
}

// standDown cancels all orders.
func (k *kernel) standDown() {
	k.wakeUsAt(never)
	k.killUsAt(never)
	k.killWithUs(0, 0)
}

// A tripwire is a pipe that only the guardian holds. Whichever end closes first
// when it dies, the other one signals its owner, a process group. So does a write.
type tripwire [2]int

func (t *tripwire) create() error {
	if err := unix.Pipe2(t[:], unix.O_CLOEXEC); err != nil {
		return os.NewSyscallError("pipe2", err)
	}
	return errors.Join(t.set(unix.F_SETSIG, int(unix.SIGKILL)), t.set(unix.F_SETFL, unix.O_ASYNC))
}

func (t *tripwire) trip() { _, _ = unix.Write(t[1], []byte{0}) }

func (t *tripwire) set(command, value int) error {
	for _, end := range t {
		if _, err := unix.FcntlInt(uintptr(end), command, value); err != nil {
			return os.NewSyscallError("fcntl", err)
		}
	}
	return nil
}

// reserveGroup makes a process group for the job ahead of time, so that the order to kill it can
// be given before there is anything to escape. It lasts until its dead leader is reaped.
func reserveGroup() (leader int, err error) {
	leader, err = syscall.ForkExec(selfPath, []string{guardianName, ""}, &syscall.ProcAttr{Sys: &syscall.SysProcAttr{Setpgid: true}})
	if err != nil {
		return 0, err
	}
	return leader, syscall.Kill(leader, syscall.SIGKILL)
}

// jobAttr has COMMAND itself killed at our death, whatever its group.
func jobAttr() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

// A timer signals this process at a time of package clock.
type timer struct{ id int32 }

func (t *timer) create(sig syscall.Signal) error {
	event := struct { // struct sigevent; a notify of 0 is SIGEV_SIGNAL
		value         uintptr
		signo, notify int32
		_             [52]byte
	}{signo: int32(sig)}
	_, _, errno := unix.RawSyscall(unix.SYS_TIMER_CREATE, unix.CLOCK_BOOTTIME,
		uintptr(unsafe.Pointer(&event)), uintptr(unsafe.Pointer(&t.id)))
	if errno != 0 {
		return os.NewSyscallError("timer_create", errno)
	}
	return nil
}

func (t *timer) set(at clock.Time) {
	var spec unix.ItimerSpec
	if at != never {
		spec.Value = unix.NsecToTimespec(int64(max(at, 1))) // 0 would cancel it
	}
	_, _, _ = unix.RawSyscall6(unix.SYS_TIMER_SETTIME, uintptr(t.id), unix.TIMER_ABSTIME,
		uintptr(unsafe.Pointer(&spec)), 0, 0, 0)
}
