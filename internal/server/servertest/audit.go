package servertest

import (
	"bytes"
	"errors"
	"io"
	"testing"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/audit"
	"github.com/assize/assize/internal/audit/publiclog"
)

// Export returns a record, with its files, as an auditor would read it.
func (e *Engine) Export(id string) *audit.Parsed {
	e.tb.Helper()
	return Must(audit.ReadRecord(bytes.NewReader(e.ExportText(id))))(e.tb)
}

// ExportText returns a record, with its files, as it is written.
func (e *Engine) ExportText(id string) []byte {
	e.tb.Helper()
	stream := Must(e.Admin.ExportRecord(e.tb.Context(), &v1.ExportRecordRequest{ProcessId: id, WithMaterials: true}))(e.tb)
	defer stream.Close()
	var text bytes.Buffer
	for {
		piece, err := stream.Receive()
		if errors.Is(err, io.EOF) {
			return text.Bytes()
		}
		text.Write(Must(piece, err)(e.tb).Chunk)
	}
}

// AuditClean fails the test unless the whole-log audit finds nothing.
func (e *Engine) AuditClean() {
	e.tb.Helper()
	e.Admin.AuditClean(e.tb)
}

// AuditClean fails the test unless the whole-log audit, asked for by this client, finds nothing.
func (c *Client) AuditClean(tb testing.TB) {
	tb.Helper()
	stream := Must(c.AuditLog(tb.Context(), new(v1.AuditLogRequest)))(tb)
	defer stream.Close()
	for {
		progress := Must(stream.Receive())(tb)
		if len(progress.Findings) > 0 || (progress.Done && progress.CommitsChecked != progress.Commits) {
			tb.Fatalf("the audit gives %v", progress)
		}
		if progress.Done {
			return
		}
	}
}

// AuditReport returns what the whole-log audit finds, and what it only notes.
func (c *Client) AuditReport(tb testing.TB) (findings, notices []*v1.Finding) {
	tb.Helper()
	stream := Must(c.AuditLog(tb.Context(), new(v1.AuditLogRequest)))(tb)
	defer stream.Close()
	for {
		progress := Must(stream.Receive())(tb)
		if findings, notices = append(findings, progress.Findings...), append(notices, progress.Notices...); progress.Done {
			return findings, notices
		}
	}
}

// ExportVerified returns a record, and fails the test unless it verifies with the
// engine's public key.
func (e *Engine) ExportVerified(id string) *audit.Parsed {
	e.tb.Helper()
	record := e.Export(id)
	Must(audit.Verify(record, publiclog.Trust{Key: Must(e.Admin.ListKeys(e.tb.Context(), new(v1.ListKeysRequest)))(e.tb).PublicKey}))(e.tb)
	return record
}
