package redistest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"time"
)

// Certs is a private CA and a certificate from it, good for clients and for
// servers at 127.0.0.1, but not under the name localhost.
type Certs struct {
	CA, Cert, Key string      // paths of PEM files
	Config        *tls.Config // trusts CA and presents Cert
}

// StartTLS runs a server that speaks only TLS. It demands a client certificate
// unless given "--tls-auth-clients", "no".
func StartTLS(t T, args ...string) *Server {
	t.Helper()
	return startTLS(t, NewCerts(t), args)
}

func startTLS(t T, certs *Certs, args []string) *Server {
	t.Helper()
	files := []string{"--tls-ca-cert-file", certs.CA, "--tls-cert-file", certs.Cert, "--tls-key-file", certs.Key}
	s := startTCP(t, "", "--tls-port", append(files, args...))
	s.TLS = certs
	return s
}

// NewCerts makes a CA that nobody trusts yet.
func NewCerts(t T) *Certs {
	t.Helper()
	return newCerts(t, &x509.Certificate{IPAddresses: []net.IP{net.ParseIP(loopback)}})
}

func newCerts(t T, template *x509.Certificate) *Certs {
	t.Helper()
	ca := issue(t, nil, &x509.Certificate{
		Subject: pkix.Name{CommonName: "redistest CA"},
		IsCA:    true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})
	template.Subject = pkix.Name{CommonName: "redistest"}
	leaf := issue(t, &ca, template)
	key, err := x509.MarshalPKCS8PrivateKey(leaf.PrivateKey)
	must(t, err)
	roots := x509.NewCertPool()
	roots.AddCert(ca.Leaf)

	dir := t.TempDir()
	write := func(name, kind string, der []byte) string {
		path := filepath.Join(dir, name)
		must(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return path
	}
	return &Certs{
		CA:     write("ca.pem", "CERTIFICATE", ca.Leaf.Raw),
		Cert:   write("cert.pem", "CERTIFICATE", leaf.Leaf.Raw),
		Key:    write("key.pem", "PRIVATE KEY", key),
		Config: &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{leaf}},
	}
}

// issue signs template for a new key, with that same key if there is no issuer.
func issue(t T, issuer *tls.Certificate, template *x509.Certificate) tls.Certificate {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	must(t, err)
	leaf, err := x509.ParseCertificate(der)
	must(t, err)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
}
