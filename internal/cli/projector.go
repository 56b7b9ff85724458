package cli

import (
	"context"
	"log/slog"
	"os"

	"github.com/alecthomas/kong"

	"github.com/assize/assize/internal/server"
)

type projectorCmd struct {
	NATS    nonEmpty         `name:"nats" required:"" placeholder:"URL" help:"The NATS server that holds the engine's log."`
	Data    nonEmpty         `default:"./assize-projector" placeholder:"DIR" help:"Where to keep the view (default: ${default})."`
	Listen  nonEmpty         `default:"127.0.0.1:8081" placeholder:"ADDR" help:"The address to listen on (default: ${default})."`
	JSON    bool             `help:"Print JSON."`
	Version kong.VersionFlag `help:"Print the version."`
}

// Projector runs the projector's command line in this process, and returns its exit status.
func Projector() int {
	return execute(new(projectorCmd), newApp(new(globals)), os.Args[1:],
		kong.Name("projector"),
		kong.Description("Follow an Assize engine's log into a view of its own, and answer queries from it."))
}

func (c *projectorCmd) Run(ctx context.Context, a *app) error {
	projector, err := server.StartProjector(ctx, server.Options{
		DataDir: string(c.Data), Listen: string(c.Listen), NATSURL: string(c.NATS), Logger: logger(slog.LevelInfo),
	})
	if err != nil {
		return err
	}
	if c.JSON {
		a.out.JSON(serving{URL: projector.URL(), Data: string(c.Data)})
	} else {
		a.out.Linef("Serving queries on %s", projector.URL())
	}
	return serveUntilStopped(ctx, projector)
}
