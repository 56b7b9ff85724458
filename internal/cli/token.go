package cli

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/cli/console"
	"github.com/assize/assize/internal/cli/remote"
	"github.com/assize/assize/internal/server"
)

type tokenCmd struct {
	Create tokenCreateCmd `cmd:"" help:"Issue a token, and print its secret."`
	List   tokenListCmd   `cmd:"" help:"List a user's tokens."`
	Revoke tokenRevokeCmd `cmd:"" help:"Revoke a token."`
}

type tokenCreateCmd struct {
	User       string         `arg:"" user:"" name:"user" help:"Whose token it is."`
	Label      string         `placeholder:"TEXT" help:"What the token is for."`
	ExpiresIn  *time.Duration `placeholder:"DURATION" help:"Such as 90m or 720h. Default: it works until it is revoked."`
	ReviewOnly bool           `help:"The token may review and do nothing else."`
}

func (c *tokenCreateCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	req := &assizev1.CreateTokenRequest{UserId: c.User, Label: c.Label, ReviewOnly: c.ReviewOnly}
	if c.ExpiresIn != nil {
		req.ExpiresIn = durationpb.New(*c.ExpiresIn)
	}
	res, err := api.Directory.CreateToken(ctx, req)
	return a.show(res, err, func() {
		a.created(res.GetToken(), "Issued %s. Keep its secret now: it cannot be shown again. Use it with --token or ASSIZE_TOKEN.",
			res.GetTokenInfo().GetId())
	})
}

type tokenListCmd struct {
	User string `arg:"" optional:"" user:"" name:"user" help:"Whose tokens. Default: your own."`
}

func (c *tokenListCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	res, err := api.Directory.ListTokens(ctx, &assizev1.ListTokensRequest{UserId: c.User})
	return a.show(res, err, func() {
		table := console.NewTable("ID", "STATUS", "CREATED", "EXPIRES", "FROM", "LABEL")
		for _, token := range res.GetTokens() {
			table.Add(token.GetId(), joinNonEmpty(", ", tokenStatus(token), textIf(token.GetReviewOnly(), "review only")),
				formatTime(token.GetCreatedAt()), cmp.Or(formatTime(token.GetExpiresAt()), "never"), token.GetSource(), title(token.GetLabel()))
		}
		a.list(table, "There are no tokens.")
	})
}

func tokenStatus(token *assizev1.TokenInfo) string {
	switch {
	case token.GetRevokedAt() != nil:
		return "revoked"
	case token.GetExpiresAt() != nil && token.GetExpiresAt().AsTime().Before(time.Now()):
		return "expired"
	}
	return "active"
}

type tokenRevokeCmd struct {
	ID string `arg:"" name:"token-id" help:"The token's id, as listed. Not its secret."`
}

func (c *tokenRevokeCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	res, err := api.Directory.RevokeToken(ctx, &assizev1.RevokeTokenRequest{TokenId: c.ID})
	return a.show(res, err, func() { a.out.Linef("Revoked %s.", res.GetTokenInfo().GetId()) })
}

type recoverAdminCmd struct {
	NATS         nonEmpty   `name:"nats" placeholder:"URL" help:"The NATS server that holds the log. Default: the embedded one in --data."`
	Access       natsWriter `embed:""`
	User         nonEmpty   `placeholder:"USER-ID" help:"The admin. Default: the oldest."`
	RevokeOthers bool       `help:"Also end that admin's other tokens and sessions."`
}

func (*recoverAdminCmd) Help() string {
	return "It writes admin.token in --data, which no engine may be using, and keeps an earlier one under another name. With --nats that can be a new directory, while the engines go on serving. " +
		"The recovery is an event in the log, and `engine audit` mentions it."
}

func (c *recoverAdminCmd) Run(ctx context.Context, a *app) error {
	data := a.dataDir()
	options := server.Options{DataDir: data, NATSURL: string(c.NATS), NATSAccess: c.Access.access(), Logger: logger(slog.LevelWarn)}
	recovered, err := server.RecoverAdmin(ctx, options, string(c.User), c.RevokeOthers)
	return a.show(recovered, err, func() {
		a.out.Linef("Issued %s to the admin %s%s.", recovered.GetTokenId(), recovered.GetUserId(), textIf(c.RevokeOthers, ", and revoked their other tokens"))
		files := []string{"Admin token", filepath.Join(data, server.AdminTokenFile)}
		kept := filepath.Join(data, server.ReplacedTokenFile(recovered.GetTokenId()))
		if _, err := os.Lstat(kept); err == nil {
			files = append(files, "The earlier file", kept)
		}
		a.out.Fields(files...)
	})
}
