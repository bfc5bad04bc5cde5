package lock

import (
	"errors"
	"fmt"
	"time"
)

// The errors of this package match one of these under [errors.Is]. A call that
// its context cut short also matches the context's error.
var (
	// ErrBusy means that someone else holds the lock. See [BusyError].
	ErrBusy = errors.New("lock is busy")
	// ErrNotDue means that this period of [Options.OncePer] has had its run.
	ErrNotDue = errors.New("lock is not due yet")
	// ErrLost means that a lease ended before its holder released it. See [LostError].
	ErrLost = errors.New("lock was lost")
	// ErrNotHeld means that a token, or a holder seen earlier, holds nothing.
	ErrNotHeld = errors.New("lock is not held")
	// ErrInvalid means that the request is wrong, and will be however often it is made.
	ErrInvalid = errors.New("invalid request")
	// ErrClosed means that the [Client] was closed.
	ErrClosed = errors.New("lock client is closed")
	// ErrUnavailable means that Redis is unreachable, refuses us, or is unsafe for locks.
	ErrUnavailable = errors.New("redis is unavailable")
)

// Causes of [ErrUnavailable] that have a remedy of their own.
var (
	// ErrStarting means that the wait ended in the seconds after a restart, when nothing is granted.
	ErrStarting = errorOf(ErrUnavailable, "the server has only just started")
	// ErrEviction means that the server's memory policy may drop locks. See [Config.AllowEviction].
	ErrEviction = errorOf(ErrUnavailable, "the server may evict locks")
	// ErrUnconfirmed means that too few replicas confirmed a write. See [Config.Replicas].
	ErrUnconfirmed = errorOf(ErrUnavailable, "too few replicas confirmed the lock")
)

// BusyError says who stands between a caller and the lock.
type BusyError struct {
	Name string
	Queue
	cause error // why a wait ended
}

// Queue is what a caller is waiting behind.
type Queue struct {
	Holders int           // 0 if another client's key is in the way
	Holder  *Holder       // the oldest one; nil if there is none, or over a hundred
	HeldFor time.Duration // by that one
	Place   int           // in the queue, from 1; 0 if not in it
}

func (e *BusyError) Error() string {
	if e.Holder == nil {
		return fmt.Sprintf("lock %q is busy", e.Name)
	}
	return fmt.Sprintf("lock %q is busy: held by %s", e.Name, e.Holder.Caller)
}

// Is matches [ErrBusy].
func (e *BusyError) Is(target error) bool { return target == ErrBusy }

// Unwrap returns the error of the context that ended the wait, if one did.
func (e *BusyError) Unwrap() error { return e.cause }

// LostError says why a lease ended.
type LostError struct {
	Name string
	By   *Caller // who revoked it, if anyone did
	why  string
}

func (e *LostError) Error() string { return fmt.Sprintf("lock %q was lost: %s", e.Name, e.why) }

// Is matches [ErrLost].
func (e *LostError) Is(target error) bool { return target == ErrLost }

// lostBy explains a reply that took a lease away.
func lostBy(name string, r reply) *LostError {
	lost := &LostError{Name: name, By: parseCaller(r.note)}
	switch {
	case lost.By != nil && lost.By.Reason != "":
		lost.why = fmt.Sprintf("revoked by %s: %q", lost.By, lost.By.Reason)
	case lost.By != nil:
		lost.why = fmt.Sprintf("revoked by %s", lost.By)
	case r.status == statusMissing || r.status == statusLapsed:
		lost.why = "the server no longer has it"
	default:
		lost.why = "its key was deleted or overwritten"
	}
	return lost
}

// kindError has a kind for programs, and a message for people that does not repeat the kind.
type kindError struct {
	error
	kind error
}

func errorOf(kind error, format string, args ...any) error {
	return kindError{fmt.Errorf(format, args...), kind}
}

func (e kindError) Unwrap() []error { return []error{e.error, e.kind} }
