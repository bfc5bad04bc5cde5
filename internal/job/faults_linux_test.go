package job

import (
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// A debugger's stop is one that SIGCONT does not lift, so only SIGKILL is left.
func TestGuardianCannotBeThawed(t *testing.T) {
	t.Parallel()
	needsLinux(t)
	r := begin(t, options{TTL: shortTTL}, `"$SELF" work a; true`, "a")
	wrapper, guardian := r.pids()
	send(syscall.SIGSTOP, wrapper)

	runtime.LockOSThread() // the tracer is this thread, which ends with the test
	for traced, more := map[int]bool{}, true; more; {
		more = false
		for _, thread := range threadsOf(guardian) {
			if !traced[thread] {
				must(unix.PtraceSeize(thread))
				must(unix.PtraceInterrupt(thread))
				traced[thread], more = true, true
			}
		}
	}
	r.expectGoneInTime("a")
}

func threadsOf(pid int) (threads []int) {
	entries, err := os.ReadDir("/proc/" + strconv.Itoa(pid) + "/task")
	must(err)
	for _, entry := range entries {
		thread, err := strconv.Atoi(entry.Name())
		must(err)
		threads = append(threads, thread)
	}
	return threads
}

// beginUnkillable starts a job that becomes a user whom the wrapper may not signal.
func beginUnkillable(t *testing.T) *trial {
	t.Helper()
	needsLinux(t)
	if os.Getuid() != 0 {
		t.Skip("only root can start processes as two other users")
	}
	r := prepare(t, options{TTL: shortTTL}, "/proc/self/exe", "work-as-another-user", "a")
	must(os.Chmod(filepath.Dir(r.dir), 0o755))
	must(os.Chmod(r.dir, 0o777))
	r.cmd.Path = "/proc/self/exe"
	r.cmd.SysProcAttr.Credential = &syscall.Credential{Uid: otherUser + 1, Gid: otherUser + 1}
	r.cmd.SysProcAttr.AmbientCaps = []uintptr{unix.CAP_SETUID}
	return r.start("a")
}

func TestSurvivorHoldsTheLockUntilTheLeaseEnds(t *testing.T) {
	t.Parallel()
	r := beginUnkillable(t)
	r.touch("revoked")
	if notice := r.awaitLines("notices", 1)[0]; !strings.HasPrefix(notice, "cannot kill pid ") {
		t.Errorf("the notice is %q", notice)
	}
	r.awaitMore("deadlines", 3)
	r.expectLines("outcome")
	r.touch("gone")
	want := lost(endedBy(syscall.SIGKILL))
	want.Survivors = true
	r.expect(want, "a")
}

func TestSurvivorPreventsTheWill(t *testing.T) {
	t.Parallel()
	r := beginUnkillable(t)
	_, guardian := r.pids()
	send(syscall.SIGKILL, r.cmd.Process.Pid)
	r.await("the guardian to give up", func() bool { return !exists("/proc/" + strconv.Itoa(guardian) + "/exe") })
	r.expectLines("released")
}

func TestBinaryDeletedBeforeStart(t *testing.T) {
	t.Parallel()
	needsLinux(t)
	r := prepare(t, options{}, "echo", "ran").under(`cp "$1" copy; exec 7<copy; rm copy; shift; set -- /dev/fd/7 "$@"`)
	if out, code := r.output(); out != "ran\n" || code != 0 {
		t.Errorf("got %q, exit code %d", out, code)
	}
}

func TestGuardianInPS(t *testing.T) {
	t.Parallel()
	r := begin(t, options{}, `"$SELF" work secret`, "secret")
	_, guardian := r.pids()
	proc := "/proc/" + strconv.Itoa(guardian)
	args, err := os.ReadFile(proc + "/cmdline")
	must(err)
	env, err := os.ReadFile(proc + "/environ")
	must(err)
	if !strings.HasPrefix(string(args), "rlock-guardian\x00") || strings.Contains(string(args), "secret") ||
		strings.Contains(string(args)+string(env), "my will") {
		t.Errorf("the guardian shows %q, or has the will in its environment", args)
	}
	r.touch("secret.stop")
	r.expect(Result{})
}
