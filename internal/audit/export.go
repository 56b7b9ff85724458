package audit

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"slices"

	"google.golang.org/protobuf/encoding/protojson"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/audit/publiclog"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/quote"
)

const (
	exportFormat = "assize.export/v1"
	// maxLineBytes is above the base64 of the largest commit.
	maxLineBytes = 2 << 20
	// maxExportStateBytes bounds the states that the audit of an export caches.
	maxExportStateBytes = 64 << 20
)

// WriteExportHeader writes the first line of an exported log.
func WriteExportHeader(w io.Writer, keys directory.Keys, checkpoint *publiclog.Checkpoint) error {
	header, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(&v1.LogHeader{Format: exportFormat, Keys: keys, Checkpoint: checkpoint.Note})
	if err == nil {
		_, err = fmt.Fprintf(w, "%s\n", header)
	}
	return err
}

// WriteExportedCommit writes a stored commit as the next line: a JSON string of its base64.
func WriteExportedCommit(w io.Writer, stored []byte) error {
	_, err := w.Write(append(base64.StdEncoding.AppendEncode([]byte{'"'}, stored), '"', '\n'))
	return err
}

// An Export is an exported log whose header has been verified.
type Export struct {
	Keys       directory.Keys
	Checkpoint *publiclog.Checkpoint

	trustedKey string
	lines      *bufio.Scanner
	line       int
}

// OpenExport reads the header of an exported log, and checks who signed its checkpoint.
func OpenExport(source io.Reader, trust publiclog.Trust) (*Export, error) {
	e, header := &Export{trustedKey: trust.Key, lines: bufio.NewScanner(source)}, new(v1.LogHeader)
	e.lines.Buffer(make([]byte, 256<<10), maxLineBytes)
	first, err := e.nextLine()
	switch {
	case errors.Is(err, io.EOF):
		return nil, errors.New("the file is empty")
	case err != nil:
		return nil, err
	case protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(first, header) != nil || header.Checkpoint == "":
		return nil, errors.New("the file is not one that `engine export --log` wrote; a record is checked with `engine verify`")
	case header.Format != exportFormat:
		return nil, fmt.Errorf("the file's format is %.40q, and this program reads %s", header.Format, exportFormat)
	}
	e.Keys = header.Keys
	e.Checkpoint, err = trust.Open(header.Checkpoint, e.Keys)
	return e, err
}

// nextLine returns the next line that is not blank, or io.EOF.
func (e *Export) nextLine() ([]byte, error) {
	for e.line++; e.lines.Scan(); e.line++ {
		if line := bytes.TrimSpace(e.lines.Bytes()); len(line) > 0 {
			return line, nil
		}
	}
	if err := e.lines.Err(); errors.Is(err, bufio.ErrTooLong) {
		return nil, fmt.Errorf("line %d is longer than any line of an exported log", e.line)
	} else if err != nil {
		return nil, err
	}
	return nil, io.EOF
}

func (e *Export) nextCommit() ([]byte, error) {
	line, err := e.nextLine()
	if err != nil {
		return nil, err
	}
	encoded, opened := bytes.CutPrefix(line, []byte{'"'})
	encoded, closed := bytes.CutSuffix(encoded, []byte{'"'})
	stored, err := base64.StdEncoding.AppendDecode(nil, encoded)
	if err != nil || !opened || !closed {
		return nil, fmt.Errorf("line %d is not a commit: the file was changed or cut short", e.line)
	}
	return stored, nil
}

// Audit checks every commit as Log does, that they are exactly the checkpoint's, and that they begin
// with those of kept, unless that is nil. It copies the commits to scratch, to read some again. It
// calls report now and then with what it has found since, and last with Done set.
func (e *Export) Audit(kept *publiclog.Checkpoint, scratch Scratch, report func(*v1.AuditLogResponse) error) error {
	copies := newSpool(scratch)
	log, progress := NewLog(maxExportStateBytes, copies.history), &v1.AuditLogResponse{Commits: uint64(e.Checkpoint.N)}
	differs := func(format string, args ...any) {
		progress.Findings = append(progress.Findings, &v1.Finding{Message: fmt.Sprintf(format, args...)})
	}
	send := func(done bool) error {
		sent := progress
		sent.Done, sent.Processes, sent.Notices, log.Notices = done, log.Processes, log.Notices, nil
		progress = &v1.AuditLogResponse{Commits: sent.Commits, CommitsChecked: sent.CommitsChecked}
		return report(sent)
	}
	var origins []string
	for {
		stored, err := e.nextCommit()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		name := events.AggregateOf(stored)
		if err := copies.add(name, stored); err != nil {
			return err
		}
		_, wrong, err := log.Take(name, stored)
		if err != nil {
			return err
		}
		if progress.CommitsChecked++; wrong != nil && name == "" {
			differs("line %d: %v", e.line, wrong.Why)
		} else if wrong != nil {
			progress.Findings = append(progress.Findings, wrong.Finding())
		}
		if origin := log.past.now.Origin; !slices.Contains(origins, origin) {
			origins = append(origins, origin)
		}
		if kept != nil && kept.N == log.tree.Size && kept.Tree != log.tree.Tree() {
			differs("up to commit %d, the log is not that of your checkpoint: it has two histories", kept.N)
		}
		if progress.CommitsChecked%1024 == 0 {
			if err := send(false); err != nil {
				return err
			}
		}
	}
	switch head := log.Head(); {
	case head.N != e.Checkpoint.N:
		differs("the file holds %s, and its checkpoint is of %d: it was changed or cut short", quote.Count(head.N, "commit"), e.Checkpoint.N)
	case head.Hash != e.Checkpoint.Hash:
		differs("the commits are not those that the file's checkpoint signs")
	case log.past.now.Keys.Index(e.trustedKey) < 0:
		differs("the log has never had your key, so it is not the one that your key signs for")
	case head.Origin != e.Checkpoint.Origin:
		differs("the checkpoint names the log %s, and the log's own commits name it %s", e.Checkpoint.Origin, head.Origin)
	}
	switch {
	case kept == nil:
	case !slices.Contains(origins, kept.Origin):
		differs("your checkpoint is of the log %s, a name that this log has never had", kept.Origin)
	case kept.N > log.tree.Size:
		differs("your checkpoint is of %s, and the file has %d: unless the file is the older of the two, commits were dropped", quote.Count(kept.N, "commit"), log.tree.Size)
	}
	log.Finish()
	return send(true)
}
