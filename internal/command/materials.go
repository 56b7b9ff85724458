package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/catalog"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/store"
)

// UploadArtifact stores a file for a platform to name in a subject. declared is
// the length that the sender announced, or -1.
func (s *Service) UploadArtifact(ctx context.Context, content io.Reader, declared int64) (*v1.UploadArtifactResponse, error) {
	if _, err := identity.Require(ctx, directory.Platform); err != nil {
		return nil, err
	}
	hash, size, err := s.queries.Files.Upload(ctx, content, declared)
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
		if size, err := s.queries.Files.Size(ctx, artifact.Sha256); err == nil {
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

// PublishSkill stores a SKILL.md, and then lists it.
func (s *Service) PublishSkill(ctx context.Context, request *v1.PublishSkillRequest) (*v1.PublishSkillResponse, error) {
	caller, err := identity.Require(ctx, directory.Author)
	if err != nil {
		return nil, err
	}
	var skill *ev.Skill
	err = change(ctx, s, s.reader.Catalog, caller.Actor(), func(listed *catalog.State) (decided []*ev.Event, err error) {
		if skill, decided, err = listed.PublishSkill(caller.UserID, request.Id, request.Name, request.SkillMd); err != nil {
			return nil, err
		}
		return decided, s.queries.Files.Put(ctx, skill.Sha256, strings.NewReader(request.SkillMd))
	})
	if err != nil {
		return nil, err
	}
	entry, err := s.queries.Skill(ctx, skill.SkillVersionId)
	return &v1.PublishSkillResponse{Skill: entry}, err
}

// YankSkill takes a skill version out of the listings.
func (s *Service) YankSkill(ctx context.Context, request *v1.YankSkillRequest) (*v1.YankSkillResponse, error) {
	caller, err := identity.Require(ctx, directory.Author)
	if err != nil {
		return nil, err
	}
	err = change(ctx, s, s.reader.Catalog, caller.Actor(), func(listed *catalog.State) ([]*ev.Event, error) {
		return listed.YankSkill(request.SkillVersionId, caller.UserID, caller.Roles.Grants(directory.Admin))
	})
	if err != nil {
		return nil, err
	}
	entry, err := s.queries.Skill(ctx, request.SkillVersionId)
	return &v1.YankSkillResponse{Skill: entry}, err
}
