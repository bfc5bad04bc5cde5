package lock

import (
	"cmp"
	"context"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/redis/go-redis/v9"

	"github.com/rlock-dev/rlock/internal/fault"
	"github.com/rlock-dev/rlock/internal/protocol"
	"github.com/rlock-dev/rlock/internal/store"
	"github.com/rlock-dev/rlock/internal/transport"
)

// DefaultTimeout is the default of [Config.Timeout].
const DefaultTimeout = 5 * time.Second

// NoReplicas as [Config.Replicas] grants locks without waiting for any replica.
const NoReplicas = transport.NoReplicas

// Config holds what applies to all of a client's locks. The zero value is safe.
type Config struct {
	// Prefix goes before every name. Without one, the lock "orders" is the key "orders".
	Prefix string
	// Timeout bounds each exchange with Redis, retries included. It does not bound waiting for a lock.
	Timeout time.Duration
	// Replicas is how many must confirm each grant and renewal. By default all that are online must,
	// and one that has gone is asked whether it has been promoted.
	Replicas int
	// Witness asks the sentinels, where a replica is missing or has not confirmed a write. It reports whether
	// the server with this run_id is still the primary. If no replica has the write, the sentinels must
	// also have none that they could promote. Package connect sets it for a Sentinel URL.
	Witness func(ctx context.Context, runID string, replicated bool) bool
	// AllowEviction takes locks on a server with an allkeys-* policy, which can drop them. Other policies need no permission.
	AllowEviction bool
	// History records this client's runs, skips and forced releases for [Client.History] and [Client.Status].
	History bool

	// OnRenewal, if set, hears of every attempt to renew a lease. It must not block.
	OnRenewal func(name string, took time.Duration, err error)
	// OnTrouble, if set, hears what delays a call or endangers a lease, each time. It must not block.
	OnTrouble func(error)
	// Logger, if set, gets grants and releases at level Debug, trouble at Warn, and lost locks at Error.
	Logger *slog.Logger
}

// Client takes and inspects locks. It is safe for concurrent use, and cheapest when
// shared: calls are batched onto a few connections, and waiters share one more.
type Client struct {
	config   Config
	store    store.Store
	ctx      context.Context // ends with Close
	cancel   context.CancelFunc
	sessions sessionSet
	lines    lines
	undoing  atomic.Int32 // releases that go on in the background
}

// New returns a client for a *redis.Client, which may be a failover client or point
// at any node of a Cluster, or for a *redis.ClusterClient. It does not connect yet.
func New(rdb redis.UniversalClient, config Config) (*Client, error) {
	return newClient(config, func(c transport.Config) (store.Store, error) { return store.NewSingle(rdb, c) })
}

// NewQuorum returns a client that holds each lock on a majority of three or more independent
// servers (Redlock), and so carries on while a minority is down. Counting, order and fences are
// unsound over a majority: there are no pools, turns or priorities, waiters retry at
// random in place of queueing, and [Lease.Fence] is 0.
func NewQuorum(rdbs []redis.UniversalClient, config Config) (*Client, error) {
	return newClient(config, func(c transport.Config) (store.Store, error) { return store.NewQuorum(rdbs, c) })
}

func newClient(config Config, newStore func(transport.Config) (store.Store, error)) (_ *Client, err error) {
	switch {
	case config.Timeout < 0:
		return nil, invalid("the timeout is negative")
	case config.Replicas < NoReplicas:
		return nil, invalid("the number of replicas is negative")
	case strings.ContainsFunc(config.Prefix, unicode.IsControl):
		return nil, invalid("the prefix %q has control characters", config.Prefix)
	case strings.Contains(config.Prefix, protocol.CompanionMark):
		return nil, invalid("the prefix %q contains %q, which marks rlock's own keys", config.Prefix, protocol.CompanionMark)
	}
	config.Timeout = cmp.Or(config.Timeout, DefaultTimeout)
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	c := &Client{config: config, lines: lines{passTime: passTime, byKey: map[lineKey]*line{}}}
	c.store, err = newStore(transport.Config{
		Prefix: config.Prefix, Timeout: config.Timeout, Replicas: config.Replicas, Witness: config.Witness,
		OnTrouble: c.trouble, OnNewEpoch: func() { go c.sessions.renewAll() },
	})
	if err != nil {
		return nil, err
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c, nil
}

// Ping waits, for up to [Config.Timeout], until Redis can be reached and lets this client in.
func (c *Client) Ping(ctx context.Context) error {
	if err := c.usable(ctx); err != nil {
		return err
	}
	return c.store.Ping(ctx, c.config.Timeout)
}

// Close ends all waits and the contexts of all leases, with [ErrClosed]. Release leases first: it
// leaves their locks to lapse, since work may still be stopping. The Redis client stays open.
//
// Releases that go on in the background get up to a second. If one is still unanswered then, the error matches [ErrUnavailable].
func (c *Client) Close() (err error) {
	sessions, first := c.sessions.close()
	if !first {
		return nil
	}
	for _, s := range sessions {
		s.end(ErrClosed)
	}
	c.cancel()
	for end := time.Now().Add(time.Second); c.undoing.Load() > 0; time.Sleep(200 * time.Microsecond) {
		if time.Now().After(end) {
			err = fault.Errorf(ErrUnavailable, "a release has had no answer, and its lock may be left to lapse")
			break
		}
	}
	return cmp.Or(c.store.Close(), err)
}

// inBackground lets a release outlast the call that began it.
func (c *Client) inBackground(release func()) {
	c.undoing.Add(1)
	go func() {
		defer c.undoing.Add(-1)
		release()
	}()
}

// usable returns why no call can be made, if none can.
func (c *Client) usable(ctx context.Context) error {
	if c.ctx.Err() != nil {
		return ErrClosed
	}
	return ctx.Err()
}

func (c *Client) keys(name string) protocol.Keys { return protocol.KeysOf(c.config.Prefix + name) }

func (c *Client) trouble(err error) {
	c.config.Logger.Warn("lock: trouble with Redis", "error", fault.WithoutEcho(err))
	if c.config.OnTrouble != nil {
		c.config.OnTrouble(err)
	}
}

func (c *Client) debug(ctx context.Context, message, name string, fence int64) {
	if c.config.Logger.Enabled(ctx, slog.LevelDebug) {
		c.config.Logger.DebugContext(ctx, message, "name", name, "fence", fence)
	}
}
