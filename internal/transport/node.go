package transport

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/rlock-dev/rlock/internal/protocol"
)

// A node is one address at which a primary is expected.
type node struct {
	*Deployment
	rdb *redis.Client

	marker atomic.Pointer[marker]
	view   atomic.Pointer[view]
	// redial has the next connection closed after use. The address may be a name that leads to another server by now.
	redial atomic.Bool
	// quickAt is when the server last answered within quickReply, in Unix nanoseconds, or 0 if it has been slower since.
	quickAt atomic.Int64

	subscription atomic.Pointer[subscription]
	probes       sync.Map // a replica's address to its *probe

	requests sync.Pool // they would be a quarter of all that a lock allocates

	usual      *connPool                // that of rdb
	lifeline   atomic.Pointer[connPool] // nil unless it is in use
	lifelineAt atomic.Int64             // the clock.Time at which one was last dialled
	others     *batcher                 // for all calls but those of holders
}

func newNode(d *Deployment, rdb *redis.Client) *node {
	n := &node{Deployment: d, rdb: rdb}
	n.marker.Store(n.newMarker(0))
	n.view.Store(&view{})
	n.requests.New = func() any { return newRequest() }
	n.usual = n.newConnPool(d.ctx, rdb)
	n.others = newBatcher(d.ctx, 8, func(batch []*request) { n.exchange(n.pool(), batch) })
	return n
}

func (n *node) batcherFor(op protocol.Op) *batcher {
	if op.Script().Effect != protocol.Keeps {
		return n.others
	}
	if _, ok := op.(protocol.Reclaim); ok {
		return n.pool().reclaims
	}
	return n.pool().renewals
}

// pool returns the one that all calls use for now. The two may lead to different servers, and a release must follow its renewals.
func (n *node) pool() *connPool { return cmp.Or(n.lifeline.Load(), n.usual) }

// A connPool is one go-redis client's connections to a node.
type connPool struct {
	rdb   *redis.Client
	timed atomic.Pointer[redis.Client] // rdb with the latest timeout

	// Renewals have pipelines of their own, so that other calls cannot cost a lease.
	// So do reclaims, which have only a moment, and must not spend it behind renewals that are stuck.
	renewals, reclaims *batcher

	// These are set in a lifeline.
	retire context.CancelFunc
	left   int64 // the start of the epoch in which the usual pool was last used
}

func (n *node) newConnPool(ctx context.Context, rdb *redis.Client) *connPool {
	p := &connPool{rdb: rdb}
	exchange := func(batch []*request) { n.exchangeForHolders(p, batch) }
	p.renewals, p.reclaims = newBatcher(ctx, 4, exchange), newBatcher(ctx, 4, exchange)
	return p
}

// until returns a client that gives up by the deadline, even if the user's ignores contexts.
func (p *connPool) until(deadline time.Time) *redis.Client {
	if p.rdb.Options().ContextTimeoutEnabled {
		return p.rdb
	}
	timeout := max(time.Until(deadline).Truncate(time.Millisecond), time.Millisecond)
	rdb := p.timed.Load()
	if rdb == nil || rdb.Options().ReadTimeout != timeout {
		rdb = p.rdb.WithTimeout(timeout)
		p.timed.Store(rdb)
	}
	return rdb
}

// ClientFor returns a new client like rdb for another address. The caller closes it.
func ClientFor(rdb *redis.Client, addr string) *redis.Client { return clientLike(rdb, "tcp", addr) }

func clientLike(rdb *redis.Client, network, addr string) *redis.Client {
	options := *rdb.Options()
	options.Network, options.Addr, options.PushNotificationProcessor = network, addr, nil
	// A "none" among these reads as 0 by now, which means the default. That suits the
	// read timeout: a Cluster's slots are reloaded with no deadline, maybe from a silent node.
	options.MaxRetries, options.DialerRetries, options.MinIdleConns, options.ContextTimeoutEnabled = -1, 1, 0, true
	// Each of these would add a round trip to the greeting.
	options.DisableIdentity, options.MaintNotificationsConfig = true, &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	return redis.NewClient(&options)
}
