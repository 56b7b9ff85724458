package cli

import (
	"cmp"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/assize/assize/internal/server"
)

// operating are the flags of every command that serves.
type operating struct {
	TLSCert       nonEmpty      `name:"tls-cert" placeholder:"FILE" help:"Serve TLS with this PEM certificate, which is read again when it changes."`
	TLSKey        nonEmpty      `name:"tls-key" placeholder:"FILE" help:"The certificate's key."`
	TLSSelfSigned bool          `name:"tls-self-signed" help:"Serve TLS with a certificate for --public-url, kept in the data directory."`
	BehindProxy   bool          `help:"Allow plain HTTP beyond loopback, because a proxy in front provides TLS."`
	Drain         time.Duration `placeholder:"DURATION" help:"When told to stop, fail /healthz but keep serving for this long, so that a balancer can notice."`
	LogFormat     string        `enum:"text,json" default:"text" placeholder:"FORMAT" help:"Log to standard error as text or json."`
	LogLevel      *slog.Level   `placeholder:"LEVEL" help:"The least that is logged: debug (each refusal), info, warn or error."`
}

// apply returns options with the flags' settings, logging from the level unless a flag names another.
func (f *operating) apply(level slog.Level, options server.Options) server.Options {
	settings := &slog.HandlerOptions{Level: *cmp.Or(f.LogLevel, &level)}
	options.Logger = slog.New(slog.NewTextHandler(os.Stderr, settings))
	if f.LogFormat == "json" {
		options.Logger = slog.New(slog.NewJSONHandler(os.Stderr, settings))
	}
	options.Drain = f.Drain
	options.Exposure = server.Exposure{CertFile: string(f.TLSCert), KeyFile: string(f.TLSKey), SelfSigned: f.TLSSelfSigned, BehindProxy: f.BehindProxy}
	return options
}

// showCertificate prints what a colleague needs in order to trust a self-signed server.
func (f *operating) showCertificate(a *app, running *server.Server, data string) {
	if f.TLSSelfSigned && !a.flags.JSON {
		a.out.Fields("Certificate", filepath.Join(data, server.CertificateFile), "SHA-256 fingerprint", running.Fingerprint())
	}
}
