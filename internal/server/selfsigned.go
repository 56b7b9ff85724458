package server

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"log/slog"
	"net"
	"net/url"
	"slices"
	"time"

	"github.com/assize/assize/internal/store"
)

const (
	// selfSignedFile holds both the key and the certificate, so that one write replaces the pair.
	selfSignedFile = "self-signed.pem"
	selfSignedLife = 820 * 24 * time.Hour
	renewBefore    = 30 * 24 * time.Hour
)

// ensureSelfSigned keeps the certificate in path while it names the public host
// and is not about to expire, so that its fingerprint outlasts a restart.
func ensureSelfSigned(path, publicURL string, logger *slog.Logger) error {
	public, err := url.Parse(publicURL)
	if err != nil {
		return err
	}
	host := cmp.Or(public.Hostname(), "localhost")
	if kept, err := tls.LoadX509KeyPair(path, path); err == nil {
		if kept.Leaf.VerifyHostname(host) == nil && time.Until(kept.Leaf.NotAfter) > renewBefore {
			return nil
		}
		logger.Warn("the self-signed certificate is for another host or about to expire, so there is a new one with a new fingerprint")
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	// The certificate is not a certificate authority, so someone who trusts it trusts it only for these names.
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "Assize"},
		NotBefore: time.Now().Add(-24 * time.Hour), NotAfter: time.Now().Add(selfSignedLife),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}, BasicConstraintsValid: true,
	}
	for _, name := range slices.Compact([]string{host, "localhost", "127.0.0.1", "::1"}) {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	return store.WriteFile(path, slices.Concat(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})))
}
