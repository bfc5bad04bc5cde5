//go:build !portable

package job

import (
	"errors"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

func TestCheckMachine(t *testing.T) {
	t.Parallel()
	// A filter on this thread alone plays a kernel that refuses prctl. The thread ends with the test.
	runtime.LockOSThread()
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_PRCTL, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EINVAL)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	must(unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program))); errno != 0 {
		t.Fatal(errno)
	}
	if m := CheckMachine(); m.Processes != nil || m.Portable || m.Subreaper == nil {
		t.Errorf("got %+v", m)
	}
	if out, _ := prepare(t, options{}, "true").output(); !strings.Contains(out, "this kernel has no subreaper") {
		t.Errorf("the wrapper said %q", out)
	}
}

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
