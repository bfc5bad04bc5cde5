package connect

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rlock-dev/rlock/internal/textfile"
)

// tlsFiles are the paths of PEM files.
type tlsFiles struct{ ca, cert, key string }

// tlsConfigs loads each set of files once, since they may be pipes.
type tlsConfigs map[tlsFiles]*tls.Config

// A tlsPolicy says how to secure the connections of one URL.
type tlsPolicy struct {
	config     *tls.Config
	urlHosts   []string
	serverName string // stands in for the URL's hosts
	insecure   bool
}

// tlsPolicy returns nil for a URL without TLS. The settings beat the URL's options.
func (s Settings) tlsPolicy(e endpoint, loaded tlsConfigs) (*tlsPolicy, error) {
	files := tlsFiles{cmp.Or(s.TLSCA, e.files.ca), cmp.Or(s.TLSCert, e.files.cert), cmp.Or(s.TLSKey, e.files.key)}
	switch {
	case e.tls:
	case files != tlsFiles{} || s.TLSServerName != "" || s.TLSInsecure || e.verify:
		return nil, fmt.Errorf("TLS settings are given, but the URL of %s does not ask for TLS, as rediss:// does", e.name())
	default:
		return nil, nil
	}
	if loaded[files] == nil {
		config, err := files.load()
		if err != nil {
			return nil, err
		}
		loaded[files] = config
	}
	p := &tlsPolicy{config: loaded[files], serverName: canonicalHost(s.TLSServerName), insecure: s.TLSInsecure || e.insecure}
	if s.TLSServerName != "" && p.serverName == "" {
		return nil, errors.New("the TLS server name must be a host name, with no scheme or port")
	}
	for _, addr := range e.addrs {
		p.urlHosts = append(p.urlHosts, hostOf(addr))
	}
	return p, nil
}

func hostOf(addr string) string {
	host, _, _ := net.SplitHostPort(addr) // a malformed address fails when it is dialled
	return host
}

// names returns those of which the certificate of host must have one. A Cluster or Sentinel
// often announces its nodes by IP address, while their certificate has only the URL's name.
func (p *tlsPolicy) names(host string) []string {
	inURL := slices.Contains(p.urlHosts, host)
	switch {
	case inURL:
		return []string{cmp.Or(p.serverName, host)}
	case p.serverName != "":
		return []string{host, p.serverName}
	}
	return append([]string{host}, p.urlHosts...)
}

// dialer decides for each address, so that it also serves the copies of options for other nodes.
func (p *tlsPolicy) dialer(timeout time.Duration) func(ctx context.Context, network, addr string) (net.Conn, error) {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		return redis.NewDialer(&redis.Options{DialTimeout: timeout, TLSConfig: p.configFor(hostOf(addr))})(ctx, network, addr)
	}
}

func (p *tlsPolicy) configFor(host string) *tls.Config {
	config, names := p.config.Clone(), p.names(host)
	config.ServerName = names[max(0, slices.IndexFunc(names, func(name string) bool { return net.ParseIP(name) == nil }))] // SNI takes no address
	config.InsecureSkipVerify = p.insecure
	if !p.insecure && len(names) > 1 {
		config.InsecureSkipVerify = true // Go's check takes one name, so ours replaces it
		config.VerifyConnection = func(state tls.ConnectionState) error { return verify(state.PeerCertificates, config.RootCAs, names) }
	}
	return config
}

// verify accepts a chain that leads to roots and is for any of the names.
func verify(chain []*x509.Certificate, roots *x509.CertPool, names []string) error {
	leaf := chain[0] // a client is never given an empty chain
	match := slices.IndexFunc(names, func(name string) bool { return leaf.VerifyHostname(name) == nil })
	options := x509.VerifyOptions{DNSName: names[max(0, match)], Roots: roots, Intermediates: x509.NewCertPool()}
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	if _, err := leaf.Verify(options); err != nil {
		return &tls.CertificateVerificationError{UnverifiedCertificates: chain, Err: err}
	}
	return nil
}

func (f tlsFiles) load() (config *tls.Config, err error) {
	config = new(tls.Config)
	if f.ca != "" {
		if config.RootCAs, err = loadCA(f.ca); err != nil {
			return nil, err
		}
	}
	if f.cert != "" || f.key != "" {
		config.Certificates, err = loadIdentity(f.cert, f.key)
	}
	return config, err
}

func loadCA(path string) (*x509.CertPool, error) {
	pem, err := readPEM("CA", path)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(pem) {
		return nil, errors.New("the TLS CA file holds no PEM certificate")
	}
	return roots, nil
}

func loadIdentity(certPath, keyPath string) ([]tls.Certificate, error) {
	if certPath == "" || keyPath == "" {
		return nil, errors.New("a TLS certificate and its key must be given together")
	}
	cert, err := readPEM("certificate", certPath)
	if err != nil {
		return nil, err
	}
	key, err := readPEM("key", keyPath)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return nil, fmt.Errorf("cannot use the TLS certificate and key: %w", err)
	}
	return []tls.Certificate{pair}, nil
}

// readPEM keeps the path out of its error, in case the key itself was given for it.
func readPEM(what, path string) ([]byte, error) {
	pem, err := textfile.Read(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the TLS %s file: %w", what, err)
	}
	return pem, nil
}
