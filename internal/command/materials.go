package command

import (
	"context"
	"errors"
	"fmt"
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
	uploaded := map[string]uint64{}
	var problems refusal.Problems
	for i, artifact := range artifacts[:min(len(artifacts), aggregate.MaxArtifacts)] { // the aggregate refuses more
		if artifact.Url != "" {
			continue
		}
		if size, err := s.Files.Size(ctx, artifact.Sha256); err == nil {
			uploaded[artifact.Sha256] = size
		} else if errors.Is(err, store.ErrBlobErased) {
			uploaded[artifact.Sha256] = artifact.Size // so that nobody is told to upload it
			problems.Add("erased", fmt.Sprintf("%s/%d/sha256", path, i), "names a file that an admin erased; leave it out")
		} else if !errors.Is(err, store.ErrNotFound) {
			return nil, err
		}
	}
	return append(problems, aggregate.MatchUploads(path, artifacts, uploaded)...), nil
}
