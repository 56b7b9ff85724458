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
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/store"
)

// ListKeys returns the engine's public keys to any caller.
func (s *Service) ListKeys(ctx context.Context, _ *v1.ListKeysRequest) (*v1.ListKeysResponse, error) {
	if _, err := identity.Authorize(ctx, access.ListKeys); err != nil {
		return nil, err
	}
	keys, err := s.Signing.Keys(ctx)
	if err != nil || len(keys) == 0 {
		return new(v1.ListKeysResponse), err
	}
	return &v1.ListKeysResponse{PublicKey: keys[keys.Root(len(keys)-1)].PublicKey, Keys: []*ev.KeyAdded(keys)}, nil
}

// Export is a signed record, ready to write.
type Export struct {
	Record *v1.Record
	files  []audit.File
}

// Write writes the record as JSON, reading its files as it goes.
func (e *Export) Write(w io.Writer) error { return audit.WriteRecord(w, e.Record, e.files) }

// Export returns the signed record of a process or a run. With materials, it
// holds the files that the engine has.
func (s *Service) Export(ctx context.Context, request *v1.ExportRecordRequest) (*Export, error) {
	read := s.processRecord
	if events.RunID.Fits(request.ProcessId) {
		read = s.runRecord
	}
	record, files, err := read(ctx, access.ExportRecord, request.ProcessId)
	if err != nil {
		return nil, err
	}
	key, keys, err := s.Signing.SigningKey(ctx)
	if err != nil {
		return nil, err
	}
	audit.Sign(record, keys, key)
	export := &Export{Record: record}
	if request.WithMaterials {
		err = s.addFiles(ctx, export, files)
	}
	return export, err
}

// processRecord returns the unsigned record of a process, and the files that it names.
func (s *Service) processRecord(ctx context.Context, operation *access.Operation, id string) (record *v1.Record, files []*ev.Artifact, err error) {
	history, err := s.readOpen(ctx, operation, id)
	if err != nil {
		return nil, nil, err
	}
	commits := make([]*v1.RecordCommit, len(history.commits))
	for i, commit := range history.commits {
		commits[i] = &v1.RecordCommit{Stored: history.stored[i], Readable: commit}
	}
	for _, material := range history.process.AllMaterials() {
		files = append(files, &ev.Artifact{Sha256: material.Sha256, Url: material.Url})
	}
	record, err = audit.NewRecord(history.process, commits)
	return record, files, err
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
