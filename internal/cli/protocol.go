package cli

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/cli/console"
	"github.com/assize/assize/internal/cli/remote"
	"github.com/assize/assize/internal/protocol"
)

type protocolCmd struct {
	Delegate actAsFlag `embed:""`

	Publish protocolPublishCmd `cmd:"" help:"Publish a protocol file, and print its id."`
	Get     protocolGetCmd     `cmd:"" help:"Show a protocol."`
	List    protocolListCmd    `cmd:"" help:"List protocols."`
	Yank    protocolYankCmd    `cmd:"" help:"Take a protocol out of the listings, for good. Its id still works."`
}

type protocolPublishCmd struct {
	File     string   `arg:"" help:"A protocol in YAML or JSON, or - for standard input."`
	Slug     string   `placeholder:"SLUG" help:"Its short name. Default: a record's own, or from the file's name."`
	ID       nonEmpty `placeholder:"ID" help:"Your own id for it: rpt_ and 10 to 32 of a-z and 0-9. Default: a record's own, if that is free."`
	MoveSlug bool     `help:"If the slug names an earlier protocol of yours, take it over. The earlier one keeps its id."`
}

func (c *protocolPublishCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	in, source, err := a.readText(c.File, protocol.MaxDocumentBytes)
	if err != nil {
		return err
	}
	_, recordSlug := protocol.RecordNames(in.content)
	slug := cmp.Or(c.Slug, recordSlug, slugOf(c.File))
	if slug == "" {
		return usageErrorf("cannot make a slug from the name %q: pass --slug", c.File)
	}
	res, err := api.Protocols.PublishProtocol(ctx, &assizev1.PublishProtocolRequest{Id: string(c.ID), Slug: slug, Source: source, MoveSlug: c.MoveSlug})
	if a.printRefusedDocument(in, err) {
		return fmt.Errorf("%s: %s was not published", refusalOf(err).GetReason(), in.name)
	}
	return a.show(res, err, func() {
		printProblems(a.notes, in, serverProblems(res.GetWarnings()))
		published := res.GetProtocol()
		a.created(published.GetId(), "Published %s, %s.", published.GetSlug(), published.GetContentHash())
		a.hint("Start a process", "process", "start", published.GetId(), "--subject", "FILE")
	})
}

var notInSlug = regexp.MustCompile(`[^a-z0-9]+`)

func slugOf(path string) string {
	name := strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
	return strings.Trim(notInSlug.ReplaceAllString(strings.ToLower(name), "-"), "-")
}

type protocolGetCmd struct {
	Protocol nonEmpty `arg:"" help:"A protocol's id or slug."`
	Source   bool     `xor:"form" help:"Print only the document, as it was published."`
	Record   bool     `xor:"form" help:"Print it as a ReviewProtocol record, which is accepted wherever a document is."`
}

func (c *protocolGetCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	id, err := resolveProtocol(ctx, api, c.Protocol)
	if err != nil {
		return err
	}
	res, err := api.Protocols.GetProtocol(ctx, &assizev1.GetProtocolRequest{ProtocolId: id})
	if err == nil && c.Record {
		a.out.JSON(recordOf(res))
		return nil
	}
	return a.show(res, err, func() {
		if c.Source {
			a.out.Raw(res.GetSource())
			return
		}
		p := res.GetProtocol()
		printCatalogEntry(a.out, p, "Protocol", p.GetId(), "Slug", p.GetSlug(), "Title", p.GetTitle(), "Purpose", p.GetPurpose(),
			"Hash", p.GetContentHash())
		a.hint("Read the document", "protocol", "get", p.GetId(), "--source")
	})
}

func recordOf(res *assizev1.GetProtocolResponse) protocol.Record {
	p := res.GetProtocol()
	record := protocol.Record{
		ID: p.GetId(), Slug: p.GetSlug(), Publisher: p.GetPublisherUserId(), ContentHash: p.GetContentHash(),
		Document: []byte(res.GetDocumentJson()), CreatedAt: p.GetCreatedAt().AsTime(),
	}
	if p.GetYankedAt() != nil {
		record.YankedAt = new(p.GetYankedAt().AsTime())
	}
	return record
}

type protocolListCmd struct {
	Slug          string `placeholder:"SLUG" help:"Only those with this slug."`
	Publisher     string `user:"" placeholder:"USER" help:"Only those of this publisher."`
	IncludeYanked bool   `help:"List yanked protocols too."`
	Page          paging `embed:""`
}

func (c *protocolListCmd) fetch(ctx context.Context, api *remote.Client) (*assizev1.ListProtocolsResponse, error) {
	return fetchPages(c.Page, (*assizev1.ListProtocolsResponse).GetProtocols, func(size uint32, token string) (*assizev1.ListProtocolsResponse, error) {
		return api.Protocols.ListProtocols(ctx, &assizev1.ListProtocolsRequest{
			Slug: c.Slug, PublisherUserId: c.Publisher, IncludeYanked: c.IncludeYanked, PageSize: size, PageToken: token,
		})
	})
}

func (c *protocolListCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	res, err := c.fetch(ctx, api)
	return a.showPages(res, err, func() {
		table := console.NewTable("ID", "SLUG", "PURPOSE", "PUBLISHED", "TITLE")
		for _, p := range res.GetProtocols() {
			table.Add(p.GetId(), p.GetSlug()+yankedSuffix(p), p.GetPurpose(), formatTime(p.GetCreatedAt()), title(p.GetTitle()))
		}
		a.list(table, "No protocols match.")
	})
}

type protocolYankCmd struct {
	Protocol nonEmpty `arg:"" help:"A protocol's id or slug."`
}

func (c *protocolYankCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	id, err := resolveProtocol(ctx, api, c.Protocol)
	if err != nil {
		return err
	}
	res, err := api.Protocols.YankProtocol(ctx, &assizev1.YankProtocolRequest{ProtocolId: id})
	return a.show(res, err, func() { a.out.Linef("Yanked %s (%s).", res.GetProtocol().GetSlug(), id) })
}

// resolveProtocol returns the id of the protocol with this id or slug. Only ids contain an
// underscore, so an id is returned without a lookup, and the caller needs no role that may
// read the catalog. Yanked protocols are included in the search. Otherwise a yanked
// protocol's slug could silently resolve to another publisher's protocol.
func resolveProtocol(ctx context.Context, api *remote.Client, name nonEmpty) (string, error) {
	slug := string(name)
	if slug == "" || strings.Contains(slug, "_") {
		return slug, nil
	}
	search := protocolListCmd{Slug: slug, IncludeYanked: true, Page: paging{All: true}}
	res, err := search.fetch(ctx, api)
	if refusalOf(err).GetReason() == "wrong_role" {
		return "", fmt.Errorf("wrong_role: your token may not look up the slug %q, so name the protocol by its id", slug)
	}
	if err != nil {
		return "", err
	}
	matches := res.GetProtocols()
	switch len(matches) {
	case 0:
		return "", fmt.Errorf("no protocol has the slug %q: `engine protocol list` shows those there are", slug)
	case 1:
		return matches[0].GetId(), nil
	}
	var choices strings.Builder
	for _, p := range matches {
		fmt.Fprintf(&choices, "\n%s, published by %s%s", p.GetId(), p.GetPublisherUserId(), yankedSuffix(p))
	}
	return "", fmt.Errorf("%d protocols have the slug %q, so name one by its id:%s", len(matches), slug, choices.String())
}
