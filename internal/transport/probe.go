package transport

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/rlock-dev/rlock/internal/clock"
	"github.com/rlock-dev/rlock/internal/fault"
	"github.com/rlock-dev/rlock/internal/protocol"
)

const (
	// probeLife lets the renewals of many leases share one answer.
	probeLife = 100 * time.Millisecond
	// probeTimeout is longer than any call waits, since connecting to a distant replica takes several round trips.
	probeTimeout = 2 * time.Second
)

// A role is what a replica turns out to be.
type role int

const (
	silent   role = iota // or anything else that proves nothing
	harmless             // still a replica, or loading, or not running
	promoted
)

// A probe asks one replica what it is.
type probe struct {
	met atomic.Bool
	// misleading means that the address refused us while the replica was online, as behind a port mapping.
	misleading atomic.Bool
	// heard is its latest answer since it last confirmed a write. One that came too late for its own call serves the next.
	heard atomic.Pointer[protocol.ServerInfo]

	mu    sync.Mutex
	asked clock.Time
	info  protocol.ServerInfo
	err   error
}

func (n *node) probe(addr string) *probe {
	p, ok := n.probes.Load(addr)
	if !ok {
		p, _ = n.probes.LoadOrStore(addr, new(probe))
	}
	return p.(*probe)
}

func (n *node) ask(addr string) (protocol.ServerInfo, error) {
	p := n.probe(addr)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.asked == 0 || clock.Since(p.asked) > probeLife {
		ctx, cancel := context.WithTimeout(n.ctx, probeTimeout)
		defer cancel()
		rdb := ClientFor(n.rdb, addr)
		context.AfterFunc(ctx, func() { rdb.Close() }) // which also interrupts a read
		text, err := rdb.Info(ctx).Result()
		if fault.CauseOf(err) == fault.Network && !fault.IsDialError(err) { // it may have shut down just then
			text, err = rdb.Info(ctx).Result()
		}
		p.asked, p.info, p.err = clock.Now(), protocol.ParseInfo(text), err
		if err == nil {
			p.heard.Store(new(p.info))
		}
	}
	return p.info, p.err
}

// meet is told of replicas that have confirmed a write. It tries each once, to learn whether a refusal from its address would mean anything.
func (n *node) meet(online []string) {
	for _, addr := range online {
		p := n.probe(addr)
		p.heard.Store(nil)
		if !p.met.Swap(true) {
			go func() {
				_, err := n.ask(addr)
				p.misleading.Store(errors.Is(err, syscall.ECONNREFUSED))
			}()
		}
	}
}

// roleAt returns what the server at addr is to the primary with this run_id.
func (n *node) roleAt(ctx context.Context, addr, primary string) role {
	info, err := await(ctx, time.Now().Add(replicaTimeout), func(context.Context) (protocol.ServerInfo, error) { return n.ask(addr) })
	if last := n.probe(addr).heard.Load(); fault.CauseOf(err) == fault.Timeout && last != nil && last.Role == "master" {
		info = *last
	}
	switch {
	case errors.Is(err, syscall.ECONNREFUSED) && !n.probe(addr).misleading.Load():
		return harmless
	case err != nil && fault.CauseOf(err) == fault.Loading, info.Loading, info.Role == "slave":
		return harmless
	case info.Role == "master" && info.RunID != primary: // a dialer may lead to the primary whatever address it is given
		return promoted
	}
	return silent
}

func isReplaced(err error) bool { return errors.Is(err, fault.ErrReplaced) }
