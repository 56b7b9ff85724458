package cli

import (
	"context"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/cli/console"
	"github.com/assize/assize/internal/cli/remote"
)

type keyCmd struct {
	Show   keyShowCmd   `cmd:"" default:"1" help:"Print the public key that verifies the engine's records."`
	List   keyListCmd   `cmd:"" help:"List every key that the engine has signed with."`
	Rotate keyRotateCmd `cmd:"" help:"Sign with a new key from now on. Old records, and the key that auditors keep, stay good."`
}

type keyShowCmd struct{}

func (*keyShowCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	res, err := api.Audit.ListKeys(ctx, new(assizev1.ListKeysRequest))
	return a.show(res, err, func() { a.out.Linef("%s", res.GetPublicKey()) })
}

type keyListCmd struct{}

func (*keyListCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	res, err := api.Audit.ListKeys(ctx, new(assizev1.ListKeysRequest))
	return a.show(res, err, func() {
		table := console.NewTable("PUBLIC KEY", "STATUS")
		for i, key := range res.GetKeys() {
			table.Add(key.GetPublicKey(), joined(", ",
				only(key.GetEndorsement() == "", "starts a chain"), only(key.GetEndorsement() != "", "endorsed"), only(i == len(res.GetKeys())-1, "signs now")))
		}
		a.list(table, "There are no keys.")
	})
}

type keyRotateCmd struct{}

func (*keyRotateCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	res, err := api.Audit.RotateKey(ctx, new(assizev1.RotateKeyRequest))
	return a.show(res, err, func() {
		a.created(res.GetKey().GetPublicKey(), "This key signs from now on. Back up signing.key again, and copy it to any other engines.")
	})
}
