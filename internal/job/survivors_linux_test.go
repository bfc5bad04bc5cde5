package job

import (
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rlock-dev/rlock/internal/clock"
)

// unprivileged has the trial run by a user who may become otherUser, but not signal them.
// That user cannot reach the test binary by its path, so it gets a link in its directory.
func (r *trial) unprivileged() *trial {
	r.Helper()
	if os.Getuid() != 0 {
		r.Skip("only root can start processes as two other users")
	}
	must(os.Chmod(filepath.Dir(r.dir), 0o755))
	must(os.Chmod(r.dir, 0o777))
	self, err := os.Executable()
	must(err)
	must(os.Link(self, r.path("job.test")))
	if r.cmd.Path == self {
		r.cmd.Path = r.path("job.test")
	}
	r.cmd.Env = append(r.cmd.Env, "SELF="+r.path("job.test"))
	r.cmd.SysProcAttr.Credential = &syscall.Credential{Uid: otherUser + 1, Gid: otherUser + 1}
	r.cmd.SysProcAttr.AmbientCaps = []uintptr{unix.CAP_SETUID}
	return r
}

const unkillable = `"$SELF" work-as-another-user a; true`

func beginUnkillable(t *testing.T) *trial {
	t.Helper()
	r := prepare(t, options{TTL: shortTTL, Grace: time.Millisecond}, "sh", "-c", unkillable).unprivileged().start("a")
	r.awaitMore("deadlines", 1)
	return r
}

// expectCovered checks that the cover begins in time, outlasts the lease, and ends with the survivor.
func (r *trial) expectCovered(cleanup string) {
	r.Helper()
	r.expectLines("covers", cleanup+", for 1")
	r.touch("silent")
	if late := r.lastTime("cover-times") - r.lastTime("deadlines"); late >= 0 {
		r.Fatalf("the cover began %v past the deadline", late)
	}
	r.await("the lease to be long over", func() bool { return clock.Since(clock.Time(r.lastTime("deadlines"))) > noticeDelay })
	r.expectLines("outcome")
	r.expectLines("released")
	r.touch("a.stop")
	r.expectLines("covers", cleanup+", for 1", "stopped, 0 alive")
}

func TestSurvivorIsCovered(t *testing.T) {
	t.Parallel()
	const notice = `cannot kill pid \d+ \(job.test\); the lock stays held until it ends`
	t.Run("revoked", func(t *testing.T) {
		t.Parallel()
		r := beginUnkillable(t)
		r.touch("revoked")
		r.expectCovered("my cleanup")
		r.expectMatch("notices", notice)
		r.expect(lost(endedBy(syscall.SIGTERM)))
	})
	t.Run("wrapper frozen", func(t *testing.T) {
		t.Parallel()
		r := beginUnkillable(t)
		send(syscall.SIGSTOP, r.cmd.Process.Pid)
		r.expectCovered("my cleanup")
		send(syscall.SIGCONT, r.cmd.Process.Pid)
		r.expectMatch("outcome", `.*"Lost":true.*`)
	})
	t.Run("wrapper killed", func(t *testing.T) {
		t.Parallel()
		r := beginUnkillable(t)
		send(syscall.SIGKILL, r.cmd.Process.Pid)
		r.expectCovered("my cleanup")
		r.expectLines("released", "my cleanup, 0 alive")
	})
	t.Run("guardian killed", func(t *testing.T) {
		t.Parallel()
		r := beginUnkillable(t)
		_, guardian := r.pids()
		send(syscall.SIGKILL, guardian)
		r.expectCovered("my cleanup")
		r.expectMatch("notices", notice)
		r.expect(lost(endedBy(syscall.SIGKILL)))
	})
	t.Run("by a keeper", func(t *testing.T) {
		t.Parallel()
		o := options{TTL: shortTTL, Grace: time.Millisecond}
		r := prepareScript(t, o, unkillable).unprivileged().start("a")
		r.awaitKeepersLook()
		r.touch("revoked")
		r.expectCovered(o.encode())
		r.expectEnding(Lost)
	})
}

func TestKeeperRefusesAnotherUsersProcess(t *testing.T) {
	t.Parallel()
	r := prepareScript(t, options{}, "")
	r.cmd.Args[2] = `"$SELF" acquire {} $PPID`
	if out, code := r.unprivileged().output(); code != 1 || !strings.Contains(out, "may not be signalled by this user") {
		t.Errorf("got %q, exit code %d", out, code)
	}
}

// A process that a debugger holds at its exit takes SIGKILL without an error and yet
// stays, like one that is stuck in the kernel.
func TestStuckProcessIsCovered(t *testing.T) {
	t.Parallel()
	r := begin(t, options{Grace: time.Millisecond}, `echo $$ >stuck; exec sleep 100`)
	pid, err := strconv.Atoi(r.awaitLines("stuck", 1)[0])
	must(err)
	r.awaitMore("deadlines", 1)
	runtime.LockOSThread() // the tracer is this thread, which ends with the test
	must(unix.PtraceAttach(pid))
	wait(pid)
	must(unix.PtraceSetOptions(pid, unix.PTRACE_O_TRACEEXIT))
	r.touch("gone")
	r.expectLines("covers", "my cleanup, for 1")
	r.expectMatch("notices", `cannot kill pid \d+ \(sleep\); .*`)
	r.expectLines("outcome")
	must(unix.PtraceDetach(pid))
	r.expect(lost(endedBy(syscall.SIGKILL)))
	r.expectLines("covers", "my cleanup, for 1", "stopped, 0 alive")
}
