package cli

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"strings"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/cli/console"
	"github.com/assize/assize/internal/cli/remote"
)

type keyCmd struct {
	Show   keyShowCmd   `cmd:"" default:"withargs" help:"Print the public key that verifies the engine's records."`
	List   keyListCmd   `cmd:"" help:"List every key that the engine has signed with."`
	Rotate keyRotateCmd `cmd:"" help:"Sign with a new key from now on. Old records, and the key that auditors keep, stay good."`
}

type keyShowCmd struct {
	Note bool `xor:"form" help:"Print the key that signs checkpoints now, in signed-note form, for witnesses."`
	PEM  bool `xor:"form" name:"pem" help:"Print the key that signs attestations now, in PEM."`
}

func (c *keyShowCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	res, err := api.Audit.ListKeys(ctx, new(assizev1.ListKeysRequest))
	text := res.GetPublicKey()
	if c.Note {
		text = res.GetNoteKey()
	} else if c.PEM && err == nil {
		text, err = pemOf(directory.Keys(res.GetKeys()).Current())
	}
	return a.show(res, err, func() { a.out.Raw(strings.TrimSpace(text) + "\n") })
}

func pemOf(publicKey string) (string, error) {
	key, err := directory.ParsePublicKey(publicKey)
	if err != nil {
		return "", err
	}
	encoded, err := x509.MarshalPKIXPublicKey(key)
	return string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: encoded})), err
}

type keyListCmd struct{}

func (*keyListCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	res, err := api.Audit.ListKeys(ctx, new(assizev1.ListKeysRequest))
	return a.show(res, err, func() {
		table := console.NewTable("PUBLIC KEY", "STATUS")
		for i, key := range res.GetKeys() {
			table.Add(key.GetPublicKey(), joinNonEmpty(", ",
				textIf(key.GetEndorsement() == "", "starts a chain"), textIf(key.GetEndorsement() != "", "endorsed"), textIf(i == len(res.GetKeys())-1, "signs now")))
		}
		a.list(table, "There are no keys.")
	})
}

type keyRotateCmd struct{}

func (*keyRotateCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	res, err := api.Audit.RotateKey(ctx, new(assizev1.RotateKeyRequest))
	return a.show(res, err, func() {
		a.created(res.GetKey().GetPublicKey(), "This key signs from now on. Back up signing.key again, and copy it to any other engines.")
		a.hint("If the log has witnesses, they need it too", "key", "--note")
	})
}

type newOriginCmd struct {
	Reason nonEmpty `required:"" placeholder:"TEXT" help:"Why. The log keeps it, and every audit reports it."`
}

func (*newOriginCmd) Help() string {
	return "It cannot be undone. Every monitor then reports that the log has changed, and witnesses and their policies need the new key that this prints."
}

func (c *newOriginCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	keys, err := api.Audit.ListKeys(ctx, new(assizev1.ListKeysRequest))
	if err != nil {
		return err
	}
	res, err := api.Audit.ChangeOrigin(ctx, &assizev1.ChangeOriginRequest{PreviousOrigin: keys.GetOrigin(), Reason: string(c.Reason)})
	return a.show(res, err, func() {
		a.created(res.GetNoteKey(), "The log is now %s. Give this key to its witnesses, and tell those who monitor it why.", res.GetOrigin())
	})
}
