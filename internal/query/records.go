package query

import (
	"context"
	"errors"
	"io"
	"slices"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/audit"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/store"
)

// Export is a signed record, ready to write.
type Export struct {
	Record *v1.Record
	files  []audit.File
}

// Write writes the record as JSON, reading its files as it goes.
func (e *Export) Write(w io.Writer) error { return audit.WriteRecord(w, e.Record, e.files) }

// Export returns the signed record of a process or a run. With materials, it holds the files that
// the engine has. With awaitWitnesses, it may wait a few seconds for them to cosign its checkpoint.
func (s *Service) Export(ctx context.Context, request *v1.ExportRecordRequest, awaitWitnesses bool) (*Export, error) {
	read := s.processRecord
	if events.RunID.Fits(request.ProcessId) {
		read = s.runRecord
	}
	record, err := read(ctx, access.ExportRecord, request.ProcessId)
	if err != nil {
		return nil, err
	}
	checkpoint, keys, err := s.checkpointCovering(ctx, slices.Max(record.heads), awaitWitnesses)
	if err != nil {
		return nil, err
	}
	for i, proved := range append([]*v1.Record{record.Record}, record.Processes...) {
		if proved.Proof, err = checkpoint.Prove(int64(record.heads[i]-1), s.View.Tree.Tiles(ctx)); err != nil {
			return nil, err
		}
	}
	audit.Sign(record.Record, keys.chain, keys.own)
	export := &Export{Record: record.Record}
	if request.WithMaterials {
		err = s.addFiles(ctx, export, record.files)
	}
	return export, err
}

// unsigned is a record without its proof and its signature.
type unsigned struct {
	*v1.Record
	// files are those that it names.
	files []*ev.Artifact
	// heads are the log's sequences of the last commit of this record and of each record nested in it.
	heads []uint64
}

func (s *Service) processRecord(ctx context.Context, operation *access.Operation, id string) (*unsigned, error) {
	history, err := s.readOpen(ctx, operation, id)
	if err != nil {
		return nil, err
	}
	commits := make([]*v1.RecordCommit, len(history.commits))
	for i, commit := range history.commits {
		commits[i] = &v1.RecordCommit{Stored: history.stored[i], Readable: commit}
	}
	record := &unsigned{heads: []uint64{history.at.Seq}}
	for _, material := range history.process.AllMaterials() {
		record.files = append(record.files, &ev.Artifact{Sha256: material.Sha256, Url: material.Url})
	}
	record.Record, err = audit.NewRecord(history.process, commits)
	return record, err
}

// AttestProcess returns a signed statement of a subject's current decision.
func (s *Service) AttestProcess(ctx context.Context, request *v1.AttestProcessRequest) (*v1.AttestProcessResponse, error) {
	history, err := s.readCommits(ctx, access.AttestProcess, request.ProcessId)
	if err != nil {
		return nil, err
	}
	if err := history.sight.CheckDecided(history.process.Progress); err != nil {
		return nil, err
	}
	checkpoint, keys, err := s.checkpointCovering(ctx, history.at.Seq, true)
	if err != nil {
		return nil, err
	}
	proof, err := checkpoint.Prove(int64(history.at.Seq-1), s.View.Tree.Tiles(ctx))
	if err != nil {
		return nil, err
	}
	envelope, err := audit.Attestation{Process: history.process, Head: history.at.Head, Earlier: history.sight.Earlier(), Proof: proof}.Sign(keys.own)
	return &v1.AttestProcessResponse{Envelope: string(envelope)}, err
}

// addFiles opens each file once now, so that a missing one fails before anything is written.
// It leaves out those that were erased.
func (s *Service) addFiles(ctx context.Context, export *Export, materials []*ev.Artifact) error {
	for _, material := range materials {
		if material.Url != "" || slices.ContainsFunc(export.files, func(file audit.File) bool { return file.SHA256 == material.Sha256 }) {
			continue
		}
		if _, err := s.openRecorded(ctx, material.Sha256); errors.Is(err, store.ErrBlobErased) {
			continue
		} else if err != nil {
			return err
		}
		export.files = append(export.files, audit.File{SHA256: material.Sha256, Open: func() (io.ReadCloser, error) {
			return s.openRecorded(ctx, material.Sha256)
		}})
	}
	return nil
}
