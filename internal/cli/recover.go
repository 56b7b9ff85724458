package cli

import (
	"cmp"
	"context"
	"log/slog"
	"path/filepath"

	"github.com/assize/assize/internal/cli/remote"
	"github.com/assize/assize/internal/server"
)

type recoverAdminCmd struct {
	NATS         nonEmpty   `name:"nats" placeholder:"URL" help:"The NATS server that holds the log. Default: $ASSIZE_NATS, or the embedded one in --data."`
	Access       natsWriter `embed:""`
	User         nonEmpty   `placeholder:"USER-ID" help:"The admin. Default: the oldest."`
	RevokeOthers bool       `help:"Also end that admin's other tokens and sessions."`
}

func (*recoverAdminCmd) Help() string {
	return "It writes admin.token in --data, which no engine may be using. With --nats that can be a new directory, while the engines go on serving. " +
		"The recovery is an event in the log, and `engine audit` mentions it."
}

func (c *recoverAdminCmd) Run(ctx context.Context, a *app) error {
	data := cmp.Or(a.flags.Data.orEnv("ASSIZE_DATA"), remote.DefaultData)
	options := server.Options{DataDir: data, NATSURL: c.NATS.orEnv(natsVariable), NATSAccess: c.Access.access(), Logger: logger(slog.LevelWarn)}
	recovered, err := server.RecoverAdmin(ctx, options, string(c.User), c.RevokeOthers)
	return a.show(recovered, err, func() {
		a.out.Linef("Issued %s to the admin %s%s.", recovered.GetTokenId(), recovered.GetUserId(), only(c.RevokeOthers, ", and revoked their other tokens"))
		a.out.Fields("Admin token", filepath.Join(data, server.AdminTokenFile))
	})
}
