package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/rlock-dev/rlock/internal/redistest"
)

// A link is the way from clients to their server.
type link string

const (
	loopback link = "loopback"
	distant  link = "1 ms"
)

var links = []link{loopback, distant}

// id completes the id of a benchmark that runs over this link.
func (k link) id(name string) string { return name + "/" + strings.ReplaceAll(string(k), " ", "") }

// A lab has the servers and programs, each made when it is first needed.
// Any failure ends the run: a table with a hole in it would mislead.
type lab struct {
	redistest.Standalone
	trial redistest.Standalone // closed after each trial

	ctx      context.Context
	dir      string
	names    int
	versions []string
	programs map[string]string // by package
	proxies  map[string]string // by target

	redis        func() *redistest.Server
	etcd, consul func() (addr string)
}

func newLab(ctx context.Context) *lab {
	l := &lab{ctx: ctx, programs: map[string]string{}, proxies: map[string]string{}}
	l.dir = l.TempDir()
	l.Cleanup(l.trial.Close)
	l.redis = sync.OnceValue(func() *redistest.Server {
		s := redistest.Start(l)
		s.WaitSettled()
		return s
	})
	l.etcd, l.consul = sync.OnceValue(l.startEtcd), sync.OnceValue(l.startConsul)
	return l
}

func (l *lab) must(err error) {
	if err != nil {
		l.Fatalf("%v", err)
	}
}

// name returns a lock's name that is new to this run.
func (l *lab) name() string {
	l.names++
	return fmt.Sprint("bench-", l.names)
}

// build compiles a package as a release would, and returns the program's path.
func (l *lab) build(pkg string) string {
	if l.programs[pkg] == "" {
		dir, err := filepath.Abs(pkg)
		l.must(err)
		path := filepath.Join(l.TempDir(), filepath.Base(dir))
		build := exec.CommandContext(l.ctx, "go", "build", "-C", dir, "-trimpath", "-ldflags=-s -w", "-o", path)
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
		if out, err := build.CombinedOutput(); err != nil {
			l.Fatalf("building %s (run this from the bench directory): %v\n%s", pkg, err, out)
		}
		// Copied, as the peers were installed: the page cache serves what a linker has just written more slowly.
		program, err := os.ReadFile(path)
		l.must(errors.Join(err, os.Remove(path), os.WriteFile(path, program, 0o700)))
		l.programs[pkg] = path
	}
	return l.programs[pkg]
}

// command inherits no settings from the environment, and does not outlive the run.
func (l *lab) command(words ...string) *exec.Cmd {
	cmd := exec.CommandContext(l.ctx, words[0], words[1:]...)
	cmd.Dir, cmd.Stderr = l.dir, os.Stderr
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + l.dir, "RLOCK_LOCAL_DIR=" + filepath.Join(l.dir, "local"),
		"ETCDCTL_API=3", "CHECKPOINT_DISABLE=1",
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

// background runs cmd until scope is closed.
func (l *lab) background(scope redistest.T, cmd *exec.Cmd) {
	l.must(cmd.Start())
	scope.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		defer time.AfterFunc(3*time.Second, func() { _ = cmd.Process.Kill() }).Stop() // consul can hang as it leaves
		_ = cmd.Wait()
	})
}

// via returns where to find the server at addr over a link.
func (l *lab) via(k link, addr string) string {
	if k == loopback {
		return addr
	}
	if l.proxies[addr] == "" {
		proxy := l.command(l.build("delay"), addr)
		stdout, err := proxy.StdoutPipe()
		l.must(err)
		l.background(l, proxy)
		var near string
		_, err = fmt.Fscanln(stdout, &near)
		l.must(err)
		l.proxies[addr] = near
	}
	return l.proxies[addr]
}
