package command

import (
	"context"
	"errors"
	"io"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/store"
)

// UploadArtifact stores a file for a platform to name in a subject. declared is
// the length that the sender announced, or -1.
func (s *Service) UploadArtifact(ctx context.Context, content io.Reader, declared int64) (*v1.UploadArtifactResponse, error) {
	if _, err := identity.Authorize(ctx, access.UploadArtifact); err != nil {
		return nil, err
	}
	hash, size, err := s.Files.Upload(ctx, content, declared)
	return &v1.UploadArtifactResponse{Sha256: hash, Size: size}, err
}

// matchUploads is aggregate.MatchUploads against the store.
func (s *Service) matchUploads(ctx context.Context, path string, artifacts []*ev.Artifact) (refusal.Problems, error) {
	uploads := map[string]aggregate.Upload{}
	for _, artifact := range artifacts[:min(len(artifacts), aggregate.MaxArtifacts)] { // the aggregate refuses more
		if artifact.Url != "" {
			continue
		}
		size, err := s.Files.Size(ctx, artifact.Sha256)
		if erased := errors.Is(err, store.ErrBlobErased); err == nil || erased {
			uploads[artifact.Sha256] = aggregate.Upload{Size: size, Erased: erased}
		} else if !errors.Is(err, store.ErrNotFound) {
			return nil, err
		}
	}
	return aggregate.MatchUploads(path, artifacts, uploads), nil
}

// checkFiles returns the problems of the files of a subject that is to start under these protocols:
// those of the uploads or, if there are none, those under the first protocol that has any.
func (s *Service) checkFiles(ctx context.Context, artifacts []*ev.Artifact, plans ...*aggregate.Plan) (refusal.Problems, error) {
	if unmatched, err := s.matchUploads(ctx, "/subject/artifacts", artifacts); err != nil || len(unmatched) > 0 {
		return unmatched, err
	}
	for _, plan := range plans {
		if problems, err := s.checkTexts(ctx, plan, artifacts); err != nil || len(problems) > 0 {
			return problems, err
		}
	}
	return nil, nil
}

// checkTexts returns the problems of the uploaded texts that could never be sent to a hosted node's
// model. The aggregate cannot check this, because it does not see their content.
func (s *Service) checkTexts(ctx context.Context, plan *aggregate.Plan, artifacts []*ev.Artifact) (refusal.Problems, error) {
	return plan.CheckTexts(artifacts, func(sha256 string) ([]byte, error) {
		stored, err := s.Files.Open(ctx, sha256)
		if err != nil {
			return nil, err
		}
		return io.ReadAll(stored)
	})
}
