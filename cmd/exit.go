package cmd

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/rlock-dev/rlock/internal/job"
	"github.com/rlock-dev/rlock/pkg/lock"
)

// Scripts rely on these. "rlock help exit-codes" describes them.
const (
	exitNo            = 1
	exitUsage         = 64
	exitUnavailable   = 69
	exitFault         = 70
	exitBusy          = 75
	exitNotOurs       = 76
	exitTimedOut      = 124
	exitCannotExecute = 126
	exitNotFound      = 127
	exitSignal        = 128 // plus the signal's number
)

var (
	errUsage    = errors.New("bad usage or configuration")
	errTimedOut = errors.New("the job timed out")
)

// exitCode is the one map from errors to exit codes.
func exitCode(err error) int {
	switch {
	case errors.Is(err, lock.ErrLost), errors.Is(err, lock.ErrNotHeld):
		return exitNotOurs
	case errors.Is(err, errUsage), errors.Is(err, lock.ErrInvalid):
		return exitUsage
	case errors.Is(err, lock.ErrUnavailable):
		return exitUnavailable
	case errors.Is(err, lock.ErrBusy):
		return exitBusy
	case errors.Is(err, errTimedOut):
		return exitTimedOut
	case errors.Is(err, job.ErrCannotExecute):
		return exitCannotExecute
	case errors.Is(err, job.ErrNotFound):
		return exitNotFound
	}
	return exitFault
}

// exit ends a command with a code that the job or the user chose, or that is itself the answer.
type exit struct {
	code   int
	signal syscall.Signal
	reason error // printed if there is one
}

func (e exit) Error() string { return fmt.Sprintf("exit code %d", e.code) }

// problem is an error as the user sees it: one line, and what to do about it.
type problem struct {
	kind    error // decides the exit code
	message string
	hints   []string
}

func (p *problem) Error() string { return p.message }
func (p *problem) Unwrap() error { return p.kind }

func problemf(kind error, format string, args ...any) *problem {
	return &problem{kind: kind, message: fmt.Sprintf(format, args...)}
}

func usagef(format string, args ...any) *problem { return problemf(errUsage, format, args...) }

func (p *problem) hint(format string, args ...any) *problem {
	p.hints = append(p.hints, fmt.Sprintf(format, args...))
	return p
}

// conclude prints what a command returned, and says how the program ends.
func (c *console) conclude(err error) (code int, sig syscall.Signal) {
	if err == nil {
		return 0, 0
	}
	end := exit{code: exitCode(err), reason: err}
	errors.As(err, &end)
	if end.reason != nil {
		c.complain(end.reason)
	}
	return end.code, end.signal
}
