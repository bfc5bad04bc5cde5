package transport

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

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
	probes       sync.Map                     // a replica's address to its *probe
	timed        atomic.Pointer[redis.Client] // rdb with the latest timeout

	requests sync.Pool // they would be a quarter of all that a lock allocates

	// Renewals have pipelines of their own, so that other calls cannot cost a lease.
	// So do reclaims, which have only a moment, and must not spend it behind renewals that are stuck.
	renewals, reclaims, others *batcher
}

func newNode(d *Deployment, rdb *redis.Client) *node {
	n := &node{Deployment: d, rdb: rdb}
	n.marker.Store(n.newMarker(0))
	n.view.Store(&view{})
	n.requests.New = func() any { return newRequest() }
	n.renewals, n.reclaims, n.others = n.newBatcher(4), n.newBatcher(4), n.newBatcher(8)
	return n
}

func (n *node) newBatcher(pipelines int) *batcher {
	return &batcher{limit: pipelines, exchange: n.exchange, idle: make(chan struct{}), closed: n.ctx.Done()}
}

func (n *node) batcherFor(op protocol.Op) *batcher {
	if _, ok := op.(protocol.Reclaim); ok {
		return n.reclaims
	} else if op.Script().Effect == protocol.Keeps {
		return n.renewals
	}
	return n.others
}

// until returns a client that gives up by the deadline, even if the user's ignores contexts.
func (n *node) until(deadline time.Time) *redis.Client {
	if n.rdb.Options().ContextTimeoutEnabled {
		return n.rdb
	}
	timeout := max(time.Until(deadline).Truncate(time.Millisecond), time.Millisecond)
	rdb := n.timed.Load()
	if rdb == nil || rdb.Options().ReadTimeout != timeout {
		rdb = n.rdb.WithTimeout(timeout)
		n.timed.Store(rdb)
	}
	return rdb
}

// ClientFor returns a new client like rdb for another address. The caller closes it.
func ClientFor(rdb *redis.Client, addr string) *redis.Client {
	options := *rdb.Options()
	options.Network, options.Addr, options.PushNotificationProcessor = "tcp", addr, nil
	// A "none" among these reads as 0 by now, which means the default. That suits the
	// read timeout: a Cluster's slots are reloaded with no deadline, maybe from a silent node.
	options.MaxRetries, options.DialerRetries, options.MinIdleConns, options.ContextTimeoutEnabled = -1, 1, 0, true
	return redis.NewClient(&options)
}
