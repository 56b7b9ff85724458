package servertest

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"path/filepath"
	"testing"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/audit"
	"github.com/assize/assize/internal/audit/publiclog"
	"github.com/assize/assize/internal/signing"
)

// Export returns a record, with its files, as an auditor would read it.
func (e *Engine) Export(id string) *audit.Parsed {
	e.tb.Helper()
	return Must(audit.ReadRecord(bytes.NewReader(e.ExportText(id))))(e.tb)
}

// ExportText returns a record, with its files, as it is written.
func (e *Engine) ExportText(id string) []byte {
	e.tb.Helper()
	return join(e.tb, Must(e.Admin.ExportRecord(e.tb.Context(), &v1.ExportRecordRequest{ProcessId: id, WithMaterials: true}))(e.tb))
}

// ExportedLog returns the whole log as it is written for an audit elsewhere.
func (e *Engine) ExportedLog() []byte {
	e.tb.Helper()
	return join(e.tb, Must(e.Admin.ExportLog(e.tb.Context(), new(v1.ExportLogRequest)))(e.tb))
}

// StoredCommits returns every commit of the log, as stored.
func (e *Engine) StoredCommits() (stored [][]byte) {
	e.tb.Helper()
	for _, line := range bytes.Split(bytes.TrimSpace(e.ExportedLog()), []byte("\n"))[1:] {
		stored = append(stored, nil)
		Must(0, json.Unmarshal(line, &stored[len(stored)-1]))(e.tb)
	}
	return stored
}

// join returns the chunks of a stream.
func join[Piece interface{ GetChunk() []byte }](tb testing.TB, stream interface {
	Receive() (Piece, error)
	Close() error
}) (text []byte) {
	tb.Helper()
	defer stream.Close()
	for {
		piece, err := stream.Receive()
		if errors.Is(err, io.EOF) {
			return text
		}
		text = append(text, Must(piece, err)(tb).GetChunk()...)
	}
}

// Keys returns the engine's public keys and its origin.
func (e *Engine) Keys() *v1.ListKeysResponse {
	e.tb.Helper()
	return Must(e.Admin.ListKeys(e.tb.Context(), new(v1.ListKeysRequest)))(e.tb)
}

// SigningKey returns the engine's private key, which a dishonest operator has too.
func (e *Engine) SigningKey() *directory.Key {
	e.tb.Helper()
	return Must(signing.OpenSigner(filepath.Join(e.Options.DataDir, signing.KeyFile), ""))(e.tb).Key()
}

// CheckpointOf returns the checkpoint that the server at url publishes, without checking its signature.
func CheckpointOf(tb testing.TB, url string) *publiclog.Checkpoint {
	tb.Helper()
	_, _, text := Fetch(tb, http.MethodGet, url+"/log/checkpoint", nil)
	checkpoint, err := publiclog.Parse(text, nil)
	if err != nil {
		tb.Fatalf("%v: %s", err, text)
	}
	return checkpoint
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
	Must(audit.Verify(record, publiclog.Trust{Key: e.Keys().PublicKey}))(e.tb)
	return record
}
