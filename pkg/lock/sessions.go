package lock

import (
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rlock-dev/rlock/internal/clock"
	"github.com/rlock-dev/rlock/internal/transport"
)

const (
	// heartbeat is the usual time between renewals. It is far shorter than a lease needs, because
	// a renewal is also how a holder hears of a revocation, or that the server has forgotten it.
	heartbeat = 900 * time.Millisecond
	// slowestHeartbeat is for a client with thousands of leases.
	slowestHeartbeat = 10 * time.Second

	reclaimsAtOnce = 256
)

// A sessionSet is a client's live sessions.
type sessionSet struct {
	renewing atomic.Int64 // how many are not detached
	// pingUntil is the clock.Time up to which some session may go without a renewal.
	pingUntil atomic.Int64
	pinging   atomic.Bool

	mu       sync.Mutex
	live     map[*session]struct{}
	detached map[owner][]*session
	closed   bool
}

type owner struct{ name, token string }

// add reports whether the client is still open.
func (set *sessionSet) add(s *session) bool {
	set.mu.Lock()
	defer set.mu.Unlock()
	if set.closed {
		return false
	} else if set.live == nil {
		set.live, set.detached = map[*session]struct{}{}, map[owner][]*session{}
	}
	set.live[s] = struct{}{}
	if key := (owner{s.name, s.entry.Token}); s.options.Detached {
		set.detached[key] = append(set.detached[key], s)
	} else {
		set.renewing.Add(1)
	}
	return true
}

func (set *sessionSet) remove(s *session) {
	set.mu.Lock()
	defer set.mu.Unlock()
	if _, ok := set.live[s]; !ok {
		return
	}
	delete(set.live, s)
	key := owner{s.name, s.entry.Token}
	if !s.options.Detached {
		set.renewing.Add(-1)
	} else if set.detached[key] = slices.DeleteFunc(set.detached[key], func(other *session) bool { return other == s }); len(set.detached[key]) == 0 {
		delete(set.detached, key)
	}
}

// endDetached ends the leases of a detached lock that has been released by its token. They would linger for their whole TTL.
func (set *sessionSet) endDetached(name, token string) {
	set.mu.Lock()
	sessions := slices.Clone(set.detached[owner{name, token}])
	set.mu.Unlock()
	for _, s := range sessions {
		s.end(errReleased)
	}
}

func (set *sessionSet) all() []*session {
	set.mu.Lock()
	defer set.mu.Unlock()
	return slices.Collect(maps.Keys(set.live))
}

// renewAll has every session reclaim its lock, a few hundred at a time. Thousands at once would keep
// the goroutines that send for them from running, and the server would open before it had heard from all.
func (set *sessionSet) renewAll() {
	underWay := make(chan struct{}, reclaimsAtOnce)
	for _, s := range set.all() {
		underWay <- struct{}{}
		go func() {
			makeRoom := sync.OnceFunc(func() { <-underWay })
			defer makeRoom()
			defer time.AfterFunc(heartbeat/3, makeRoom).Stop() // a silent node must not hold up the locks on others
			s.renewNow()
		}()
	}
}

// close turns away new sessions, and reports whether it was the first call to do so.
func (set *sessionSet) close() (live []*session, first bool) {
	set.mu.Lock()
	first, set.closed = !set.closed, true
	set.mu.Unlock()
	return set.all(), first
}

// renewalInterval keeps a client to about a thousand renewals a second. While its leases
// go for longer than a heartbeat without one, it pings the servers to hear of a new epoch.
func (c *Client) renewalInterval() time.Duration {
	spread := min(time.Duration(c.sessions.renewing.Load())*time.Millisecond, slowestHeartbeat)
	if spread <= heartbeat {
		return heartbeat
	}
	c.sessions.pingUntil.Store(int64(clock.Now().Add(slowestHeartbeat)))
	if !c.sessions.pinging.Swap(true) {
		go c.ping()
	}
	return spread - rand.N(spread/2)
}

func (c *Client) ping() {
	wanted := func() bool { return clock.Until(clock.Time(c.sessions.pingUntil.Load())) > 0 }
	for transport.Sleep(c.ctx, heartbeat/3) == nil {
		go func() { _ = c.store.Ping(c.ctx, heartbeat) }() // they overlap, as one may be stuck on a dead connection
		if !wanted() {
			c.sessions.pinging.Store(false)
			if !wanted() || c.sessions.pinging.Swap(true) {
				return
			}
		}
	}
}
