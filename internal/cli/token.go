package cli

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/cli/console"
	"github.com/assize/assize/internal/cli/remote"
)

type tokenCmd struct {
	Create tokenCreateCmd `cmd:"" help:"Issue a token, and print its secret."`
	List   tokenListCmd   `cmd:"" help:"List a user's tokens."`
	Revoke tokenRevokeCmd `cmd:"" help:"Revoke a token."`
}

type tokenCreateCmd struct {
	User       string         `arg:"" name:"user-id" help:"Whose token it is."`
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
	User string `arg:"" optional:"" name:"user-id" help:"Whose tokens. Default: your own."`
}

func (c *tokenListCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	res, err := api.Directory.ListTokens(ctx, &assizev1.ListTokensRequest{UserId: c.User})
	return a.show(res, err, func() {
		table := console.NewTable("ID", "STATUS", "CREATED", "EXPIRES", "LABEL")
		for _, token := range res.GetTokens() {
			table.Add(token.GetId(), joined(", ", tokenStatus(token), only(token.GetReviewOnly(), "review only")),
				moment(token.GetCreatedAt()), cmp.Or(moment(token.GetExpiresAt()), "never"), title(token.GetLabel()))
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
