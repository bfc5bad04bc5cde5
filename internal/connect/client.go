package connect

import (
	"context"
	"net"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// newClient completes options, which say where to go and as whom, and must have a Dialer.
func newClient(options redis.Options) *redis.Client {
	options.Protocol = 2
	options.DisableIdentity = true
	options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	options.AuthEmptyPassword = true // or a user with no password would silently be the default user
	options.PipelinePoolSize = -1
	options.ReadBufferSize = 4 << 10
	options.WriteBufferSize = 32 << 10 // a whole script leaves in one write
	options.ContextTimeoutEnabled = true
	options.ReadTimeout = -1
	options.MaxRetries = -1
	options.DialerRetries = 1

	// After enough failed dials the pool stops dialling, and looks again only once a
	// second. So it never hears of them: the error comes when the connection is used.
	dial := options.Dialer
	options.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := dial(ctx, network, addr)
		if err != nil {
			conn = failedConn{err}
		}
		return conn, nil
	}

	client := redis.NewClient(&options)
	if options.Username == "" && options.Password == "" {
		client.AddHook(anonymous{})
	}
	return client
}

// A failedConn stands for a connection that could not be made.
type failedConn struct{ err error }

func (c failedConn) Read([]byte) (int, error)       { return 0, c.err }
func (c failedConn) Write([]byte) (int, error)      { return 0, c.err }
func (failedConn) Close() error                     { return nil }
func (failedConn) LocalAddr() net.Addr              { return new(net.TCPAddr) }
func (failedConn) RemoteAddr() net.Addr             { return new(net.TCPAddr) }
func (failedConn) SetDeadline(time.Time) error      { return nil }
func (failedConn) SetReadDeadline(time.Time) error  { return nil }
func (failedConn) SetWriteDeadline(time.Time) error { return nil }

// SyscallConn fails the pool's health check, so that no later caller gets an old error.
func (c failedConn) SyscallConn() (syscall.RawConn, error) { return nil, c.err }
