package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/rlock-dev/rlock/internal/redistest"
)

// previousRelease is the commit that a fleet may be running while it upgrades.
const previousRelease = "98148c7"

const (
	exitUnusable = 69
	exitBusy     = 75
	exitLost     = 76
)

// A release is one build of the program.
type release struct {
	name, program string
	mayRefuse     bool // it may exit 69 on what the other has stored
}

func buildReleases(t *testing.T) (previous, present release) {
	const script = `set -e
		mkdir "$1/source"
		git -C .. archive -o "$1/source.tar" "$2"
		tar -x -f "$1/source.tar" -C "$1/source"
		go build -C "$1/source" -o "$1/previous"
		go build -C .. -o "$1/present"`
	dir := t.TempDir()
	build := exec.CommandContext(t.Context(), "sh", "-c", script, "sh", dir, previousRelease)
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("building %s, which a shallow clone lacks, and the present source: %v\n%s", previousRelease, err, out)
	}
	return release{"previous", filepath.Join(dir, "previous"), true}, release{"present", filepath.Join(dir, "present"), false}
}

// A fleet is hosts that share one lock and one directory.
type fleet struct {
	t         *testing.T
	url, lock string
	dir       string
}

// exclusively wraps a job's shell text. A job that finds another one at work leaves the file "overlap".
func exclusively(text string) []string {
	return []string{"--", "sh", "-c", `mkdir inside || touch overlap; trap 'rmdir inside' EXIT; trap 'sleep 0.3; exit 1' TERM; ` + text}
}

func newFleet(t *testing.T) fleet {
	t.Parallel()
	f := fleet{t, redistest.Shared(t).URL(), t.Name() + strconv.FormatInt(time.Now().UnixNano(), 36), t.TempDir()}
	t.Cleanup(func() {
		if f.has("overlap") {
			t.Error("two jobs ran at once")
		}
	})
	return f
}

func (f fleet) has(file string) bool {
	_, err := os.Stat(filepath.Join(f.dir, file))
	return err == nil
}

// A call is one rlock process.
type call struct {
	t     *testing.T
	by    release
	cmd   *exec.Cmd
	log   string // the path of its output
	ended chan struct{}
}

func (f fleet) start(r release, command string, args ...string) *call {
	c := &call{t: f.t, by: r, ended: make(chan struct{})}
	c.cmd = exec.CommandContext(f.t.Context(), r.program, slices.Concat([]string{command, f.lock}, args)...)
	c.cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "RLOCK_CONFIG=" + os.DevNull, "RLOCK_REDIS=" + f.url, "RLOCK_CONNECT_TIMEOUT=30s"}
	log, err := os.CreateTemp(f.dir, "log")
	must(f.t, err)
	defer log.Close()
	c.log, c.cmd.Dir, c.cmd.Stdout, c.cmd.Stderr = log.Name(), f.dir, log, log
	c.cmd.Cancel = func() error { return c.cmd.Process.Signal(syscall.SIGTERM) }
	must(f.t, c.cmd.Start())
	go func() {
		_ = c.cmd.Wait() // exits looks at the code
		close(c.ended)
	}()
	f.t.Cleanup(func() { <-c.ended })
	return c
}

func (c *call) output() string {
	data, err := os.ReadFile(c.log)
	must(c.t, err)
	return string(data)
}

func (c *call) hasEnded() bool {
	select {
	case <-c.ended:
		return true
	default:
		return false
	}
}

// exits waits for the call to end with that code or, where its release may, to refuse. It reports which.
func (c *call) exits(want int) (cooperated bool) {
	c.t.Helper()
	<-c.ended
	code := c.cmd.ProcessState.ExitCode()
	if code != want && (code != exitUnusable || !c.by.mayRefuse) {
		c.t.Errorf("%s rlock %s: exit %d, want %d\n%s", c.by.name, c.cmd.Args[1], code, want, c.output())
	}
	return code == want
}

