package connect

import (
	"context"
	"fmt"
	"net"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/rlock-dev/rlock/internal/fault"
)

// A group keeps a plain client pointed at the primary that its sentinels name.
// It acts on the first answer, and changes course if a later one is newer.
type group struct {
	client  *redis.Client
	master  string
	listed  int           // how many sentinels the URL has
	options redis.Options // for sentinels

	mu        sync.Mutex
	closed    bool
	sentinels map[string]*redis.Client // by address
	views     map[string]view          // the latest from each address that still answers
	route     *route
}

func newGroup(e endpoint, options redis.Options) *group {
	g := &group{
		master:    e.master,
		listed:    len(e.addrs),
		options:   options,
		sentinels: map[string]*redis.Client{},
		views:     map[string]view{},
		route:     newRoute(""),
	}
	g.options.Username, g.options.Password, g.options.DB = e.sentinelUsername, e.sentinelPassword, 0
	g.options.CredentialsProvider = nil // it gives the primary's login
	for _, addr := range e.addrs {
		g.sentinel(addr)
	}
	options.Addr, options.Dialer = e.name(), g.dial
	g.client = newClient(options)
	g.client.AddHook(g)
	return g
}

func (g *group) close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closed = true
	g.route.drop()
	for _, sentinel := range g.sentinels {
		sentinel.Close()
	}
}

// sentinel returns the client for addr, which counts as a known sentinel from now on.
func (g *group) sentinel(addr string) *redis.Client {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.sentinels[addr] == nil {
		options := g.options
		options.Addr = addr
		g.sentinels[addr] = newClient(options)
		if g.closed {
			g.sentinels[addr].Close()
		}
	}
	return g.sentinels[addr]
}

func (g *group) currentRoute() *route {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.route
}

// learn follows the most credible of the latest views.
func (g *group) learn(from string, a answer) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if a.err != nil {
		delete(g.views, from)
		return
	}
	g.views[from] = a.view
	best := a.view
	for _, v := range g.views {
		if v.beats(best) || !best.beats(v) && v.primary == g.route.addr {
			best = v
		}
	}
	if best.primary != g.route.addr {
		g.reroute(best.primary)
	}
}

// reroute drops the present connections. The caller holds the mutex.
func (g *group) reroute(addr string) {
	g.route.drop()
	g.route = newRoute(addr)
}

// dial connects to the primary as soon as one sentinel has named it.
func (g *group) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	p := g.poll(ctx)
	var failure error
	for a, more := p.next(); more; a, more = p.next() {
		if a.err == nil {
			return g.dialPrimary(ctx)
		}
		if failure == nil || fault.CauseOf(a.err).IsReply() { // says more than a sentinel that is down
			failure = a.err
		}
	}
	if failure == nil {
		failure = fmt.Errorf("no sentinel answers: %w", ctx.Err())
	}
	return nil, failure
}

func (g *group) dialPrimary(ctx context.Context) (net.Conn, error) {
	for {
		r := g.currentRoute()
		if conn, err := r.dial(ctx, g.options.Dialer); err == nil || g.currentRoute() == r {
			return conn, err
		}
	}
}

// DialHook makes group a redis.Hook, which watches for signs of a failover.
func (g *group) DialHook(next redis.DialHook) redis.DialHook { return next }

func (g *group) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		r := g.currentRoute()
		err := next(ctx, cmd)
		g.notice(r, err)
		return err
	}
}

func (g *group) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		r := g.currentRoute()
		err := next(ctx, cmds)
		g.notice(r, err)
		return err
	}
}

// notice reacts to the outcome of a call that began on route r, so that the next
// call need not find out the same on another idle connection.
func (g *group) notice(r *route, err error) {
	switch cause := fault.CauseOf(err); {
	case cause == fault.ReadOnly:
		g.mu.Lock()
		defer g.mu.Unlock()
		if g.route == r {
			g.reroute(r.addr)
		}
	case err != nil && !cause.IsReply():
		ctx, abandon := context.WithCancel(context.Background())
		abandon()
		g.poll(ctx)
	}
}
