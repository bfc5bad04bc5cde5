// Package store is where a client's locks live: on one deployment, or on a majority of several.
// Above it, nothing depends on which.
package store

import (
	"context"
	"time"

	"github.com/rlock-dev/rlock/internal/protocol"
	"github.com/rlock-dev/rlock/internal/transport"
)

// A Result is a script's reply, and what is known of the server that gave it.
type Result = transport.Result

// A Store is [Single] or [Quorum].
type Store interface {
	// Open refuses a request that this store cannot serve soundly. It sends nothing.
	Open(*protocol.Request) (Handle, error)
	// Run makes a call that needs no Handle, and repeats it through transient faults.
	Run(context.Context, protocol.Op) (Result, error)
	// Read returns the state of each lock. It runs no script, and writes nothing.
	Read(context.Context, []protocol.Keys, Parts) ([]protocol.State, error)
	// Scan passes each page of the keys that match a glob to found, one at a time. A key may come twice.
	Scan(ctx context.Context, glob string, found func(keys []string)) error
	// Ping has every server checked for a new epoch.
	Ping(ctx context.Context, budget time.Duration) error
	Close() error
}

// A Handle is one request for a lock, from its first call to its release.
type Handle interface {
	// Acquire asks for the lock, or keeps our place in its queue. behind is how many of the client's callers wait behind us.
	Acquire(ctx context.Context, behind int) (Result, error)
	// Wakeups receives hints that it is time to ask again, until StopWakeups.
	Wakeups() <-chan *protocol.Entry
	StopWakeups()
	// Accept returns the grant in a wake-up, if it can be trusted as it is.
	Accept(woken *protocol.Entry) (r Result, ok bool)
	// Renew makes one attempt. It reclaims the lock from a server that has forgotten it.
	Renew(ctx context.Context, deadline time.Time, behind int) (Result, error)
	// Release gives up whatever the request has. Its status is Missing only if a lock was lost, or was never held.
	Release(ctx context.Context, budget time.Duration, ending protocol.Ending) (Result, error)
}
