package transport

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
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

	// Renewals have pipelines of their own, so that other calls cannot cost a lease.
	renewals, others batcher
}

func newNode(d *Deployment, rdb *redis.Client) *node {
	n := &node{Deployment: d, rdb: rdb}
	n.marker.Store(n.newMarker(0))
	n.view.Store(&view{})
	n.renewals = batcher{limit: 4, exchange: n.exchange, idle: make(chan struct{}), closed: d.ctx.Done()}
	n.others = batcher{limit: 8, exchange: n.exchange, idle: make(chan struct{}), closed: d.ctx.Done()}
	return n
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
