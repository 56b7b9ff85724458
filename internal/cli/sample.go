package cli

import (
	"context"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/cli/console"
	"github.com/assize/assize/internal/cli/remote"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/quote"
)

type sampleCmd struct {
	Under          nonEmpty      `required:"" placeholder:"PROTOCOL" help:"A protocol whose purpose is audit: an id or a slug."`
	Size           uint32        `required:"" placeholder:"N" help:"How many processes to draw, at most 1000."`
	Seed           nonEmpty      `required:"" placeholder:"TEXT" help:"The same seed draws the same sample from the same processes."`
	AuditCampaign  string        `placeholder:"CAMPAIGN" help:"The campaign of the audits: an id or a name. Default: each subject's own."`
	WithoutReports bool          `help:"Leave the audited reports out of the bundles, so that the audits are independent of them."`
	Filter         processFilter `embed:""`
}

func (c *sampleCmd) AfterApply(a *app) error {
	c.AuditCampaign = a.groupID(events.CampaignID, c.AuditCampaign)
	return nil
}

func (*sampleCmd) Help() string {
	return `The audits' reviewers read the earlier reports unless --without-reports is given, and the earlier reviewers are conflicted. No process is audited twice under one protocol. The log records the seed and the draw.

Example:

	engine sample --protocol escalation --under spot-check --size 20 --seed spring`
}

func (c *sampleCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	filter, err := c.Filter.resolve(ctx, a, api)
	if err != nil {
		return err
	}
	protocolID, err := resolveProtocol(ctx, api, c.Under)
	if err != nil {
		return err
	}
	res, err := api.Audit.StartAuditSample(ctx, &assizev1.StartAuditSampleRequest{
		Filter: filter, Size: c.Size, Seed: string(c.Seed), ProtocolId: protocolID, CampaignId: c.AuditCampaign, WithoutReports: c.WithoutReports,
	})
	return a.show(res, err, func() {
		table, created := console.NewTable("AUDIT", "STATUS", "OF PROCESS", "TITLE"), 0
		for _, started := range res.GetStarted() {
			process := started.GetProcess()
			table.Add(process.GetId(), events.Word(process.GetStatus()), process.GetSubject().GetAuditedProcessId(), title(process.GetSubject().GetTitle()))
			if started.GetCreated() {
				created++
			}
			for _, warning := range started.GetWarnings() {
				a.notes.Linef("warning: %s: %s", process.GetId(), describeProblem(warning))
			}
		}
		a.list(table, "No finished process matches.")
		a.notes.Linef("Drew %d of %d, and started %s.", len(res.GetStarted()), res.GetPopulation(), quote.Count(created, "new audit"))
		a.noteLeftOut(res.GetLeftOut())
	})
}
