package connect

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
)

// tlsConfig leaves ServerName empty, so that each server that is dialled, a Cluster's
// nodes included, is verified against its own host name.
func (s Settings) tlsConfig(endpoints []endpoint) (*tls.Config, error) {
	for _, e := range endpoints {
		if !e.tls && s.TLSCA+s.TLSCert+s.TLSKey != "" {
			return nil, fmt.Errorf("TLS files are given, but the URL of %s does not ask for TLS, as rediss:// does", e.name())
		}
	}
	config := new(tls.Config)
	var err error
	if s.TLSCA != "" {
		if config.RootCAs, err = loadCA(s.TLSCA); err != nil {
			return nil, err
		}
	}
	if s.TLSCert != "" || s.TLSKey != "" {
		config.Certificates, err = loadIdentity(s.TLSCert, s.TLSKey)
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
	pem, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the TLS %s file: %w", what, errors.Unwrap(err))
	}
	return pem, nil
}
