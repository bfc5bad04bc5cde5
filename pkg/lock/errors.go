package lock

import (
	"errors"
	"fmt"
	"time"

	"github.com/rlock-dev/rlock/internal/fault"
	"github.com/rlock-dev/rlock/internal/protocol"
)

// The errors of this package match one of these under [errors.Is]. A call that
// its context cut short also matches the context's error.
var (
	// ErrBusy means that someone else holds the lock. See [BusyError].
	ErrBusy = errors.New("lock is busy")
	// ErrNotDue means that the caller's [Turn] is taken. See [NotDueError].
	ErrNotDue = errors.New("lock is not due yet")
	// ErrLost means that a lease ended before its holder released it. See [LostError].
	ErrLost = errors.New("lock was lost")
	// ErrNotHeld means that a token, or a holder seen earlier, holds nothing.
	ErrNotHeld = errors.New("lock is not held")
	// ErrInvalid means that the request is wrong, and will be however often it is made.
	ErrInvalid = fault.ErrInvalid
	// ErrClosed means that the [Client] was closed.
	ErrClosed = fault.ErrClosed
	// ErrUnavailable means that Redis is unreachable, refuses us, or is unsafe for locks.
	ErrUnavailable = fault.ErrUnavailable
)

// Causes of those that have a remedy of their own.
var (
	// ErrLapsed is an [ErrNotHeld] for a token that held this lock once, as its history shows.
	ErrLapsed = fault.Errorf(ErrNotHeld, "lock is no longer held")
	// ErrNotALock is an [ErrInvalid] for a name whose key is an application's data.
	ErrNotALock = fault.Errorf(ErrInvalid, "key is not a lock")
	// ErrStarting is an [ErrUnavailable] for a wait that ended while a server that is new, or has lost its data, granted nothing.
	ErrStarting = fault.ErrStarting
	// ErrEviction is an [ErrUnavailable] for a memory policy that may drop locks. See [Config.AllowEviction].
	ErrEviction = fault.ErrEviction
	// ErrUnconfirmed is an [ErrUnavailable] for a write that too few replicas confirmed. See [Config.Replicas].
	ErrUnconfirmed = fault.ErrUnconfirmed
	// ErrClockSkew is an [ErrUnavailable] for a caller whose clock is too far off to name a [Turn].
	ErrClockSkew = fault.ErrClockSkew
)

func invalid(format string, args ...any) error { return fault.Errorf(ErrInvalid, format, args...) }

// BusyError says who stands between a caller and the lock.
type BusyError struct {
	Name string
	Queue
	// DismissedBy took the caller out of the queue, by releasing its token or, if Superseded, by asking later.
	DismissedBy *Caller
	Superseded  bool

	cause error // why a wait ended
}

// Queue is what a caller is waiting behind.
type Queue struct {
	Name    string        // of the lock, which may be one of [Options.Also]
	Holders int           // 0 if another client's key is in the way
	Holder  *Holder       // the oldest one; nil if there is none, or over a hundred
	HeldFor time.Duration // by that one
	Place   int           // in the queue, from 1; 0 if not in it
}

func queueOf(name string, r *protocol.Reply) Queue {
	q := Queue{Name: name, Holders: r.Holders, Place: r.Place}
	if e := r.Oldest(); e != nil {
		q.Holder, q.HeldFor = new(holderOf(e)), millis(r.Now-e.Since)
	}
	return q
}

func (e *BusyError) Error() string {
	switch {
	case e.Superseded:
		return fmt.Sprintf("the wait for lock %q was superseded by %s", e.Name, e.DismissedBy)
	case e.DismissedBy != nil:
		return fmt.Sprintf("the wait for lock %q was ended by %s", e.Name, e.DismissedBy)
	case e.Holder == nil:
		return fmt.Sprintf("lock %q is busy", e.Name)
	}
	return fmt.Sprintf("lock %q is busy: held by %s", e.Name, e.Holder.Caller)
}

// Is matches [ErrBusy].
func (e *BusyError) Is(target error) bool { return target == ErrBusy }

// Unwrap returns the error of the context that ended the wait, if one did.
func (e *BusyError) Unwrap() error { return e.cause }

// NotDueError says who has taken a caller's turn.
type NotDueError struct {
	Name    string
	Run     *Event    // nil if that is not known
	NextDue time.Time // zero for a turn with a key
}

func (e *NotDueError) Error() string {
	return fmt.Sprintf("lock %q has had its run for this turn", e.Name)
}

// Is matches [ErrNotDue].
func (e *NotDueError) Is(target error) bool { return target == ErrNotDue }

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
func lostBy(name string, r *protocol.Reply) *LostError {
	lost := &LostError{Name: name, By: parseCaller(r.By)}
	switch {
	case lost.By != nil:
		lost.why = revokedBy(lost.By)
	case r.Status == protocol.Missing || r.Status == protocol.Lapsed:
		lost.why = "the server no longer has it"
	default:
		lost.why = "its key was deleted or overwritten"
	}
	return lost
}

func revokedBy(by *Caller) string {
	if by.Reason != "" {
		return fmt.Sprintf("revoked by %s: %q", by, by.Reason)
	}
	return fmt.Sprintf("revoked by %s", by)
}
