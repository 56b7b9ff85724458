package cli

import (
	"context"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/cli/remote"
)

type whoamiCmd struct{}

func (*whoamiCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	res, err := api.Directory.GetCaller(ctx, &assizev1.GetCallerRequest{})
	return a.show(res, err, func() {
		user, token := res.GetUser(), res.GetTokenInfo()
		a.out.Fields(
			"Server", a.target.URL, "Data", a.target.Data,
			"User", user.GetId(), "Name", user.GetDisplayName(), "Roles", roles(user),
			"Token", joined(", ", token.GetId(), token.GetLabel(), only(token.GetReviewOnly(), "review only")),
			"Expires", moment(token.GetExpiresAt()))
	})
}
