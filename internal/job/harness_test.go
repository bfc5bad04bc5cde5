package job

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestMain(m *testing.M) {
	playRole()
	must(flag.Set("test.parallel", "6")) // these tests mostly wait
	m.Run()
}

const (
	shortTTL = 2 * time.Second
	giveUp   = 20 * time.Second
)

// A trial is one wrapper and its job, in a directory of their own.
type trial struct {
	*testing.T
	dir string
	cmd *exec.Cmd
}

// prepare sets up a wrapper with no terminal. In the job, $SELF is the test binary.
func prepare(t *testing.T, o options, args ...string) *trial {
	t.Helper()
	self, err := os.Executable()
	must(err)
	r := &trial{T: t, dir: t.TempDir(), cmd: exec.Command(self, append([]string{"wrap", o.encode()}, args...)...)}
	r.cmd.Dir = r.dir
	r.cmd.Env = append(os.Environ(), "SELF="+self, "GORACE=atexit_sleep_ms=0")
	r.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	t.Cleanup(func() {
		if r.cmd.Process != nil && r.cmd.ProcessState == nil {
			_ = r.cmd.Process.Kill()
			_ = r.cmd.Wait()
		}
		for _, name := range liveWorkers(r.dir) {
			r.touch(name + ".stop")
		}
		r.awaitNoWorkers()
	})
	return r
}

func (o options) encode() string {
	o.TTL = cmp.Or(o.TTL, time.Minute)
	o.Grace = cmp.Or(o.Grace, 300*time.Millisecond)
	encoded, err := json.Marshal(o)
	must(err)
	return string(encoded)
}

// begin starts a script and waits for the workers named.
func begin(t *testing.T, o options, script string, workers ...string) *trial {
	t.Helper()
	return prepare(t, o, "sh", "-c", script).start(workers...)
}

func (r *trial) start(workers ...string) *trial {
	r.Helper()
	must(r.cmd.Start())
	r.awaitWorkers(workers...)
	return r
}

// under has a shell run setup and then exec the wrapper.
func (r *trial) under(setup string) *trial {
	r.cmd.Path = "/bin/sh"
	r.cmd.Args = append([]string{"sh", "-c", setup + "\n" + `exec "$@"`, "sh"}, r.cmd.Args...)
	return r
}

func (r *trial) output() (text string, code int) {
	out, _ := r.cmd.CombinedOutput()
	return string(out), r.cmd.ProcessState.ExitCode()
}

func (r *trial) path(file string) string { return filepath.Join(r.dir, file) }
func (r *trial) touch(file string)       { note(r.path(file), "") }

func (r *trial) lines(file string) []string {
	text, _ := os.ReadFile(r.path(file))
	lines := strings.Split(string(text), "\n")
	return lines[:len(lines)-1]
}

func (r *trial) await(what string, done func() bool) {
	r.Helper()
	for start := time.Now(); !done(); time.Sleep(tick) {
		if time.Since(start) > giveUp {
			r.Fatalf("gave up waiting for %s", what)
		}
	}
}

// awaitLines waits until file has n lines, and returns all that it has.
func (r *trial) awaitLines(file string, n int) []string {
	r.Helper()
	r.await(fmt.Sprintf("line %d of %s", n, file), func() bool { return len(r.lines(file)) >= n })
	return r.lines(file)
}

// awaitMore waits until file has grown by n lines.
func (r *trial) awaitMore(file string, n int) {
	r.Helper()
	r.awaitLines(file, len(r.lines(file))+n)
}

func (r *trial) awaitWorkers(names ...string) {
	r.Helper()
	for _, name := range names {
		r.awaitLines(name+".ticks", 1)
	}
}

func (r *trial) awaitNoWorkers() {
	r.Helper()
	r.await("the workers to end", func() bool { return len(liveWorkers(r.dir)) == 0 })
}

func (r *trial) pids() (wrapper, guardian int) {
	r.Helper()
	_, err := fmt.Sscan(r.awaitLines("pids", 1)[0], &wrapper, &guardian)
	must(err)
	return wrapper, guardian
}

func send(sig syscall.Signal, pids ...int) {
	for _, pid := range pids {
		must(syscall.Kill(pid, sig))
	}
}

// expect waits for Run to return, and checks its result and who was still alive.
func (r *trial) expect(want Result, alive ...string) {
	r.Helper()
	var got outcome
	must(json.Unmarshal([]byte(r.awaitLines("outcome", 1)[0]), &got))
	if got.Result != want || !slices.Equal(got.Alive, alive) {
		r.Fatalf("got %#v with %q alive, want %#v with %q alive", got.Result, got.Alive, want, alive)
	}
}

func (r *trial) expectLines(file string, want ...string) {
	r.Helper()
	if got := r.awaitLines(file, len(want)); !slices.Equal(got, want) {
		r.Fatalf("%s has %q, want %q", file, got, want)
	}
}

// expectGoneInTime checks that the workers die, and did no work past the deadline.
func (r *trial) expectGoneInTime(workers ...string) {
	r.Helper()
	r.awaitNoWorkers()
	for _, name := range workers {
		if late := r.lastTime(name+".ticks") - r.lastTime("deadlines"); late >= 0 {
			r.Fatalf("worker %s ran until %v past the deadline", name, late)
		}
	}
}

// expectMatch waits for the first line of file, which must match pattern as a whole.
func (r *trial) expectMatch(file, pattern string) {
	r.Helper()
	if got := r.awaitLines(file, 1)[0]; !regexp.MustCompile("^" + pattern + "$").MatchString(got) {
		r.Fatalf("%s has %q, want %s", file, got, pattern)
	}
}

func (r *trial) lastTime(file string) time.Duration {
	lines := r.lines(file)
	n, err := strconv.ParseInt(lines[len(lines)-1], 10, 64)
	must(err)
	return time.Duration(n)
}

// endedBy is the result of a job that sig ended.
func endedBy(sig syscall.Signal) Result { return Result{Code: 128 + int(sig), Signal: sig} }

func lost(r Result) Result {
	r.Lost = true
	return r
}

func needsLinux(t *testing.T) {
	t.Helper()
	if !subreaper {
		t.Skip("not promised on the portable path")
	}
}
