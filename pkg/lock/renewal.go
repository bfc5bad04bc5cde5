package lock

import (
	"cmp"
	"math/rand/v2"
	"time"

	"github.com/rlock-dev/rlock/internal/clock"
)

const (
	// heartbeat is the usual time between renewals. It is far shorter than a lease needs, because
	// a renewal is also how a holder hears of a revocation, and reclaims its lock after a restart.
	heartbeat = 900 * time.Millisecond
	// slowestHeartbeat is for a client with thousands of leases.
	slowestHeartbeat = 10 * time.Second
	// renewalPatience lets as many unanswered renewals overlap as there are lanes.
	renewalPatience = 2 * time.Second
)

// confirmed notes that the server gave us length more time, in a call sent at the given instant.
// l.mu is held.
func (l *Lease) confirmed(sent clock.Time, length time.Duration) {
	drift := length/100 + 2*time.Millisecond
	grace := min(cmp.Or(l.options.Grace, time.Second), length/3)
	l.deadline = max(l.deadline, sent.Add(length-drift))
	l.stopAt = max(l.stopAt, sent.Add(length-drift-grace))

	interval := heartbeat
	if spread := min(time.Duration(l.client.leases.count())*time.Millisecond, slowestHeartbeat); spread > heartbeat {
		// Scattered, so that one of them still meets a restarted server within its window.
		interval = spread - rand.N(spread/2)
	}
	l.interval = min(interval, l.options.TTL/3)
	l.renewAt = max(l.renewAt, sent.Add(l.interval))
}

// untilNextTick is never long, because Go's timers stand still while the machine sleeps. l.mu is held.
func (l *Lease) untilNextTick() time.Duration {
	next := l.stopAt
	if !l.options.Detached {
		next = min(next, l.renewAt)
	}
	return min(clock.Until(next), time.Second)
}

// schedule sets the time of the next tick. l.mu is held.
func (l *Lease) schedule() {
	switch {
	case l.over:
	case l.timer == nil:
		l.timer = time.AfterFunc(l.untilNextTick(), l.tick)
	default:
		l.timer.Reset(l.untilNextTick())
	}
}

// tick sets the next tick before it renews. So the lease ends on time whatever a socket is doing, and
// a renewal that hears nothing is soon joined by another, on a connection that may be alive.
func (l *Lease) tick() {
	l.mu.Lock()
	now := clock.Now()
	if l.over || now >= l.stopAt {
		l.mu.Unlock()
		l.end(l.ranOut())
		return
	}
	due := !l.options.Detached && now >= l.renewAt
	if due {
		l.renewAt = now.Add(l.interval / 2)
	}
	l.schedule()
	l.mu.Unlock()
	if due {
		l.renew()
	}
}

func (l *Lease) renew() {
	c, start := l.client, time.Now()
	r, restarted, err := l.claim.renew(start.Add(renewalPatience))
	if c.config.OnRenewal != nil {
		c.config.OnRenewal(l.name, time.Since(start), err)
	}
	if gone := l.heed(r, err); gone {
		l.end(lostBy(l.name, r))
	} else if restarted {
		c.renewAll(r.runID)
	}
}

// heed acts on the outcome of a renewal, and reports whether the lock is gone.
func (l *Lease) heed(r reply, err error) (gone bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.over {
		return false
	}
	switch l.failure = err; {
	case err != nil:
		l.renewAt = min(l.renewAt, clock.Now().Add(l.interval/9))
	case r.status == statusHeld && l.ctx.Err() == nil:
		l.confirmed(r.sent, l.options.TTL)
		offer(l.renewed, struct{}{})
	case r.holds():
		// It gets no more time, but must still reclaim what it has if the server restarts.
		l.cancel(lostBy(l.name, r))
		l.stopAt, l.renewAt = l.deadline, r.sent.Add(l.interval)
	default:
		l.deadline = clock.Now() // someone else may be in already
		return true
	}
	l.schedule()
	return false
}

// renewAll has every lease reclaim its lock, once for each server that is new to us.
func (c *Client) renewAll(runID string) {
	if _, done := c.newServers.LoadOrStore(runID, true); done {
		return
	}
	for _, l := range c.leases.all() {
		l.mu.Lock()
		l.renewAt = clock.Now()
		l.schedule()
		l.mu.Unlock()
	}
}
