package transport

import (
	"context"
	"errors"
	"time"

	"github.com/rlock-dev/rlock/internal/clock"
	"github.com/rlock-dev/rlock/internal/fault"
	"github.com/rlock-dev/rlock/internal/protocol"
)

// Connections die with their server, and go-redis finds that out one call at a time. If the address leads to an empty
// server by then, holders cannot wait for that. So they get a lifeline: a pool whose connections are all newer than the trouble.
const (
	// overdue is how long a holder's pipeline may take before a lifeline is dialled, and the least time between two of them.
	overdue = 400 * time.Millisecond
	// lifelineTime is how long one is used. It lacks the hooks of the user's client, so calls then go back to that.
	lifelineTime = time.Minute
)

// exchangeForHolders is exchange, with a lifeline dialled for as long as it is overdue, and if its connection breaks.
func (n *node) exchangeForHolders(pool *connPool, batch []*request) {
	key := batch[0].keys[0]
	underWay, done := context.WithCancel(n.ctx)
	defer done()
	go func() {
		for Sleep(underWay, overdue) == nil {
			go n.dialLifeline(key)
		}
	}()
	n.exchange(pool, batch)
	if err := batch[0].err; fault.CauseOf(err) == fault.Network && !fault.IsDialError(err) {
		go n.dialLifeline(key)
	}
}

// dialLifeline checks the epoch on a new connection, and has all calls use it if that works. key is one of this node's.
func (n *node) dialLifeline(key string) {
	last := n.lifelineAt.Load()
	if clock.Since(clock.Time(last)) < overdue || !n.lifelineAt.CompareAndSwap(last, int64(clock.Now())) {
		return
	}
	open, cancel := context.WithCancel(n.ctx)
	defer cancel()
	pool := n.newConnPool(open, clientLike(n.rdb, n.rdb.Options().Network, n.rdb.Options().Addr))
	context.AfterFunc(open, func() { pool.rdb.Close() })
	pool.left = n.view.Load().epoch.Since
	if older := n.lifeline.Load(); older != nil {
		pool.left = older.left
	}

	ping := &request{call: call{op: protocol.Ping{Key: key}, keys: []string{key}, ctx: open, deadline: time.Now().Add(2 * Window), inFull: true}}
	if n.exchange(pool, []*request{ping}); ping.err != nil && !errors.Is(ping.err, errOutdated) {
		return // a server that refuses new clients may still serve the old ones
	}
	inUse, retire := context.WithCancel(open)
	defer retire()
	pool.retire = retire
	if older := n.lifeline.Swap(pool); older != nil {
		older.retire()
	}
	// After a new epoch there is no way back: the usual pool may still lead to a primary that has been replaced.
	if Sleep(inUse, lifelineTime) == nil && n.view.Load().epoch.Since != pool.left {
		<-inUse.Done()
	}
	n.lifeline.CompareAndSwap(pool, nil)
	_ = Sleep(open, n.config.Timeout) // for the calls that are under way
}
