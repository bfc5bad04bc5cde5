// Package fault has the kinds of error that every layer shares, and the one place where Redis's own errors are told apart.
package fault

import (
	"errors"
	"fmt"
)

// The kinds. Package lock exports and documents them.
var (
	ErrInvalid     = errors.New("invalid request")
	ErrClosed      = errors.New("lock client is closed")
	ErrUnavailable = errors.New("redis is unavailable")

	ErrStarting     = Errorf(ErrUnavailable, "the server is new or has lost its data, and live holders have a moment to reclaim their locks")
	ErrEviction     = Errorf(ErrUnavailable, "the server may evict locks")
	ErrUnconfirmed  = Errorf(ErrUnavailable, "too few replicas confirmed the lock")
	ErrReplaced     = Errorf(ErrUnconfirmed, "a replica has been promoted in this server's place")
	ErrNoWait       = Errorf(ErrUnavailable, "the server has replicas, but refuses WAIT")
	ErrActiveActive = Errorf(ErrUnavailable, "the server is one of several that take writes (active-active), and each would grant the same lock")
	ErrClockSkew    = Errorf(ErrUnavailable, "this machine's clock is far from the server's")
	ErrFormat       = Errorf(ErrUnavailable, "the lock is stored in an unknown format")
	ErrUnsettled    = Errorf(ErrUnavailable, "the server's identity or slots keep changing")
	ErrNoAnswer     = Errorf(ErrUnavailable, "no answer in time")
	ErrReplica      = Errorf(ErrUnavailable, "the server is a read-only replica; locks need its primary")
)

// Errorf returns an error that matches kind, with a message for people that does not repeat the kind.
func Errorf(kind error, format string, args ...any) error {
	return &kinded{fmt.Errorf(format, args...), kind}
}

// Also returns err, which now matches kind too.
func Also(err, kind error) error { return &kinded{err, kind} }

type kinded struct {
	error
	kind error
}

func (e *kinded) Unwrap() []error { return []error{e.error, e.kind} }

// Format returns the error for a stored format that this release does not know.
func Format(version string) error {
	return Errorf(ErrFormat, "the lock is stored in format %.20q, which this rlock does not know: upgrade rlock", version)
}
