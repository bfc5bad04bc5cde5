package job

import (
	"os"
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
		strings.Contains(string(args)+string(env), "my cleanup") {
		t.Errorf("the guardian shows %q, or has the cleanup in its environment", args)
	}
	r.touch("secret.stop")
	r.expect(Result{})
}
