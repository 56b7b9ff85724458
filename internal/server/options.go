package server

import (
	"log/slog"
	"net/netip"
	"time"

	"github.com/assize/assize/internal/hosted"
)

// Options are a server's settings.
type Options struct {
	DataDir, Listen string
	// NATSURL names an external server. Without it, one is embedded.
	NATSURL string
	// NATSListen opens the embedded server to the feed's subscribers. FeedNATSURL names
	// an external account for them instead. With neither, the feed is not published to NATS.
	NATSListen, FeedNATSURL string
	// WebhookAllow is the ranges that webhooks may reach besides public addresses.
	WebhookAllow []netip.Prefix
	// PublicURL is the address in the links that the engine hands out; by default, where it listens.
	PublicURL string
	// KeyFile holds the signing key; by default it is in the data directory.
	KeyFile string
	// ReplaceLostKey starts a new chain of keys if the file does not hold the log's.
	ReplaceLostKey bool
	// MaxClaims is how many seats a reviewer may hold at once; 0 means the default.
	MaxClaims int
	// MaxArtifactBytes is the longest file that may be uploaded; 0 means the default.
	MaxArtifactBytes int64
	// Hosted is how hosted nodes reach their provider. Without a key they wait.
	Hosted hosted.Options
	Logger *slog.Logger
	// Now is the engine's clock; nil means the real one.
	Now func() time.Time
}
