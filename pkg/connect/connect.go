// Package connect turns a URL into a ready lock client, as the rlock command does.
//
// A URL is one of these, and may have the options that other Redis clients put in theirs:
//
//	HOST[:PORT]
//	redis://[USER[:PASSWORD]@]HOST[:PORT][/DB]                    also for any node of a Cluster
//	rediss://...                                                  TLS
//	unix://[USER[:PASSWORD]@]/PATH[?db=DB]
//	redis+sentinel://[USER[:PASSWORD]@]HOST1,HOST2/MASTER[/DB]    or rediss+sentinel://
//
// Under Sentinel, prefer this package to passing a failover client to [lock.New]: it
// also sets [lock.Config.Witness], so that the sentinels vouch for the primary.
//
// Nothing here touches the network, so every error is one of configuration, and
// matches [lock.ErrInvalid]. No error contains a password.
package connect

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"

	"github.com/redis/go-redis/v9"

	internal "github.com/rlock-dev/rlock/internal/connect"
	"github.com/rlock-dev/rlock/pkg/lock"
)

// Options is what a URL does not say. The zero value is safe.
type Options struct {
	// Lock configures the lock client. Its Timeout also bounds making a connection.
	Lock lock.Config
	// Password is used where the URL has none.
	Password string
	// PasswordFile holds that password, and is read at each new connection, so that it can
	// be rotated. While it cannot be read, the last good password serves, starting with
	// Password. Without a Password, the file must be readable from the start.
	PasswordFile string
	// TLSCA is a PEM file of the authorities to trust, in place of the system's.
	TLSCA string
	// TLSCert and TLSKey are PEM files of a client certificate and its key.
	TLSCert, TLSKey string
	// TLSServerName is the name that the server's certificate must have, in place of the URL's host.
	TLSServerName string
	// TLSInsecure accepts any certificate, so that anyone on the path can pose as the server.
	TLSInsecure bool
}

// Client is a [lock.Client] that owns its connections.
type Client struct {
	*lock.Client
	servers []Server
}

// A Server is what one URL leads to. Its Name has no secret, and is fit for messages.
// Its Client is a *redis.Client that never retries, and waits for as long as its context allows.
type Server = internal.Server

// Open returns a client for the server, Cluster or Sentinel group at url.
func Open(url string, o Options) (*Client, error) {
	return open([]string{url}, o, single)
}

// OpenQuorum returns a client that holds each lock on a majority of three or
// more independent servers. See [lock.NewQuorum].
func OpenQuorum(urls []string, o Options) (*Client, error) {
	return open(urls, o, lock.NewQuorum)
}

// OpenDialer returns a client for a server that no URL can name, such as one behind a
// tunnel. It does not log in. The name is for messages.
func OpenDialer(name string, dial func(context.Context) (net.Conn, error), config lock.Config) (*Client, error) {
	return newClient([]Server{internal.Via(name, dial)}, config, single)
}

type constructor func([]redis.UniversalClient, lock.Config) (*lock.Client, error)

func single(rdbs []redis.UniversalClient, config lock.Config) (*lock.Client, error) {
	return lock.New(rdbs[0], config)
}

func open(urls []string, o Options, construct constructor) (*Client, error) {
	servers, err := internal.Open(internal.Settings{
		URLs: urls, Timeout: cmp.Or(o.Lock.Timeout, lock.DefaultTimeout),
		Password: o.Password, PasswordFile: o.PasswordFile,
		TLSCA: o.TLSCA, TLSCert: o.TLSCert, TLSKey: o.TLSKey, TLSServerName: o.TLSServerName, TLSInsecure: o.TLSInsecure,
	})
	if err != nil {
		return nil, invalid{err}
	}
	return newClient(servers, o.Lock, construct)
}

func newClient(servers []Server, config lock.Config, construct constructor) (*Client, error) {
	var rdbs []redis.UniversalClient
	for _, server := range servers {
		rdbs = append(rdbs, server.Client)
		if server.Witness != nil {
			config.Witness = server.Witness
		}
	}
	locks, err := construct(rdbs, config)
	if err != nil {
		_ = closeAll(servers) // they have no connections yet
		return nil, err
	}
	return &Client{locks, servers}, nil
}

// Servers returns one for each URL. They are closed with the client.
func (c *Client) Servers() []Server { return slices.Clone(c.servers) }

// Close does what [lock.Client.Close] does, and then closes all connections.
func (c *Client) Close() error { return errors.Join(c.Client.Close(), closeAll(c.servers)) }

func closeAll(servers []Server) (all error) {
	for _, server := range servers {
		if err := server.Close(); !errors.Is(err, redis.ErrClosed) {
			all = errors.Join(all, err)
		}
	}
	return all
}

// invalid makes an error match [lock.ErrInvalid], and keeps its words.
type invalid struct{ error }

func (e invalid) Unwrap() []error { return []error{e.error, lock.ErrInvalid} }
