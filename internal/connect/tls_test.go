package connect

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rlock-dev/rlock/internal/redistest"
)

// startNamed runs a server with a self-signed certificate for one name and no address.
func startNamed(t *testing.T, name string) (addr, certFile string) {
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	template := &x509.Certificate{DNSNames: []string{name}, NotAfter: time.Now().Add(time.Hour)}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	certFile = filepath.Join(t.TempDir(), "cert.pem")
	both := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	must(t, os.WriteFile(certFile, both, 0o600))
	return redistest.StartTLS(t, "--tls-auth-clients", "no", "--tls-cert-file", certFile, "--tls-key-file", certFile).Addr, certFile
}

// pingNode reaches addr with a copy of the seed's options, as is done for a Cluster's nodes.
func pingNode(t *testing.T, seed Server, addr string) error {
	options := *seed.Client.Options()
	options.Addr, options.PushNotificationProcessor, options.MaxRetries = addr, nil, -1
	node := redis.NewClient(&options)
	defer node.Close()
	return node.Ping(t.Context()).Err()
}

func TestCertificateForAnotherName(t *testing.T) {
	t.Parallel()
	addr, cert := startNamed(t, "redis.test")
	for _, c := range []struct {
		query string
		Settings
		want string
	}{
		{"", Settings{TLSCA: cert}, "x509"},
		{"", Settings{TLSCA: cert, TLSServerName: "redis.test"}, ""},
		{"", Settings{TLSCA: cert, TLSServerName: "other.test"}, "not other.test"},
		{"", Settings{TLSServerName: "redis.test"}, "x509"},
		{"?ssl_ca_certs=" + cert, Settings{TLSServerName: "redis.test"}, ""},
		{"?ssl_cert_reqs=CERT_REQUIRED", Settings{}, "x509"},
		{"?ssl_cert_reqs=none", Settings{}, ""},
		{"", Settings{TLSInsecure: true}, ""},
	} {
		s := open(t, "rediss://"+addr+c.query, c.Settings)
		if err := write(t.Context(), s, "k"); c.want != "" {
			wantError(t, err, c.want)
		} else if err != nil || s.Unverified != (c.TLSServerName == "") {
			t.Errorf("%+v: got %v, and Unverified is %v", c, err, s.Unverified)
		}
	}
}

func TestNodeAnnouncedByAddress(t *testing.T) {
	t.Parallel()
	addr, cert := startNamed(t, "localhost")
	_, stranger := startNamed(t, "localhost")
	named := "rediss://" + strings.Replace(addr, "127.0.0.1", "localhost", 1)
	seed := open(t, named, Settings{TLSCA: cert})
	must(t, pingNode(t, seed, addr))
	if seed.Client.Options().TLSConfig == nil {
		t.Error("a Cluster client could not tell that it needs the nodes' TLS ports")
	}
	must(t, pingNode(t, open(t, "rediss://seed.invalid", Settings{TLSCA: cert, TLSServerName: "localhost"}), addr))
	wantError(t, pingNode(t, open(t, "rediss://seed.invalid", Settings{TLSCA: cert}), addr), "x509")
	wantError(t, pingNode(t, open(t, named, Settings{TLSCA: stranger}), addr), "unknown authority")
}
