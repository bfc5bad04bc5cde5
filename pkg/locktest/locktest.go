// Package locktest lets you test code that takes locks, with no Redis.
//
// Its clients are real ones, and run the same scripts as in production, on a server inside the test's
// process. That server uses no port and no files, grants locks from its first moment, and ends with the test.
//
// [New] is enough for most tests. Use a [Server] for a rival, or to see what your code does when it loses a lock.
package locktest

import (
	"context"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rlock-dev/rlock/internal/embedded"
	"github.com/rlock-dev/rlock/pkg/lock"
)

// New returns a client on a server of its own. It is closed when the test ends.
func New(t testing.TB) *lock.Client {
	t.Helper()
	return NewServer(t).Client(lock.Config{})
}

// A Server stands in for one Redis. Its clients compete for locks as separate processes would.
type Server struct {
	t     testing.TB
	store *embedded.Store
}

// NewServer returns a server with no locks.
func NewServer(t testing.TB) *Server {
	t.Helper()
	store, err := embedded.New()
	if err != nil {
		t.Fatalf("locktest: %v", err)
	}
	return &Server{t: t, store: store}
}

// Client returns a new client of the server. It is closed when the test ends.
func (s *Server) Client(config lock.Config) *lock.Client {
	s.t.Helper()
	rdb := redis.NewClient(&redis.Options{
		Addr: "locktest", Protocol: 2, DisableIdentity: true, ContextTimeoutEnabled: true,
		Dialer: func(context.Context, string, string) (net.Conn, error) { return s.store.Dial(), nil },
	})
	s.t.Cleanup(func() { rdb.Close() })
	client, err := lock.New(rdb, config)
	if err != nil {
		s.t.Fatalf("locktest: %v", err)
	}
	s.t.Cleanup(func() { client.Close() })
	return client
}

// Lose makes all present holders lose the lock, as [lock.Client.Force] does, but does not wait for them to stop.
// The name includes the holders' [lock.Config.Prefix]. The test fails if nobody holds the lock.
//
// As with a real Redis, a holder finds out at its next renewal, within about a second. Its context then ends with
// [lock.ErrLost], and the lock is free once it has released. Lose may be called from any goroutine, the holder's too.
func (s *Server) Lose(name string) {
	s.t.Helper()
	if err := lose(s.t.Context(), s.Client(lock.Config{}), name); err != nil {
		s.t.Errorf("locktest: cannot take away the lock %q: %v", name, err)
	}
}

func lose(ctx context.Context, client *lock.Client, name string) error {
	seen, err := client.Inspect(ctx, name)
	if err != nil {
		return err
	}
	ctx, stopForcing := context.WithCancel(ctx)
	defer stopForcing()
	forced := make(chan error, 1)
	go func() { forced <- client.Force(ctx, seen, "locktest") }()

	untold := func(h lock.Holder) bool {
		return !h.Revoked && slices.ContainsFunc(seen.Holders, func(s lock.Holder) bool { return s.Fence == h.Fence })
	}
	for {
		select {
		case err := <-forced:
			return err
		case <-time.After(time.Millisecond):
		}
		now, err := client.Inspect(ctx, name)
		if err != nil || len(seen.Holders) > 0 && !slices.ContainsFunc(now.Holders, untold) {
			return err
		}
	}
}
