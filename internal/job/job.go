// Package job runs a command under a lease, and sees that the command and
// everything it started are gone before the lease ends.
//
// Two processes share the work, so that either may be killed or frozen:
//
//	wrapper        holds the lease and reports each new deadline (wrapper.go)
//	└─ guardian    this program again; stops the job in time (guardian.go)
//	   └─ COMMAND  and the processes under it (tree.go)
//
// On Linux the kernel stands in when both fail (kernel_linux.go). The build tag
// "portable" selects, on Linux too, what other systems get.
//
// A keeper (keeper.go) does the guardian's work for processes that rlock did not start.
package job

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"
)

// The reasons for which a command does not start.
var (
	ErrNotFound      = errors.New("command not found")
	ErrCannotExecute = errors.New("cannot execute")
	// ErrBadInterpreter comes with one of the others, if the fault is with a script's #! line.
	ErrBadInterpreter = errors.New("bad interpreter")
)

// Lease is the time that a job may use.
type Lease interface {
	// TimeLeft is the time until someone else may get the lock: 0 if it is gone.
	TimeLeft() time.Duration
	// Renewed receives after each renewal, which may also have shortened TimeLeft.
	Renewed() <-chan struct{}
	// Context ends when the lease is lost or revoked.
	Context() context.Context
}

// Spec describes a job.
type Spec struct {
	Args, Env    []string // passed on byte for byte; the PATH in Env finds Args[0]
	Lease        Lease
	Grace        time.Duration    // from SIGTERM to SIGKILL, if the lease lasts that long
	Timeout      time.Duration    // covers background workers; 0 for none
	LeaveRunning bool             // the job is over when COMMAND exits
	OnStop       string           // shell text, run once when we stop the job or pass on a signal that asks it to end
	Signals      <-chan os.Signal // from Notify
	Notice       func(string)     // tells the user why the job is not over yet
}

// Result says how a job ended.
type Result struct {
	Code      int            // COMMAND's exit code, or 128+n after signal n
	Signal    syscall.Signal // the signal that ended the job, if one did
	Lost      bool           // the lease or the guardian gave out before the job was over
	Unstarted bool           // it was Lost before COMMAND could start
	TimedOut  bool           // Spec.Timeout stopped the job
}

func (r *Result) endBy(sig syscall.Signal) {
	r.Code, r.Signal = 128+int(sig), sig
}
