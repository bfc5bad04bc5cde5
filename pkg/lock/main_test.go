package lock_test

import (
	"context"
	"errors"
	"flag"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"go.uber.org/goleak"

	"github.com/rlock-dev/rlock/internal/connect"
	"github.com/rlock-dev/rlock/internal/local"
	"github.com/rlock-dev/rlock/internal/redistest"
	"github.com/rlock-dev/rlock/pkg/lock"
)

func TestMain(m *testing.M) {
	if local.IsServer() {
		os.Exit(local.Serve())
	}
	logging.Disable()
	// These tests mostly wait, so many more can run at once than there are cores.
	if err := flag.Set("test.parallel", "16"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/rlock-dev/rlock/internal/redistest.launch.func1"))
}

// patience only keeps a broken test from hanging.
const patience = time.Minute

var (
	exclusive = lock.Options{}
	shared    = lock.Options{Shared: true}
	detached  = lock.Options{Detached: true, TTL: time.Hour}
)

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func receive[T any](t *testing.T, what string, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(patience):
		t.Fatalf("gave up waiting for %s", what)
	}
	return value
}

// client is a lock.Client whose failures fail the test.
type client struct {
	*lock.Client
	t *testing.T
}

func adopt(t *testing.T, c *lock.Client, err error) client {
	t.Helper()
	ok(t, err)
	t.Cleanup(func() { c.Close() })
	return client{c, t}
}

// dial connects as the command line does. Several URLs make a quorum.
func dial(t *testing.T, config lock.Config, urls ...string) client {
	t.Helper()
	servers, err := connect.Open(connect.Settings{URLs: urls, Timeout: lock.DefaultTimeout})
	ok(t, err)
	return over(t, config, servers...)
}

func over(t *testing.T, config lock.Config, servers ...connect.Server) client {
	t.Helper()
	var rdbs []redis.UniversalClient
	for _, server := range servers {
		t.Cleanup(func() { server.Close() })
		rdbs = append(rdbs, server.Client)
	}
	if len(rdbs) > 1 {
		c, err := lock.NewQuorum(rdbs, config)
		return adopt(t, c, err)
	}
	config.Witness = servers[0].Witness
	c, err := lock.New(rdbs[0], config)
	return adopt(t, c, err)
}

// setup starts a parallel test on the shared server, with a name of its own.
func setup(t *testing.T) (c client, rdb *redis.Client, name string) {
	t.Helper()
	t.Parallel()
	server := redistest.Shared(t)
	return dial(t, lock.Config{History: true}, server.URL()), server.Client(), uuid.NewString()
}

// proxied returns a client whose link to the shared server can fail.
func proxied(t *testing.T, config lock.Config) (client, *redistest.Proxy) {
	t.Helper()
	proxy := redistest.NewProxy(t, redistest.Shared(t).Addr)
	return dial(t, config, proxy.URL()), proxy
}

func settled(t *testing.T, args ...string) *redistest.Server {
	t.Helper()
	server := redistest.Start(t, args...)
	server.WaitSettled()
	return server
}

func (c client) hold(name string, options lock.Options) *lock.Lease {
	c.t.Helper()
	lease, err := c.TryAcquire(c.t.Context(), name, options)
	ok(c.t, err)
	return lease
}

func (c client) refusal(name string, options lock.Options, want error) error {
	c.t.Helper()
	_, err := c.TryAcquire(c.t.Context(), name, options)
	is(c.t, err, want)
	return err
}

func (c client) refused(name string, options lock.Options, want error) {
	c.t.Helper()
	_ = c.refusal(name, options, want)
}

func (c client) info(name string) lock.Info {
	c.t.Helper()
	info, err := c.Inspect(c.t.Context(), name)
	ok(c.t, err)
	return info
}

// pending is an Acquire that has not returned yet.
type pending struct {
	t      *testing.T
	done   chan struct{}
	cancel context.CancelFunc
	lease  *lock.Lease
	err    error
}

func (c client) start(name string, options lock.Options) *pending {
	ctx, cancel := context.WithCancel(c.t.Context())
	p := &pending{t: c.t, done: make(chan struct{}), cancel: cancel}
	go func() {
		defer close(p.done)
		p.lease, p.err = c.Acquire(ctx, name, options)
	}()
	c.t.Cleanup(func() { <-p.done })
	return p
}

// enqueue returns once the call stands in the queue.
func (c client) enqueue(name string, options lock.Options) *pending {
	c.t.Helper()
	options.Token = uuid.NewString()
	p := c.start(name, options)
	redistest.Eventually(c.t, "the waiter is queued", func() bool {
		waiters := c.info(name).Waiters
		return slices.ContainsFunc(waiters, func(w lock.Request) bool { return w.Token == options.Token })
	})
	return p
}

func (p *pending) result() (*lock.Lease, error) {
	p.t.Helper()
	receive(p.t, "Acquire", p.done)
	return p.lease, p.err
}

func (p *pending) granted() *lock.Lease {
	p.t.Helper()
	lease, err := p.result()
	ok(p.t, err)
	return lease
}

// stillWaits watches for longer than a hand-over takes, since a wrong grant could still be on its way.
func (p *pending) stillWaits() {
	p.t.Helper()
	select {
	case <-p.done:
		p.t.Fatalf("Acquire has returned, with error %v", p.err)
	case <-time.After(200 * time.Millisecond):
	}
}

func release(t *testing.T, leases ...*lock.Lease) {
	t.Helper()
	for _, lease := range leases {
		ok(t, lease.Release(t.Context()))
	}
}

// loses waits for a lease's context to end, and returns why.
func loses(t *testing.T, lease *lock.Lease) error {
	t.Helper()
	receive(t, "the lease to end", lease.Context().Done())
	is(t, context.Cause(lease.Context()), lock.ErrLost)
	return context.Cause(lease.Context())
}

// renews waits for n renewals, counted from now.
func renews(t *testing.T, lease *lock.Lease, n int) {
	t.Helper()
	select {
	case <-lease.Renewed():
	default:
	}
	for range n {
		select {
		case <-lease.Renewed():
		case <-lease.Context().Done():
			t.Fatal(context.Cause(lease.Context()))
		}
	}
}

func companion(name, kind string) string { return name + ":rlock{" + name + "}:" + kind }

// isScript leaves out the script on the epoch marker, which has one key.
func isScript(command redistest.Command) bool {
	return command.Is("eval", "evalsha") && command[2] != "1"
}

func isRelease(command redistest.Command) bool { return slices.Contains(command, "end") }
