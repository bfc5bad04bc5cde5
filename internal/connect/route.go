package connect

import (
	"context"
	"crypto/tls"
	"net"
	"syscall"
)

// A route is the connections to one address. They end together with its context.
type route struct {
	addr string
	ctx  context.Context
	drop context.CancelFunc
}

func newRoute(addr string) *route {
	ctx, drop := context.WithCancel(context.Background())
	return &route{addr, ctx, drop}
}

// dial gives up if the route is dropped meanwhile.
func (r *route) dial(ctx context.Context, dial func(context.Context, string, string) (net.Conn, error)) (net.Conn, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.ctx, cancel)()
	conn, err := dial(ctx, "tcp", r.addr)
	if err != nil {
		return nil, err
	}
	return &routedConn{conn, r, context.AfterFunc(r.ctx, func() { conn.Close() })}, nil
}

// A routedConn is a connection that is closed when its route is dropped.
type routedConn struct {
	net.Conn
	route  *route
	detach func() bool
}

func (c *routedConn) Close() error {
	c.detach()
	return c.Conn.Close()
}

// SyscallConn serves the pool's health check, which thus discards a dropped connection unused.
func (c *routedConn) SyscallConn() (syscall.RawConn, error) {
	if c.route.ctx.Err() != nil {
		return nil, net.ErrClosed
	}
	conn := c.Conn
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	return conn.(syscall.Conn).SyscallConn()
}
