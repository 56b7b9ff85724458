package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/cli/console"
	"github.com/assize/assize/internal/cli/remote"
)

type exportCmd struct {
	Process       nonEmpty `arg:"" name:"id" help:"A process's id, or a run's."`
	WithMaterials bool     `help:"Include the files that the engine holds."`
}

func (*exportCmd) Help() string {
	return "Example:\n\n    engine export rpr_... > record.json\n    engine verify record.json --key $$(engine key)"
}

func (c *exportCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	stream, err := api.Audit.ExportRecord(ctx, &assizev1.ExportRecordRequest{ProcessId: string(c.Process), WithMaterials: c.WithMaterials})
	if err != nil {
		return err
	}
	return copyChunks(stream, rawOutput{a.out})
}

// A serverStream is the client's side of an RPC that answers in many messages.
type serverStream[Message any] interface {
	Receive() (Message, error)
	Close() error
}

// drain hands over each message of a stream, and closes it.
func drain[Message any](stream serverStream[Message], take func(Message) error) error {
	defer stream.Close()
	for {
		message, err := stream.Receive()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = take(message)
		}
		if err != nil {
			return err
		}
	}
}

func copyChunks[Message interface{ GetChunk() []byte }](stream serverStream[Message], to io.Writer) error {
	return drain(stream, func(message Message) error {
		_, err := to.Write(message.GetChunk())
		return err
	})
}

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
			a.out.Linef("%s", joined(": ", only(found.GetAggregate() != "", fmt.Sprintf("commit %d of %s", found.GetCommit(), found.GetAggregate())), found.GetMessage()))
		}
		a.out.Linef("Checked %s of %d processes in %s: %s.", count(total.GetCommitsChecked(), "commit"), total.GetProcesses(),
			time.Since(began).Round(10*time.Millisecond), count(len(total.GetFindings()), "difference"))
	})
	if err == nil && len(total.GetFindings()) > 0 {
		return errReported
	}
	return err
}
