package cli

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/assize/assize/internal/cli/remote"
	"github.com/assize/assize/internal/server"
)

type serveCmd struct {
	Listen nonEmpty `default:"127.0.0.1:8080" placeholder:"ADDR" help:"The address to listen on (default: ${default})."`
	NATS   nonEmpty `name:"nats" placeholder:"URL" help:"Keep the log on this NATS server. Default: an embedded one."`
}

func (*serveCmd) Help() string {
	return "It keeps its data in --data (default: ./assize-data), where a first start writes admin.token."
}

func (c *serveCmd) Run(ctx context.Context, a *app) error {
	data := cmp.Or(a.flags.Data.orEnv("ASSIZE_DATA"), remote.DefaultData)
	engine, err := server.Start(ctx, server.Options{
		DataDir: data, Listen: string(c.Listen), NATSURL: string(c.NATS), Logger: logger(slog.LevelInfo),
	})
	if err != nil {
		return err
	}
	if a.flags.JSON {
		a.out.JSON(serving{URL: engine.URL(), Data: data})
	} else {
		a.out.Linef("Serving on %s", engine.URL())
		a.out.Fields("Data", data, "Admin token", filepath.Join(data, server.AdminTokenFile))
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
	err := running.Wait(ctx)
	return errors.Join(err, running.Close())
}

func logger(level slog.Level) *slog.Logger {
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
}
