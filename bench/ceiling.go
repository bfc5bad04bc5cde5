package main

import (
	"context"
	"sync"
)

// ceiling is a column that is no peer, and shows how far any lock could get that asks Redis for each grant.
const ceiling = "ceiling"

// ceiling sends a PING for each round trip that a crowd cannot do without: one to
// pass on a lock that is waited for, and one each to take and to free a lock that is not.
func (l *lab) ceiling(c crowd) library {
	var turn sync.Mutex
	return library{column: ceiling, connect: func(addr string) locker {
		rdb := l.client(addr, tuning{pipelined: c.locks > 1})
		return func(ctx context.Context, _ string) (func() error, error) {
			ping := func() error { return rdb.Ping(ctx).Err() }
			if !c.contends() {
				return ping, ping()
			}
			turn.Lock()
			return func() error { defer turn.Unlock(); return ping() }, nil
		}
	}}
}
