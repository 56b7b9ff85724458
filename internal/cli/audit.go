package cli

import (
	"context"
	"fmt"
	"time"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/cli/console"
	"github.com/assize/assize/internal/cli/remote"
	"github.com/assize/assize/internal/events"
)

type auditCmd struct{}

func (*auditCmd) Help() string {
	return "It checks every hash chain, makes every decision again, compares the recorded facts with the directory as it then was, " +
		"and compares the view with the log. It exits 1 if anything differs."
}

func (*auditCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	began := time.Now()
	stream, err := api.Audit.AuditLog(ctx, new(assizev1.AuditLogRequest))
	if err != nil {
		return err
	}
	var bar *console.Progress
	total := new(assizev1.AuditLogResponse)
	err = drain(stream, func(progress *assizev1.AuditLogResponse) error {
		if bar == nil {
			bar = a.notes.Progress("Commits", progress.GetCommits())
		}
		bar.Set(progress.GetCommitsChecked())
		progress.Findings = append(total.Findings, progress.Findings...)
		progress.Notices = append(total.Notices, progress.Notices...)
		total = progress
		return nil
	})
	if bar != nil {
		bar.Clear()
	}
	err = a.show(total, err, func() {
		for _, notice := range total.GetNotices() {
			a.out.Linef("note: commit %d of %s: %s", notice.GetCommit(), notice.GetAggregate(), notice.GetMessage())
		}
		for _, found := range total.GetFindings() {
			a.out.Linef("%s", joinNonEmpty(": ", textIf(found.GetAggregate() != "", fmt.Sprintf("commit %d of %s", found.GetCommit(), found.GetAggregate())), found.GetMessage()))
		}
		a.out.Linef("Checked %s of %d processes in %s: %s.", count(total.GetCommitsChecked(), "commit"), total.GetProcesses(),
			time.Since(began).Round(10*time.Millisecond), count(len(total.GetFindings()), "difference"))
	})
	if err == nil && len(total.GetFindings()) > 0 {
		return errReported
	}
	return err
}

type sampleCmd struct {
	Under         nonEmpty      `required:"" placeholder:"PROTOCOL" help:"A protocol whose purpose is audit: an id or a slug."`
	Size          uint32        `required:"" placeholder:"N" help:"How many processes to draw, at most 1000."`
	Seed          nonEmpty      `required:"" placeholder:"TEXT" help:"The same seed draws the same sample from the same processes."`
	AuditCampaign string        `placeholder:"CAMPAIGN" help:"The campaign of the audits: an id or a name. Default: each subject's own."`
	Filter        processFilter `embed:""`
}

func (c *sampleCmd) AfterApply(a *app) error {
	c.AuditCampaign = a.groupID(events.CampaignID, c.AuditCampaign)
	return nil
}

func (*sampleCmd) Help() string {
	return `The audits' reviewers read the earlier reports, and the earlier reviewers are conflicted. No process is audited twice under one protocol.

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
		Filter: filter, Size: c.Size, Seed: string(c.Seed), ProtocolId: protocolID, CampaignId: c.AuditCampaign,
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
		a.notes.Linef("Drew %d of %d, and started %s.", len(res.GetStarted()), res.GetPopulation(), count(created, "new audit"))
		a.noteLeftOut(res.GetLeftOut())
	})
}
