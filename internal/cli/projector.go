package cli

import (
	"context"
	"log/slog"
	"os"

	"github.com/alecthomas/kong"

	"github.com/assize/assize/internal/server"
)

type projectorCmd struct {
	NATS    nonEmpty  `name:"nats" required:"" placeholder:"URL" help:"The NATS server that holds the engine's log."`
	Data    nonEmpty  `default:"./assize-projector" placeholder:"DIR" help:"Where to keep the view (default: ${default})."`
	Listen  nonEmpty  `default:"127.0.0.1:8081" placeholder:"ADDR" help:"The address to listen on (default: ${default})."`
	Public  publicURL `embed:""`
	KeyFile nonEmpty  `placeholder:"FILE" help:"The engines' signing key, without which it cannot export records."`
	Rebuild bool      `help:"Discard the view, and build it again from the log."`

	Access       natsLogin      `embed:""`
	Feed         feedNATS       `embed:""`
	Webhooks     bool           `help:"Deliver webhooks, in turn with the engines."`
	WebhookAllow []addressRange `placeholder:"CIDR" help:"Deliver webhooks, and let them reach this private range. Repeatable. Give the engines' ranges."`

	Server serverFlags `embed:""`

	JSON    bool             `help:"Print JSON."`
	Version kong.VersionFlag `help:"Print the version and commit."`
}

// Projector runs the projector's command line in this process, and returns its exit status.
func Projector() int {
	return execute(new(projectorCmd), newApp(new(globals)), os.Args[1:],
		kong.Name("projector"),
		kong.Description("Follow an Assize engine's log into a view of its own, answer queries from it, and feed subscribers."))
}

func (c *projectorCmd) Run(ctx context.Context, a *app) error {
	limitMemory()
	projector, err := server.StartProjector(ctx, c.Server.apply(slog.LevelInfo, server.Options{
		PublicURL: c.Public.URL, KeyFile: string(c.KeyFile), Rebuild: c.Rebuild, Progress: a.viewProgressBar(),
		FeedNATSURL: string(c.Feed.URL), NATSAccess: c.Feed.addTo(c.Access.access()), Webhooks: c.Webhooks || len(c.WebhookAllow) > 0, WebhookAllow: prefixes(c.WebhookAllow),
		DataDir: string(c.Data), Listen: string(c.Listen), NATSURL: string(c.NATS),
	}))
	if err != nil {
		return err
	}
	if c.JSON {
		a.out.JSON(serving{URL: projector.URL(), Data: string(c.Data)})
	} else {
		a.out.Linef("Serving queries on %s", projector.URL())
		c.Server.showCertificate(a, projector, string(c.Data))
	}
	return serveUntilStopped(ctx, projector)
}
