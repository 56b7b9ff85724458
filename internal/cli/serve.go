package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/assize/assize/internal/cli/console"
	"github.com/assize/assize/internal/cli/remote"
	"github.com/assize/assize/internal/hosted"
	"github.com/assize/assize/internal/identity/sso"
	"github.com/assize/assize/internal/mail"
	"github.com/assize/assize/internal/server"
	"github.com/assize/assize/internal/signing"
)

type serveCmd struct {
	Listen         nonEmpty   `default:"127.0.0.1:8080" placeholder:"ADDR" help:"The address to listen on (default: ${default})."`
	NATS           nonEmpty   `name:"nats" placeholder:"URL" help:"Keep the log on this NATS server. Default: an embedded one."`
	NATSListen     nonEmpty   `name:"nats-listen" placeholder:"ADDR" help:"Publish the feed on the embedded NATS server, and admit subscribers at this address."`
	Access         natsWriter `embed:""`
	Feed           feedNATS   `embed:""`
	Public         publicURL  `embed:""`
	KeyFile        string     `placeholder:"FILE" help:"The signing key, which every engine of one log shares. Default: signing.key in the data directory."`
	ReplaceLostKey bool       `help:"If the signing key is lost for good, start a new one that nothing endorses."`
	WitnessPolicy  nonEmpty   `placeholder:"FILE" help:"Ask the witnesses in this tlog-policy file to cosign the public log's checkpoints."`
	Rebuild        bool       `help:"Discard the view, and build it again from the log."`
	MaxClaims      uint16     `placeholder:"N" help:"How many seats one reviewer may hold at once. Default: 25."`
	HostedCalls    uint16     `placeholder:"N" help:"How many calls to hosted models may be in flight. Default: 4."`

	WebhookAllow    []addressRange `placeholder:"CIDR" help:"Let webhooks reach this private range, such as 127.0.0.1/32. Repeatable. Default: public addresses only."`
	MaxArtifactSize byteSize       `placeholder:"SIZE" help:"The largest file that may be uploaded, up to 8GiB. Default: 256MiB."`

	SignIn signInFlags `embed:""`
	Server serverFlags `embed:""`
}

// signInFlags set up the ways in that need no admin.
type signInFlags struct {
	SMTP         nonEmpty `name:"smtp" placeholder:"URL" help:"Send mail through smtp://USER@HOST:PORT (STARTTLS) or smtps://, with the password in $ASSIZE_SMTP_PASSWORD."`
	MailFrom     nonEmpty `placeholder:"ADDRESS" help:"The sender of that mail."`
	OIDCIssuer   nonEmpty `name:"oidc-issuer" placeholder:"URL" help:"Offer single sign-on through this OpenID provider."`
	OIDCClientID nonEmpty `name:"oidc-client-id" placeholder:"ID" help:"The engine's client there, whose secret is in $ASSIZE_OIDC_CLIENT_SECRET."`
	Contact      nonEmpty `placeholder:"TEXT" help:"Whom the sign-in page tells people without an account to ask, such as an address."`
}

func (f *signInFlags) addTo(options *server.Options) (err error) {
	if (f.SMTP == "") != (f.MailFrom == "") {
		return errors.New("--smtp and --mail-from go together")
	}
	if options.Contact = string(f.Contact); f.SMTP != "" {
		options.MailServer, err = mail.ParseServer(string(f.SMTP), os.Getenv(mail.PasswordVariable), string(f.MailFrom))
	}
	if err == nil && f.OIDCIssuer+f.OIDCClientID != "" {
		options.SingleSignOn = &sso.Options{Issuer: string(f.OIDCIssuer), ClientID: string(f.OIDCClientID), ClientSecret: os.Getenv(sso.SecretVariable)}
		err = options.SingleSignOn.Check()
	}
	return err
}

type publicURL struct {
	URL string `name:"public-url" placeholder:"URL" help:"Where people reach the engine, for the links that it hands out. Default: where it listens."`
}

func (p *publicURL) Validate() error {
	if parsed, err := url.Parse(p.URL); p.URL != "" && (err != nil || remote.CheckURL(p.URL) != nil || strings.TrimRight(p.URL, "/") != parsed.Scheme+"://"+parsed.Host) {
		return usageErrorf("--public-url must be a scheme and a host with no path, such as https://reviews.example.org")
	}
	return nil
}

// byteSize is a flag such as 256MiB.
type byteSize int64

func (b *byteSize) UnmarshalText(text []byte) error {
	size, err := humanize.ParseBytes(string(text))
	if *b = byteSize(size); err != nil || *b < 1 {
		return usageErrorf("%q is not a size, such as 500MB or 1GiB", text)
	}
	return nil
}

func (*serveCmd) Help() string {
	return "It keeps its data in --data (default: ./assize-data), where a first start writes admin.token, unless that file or " +
		server.AdminTokenVariable + " supplies the first admin's token. A flag beats its variable. Hosted nodes wait unless ANTHROPIC_API_KEY is set."
}

