package cmd

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/rlock-dev/rlock/internal/job"
	"github.com/rlock-dev/rlock/internal/ui"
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

var errTimedOut = errors.New("the job timed out")

// exitCode is the one map from errors to exit codes.
func exitCode(err error) int {
	switch {
	case errors.Is(err, lock.ErrLost), errors.Is(err, lock.ErrNotHeld):
		return exitNotOurs
	case errors.Is(err, ui.ErrUsage), errors.Is(err, lock.ErrInvalid):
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

// conclude prints what a command returned, and says how the program ends.
func (a *app) conclude(err error) (code int, sig syscall.Signal) {
	if err == nil {
		return 0, 0
	}
	end := exit{code: exitCode(err), reason: err}
	errors.As(err, &end)
	if end.reason != nil {
		a.Complain(end.reason)
	}
	return end.code, end.signal
}
