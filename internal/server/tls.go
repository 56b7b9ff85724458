package server

import (
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync"

	"github.com/assize/assize/internal/store"
)

// CertificateFile in the data directory holds the certificate being served. A local client uses it
// to recognise the server.
const CertificateFile = "server.crt"

// Exposure is how connections from other machines are protected.
type Exposure struct {
	// CertFile and KeyFile are PEM, and are read again when they change.
	CertFile, KeyFile string
	// SelfSigned keeps a certificate for the public URL in the data directory.
	SelfSigned bool
	// BehindProxy allows plain HTTP beyond loopback.
	BehindProxy bool
}

func (e Exposure) hasTLS() bool { return e.SelfSigned || e.CertFile != "" }

// checkExposure refuses settings under which a secret could cross a network in
// the clear, or be sent to the wrong address. It runs before anything is bound or written.
func (o Options) checkExposure() error {
	const ways = "give --tls-cert and --tls-key, or --tls-self-signed with --public-url"
	switch e := o.Exposure; {
	case (e.CertFile == "") != (e.KeyFile == ""):
		return errors.New("--tls-cert and --tls-key go together")
	case e.SelfSigned && e.CertFile != "":
		return errors.New("give --tls-self-signed or --tls-cert, not both")
	case e.hasTLS() && strings.HasPrefix(o.PublicURL, "http:"):
		return errors.New("with TLS, --public-url must start with https://")
	case e.SelfSigned && o.PublicURL == "" && beyondLoopback(o.Listen):
		return errors.New("--tls-self-signed needs the name that others will use, such as --public-url https://192.168.1.20:8443")
	case !e.hasTLS() && !e.BehindProxy && beyondLoopback(o.Listen):
		return fmt.Errorf("plain HTTP on %s would show tokens and answers to the network; %s, or --behind-proxy if a proxy in front provides TLS", o.Listen, ways)
	case o.PublicURL == "" && o.MailServer != nil && (!o.MailServer.IsLocal() || e.BehindProxy || beyondLoopback(o.Listen)):
		return errors.New("mail needs --public-url, such as https://reviews.example.org, or its links would lead nowhere")
	case o.PublicURL == "" && o.SingleSignOn != nil && (e.BehindProxy || beyondLoopback(o.Listen)):
		return errors.New("single sign-on needs --public-url, such as https://reviews.example.org, for the provider to send people back to")
	case !e.hasTLS() && beyondLoopback(o.NATSListen):
		return fmt.Errorf("plain NATS on %s would show the subscribers' password and the feed to the network; %s, or use a loopback address", o.NATSListen, ways)
	}
	return nil
}

// beyondLoopback reports whether other machines could reach a listen address. Any host name but
// localhost counts as reachable. A malformed address gives false, so that the listener reports the
// error.
func beyondLoopback(address string) bool {
	host, _, err := net.SplitHostPort(address)
	if err != nil || strings.EqualFold(host, "localhost") {
		return false
	}
	ip, err := netip.ParseAddr(host)
	return err != nil || !ip.IsLoopback()
}

// certificate holds the last usable certificate that was read from the server's TLS files.
type certificate struct {
	certFile, keyFile, publishAs string
	logger                       *slog.Logger

	mu              sync.Mutex
	current         *tls.Certificate
	certPEM, keyPEM []byte
	lastFailure     string
}

// tlsConfig returns nil for a server without TLS. The certificate is read by openCertificate.
func (s *Server) tlsConfig() *tls.Config {
	if !s.options.Exposure.hasTLS() {
		return nil
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: s.certificate.get}
}

// openCertificate loads the TLS certificate, and first creates it if it is self-signed. The data
// directory must already be locked.
func (s *Server) openCertificate() error {
	o, c := s.options, &s.certificate
	if !o.Exposure.hasTLS() {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.certFile, c.keyFile, c.logger = o.Exposure.CertFile, o.Exposure.KeyFile, o.Logger
	c.publishAs = s.dataFile(CertificateFile)
	if o.Exposure.SelfSigned {
		c.certFile = s.dataFile(selfSignedFile)
		c.keyFile = c.certFile
		if err := ensureSelfSigned(c.certFile, o.PublicURL, o.Logger); err != nil {
			return fmt.Errorf("make a self-signed certificate: %w", err)
		}
	}
	return c.read()
}

func (c *certificate) read() error {
	certPEM, certErr := os.ReadFile(c.certFile)
	keyPEM, keyErr := os.ReadFile(c.keyFile)
	if err := errors.Join(certErr, keyErr); err != nil {
		return fmt.Errorf("read the TLS certificate and key: %w", err)
	}
	if c.current != nil && bytes.Equal(certPEM, c.certPEM) && bytes.Equal(keyPEM, c.keyPEM) {
		c.lastFailure = ""
		return nil
	}
	const bom = "\uFEFF"
	pair, err := tls.X509KeyPair(bytes.TrimPrefix(certPEM, []byte(bom)), bytes.TrimPrefix(keyPEM, []byte(bom)))
	if err != nil {
		return fmt.Errorf("%s and %s must be a certificate and its unencrypted key, in PEM: %w", c.certFile, c.keyFile, err)
	}
	// The certificate is written out before it is served, because a local client compares the two
	// during its handshake.
	if err := store.WriteFile(c.publishAs, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]})); err != nil {
		return err
	}
	c.current, c.certPEM, c.keyPEM, c.lastFailure = &pair, certPEM, keyPEM, ""
	return nil
}

// get returns the certificate for a handshake. It reads the files again each time, which costs far
// less than the handshake itself.
func (c *certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current == nil {
		return nil, errors.New("the server is still starting")
	}
	if err := c.read(); err != nil && err.Error() != c.lastFailure {
		c.lastFailure = err.Error()
		c.logger.Warn("the TLS files cannot be read or used, so the earlier certificate is still served", "cause", err)
	}
	return c.current, nil
}

// Fingerprint returns the SHA-256 of the certificate as browsers show it, or nothing without TLS.
func (s *Server) Fingerprint() string {
	current, err := s.certificate.get(nil)
	if err != nil {
		return ""
	}
	return strings.ReplaceAll(fmt.Sprintf("% X", sha256.Sum256(current.Certificate[0])), " ", ":")
}