func (c *serveCmd) Run(ctx context.Context, a *app) error {
	data := a.dataDir()
	provider := hosted.Options{APIKey: os.Getenv("ANTHROPIC_API_KEY"), BaseURL: os.Getenv("ANTHROPIC_BASE_URL"), MaxCalls: int(c.HostedCalls)}
	if provider.BaseURL != "" && remote.CheckURL(provider.BaseURL) != nil {
		return usageErrorf("ANTHROPIC_BASE_URL must be an http or https URL, or unset")
	}
	policy, err := a.readPolicy(c.WitnessPolicy)
	if err != nil {
		return err
	}
	if policy != nil {
		if err := signing.CheckPolicy(policy); err != nil {
			return fmt.Errorf("%s: %w", c.WitnessPolicy, err)
		}
	}
	options := c.Server.apply(slog.LevelInfo, server.Options{
		MaxArtifactBytes: int64(c.MaxArtifactSize),
		DataDir:          data, Listen: string(c.Listen), KeyFile: c.KeyFile, ReplaceLostKey: c.ReplaceLostKey, NATSURL: string(c.NATS), PublicURL: c.Public.URL, MaxClaims: int(c.MaxClaims),
		NATSListen: string(c.NATSListen), FeedNATSURL: string(c.Feed.URL), NATSAccess: c.Feed.addTo(c.Access.access()), WebhookAllow: prefixes(c.WebhookAllow),
		Rebuild: c.Rebuild, Progress: a.viewProgressBar(),
		Hosted: provider, WitnessPolicy: policy, AdminToken: strings.TrimSpace(os.Getenv(server.AdminTokenVariable)),
	})
	if err := c.SignIn.addTo(&options); err != nil {
		return usageError{err}
	}
	limitMemory()
	engine, err := server.Start(ctx, options)
	if err != nil {
		return err
	}
	if a.flags.JSON {
		a.out.JSON(serving{URL: engine.URL(), Data: data})
	} else {
		a.out.Linef("Serving on %s", engine.URL())
		a.out.Fields("Data", data, "Admin token", adminTokenSource(options))
		if c.Public.URL != "" {
			a.out.Fields("Public URL", c.Public.URL)
		}
		if options.SingleSignOn != nil {
			a.out.Fields("Redirect URI", cmp.Or(strings.TrimRight(c.Public.URL, "/"), engine.URL())+sso.CallbackPath)
		}
		if c.NATSListen != "" {
			a.out.Fields("Subscribers' URL", filepath.Join(data, server.FeedURLFile))
		}
		c.Server.showCertificate(a, engine, data)
		a.hint("Add a reviewer", "user", "create", "NAME")
	}
	return serveUntilStopped(ctx, engine)
}

// adminTokenSource says where the operator of a started engine finds an admin's token.
func adminTokenSource(options server.Options) string {
	path := filepath.Join(options.DataDir, server.AdminTokenFile)
	if _, err := os.Stat(path); err == nil {
		return path
	}
	if options.AdminToken != "" {
		return "$" + server.AdminTokenVariable + "; give it to commands as ASSIZE_TOKEN"
	}
	return "none in this directory"
}

// serverFlags holds the flags of every command that serves.
type serverFlags struct {
	TLSCert       nonEmpty      `name:"tls-cert" placeholder:"FILE" help:"Serve TLS with this PEM certificate, which is read again when it changes."`
	TLSKey        nonEmpty      `name:"tls-key" placeholder:"FILE" help:"The certificate's key."`
	TLSSelfSigned bool          `name:"tls-self-signed" help:"Serve TLS with a certificate for --public-url, kept in the data directory."`
	BehindProxy   bool          `help:"Allow plain HTTP beyond loopback, because a proxy in front provides TLS."`
	Drain         time.Duration `placeholder:"DURATION" help:"When told to stop, fail /healthz but keep serving for this long, so that a balancer can notice."`
	LogFormat     string        `enum:"text,json" default:"text" placeholder:"FORMAT" help:"Log to standard error as text or json."`
	LogLevel      *slog.Level   `placeholder:"LEVEL" help:"The least that is logged: debug (each refusal), info, warn or error."`
}

// apply returns options with these flags' settings added. The log level is level unless
// --log-level overrides it.
func (f *serverFlags) apply(level slog.Level, options server.Options) server.Options {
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
func (f *serverFlags) showCertificate(a *app, running *server.Server, data string) {
	if f.TLSSelfSigned && !a.flags.JSON {
		a.out.Fields("Certificate", filepath.Join(data, server.CertificateFile), "SHA-256 fingerprint", running.Fingerprint())
	}
}

// viewProgressBar returns a callback that draws the progress of building the view, or nil
// if standard error is not a terminal.
func (a *app) viewProgressBar() func(done, total uint64) {
	if !a.notes.IsTerminal() {
		return nil
	}
	var bar *console.Progress
	return func(done, total uint64) {
		if bar == nil {
			bar = a.notes.Progress("Building the view", total)
		}
		if bar.Set(done); done == total {
			bar.Clear()
		}
	}
}

// serving is what --json prints once a server is ready.
type serving struct {
	URL  string `json:"url"`
	Data string `json:"data"`
}

func serveUntilStopped(ctx context.Context, running *server.Server) error {
	err := running.Wait(ctx)
	return errors.Join(err, running.Close())
}

func logger(level slog.Level) *slog.Logger {
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
}
