package lock

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/rlock-dev/rlock/internal/clock"
)

const (
	// heartbeat is the usual time between renewals. It is far shorter than a lease needs, because
	// a renewal is also how a holder hears of a revocation, and reclaims its lock after a restart.
	heartbeat = 900 * time.Millisecond
	// slowestHeartbeat is for a client with thousands of leases.
	slowestHeartbeat = 10 * time.Second
	retryAfter       = 100 * time.Millisecond
	// confirmAfter is when a lock that was handed over gets its full TTL. Brief work is done by then.
	confirmAfter = 2 * time.Millisecond
)

// confirmed notes that the server gave us length more time, in a call sent at the given instant.
// The client has count leases. l.mu is held.
func (l *Lease) confirmed(sent clock.Time, length time.Duration, count int) {
	drift := length/100 + 2*time.Millisecond
	grace := min(cmp.Or(l.options.Grace, time.Second), length/3)
	l.deadline = max(l.deadline, sent.Add(length-drift))
	l.stopAt = max(l.stopAt, sent.Add(length-drift-grace))

	interval := heartbeat
	if spread := min(time.Duration(count)*time.Millisecond, slowestHeartbeat); spread > heartbeat {
		// Scattered, so that one of them still meets a restarted server within its window.
		interval = spread - rand.N(spread/2)
	}
	l.renewAt = sent.Add(min(interval, l.options.TTL/3))
}

// untilNextTick is never long, because Go's timers stand still while the machine sleeps. l.mu is held.
func (l *Lease) untilNextTick() time.Duration {
	next := l.stopAt
	if !l.renewing && !l.options.Detached {
		next = min(next, l.renewAt)
	}
	return min(clock.Until(next), time.Second)
}

// tick ends the lease on time whatever a renewal's socket is doing: it sets the next tick before it renews.
func (l *Lease) tick() {
	l.mu.Lock()
	now := clock.Now()
	if l.over || now >= l.stopAt {
		l.mu.Unlock()
		l.end(l.ranOut())
		return
	}
	due := !l.renewing && !l.options.Detached && now >= l.renewAt
	l.renewing = l.renewing || due
	l.timer.Reset(l.untilNextTick())
	failures := l.failures
	l.mu.Unlock()
	if due {
		l.renew(failures)
	}
}

func (l *Lease) renew(failures int) {
	c, start := l.client, time.Now()
	r, restarted, err := l.claim.renew(start.Add(c.renewalPatience(l.options.TTL, failures)))
	if c.config.OnRenewal != nil {
		c.config.OnRenewal(l.name, time.Since(start), err)
	}
	c.mu.Lock()
	count := len(c.leases)
	c.mu.Unlock()

	l.mu.Lock()
	if l.over {
		l.mu.Unlock()
		return
	}
	l.renewing, l.failure, l.failures = false, err, 0
	switch {
	case err != nil:
		l.failures = failures + 1
		l.renewAt = clock.Now().Add(min(retryAfter, l.options.TTL/20))
	case r.status == statusRevoked || r.status == statusHeld && l.ctx.Err() != nil:
		// It gets no more time, but must still reclaim what it has if the server restarts.
		l.cancel(lostBy(l.name, r))
		l.stopAt, l.renewAt = l.deadline, r.sent.Add(heartbeat)
	case r.status == statusHeld:
		l.confirmed(r.sent, l.options.TTL, count)
		offer(l.renewed, struct{}{})
	default:
		l.deadline = clock.Now() // someone else may be in already
		l.mu.Unlock()
		l.end(lostBy(l.name, r))
		return
	}
	l.timer.Reset(l.untilNextTick())
	l.mu.Unlock()
	if restarted {
		c.renewAll(r.runID)
	}
}

// renewalPatience is short, so that a dead connection is replaced within a
// restarted server's window, but allows for a link that is slow or has become so.
func (c *Client) renewalPatience(ttl time.Duration, failures int) time.Duration {
	var latency time.Duration
	for _, s := range c.servers {
		latency = max(latency, time.Duration(s.latency.Load()))
	}
	patience := min(time.Second, ttl/4) + 4*latency
	if failures%4 == 3 {
		patience *= 4
	}
	return patience
}

// renewAll has every lease reclaim its lock, once for each server that is new to us.
func (c *Client) renewAll(runID string) {
	if _, done := c.newServers.LoadOrStore(runID, true); done {
		return
	}
	c.mu.Lock()
	leases := slices.Collect(maps.Keys(c.leases))
	c.mu.Unlock()
	for _, l := range leases {
		l.mu.Lock()
		l.renewAt = clock.Now()
		l.timer.Reset(0)
		l.mu.Unlock()
	}
}
