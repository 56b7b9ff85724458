package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/audit"
	"github.com/assize/assize/internal/audit/publiclog"
	"github.com/assize/assize/internal/cli/console"
	"github.com/assize/assize/internal/crash"
	"github.com/assize/assize/internal/quote"
)

type auditCmd struct {
	File       nonEmpty   `arg:"" optional:"" help:"A file from engine export --log, or - for standard input. Without it, the server audits itself."`
	Trust      trustFlags `embed:""`
	Checkpoint nonEmpty   `placeholder:"FILE" help:"A checkpoint that you kept, with which the log must begin."`
}

func (*auditCmd) Help() string {
	return "It checks every hash chain, makes every decision and draws every sample again, and compares the recorded facts with the directory as it then was. " +
		"It exits 1 if anything differs. Notes name what the rules allow and could still steer an outcome.\n\n" +
		"With a file it needs --key and no server, and also checks the file against its checkpoint. Without one, it also compares the server's view with the log."
}

func (c *auditCmd) Validate() error {
	if c.File == "" && (c.Trust != trustFlags{} || c.Checkpoint != "") {
		return usageErrorf("--key, --checkpoint and --policy go with a file from `engine export --log`")
	}
	return nil
}

// An auditReport is called with an audit's progress, and with the findings that are new since the last call.
type auditReport func(*assizev1.AuditLogResponse) error

func (c *auditCmd) Run(ctx context.Context, a *app) (err error) {
	var bar *console.Progress
	var trust publiclog.Trust
	var checkpoint *publiclog.Checkpoint
	began, total := time.Now(), new(assizev1.AuditLogResponse)
	report := func(progress *assizev1.AuditLogResponse) error {
		if bar == nil {
			bar = a.notes.Progress("Commits", progress.GetCommits())
		}
		bar.Set(progress.GetCommitsChecked())
		progress.Findings = append(total.Findings, progress.Findings...)
		progress.Notices = append(total.Notices, progress.Notices...)
		total = progress
		return ctx.Err()
	}
	if c.File == "" {
		err = auditServer(ctx, a, report)
	} else if trust, err = c.Trust.read(a); err == nil {
		checkpoint, err = c.auditFile(a, trust, report)
	}
	if bar != nil {
		bar.Clear()
	}
	err = a.show(total, err, func() {
		for _, notice := range total.GetNotices() {
			a.out.Linef("note: %s", describeFinding(notice))
		}
		for _, found := range total.GetFindings() {
			a.out.Linef("%s", describeFinding(found))
		}
		a.out.Linef("Checked %s of %s in %s: %s.", quote.Count(total.GetCommitsChecked(), "commit"), quote.Count(total.GetProcesses(), "process"),
			time.Since(began).Round(10*time.Millisecond), quote.Count(len(total.GetFindings()), "difference"))
		if checkpoint != nil {
			a.out.Fields("Log", checkpoint.Origin, "Witnessed", witnessed(checkpoint), "Warning", originWarning(checkpoint, trust.Key))
			a.out.Section("Not shown", joinNonEmpty("\n",
				textIf(c.Checkpoint == "" && len(checkpoint.Witnesses) == 0, "That everyone is shown this same log. Pass --checkpoint or --policy."),
				"That each answer came from the reviewer whom it names. Whoever makes a sign-in link can use it."))
		}
	})
	if err == nil && len(total.GetFindings()) > 0 {
		return errReported
	}
	return err
}

func describeFinding(found *assizev1.Finding) string {
	return joinNonEmpty(": ", textIf(found.GetAggregate() != "", fmt.Sprintf("commit %d of %s", found.GetCommit(), found.GetAggregate())), found.GetMessage())
}

func auditServer(ctx context.Context, a *app, report auditReport) error {
	api, err := a.connect()
	if err != nil {
		return err
	}
	stream, err := api.Audit.AuditLog(ctx, new(assizev1.AuditLogRequest))
	if err != nil {
		return err
	}
	return drain(stream, report)
}

// auditFile audits an exported log, and returns its checkpoint.
func (c *auditCmd) auditFile(a *app, trust publiclog.Trust, report auditReport) (*publiclog.Checkpoint, error) {
	source, done, err := a.openText(string(c.File))
	if err != nil {
		return nil, err
	}
	defer func() { _ = done() }()
	export, err := audit.OpenExport(source, trust)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.File, err)
	}
	kept, err := a.readCheckpoint(c.Checkpoint, export.Keys)
	if err != nil {
		return nil, err
	}
	scratch, err := os.CreateTemp("", "assize-audit-")
	if err != nil {
		return nil, err
	}
	// The file will hold every answer. Remove it at once, where the system allows that, so that a killed audit leaves nothing behind.
	_ = os.Remove(scratch.Name())
	defer func() { _ = errors.Join(scratch.Close(), os.Remove(scratch.Name())) }()
	if err := crash.Contain(func() error { return export.Audit(kept, scratch, report) })(); err != nil {
		return nil, fmt.Errorf("%s: %w", c.File, err)
	}
	return export.Checkpoint, nil
}
