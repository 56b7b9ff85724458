package cli

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	rpc "github.com/assize/assize/gen/assize/v1/assizev1connect"
	"github.com/assize/assize/internal/cli/console"
	"github.com/assize/assize/internal/cli/remote"
	"github.com/assize/assize/internal/material"
	"github.com/assize/assize/internal/quote"
)

type materialCmd struct {
	Delegate actAsFlag `embed:""`

	Upload materialUploadCmd `cmd:"" help:"Store a file for a subject to name, and print its SHA-256."`
	Get    materialGetCmd    `cmd:"" help:"Save a material."`
	Link   materialLinkCmd   `cmd:"" help:"Print a URL of a material that needs no token for five minutes."`
	List   materialListCmd   `cmd:"" help:"List a process's materials, as an auditor."`
	Erase  materialEraseCmd  `cmd:"" help:"Erase a file's bytes, for good, as an admin."`
}

type materialUploadCmd struct {
	File string `arg:"" help:"The file."`
}

func (c *materialUploadCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	artifact, err := a.upload(ctx, api, c.File)
	return a.show(artifact, err, func() {
		a.created(artifact.GetSha256(), "Stored %s. In a subject's artifacts, write: %s", quote.Count(artifact.GetSize(), "byte"), inline(artifact))
	})
}

type materialGetCmd struct {
	URI    nonEmpty `arg:"" help:"The material's assize: URI."`
	Output nonEmpty `short:"o" placeholder:"FILE" help:"A new file, or - for standard output. Default: the material's name, here."`
}

func (c *materialGetCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	stream, err := api.Materials.ReadMaterial(ctx, &assizev1.ReadMaterialRequest{Uri: string(c.URI)})
	if err != nil {
		return err
	}
	defer stream.Close()
	first, err := stream.Receive()
	if err != nil {
		return err
	}
	described := first.GetMaterial()
	if c.Output == "-" {
		return receiveVerified(stream, described, rawOutput{a.out})
	}
	path := cmp.Or(string(c.Output), material.FileName(described.GetKey()))
	err = saveNew(path, func(file io.Writer) error {
		bar := a.notes.Progress(path, described.GetSize())
		defer bar.Clear()
		return receiveVerified(stream, described, io.MultiWriter(file, bar))
	})
	return a.show(described, err, func() { a.created(path, "Saved %s.", quote.Count(described.GetSize(), "byte")) })
}

// receiveVerified copies a material's bytes, and fails if they do not have its SHA-256.
func receiveVerified(stream rpc.MaterialServiceReadMaterialClientStream, described *assizev1.Material, to io.Writer) error {
	sum := sha256.New()
	if err := copyChunks(stream, io.MultiWriter(to, sum)); err != nil {
		return err
	}
	if hex.EncodeToString(sum.Sum(nil)) != described.GetSha256() {
		return errors.New("what arrived does not have the material's SHA-256; try again")
	}
	return nil
}

type materialLinkCmd struct {
	URI nonEmpty `arg:"" help:"The material's assize: URI."`
}

func (c *materialLinkCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	res, err := api.Materials.CreateDownloadLink(ctx, &assizev1.CreateDownloadLinkRequest{Uri: string(c.URI)})
	return a.show(res, err, func() {
		a.created(res.GetUrl(), "Anyone with this link can read the file until %s.", formatTime(res.GetExpiresAt()))
	})
}

type materialListCmd struct {
	Process nonEmpty `arg:"" help:"A process's id."`
}

func (c *materialListCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	res, err := api.Materials.ListMaterials(ctx, &assizev1.ListMaterialsRequest{ProcessId: string(c.Process)})
	return a.show(res, err, func() {
		table := console.NewTable("KEY", "KIND", "TYPE", "BYTES", "URI")
		for _, m := range res.GetMaterials() {
			table.Add(title(m.GetKey()), m.GetKind(), m.GetMediaType(), number(m.GetSize()), m.GetUri())
		}
		a.list(table, "The process has no materials.")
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
	return a.show(res, err, func() {
		a.out.Linef("Erased %s.", c.Hash)
		a.notes.Block(res.GetCaveat())
	})
}
