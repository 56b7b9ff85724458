package server

import (
	"cmp"
	"log/slog"
	"net/netip"
	"time"

	"github.com/assize/assize/internal/audit/publiclog"
	"github.com/assize/assize/internal/gate"
	"github.com/assize/assize/internal/hosted"
	"github.com/assize/assize/internal/identity/sso"
	"github.com/assize/assize/internal/mail"
	"github.com/assize/assize/internal/store"
)

// Options are a server's settings.
type Options struct {
	DataDir, Listen string
	// NATSURL names an external server. Without it, one is embedded.
	NATSURL string
	// NATSAccess is the credentials and certificates for external servers.
	NATSAccess store.Access
	// NATSListen opens the embedded server to the feed's subscribers. FeedNATSURL names
	// an external account for them instead. With neither, the feed is not published to NATS.
	NATSListen, FeedNATSURL string
	// WebhookAllow is the ranges that webhooks may reach besides public addresses.
	WebhookAllow []netip.Prefix
	// Webhooks makes a projector deliver webhooks. An engine always does.
	Webhooks bool
	// Rebuild discards the view at start.
	Rebuild bool
	// Progress is called while the view catches up at start, the last time with done equal to
	// total. If it is nil, progress is logged instead.
	Progress func(done, total uint64)
	// PublicURL is the address in the links that the engine hands out; by default, where it listens.
	PublicURL string
	// AdminToken is the secret of the first admin's token. Without it, a first start takes the one in
	// AdminTokenFile, or makes that file.
	AdminToken string
	// KeyFile holds the signing key; by default it is in the data directory.
	KeyFile string
	// ReplaceLostKey starts a new chain of keys if the file does not hold the log's.
	ReplaceLostKey bool
	// WitnessPolicy names the witnesses that an engine asks to cosign its checkpoints. It may be nil.
	WitnessPolicy *publiclog.Policy
	// MaxClaims is how many seats a reviewer may hold at once; 0 means the default.
	MaxClaims int
	// MaxArtifactBytes is the longest file that may be uploaded; 0 means the default.
	MaxArtifactBytes int64
	// Hosted configures the provider of hosted nodes. Without an API key, those nodes wait.
	Hosted hosted.Options
	// MailServer is nil if the engine sends no mail.
	MailServer *mail.Server
	// SingleSignOn names an OpenID provider, or is nil.
	SingleSignOn *sso.Options
	// Contact says whom someone without an account should ask.
	Contact string
	// Exposure protects both Listen and NATSListen.
	Exposure Exposure
	// Limits are gate.Defaults unless set.
	Limits gate.Limits
	// Drain is how long Close fails /healthz before it stops taking requests.
	Drain  time.Duration
	Logger *slog.Logger
	// FreeBytes reads the free space on the data directory's disk; nil means to ask the system.
	FreeBytes func() (uint64, error)
	// Now is the engine's clock; nil means the real one.
	Now func() time.Time
}

// withDefaults fills in the logger and the clock.
func (o Options) withDefaults() Options {
	o.Logger = cmp.Or(o.Logger, slog.Default())
	if o.Now == nil {
		o.Now = time.Now
	}
	return o
}

func (o Options) store(readOnly bool) store.Options {
	return store.Options{
		Dir: o.DataDir, URL: o.NATSURL, Access: o.NATSAccess, FeedListen: o.NATSListen, FeedURL: o.FeedNATSURL,
		ReadOnly: readOnly, FreeBytes: o.FreeBytes, Logger: o.Logger,
	}
}
