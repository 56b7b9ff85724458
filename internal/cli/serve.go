package cli

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/assize/assize/internal/cli/remote"
	"github.com/assize/assize/internal/hosted"
	"github.com/assize/assize/internal/server"
)

type serveCmd struct {
	Listen         nonEmpty   `default:"127.0.0.1:8080" placeholder:"ADDR" help:"The address to listen on (default: ${default})."`
	NATS           nonEmpty   `name:"nats" placeholder:"URL" help:"Keep the log on this NATS server. Default: $ASSIZE_NATS, or an embedded one."`
	NATSListen     nonEmpty   `name:"nats-listen" placeholder:"ADDR" help:"Publish the feed on the embedded NATS server, and admit subscribers at this address."`
	Access         natsWriter `embed:""`
	Feed           feedNATS   `embed:""`
	Public         publicURL  `embed:""`
	KeyFile        string     `placeholder:"FILE" help:"The signing key, which every engine of one log shares. Default: signing.key in the data directory."`
	ReplaceLostKey bool       `help:"If the signing key is lost for good, start a new one that nothing endorses."`
	Rebuild        bool       `help:"Discard the view, and build it again from the log."`
	MaxClaims      uint16     `placeholder:"N" help:"How many seats one reviewer may hold at once. Default: 25."`
	HostedCalls    uint16     `placeholder:"N" help:"How many calls to hosted models may be in flight. Default: 4."`

	WebhookAllow    []addressRange `placeholder:"CIDR" help:"Let webhooks reach this private range, such as 127.0.0.1/32. Repeatable. Default: public addresses only."`
	MaxArtifactSize byteSize       `placeholder:"SIZE" help:"The largest file that may be uploaded, up to 8GiB. Default: 256MiB."`

	Operating operating `embed:""`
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

func (*serveCmd) Help() string {
	return "It keeps its data in --data (default: ./assize-data), where a first start writes admin.token. Hosted nodes wait unless ANTHROPIC_API_KEY is set."
}

func (c *serveCmd) Run(ctx context.Context, a *app) error {
	data := cmp.Or(a.flags.Data.orEnv("ASSIZE_DATA"), remote.DefaultData)
	provider := hosted.Options{APIKey: os.Getenv("ANTHROPIC_API_KEY"), BaseURL: os.Getenv("ANTHROPIC_BASE_URL"), MaxCalls: int(c.HostedCalls)}
	if provider.BaseURL != "" && remote.CheckURL(provider.BaseURL) != nil {
		return usageErrorf("ANTHROPIC_BASE_URL must be an http or https URL, or unset")
	}
	engine, err := server.Start(ctx, c.Operating.apply(slog.LevelInfo, server.Options{
		MaxArtifactBytes: int64(c.MaxArtifactSize),
		DataDir:          data, Listen: string(c.Listen), KeyFile: c.KeyFile, ReplaceLostKey: c.ReplaceLostKey, NATSURL: c.NATS.orEnv(natsVariable), PublicURL: c.Public.URL, MaxClaims: int(c.MaxClaims),
		NATSListen: string(c.NATSListen), FeedNATSURL: c.Feed.url(), NATSAccess: c.Feed.addTo(c.Access.access()), WebhookAllow: prefixes(c.WebhookAllow),
		Rebuild: c.Rebuild, Progress: a.viewProgress(),
		Hosted: provider,
	}))
	if err != nil {
		return err
	}
	if a.flags.JSON {
		a.out.JSON(serving{URL: engine.URL(), Data: data})
	} else {
		a.out.Linef("Serving on %s", engine.URL())
		a.out.Fields("Data", data, "Admin token", filepath.Join(data, server.AdminTokenFile))
		if c.Public.URL != "" {
			a.out.Fields("Public URL", c.Public.URL)
		}
		if c.NATSListen != "" {
			a.out.Fields("Subscribers' URL", filepath.Join(data, server.FeedURLFile))
		}
		c.Operating.showCertificate(a, engine, data)
		a.hint("Add a reviewer", "user", "create", "NAME")
	}
	return serveUntilStopped(ctx, engine)
}

// serving is what --json prints once a server is ready.
type serving struct {
	URL  string `json:"url"`
	Data string `json:"data"`
}

func serveUntilStopped(ctx context.Context, running *server.Server) error {
	go paceCollector(ctx)
	err := running.Wait(ctx)
	return errors.Join(err, running.Close())
}

func logger(level slog.Level) *slog.Logger {
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
}
