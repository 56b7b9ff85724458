package cli

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/cli/demo"
	"github.com/assize/assize/internal/cli/remote"
	"github.com/assize/assize/internal/server"
)

type demoCmd struct {
	Listen nonEmpty    `placeholder:"ADDR" help:"The address to listen on. Default: 127.0.0.1:8080, or a free port if that is taken."`
	Public publicURL   `embed:""`
	Server serverFlags `embed:""`
}

func (*demoCmd) Help() string {
	return "It keeps its data in --data (default: ./assize-demo). It ignores ASSIZE_DATA and the variables of serve, and refuses a directory that holds other work."
}

func (c *demoCmd) Run(ctx context.Context, a *app) error {
	options := c.Server.apply(slog.LevelWarn, server.Options{
		DataDir:   cmp.Or(a.typed("data", a.flags.Data), remote.DemoData),
		Listen:    cmp.Or(string(c.Listen), remote.DefaultListen),
		PublicURL: c.Public.URL,
	})
	limitMemory()
	start := server.Start
	if c.Listen == "" {
		start = startOnAnyPort
	}
	engine, err := start(ctx, options)
	if err != nil {
		return err
	}
	if err := a.presentDemo(ctx, options.DataDir); err != nil {
		return errors.Join(err, engine.Close())
	}
	c.Server.showCertificate(a, engine, options.DataDir)
	return serveUntilStopped(ctx, engine)
}

// startOnAnyPort listens on the address in options, or on a free port if that fails.
func startOnAnyPort(ctx context.Context, options server.Options) (*server.Server, error) {
	engine, err := server.Start(ctx, options)
	if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "listen" {
		options.Listen = "127.0.0.1:0"
		return server.Start(ctx, options)
	}
	return engine, err
}

func (a *app) presentDemo(ctx context.Context, data string) (err error) {
	if a.target, err = remote.Find(remote.Target{Data: data}); err != nil {
		return err
	}
	seeded, err := demo.Seed(ctx, a.target)
	if err != nil {
		return err
	}
	if a.flags.JSON {
		a.out.JSON(struct {
			serving
			demo.Seeded
		}{serving{a.target.URL, data}, seeded})
		return a.out.Err()
	}
	replay, err := remote.NewClient(a.target).Processes.ReplayProcess(ctx, &assizev1.ReplayProcessRequest{ProcessId: seeded.DecidedProcessID})
	if err != nil {
		return err
	}
	a.out.Linef("A panel of three split over a summary, and an expert decided. This is the replay, from the log:")
	a.out.Blank()
	printReplay(a.out, replay)

	a.out.Heading("Your turn")
	a.out.Linef("On a second summary the panel stands one to one, and the last seat is yours, as the reviewer cy.")
	a.out.Fields("In a browser", seeded.SignInURL, "Reviewer token", seeded.ReviewerToken)
	a.out.Blank()
	a.out.Linef("Or in another terminal, in this folder:")
	a.out.Blank()
	for _, words := range [][]string{
		{"status"},
		{"review", "claim", seeded.OpenProcessID, demo.PanelNode, "--token", seeded.ReviewerToken},
		{"review", "submit", seeded.OpenProcessID, "-r", "verdict: fail", "--rationale", "The source says up to.", "--token", seeded.ReviewerToken},
		{"replay", seeded.OpenProcessID},
	} {
		if found, err := remote.Find(remote.Target{}); err != nil || found.URL != a.target.URL {
			words = append(words, "--data", data)
		}
		a.out.Linef("  %s", commandLine(words...))
	}
	a.out.Blank()
	a.out.Linef("Serving on %s until you press Ctrl-C.", a.target.URL)
	return a.out.Err()
}
