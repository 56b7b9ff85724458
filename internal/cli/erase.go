package cli

import (
	"context"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/cli/remote"
)

type userEraseCmd struct {
	User nonEmpty `arg:"" name:"user-id" help:"The user."`
	Yes  bool     `help:"Confirm. An erasure cannot be undone."`
}

func (*userEraseCmd) Help() string {
	return "Their name, address, external id, tokens, sessions, drafts, roles and memberships go, and the seats that they hold open again. " +
		"Their id and their answers stay in the log. Repeat the command if it was interrupted."
}

func (c *userEraseCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	if !c.Yes {
		res, err := api.Directory.GetUser(ctx, &assizev1.GetUserRequest{UserId: string(c.User)})
		if err != nil {
			return err
		}
		return usageErrorf("erasing %s (%q) cannot be undone; pass --yes to do it", c.User, res.GetUser().GetDisplayName())
	}
	res, err := api.Directory.EraseUser(ctx, &assizev1.EraseUserRequest{UserId: string(c.User)})
	return a.show(res, err, func() {
		a.out.Linef("Erased %s, and released %s.", c.User, count(res.GetClaimsReleased(), "claim"))
	})
}

type materialEraseCmd struct {
	Hash nonEmpty `arg:"" name:"sha256" help:"The file's SHA-256."`
	Yes  bool     `help:"Confirm. An erasure cannot be undone."`
}

func (c *materialEraseCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	if !c.Yes {
		return usageErrorf("erasing a file takes it from every process that names it, and it can never be uploaded again; pass --yes to do it")
	}
	res, err := api.Materials.EraseFile(ctx, &assizev1.EraseFileRequest{Sha256: string(c.Hash)})
	return a.show(res, err, func() { a.out.Linef("Erased %s.", c.Hash) })
}
