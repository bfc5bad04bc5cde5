//go:build !portable

package job

import (
	"errors"
	"os/exec"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

func TestKillNowStandsInForOurDeath(t *testing.T) {
	t.Parallel()
	var k kernel
	must(errors.Join(k.kill.create(unix.SIGKILL), k.reserved.create(), k.commands.create()))
	sleeper := func(ownGroup bool) *exec.Cmd {
		cmd := exec.Command("sleep", "20")
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: ownGroup}
		must(cmd.Start())
		return cmd
	}
	inReserved, inCommands, command := sleeper(true), sleeper(true), sleeper(false)
	k.killWithUs(inReserved.Process.Pid, inCommands.Process.Pid)
	k.killUsAt(after(time.Hour))

	k.killNow(command.Process.Pid)
	for i, cmd := range []*exec.Cmd{inReserved, inCommands, command} {
		if cmd.Wait() == nil {
			t.Errorf("process %d was not killed", i)
		}
	}
	var left unix.ItimerSpec
	if _, _, errno := unix.Syscall(unix.SYS_TIMER_GETTIME, uintptr(k.kill.id), uintptr(unsafe.Pointer(&left)), 0); errno != 0 || left.Value.Nano() != 0 {
		t.Errorf("our death is still due in %v (%v)", time.Duration(left.Value.Nano()), errno)
	}
}
