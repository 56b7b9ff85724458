package remote

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"

	"github.com/assize/assize/internal/server"
)

// ReadCA returns the certificates in a PEM file, to trust instead of the system's.
func ReadCA(path string) (*x509.CertPool, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read the certificate to trust: %w", err)
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(bytes.TrimPrefix(text, []byte("\uFEFF"))) {
		return nil, fmt.Errorf("%s holds no PEM certificate; --ca takes a file such as the engine's %s", path, server.CertificateFile)
	}
	return pool, nil
}

// tlsConfig returns the settings that verify the target's certificate. An engine found
// through its data directory must present exactly the certificate stored there. Host names
// are not checked in that case, because a certificate seldom lists the loopback address.
func (t Target) tlsConfig() *tls.Config {
	if t.Data == "" {
		return &tls.Config{RootCAs: t.CA}
	}
	path := filepath.Join(t.Data, server.CertificateFile)
	return &tls.Config{InsecureSkipVerify: true, VerifyConnection: func(state tls.ConnectionState) error {
		text, err := os.ReadFile(path)
		if block, _ := pem.Decode(text); err == nil && (block == nil || !bytes.Equal(block.Bytes, state.PeerCertificates[0].Raw)) {
			err = fmt.Errorf("it is not the one in %s", path)
		}
		if err != nil {
			return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: err}
		}
		return nil
	}}
}
