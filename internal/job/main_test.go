package job

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rlock-dev/rlock/internal/clock"
)

// The test binary plays the wrapper, the guardian, the keeper and parts of the job. They
// talk to the test through files in their working directory.
func playRole() {
	SetCover(func(cleanup []byte, pids []int) func() {
		note("cover-times", fmt.Sprint(clock.Now()))
		note("covers", fmt.Sprintf("%s, for %d", cleanup, len(pids)))
		return func() { note("covers", fmt.Sprintf("stopped, %d alive", len(liveWorkers(".")))) }
	})
	if IsGuardian() {
		os.Exit(Guard(func(cleanup []byte, _ bool) {
			note("released", fmt.Sprintf("%s, %d alive", cleanup, len(liveWorkers("."))))
		}))
	}
	if IsKeeper() {
		os.Exit(Keep(playKeeper))
	}
	if len(os.Args) < 3 {
		return
	}
	switch os.Args[1] {
	case "wrap":
		playWrapper(os.Args[2], os.Args[3:])
	case "acquire":
		playAcquire(os.Args[2], os.Args[3])
	case "outlive":
		playOrphan(os.Args[2])
	case "work":
		playWorker(os.Args[2])
	case "work-as-another-user":
		must(syscall.Setuid(otherUser))
		playWorker(os.Args[2])
	}
}

const otherUser = 65533

// options say how the wrapper runs its job.
type options struct {
	TTL, Grace, Timeout time.Duration
	LeaveRunning        bool
	OnStop              string
	Queued              bool // wait for the file "granted" between Start and Run
	Unreleased          bool // wait for the file "may-close" between Run and Close
}

func playWrapper(encoded string, args []string) {
	var o options
	must(json.Unmarshal([]byte(encoded), &o))
	signals := Notify()
	g, err := Start()
	must(err)
	g.SetCleanup([]byte("my cleanup"))
	note("pids", fmt.Sprint(os.Getpid(), g.pid))
	for o.Queued && !exists("granted") {
		time.Sleep(tick)
	}
	result, err := g.Run(Spec{
		Args: args, Env: os.Environ(), Lease: newFakeLease(o.TTL), Signals: signals,
		Grace: o.Grace, Timeout: o.Timeout, LeaveRunning: o.LeaveRunning, OnStop: o.OnStop,
		Notice: func(text string) {
			fmt.Fprintln(os.Stderr, text)
			note("notices", text)
		},
	})
	switch {
	case errors.Is(err, ErrNotFound):
		result.Code = 127
	case errors.Is(err, ErrCannotExecute):
		result.Code = 126
	default:
		must(err)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	report, err := json.Marshal(outcome{result, liveWorkers(".")})
	must(err)
	note("outcome", string(report))
	for o.Unreleased && !exists("may-close") {
		time.Sleep(tick)
	}
	g.Close()
	Exit(result.Code, result.Signal)
}

// An outcome is what the wrapper saw at the moment it would have released.
type outcome struct {
	Result
	Alive []string
}

// A fakeLease renews itself until a file tells it otherwise: "silent" stops the
// renewals, "revoked" ends the context, and "gone" also leaves no time. "let-go" is the
// owner's release. "shortened" holds a duration, to which the next and last renewal cuts the lease.
type fakeLease struct {
	end     atomic.Int64
	renewed chan struct{}
	ctx     context.Context
}

var errLost = errors.New("lost")

func newFakeLease(ttl time.Duration) *fakeLease {
	ctx, cancel := context.WithCancelCause(context.Background())
	l := &fakeLease{renewed: make(chan struct{}, 1), ctx: ctx}
	renew := func() {
		l.end.Store(int64(clock.Now().Add(ttl)))
		note("deadlines", fmt.Sprint(l.end.Load()))
	}
	renew()
	go func() {
		for range time.Tick(100 * time.Millisecond) {
			if exists("revoked") {
				cancel(errLost)
			}
			if exists("let-go") {
				l.end.Store(0)
				cancel(fmt.Errorf("released: %w", context.Canceled))
			}
			text, _ := os.ReadFile("shortened")
			if left, err := time.ParseDuration(strings.TrimSpace(string(text))); err == nil {
				ttl = left
				renew()
				l.renewed <- struct{}{}
				return
			}
			if exists("gone") {
				l.end.Store(0)
				cancel(errLost)
			} else if !exists("silent") && l.TimeLeft() > 0 {
				renew()
				l.renewed <- struct{}{}
			}
		}
	}()
	return l
}

func (l *fakeLease) TimeLeft() time.Duration  { return max(0, clock.Until(clock.Time(l.end.Load()))) }
func (l *fakeLease) Renewed() <-chan struct{} { return l.renewed }
func (l *fakeLease) Context() context.Context { return l.ctx }

// playWorker logs the time in NAME.ticks and its signals, none of which ends it,
// in NAME.signals. It holds a lock on NAME.alive, and exits once the file
// NAME.stop appears or the test's directory goes.
func playWorker(name string) {
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT,
		syscall.SIGUSR1, syscall.SIGUSR2)
	alive, err := unix.Open(name+".alive", unix.O_CREAT|unix.O_RDWR, 0o644)
	must(err)
	must(unix.Flock(alive, unix.LOCK_EX))
	for exists(name+".alive") && !exists(name+".stop") {
		note(name+".ticks", fmt.Sprint(clock.Now()))
		select {
		case sig := <-signals:
			note(name+".signals", unix.SignalName(sig.(syscall.Signal)))
		case <-time.After(tick):
		}
	}
	os.Exit(0)
}

func liveWorkers(dir string) (names []string) {
	files, _ := filepath.Glob(filepath.Join(dir, "*.alive"))
	for _, file := range files {
		f, err := os.Open(file)
		must(err)
		if unix.Flock(int(f.Fd()), unix.LOCK_SH|unix.LOCK_NB) != nil {
			name := filepath.Base(file)
			names = append(names, name[:len(name)-len(".alive")])
		}
		f.Close()
	}
	return names
}

const tick = 10 * time.Millisecond

func note(file, line string) {
	f, err := os.OpenFile(file, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o644)
	must(err)
	defer f.Close()
	_, err = fmt.Fprintln(f, line)
	must(err)
}

func exists(file string) bool {
	_, err := os.Stat(file)
	return err == nil
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
