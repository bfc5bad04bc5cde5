// Package connect turns the user's settings into Redis clients.
//
// Nothing that it returns for display, error or name, contains a secret.
package connect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/redis/go-redis/v9"
)

const defaultTimeout = 5 * time.Second

// Settings says which servers to reach and how.
type Settings struct {
	URLs                   []string
	Password               string        // used where the URL has none
	PasswordFile           string        // read at each new connection; Password, if set, is what it last held
	TLSCA, TLSCert, TLSKey string        // paths of PEM files
	TLSServerName          string        // what the certificate must name, in place of the URL's host
	TLSInsecure            bool          // accept any certificate
	Timeout                time.Duration // for making one connection
}

// A Server is a client for one URL. It repeats no command by itself, and only
// the caller's context limits how long it waits for a reply.
type Server struct {
	Client *redis.Client
	Name   string // for messages

	Unverified bool     // it uses TLS, but accepts any certificate
	LoginHints []string // likely slips, to show if the server refuses the login

	// Witness is nil unless the server is under Sentinel. It reports whether a write
	// to the primary with this run_id is safe though not every replica has confirmed it:
	// most of the group's sentinels name that primary and, unless the write was
	// replicated to some, have nothing to put in its place.
	Witness func(ctx context.Context, runID string, replicated bool) bool

	group *group
}

// Open returns a Server for each URL. It does not touch the network, so any
// error is one of configuration.
func Open(s Settings) ([]Server, error) {
	endpoints, err := parseAll(s.URLs)
	if err != nil {
		return nil, err
	}
	password, err := s.passwordSource()
	if err != nil {
		return nil, err
	}
	policies, loaded := make([]*tlsPolicy, len(endpoints)), tlsConfigs{}
	for i, e := range endpoints {
		if policies[i], err = s.tlsPolicy(e, loaded); err != nil {
			return nil, err
		}
	}
	servers := make([]Server, len(endpoints))
	for i, e := range endpoints {
		servers[i] = s.open(e, policies[i], password)
	}
	return servers, nil
}

func parseAll(urls []string) ([]endpoint, error) {
	if len(urls) == 0 {
		return nil, errors.New("no Redis URL is given")
	}
	var endpoints []endpoint
	for i, url := range urls {
		e, err := parse(url)
		if err != nil && len(urls) > 1 {
			return nil, fmt.Errorf("bad Redis URL (number %d): %w", i+1, err)
		} else if err != nil {
			return nil, fmt.Errorf("bad Redis URL: %w", err)
		}
		for _, earlier := range endpoints {
			if e.sameServer(earlier) {
				return nil, fmt.Errorf("the same server is given twice, as %s and as %s", earlier.name(), e.name())
			}
		}
		endpoints = append(endpoints, e)
	}
	return endpoints, nil
}

func (s Settings) open(e endpoint, secure *tlsPolicy, password *passwordSource) Server {
	options := redis.Options{Network: e.network, Addr: e.addrs[0], DB: e.db, DialTimeout: cmp.Or(s.Timeout, defaultTimeout)}
	setLogin(&options, e, password)
	server := Server{Name: e.name(), LoginHints: loginHints(e, options.Password)}
	if secure == nil {
		options.Dialer = redis.NewDialer(&options)
	} else {
		options.Dialer, server.Unverified = secure.dialer(options.DialTimeout), secure.insecure
		// The dialer does not read this. A Cluster client needs it to choose the nodes' TLS ports.
		options.TLSConfig = secure.configFor(hostOf(options.Addr))
	}
	if e.master == "" {
		server.Client = newClient(options)
		return server
	}
	server.group = newGroup(e, options)
	server.Client, server.Witness = server.group.client, server.group.witness
	return server
}

// Via returns a Server that makes its connections with dial.
func Via(name string, dial func(ctx context.Context) (net.Conn, error)) Server {
	return Server{Name: name, Client: newClient(redis.Options{
		Addr:   name,
		Dialer: func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
	})}
}

// Close closes the server's connections.
func (s Server) Close() error {
	if s.group != nil {
		s.group.close()
	}
	return s.Client.Close()
}
