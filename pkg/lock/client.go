package lock

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/redis/go-redis/v9"
)

// DefaultTimeout is the default of [Config.Timeout].
const DefaultTimeout = 5 * time.Second

// NoReplicas as [Config.Replicas] grants locks without waiting for any replica.
const NoReplicas = -1

// Config holds what applies to all of a client's locks. The zero value is safe.
type Config struct {
	// Prefix goes before every name. Without one, the lock "orders" is the key "orders".
	Prefix string
	// Timeout bounds each exchange with Redis, retries included. It does not bound waiting for a lock.
	Timeout time.Duration
	// Replicas is how many must confirm each grant and renewal. By default one must, if the primary has any.
	Replicas int
	// Witness stands in for replicas under Sentinel. With it, all replicas are waited for. If there is
	// none, or one does not confirm, it is asked whether the server with this run_id is still the
	// primary and, unless the write was replicated to some, has no replica that could replace it.
	Witness func(ctx context.Context, runID string, replicated bool) bool
	// AllowEviction takes locks on a server whose maxmemory policy can drop them.
	AllowEviction bool
	// History records this client's runs, skips and forced releases for [Client.History].
	History bool
	// OnRenewal, if set, hears of every attempt to renew a lease. It must not block.
	OnRenewal func(name string, took time.Duration, err error)
}

// Client takes and inspects locks. It is safe for concurrent use, and cheapest when
// shared: calls are batched onto a few connections, and waiters share one more.
type Client struct {
	config     Config
	servers    []*server // more than one makes a quorum
	ctx        context.Context
	cancel     context.CancelFunc
	newServers sync.Map // the run ids that leases have found in place of the ones they knew
	leases     roster
}

// New returns a client for a *redis.Client, which may be a failover client or point
// at any node of a Cluster, or for a *redis.ClusterClient. It does not connect yet.
func New(rdb redis.UniversalClient, config Config) (*Client, error) {
	return newClient([]redis.UniversalClient{rdb}, config)
}

func newClient(rdbs []redis.UniversalClient, config Config) (*Client, error) {
	switch {
	case config.Timeout < 0:
		return nil, errorOf(ErrInvalid, "the timeout is negative")
	case config.Replicas < NoReplicas:
		return nil, errorOf(ErrInvalid, "the number of replicas is negative")
	case strings.ContainsFunc(config.Prefix, unicode.IsControl):
		return nil, errorOf(ErrInvalid, "the prefix %q has control characters", config.Prefix)
	}
	config.Timeout = cmp.Or(config.Timeout, DefaultTimeout)
	c := &Client{config: config, leases: roster{live: map[*Lease]struct{}{}}}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	for _, rdb := range rdbs {
		s, err := newServer(c.ctx, rdb, &c.config)
		if err != nil {
			return nil, err
		}
		c.servers = append(c.servers, s)
	}
	return c, nil
}

// Close ends all waits and the contexts of all leases, with [ErrClosed]. Release leases first: it
// leaves their locks to lapse, since work may still be stopping. The Redis client stays open.
// On a quorum it waits up to 50ms for the servers that a majority left behind.
func (c *Client) Close() error {
	if !c.leases.close() {
		return nil
	}
	c.cancel()
	for _, lease := range c.leases.all() {
		lease.end(ErrClosed)
	}
	awaitStragglers(c.servers)
	var err error
	for _, s := range c.servers {
		err = errors.Join(err, s.close())
	}
	return err
}

func (c *Client) keys(name string) keys { return keysOf(c.config.Prefix + name) }