// hold starts a job that works until finish is called. From then on, not even the previous release may refuse.
func (f fleet) hold(r release) (holder *call, finish func()) {
	r.mayRefuse = false
	holder = f.start(r, "run", exclusively("touch working; until [ -e finish ]; do sleep 0.05; done")...)
	redistest.Eventually(f.t, "the job to start", func() bool { return f.has("working") || holder.hasEnded() })
	return holder, func() { must(f.t, os.WriteFile(filepath.Join(f.dir, "finish"), nil, 0o600)) }
}

// shown returns the first value of a field in what inspect prints, or "".
func (f fleet) shown(r release, field string) string {
	c := f.start(r, "inspect", "--json")
	c.exits(0)
	_, rest, _ := strings.Cut(c.output(), field+`":"`)
	value, _, _ := strings.Cut(rest, `"`)
	return value
}

// awaitRenewal returns once the holder has met whatever others have stored, or has ended.
func (f fleet) awaitRenewal(inspector release, holder *call) {
	before := f.shown(inspector, "renewed")
	redistest.Eventually(f.t, "a renewal", func() bool { return holder.hasEnded() || f.shown(inspector, "renewed") != before })
}

func TestBesideThePreviousRelease(t *testing.T) {
	t.Parallel()
	previous, present := buildReleases(t)
	for _, pair := range [][2]release{{previous, present}, {present, previous}} {
		first, second := pair[0], pair[1]

		t.Run(first.name+" holder is undisturbed by callers", func(t *testing.T) {
			f := newFleet(t)
			holder, finish := f.hold(first)
			f.start(second, "run", exclusively("")...).exits(exitBusy)
			f.start(second, "run", append([]string{"--shared"}, exclusively("")...)...).exits(exitBusy)
			f.start(second, "run", append([]string{"--once-per", "1d"}, exclusively("")...)...).exits(exitBusy)
			f.start(second, "acquire", "--ttl", "1m", "--wait", "200ms").exits(exitBusy)
			f.start(second, "release", "--token", "another").exits(exitLost)
			f.start(second, "history").exits(0)
			f.awaitRenewal(present, holder)
			finish()
			holder.exits(0)
		})

		t.Run(first.name+" holder is followed by a waiter", func(t *testing.T) {
			f := newFleet(t)
			holder, finish := f.hold(first)
			waiter := f.start(second, "run", append([]string{"--wait", "1m"}, exclusively("touch followed")...)...)
			redistest.Eventually(t, "the waiter to queue or refuse", func() bool {
				return waiter.hasEnded() || strings.Contains(waiter.output(), "waiting")
			})
			f.awaitRenewal(present, holder)
			finish()
			holder.exits(0)
			if waiter.exits(0) != f.has("followed") {
				t.Error("the waiter's exit code does not say whether its job ran")
			}
		})

		t.Run(first.name+" holder is forced", func(t *testing.T) {
			f := newFleet(t)
			holder, finish := f.hold(first)
			if f.start(second, "release", "--force").exits(0) {
				f.start(present, "run", exclusively("")...).exits(0)
				holder.exits(exitLost)
				return
			}
			f.awaitRenewal(present, holder)
			finish()
			holder.exits(0)
		})
	}

	t.Run("a mixed crowd keeps count", func(t *testing.T) {
		f := newFleet(t)
		counter := filepath.Join(f.dir, "counter")
		must(t, os.WriteFile(counter, []byte("0"), 0o600))
		increment := append([]string{"--wait", "2m"}, exclusively(`read n <counter; sleep 0.01; echo $((n + 1)) >counter`)...)
		var successes atomic.Int64
		var hosts sync.WaitGroup
		for _, r := range slices.Repeat([]release{previous, present}, 4) {
			hosts.Go(func() {
				for range 8 {
					if f.start(r, "run", increment...).exits(0) {
						successes.Add(1)
					}
				}
			})
		}
		hosts.Wait()
		count, err := os.ReadFile(counter)
		must(t, err)
		if got, want := strings.TrimSpace(string(count)), strconv.FormatInt(successes.Load(), 10); got != want {
			t.Errorf("the counter is %s after %s successful runs", got, want)
		}
	})
}
