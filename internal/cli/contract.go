package cli

import (
	"context"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/cli/console"
	"github.com/assize/assize/internal/cli/remote"
	"github.com/assize/assize/internal/protocol"
)

type contractCmd struct {
	Delegate actAsFlag `embed:""`

	Publish contractPublishCmd `cmd:"" help:"Publish a contract, and print its id."`
	Get     contractGetCmd     `cmd:"" help:"Show a contract, with its pins resolved."`
	List    contractListCmd    `cmd:"" help:"List contracts."`
	Yank    contractYankCmd    `cmd:"" help:"Take a contract out of the listings. It still runs."`
}

type contractPublishCmd struct {
	File string `arg:"" help:"The contract in YAML or JSON, or - for standard input."`
}

func (c *contractPublishCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	_, source, err := a.readText(c.File, protocol.MaxDocumentBytes)
	if err != nil {
		return err
	}
	res, err := api.Contracts.PublishContract(ctx, &assizev1.PublishContractRequest{Source: source})
	return a.show(res, err, func() {
		a.warn(res.GetWarnings())
		a.created(res.GetContract().GetId(), "Published %s.", res.GetContract().GetContentHash())
		a.hint("Start a run", "run", "start", res.GetContract().GetId(), "--help")
	})
}

type contractGetCmd struct {
	Contract nonEmpty `arg:"" name:"contract-id" help:"The contract."`
}

func (c *contractGetCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	res, err := api.Contracts.GetContract(ctx, &assizev1.GetContractRequest{ContractId: string(c.Contract)})
	return a.show(res, err, func() {
		entry := res.GetContract()
		printCatalogEntry(a.out, entry, "Contract", entry.GetId(), "Title", entry.GetTitle(), "Hash", entry.GetContentHash())
		a.out.Section("Document", indented(res.GetDocumentJson()))
	})
}

type contractListCmd struct {
	IncludeYanked bool   `help:"List yanked contracts too."`
	Page          paging `embed:""`
}

func (c *contractListCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	res, err := fetchPages(c.Page, (*assizev1.ListContractsResponse).GetContracts, func(size uint32, token string) (*assizev1.ListContractsResponse, error) {
		return api.Contracts.ListContracts(ctx, &assizev1.ListContractsRequest{IncludeYanked: c.IncludeYanked, PageSize: size, PageToken: token})
	})
	return a.showPages(res, err, func() {
		table := console.NewTable("ID", "PUBLISHED", "TITLE")
		for _, entry := range res.GetContracts() {
			table.Add(entry.GetId(), joinNonEmpty(", ", formatTime(entry.GetCreatedAt()), textIf(entry.GetYankedAt() != nil, "yanked")), title(entry.GetTitle()))
		}
		a.list(table, "There are no contracts.")
	})
}

type contractYankCmd struct {
	Contract nonEmpty `arg:"" name:"contract-id" help:"The contract."`
}

func (c *contractYankCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	res, err := api.Contracts.YankContract(ctx, &assizev1.YankContractRequest{ContractId: string(c.Contract)})
	return a.show(res, err, func() { a.out.Linef("Yanked %s.", res.GetContract().GetId()) })
}
