package audit

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"strconv"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/structpb"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/events"
)

// A record's format names its layout, and starts the statement that signs it.
const (
	RecordFormat = "assize.record/v2"
	// unprovedFormat has no proof, and does not sign its status or outcome.
	unprovedFormat = "assize.record/v1"
)

// chunkBytes is how much of a file one base64 string of a record holds, so that
// neither writer nor reader needs the whole file in memory.
const chunkBytes = 192 << 10

// NewRecord returns the unsigned record of a process with these commits.
func NewRecord(process *aggregate.Process, commits []*v1.RecordCommit) (*v1.Record, error) {
	protocol, err := recordDocument(process.Plan.ID, process.Plan.Hash, process.Plan.JSON)
	return &v1.Record{
		Format: RecordFormat, ProcessId: process.Progress.Id, Status: process.Progress.Status, Outcome: process.Progress.Outcome,
		Protocol: protocol, Commits: commits, Head: headOf(commits),
	}, err
}

func headOf(commits []*v1.RecordCommit) *v1.RecordHead {
	head := events.Head{Version: uint64(len(commits)), Hash: sha256.Sum256(commits[len(commits)-1].Stored)}
	return &v1.RecordHead{Version: head.Version, Hash: head.Hex()}
}

func recordDocument(id, hash string, text []byte) (*v1.RecordDocument, error) {
	document := &v1.RecordDocument{Id: id, ContentHash: hash, Document: new(structpb.Struct)}
	return document, protojson.Unmarshal(text, document.Document)
}

func aggregateOf(record *v1.Record) string {
	if record.RunId != "" {
		return events.Runs.Aggregate(record.RunId)
	}
	return events.Processes.Aggregate(record.ProcessId)
}

// Ending returns a record's status and outcome in words. A run has no outcome.
func Ending(record *v1.Record) (status, outcome string) {
	return events.Word(record.Status) + events.Word(record.RunStatus), events.Word(record.Outcome)
}

// headStatement returns the statement that signs a record. It covers the hash of the last commit,
// and through that every commit, as well as the ending, the proof and the list of keys.
func headStatement(record *v1.Record) directory.Statement {
	statement := directory.Statement{record.Format, aggregateOf(record), strconv.FormatUint(record.Head.GetVersion(), 10), record.Head.GetHash()}
	if record.Format != unprovedFormat {
		status, outcome := Ending(record)
		statement = append(statement, status, outcome, fmt.Sprintf("%x", sha256.Sum256([]byte(record.Proof))))
	}
	for _, key := range record.Keys {
		statement = append(statement, key.PublicKey+" "+key.Endorsement)
	}
	return statement
}

// Sign adds the engine's public keys and its signature to a record, and to each record nested in it.
func Sign(record *v1.Record, keys directory.Keys, key *directory.Key) {
	record.Keys, record.Head.PublicKey = keys, key.Public
	record.Head.Signature = key.Sign(headStatement(record))
	for _, nested := range record.Processes {
		Sign(nested, keys, key)
	}
}

// File is a material to put in a record.
type File struct {
	SHA256 string
	Open   func() (io.ReadCloser, error)
}

// WriteRecord writes a record as indented JSON, and after it the files.
func WriteRecord(w io.Writer, record *v1.Record, files []File) error {
	compact, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(record)
	if err != nil {
		return err
	}
	var text bytes.Buffer
	if err := json.Indent(&text, compact, "", "  "); err != nil {
		return err
	}
	out := bufio.NewWriterSize(w, 256<<10) // it keeps the first error for Flush
	fmt.Fprintf(out, "%s", bytes.TrimSuffix(text.Bytes(), []byte("\n}")))
	separator := ",\n  \"materials\": [\n"
	for _, file := range files {
		fmt.Fprintf(out, `%s    {"sha256": %q, "chunks": [`, separator, file.SHA256)
		if err := writeChunks(out, file); err != nil {
			return err
		}
		fmt.Fprint(out, "]}")
		separator = ",\n"
	}
	if len(files) > 0 {
		fmt.Fprint(out, "\n  ]")
	}
	fmt.Fprint(out, "\n}\n")
	return out.Flush()
}

func writeChunks(out io.Writer, file File) error {
	content, err := file.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	var chunk bytes.Buffer
	for separator := "\n"; ; separator = ",\n" {
		chunk.Reset()
		if n, err := chunk.ReadFrom(io.LimitReader(content, chunkBytes)); n == 0 || err != nil {
			return err
		}
		if _, err := fmt.Fprintf(out, `%s"%s"`, separator, base64.StdEncoding.EncodeToString(chunk.Bytes())); err != nil {
			return err
		}
	}
}
