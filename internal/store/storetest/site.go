package storetest

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"
)

// Site is what an operator supplies to deploy/nats.conf: a certificate, which is
// its own authority and good for 127.0.0.1, and passwords.
type Site struct {
	Cert, Key string
	secret    string
}

// NewSite makes a certificate and passwords.
func NewSite(tb testing.TB) Site {
	tb.Helper()
	dir := tb.TempDir()
	site := Site{Cert: filepath.Join(dir, "cert.pem"), Key: filepath.Join(dir, "key.pem"), secret: rand.Text()}
	public, private, keyErr := ed25519.GenerateKey(nil)
	template := &x509.Certificate{
		IsCA: true, BasicConstraintsValid: true, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
	}
	template.Subject.CommonName = "test"
	cert, certErr := x509.CreateCertificate(rand.Reader, template, template, public, private)
	key, encodeErr := x509.MarshalPKCS8PrivateKey(private)
	if err := errors.Join(keyErr, certErr, encodeErr,
		os.WriteFile(site.Cert, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), 0o600),
		os.WriteFile(site.Key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600),
	); err != nil {
		tb.Fatalf("make a certificate: %v", err)
	}
	return site
}

// ShippedConfig returns the path of deploy/nats.conf.
func ShippedConfig() string {
	_, here, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(here), "..", "..", "..", "deploy", "nats.conf")
}

// URL names servers, given as HOST:PORT, for a user of the shipped configuration.
func (s Site) URL(user string, addresses ...string) string {
	urls := make([]string, len(addresses))
	for i, address := range addresses {
		urls[i] = fmt.Sprintf("tls://%s:%s%s@%s", user, user, s.secret, address)
	}
	return strings.Join(urls, ",")
}

// Environment returns the variables of one server, which listens on free
// loopback ports and finds its peers at the given addresses.
func (s Site) Environment(name, dataDir string, peers ...string) map[string]string {
	routes := make([]string, len(peers))
	for i, peer := range peers {
		routes[i] = strconv.Quote(s.URL("route", peer))
	}
	env := map[string]string{
		"NATS_NAME": name, "NATS_DATA": strconv.Quote(dataDir), "NATS_ROUTES": "[" + strings.Join(routes, ",") + "]",
		"NATS_LISTEN": `"127.0.0.1:-1"`, "NATS_CLUSTER_LISTEN": `"127.0.0.1:-1"`,
		"NATS_CERT": strconv.Quote(s.Cert), "NATS_KEY": strconv.Quote(s.Key), "NATS_CA": strconv.Quote(s.Cert),
	}
	for _, user := range []string{"route", "engine", "feed", "subscriber", "settings"} {
		env["NATS_"+strings.ToUpper(user)+"_PASSWORD"] = user + s.secret
	}
	return env
}
