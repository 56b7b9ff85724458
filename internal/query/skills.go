package query

import (
	"context"
	"io"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/catalog"
)

// Skill returns a catalog entry, yanked or not.
func (s *Service) Skill(ctx context.Context, id string) (shown *v1.SkillVersion, err error) {
	err = s.readCatalog(ctx, func(listed *catalog.State) error {
		entry, err := listed.SkillVersion(id)
		if err == nil {
			shown = showSkill(entry)
		}
		return err
	})
	return shown, err
}

// GetSkill returns a skill version with its SKILL.md.
func (s *Service) GetSkill(ctx context.Context, request *v1.GetSkillRequest) (*v1.GetSkillResponse, error) {
	entry, err := s.Skill(ctx, request.SkillVersionId)
	if err != nil {
		return nil, err
	}
	content, err := s.openRecorded(ctx, entry.Sha256)
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(content)
	return &v1.GetSkillResponse{Skill: entry, SkillMd: string(text)}, err
}

// ListSkills lists skill versions in the order published.
func (s *Service) ListSkills(ctx context.Context, request *v1.ListSkillsRequest) (*v1.ListSkillsResponse, error) {
	response := new(v1.ListSkillsResponse)
	err := s.readCatalog(ctx, func(listed *catalog.State) (err error) {
		response.Skills, response.NextPageToken, err = PageOf(listed.Skills, request, func(entry *catalog.SkillVersion) *v1.SkillVersion {
			if !request.IncludeYanked && !entry.YankedAt.IsZero() {
				return nil
			}
			return showSkill(entry)
		})
		return err
	})
	return response, err
}

func showSkill(entry *catalog.SkillVersion) *v1.SkillVersion {
	return &v1.SkillVersion{
		Id: entry.SkillVersionId, Name: entry.Name, PublisherUserId: entry.Publisher, Size: entry.Size, Sha256: entry.Sha256,
		CreatedAt: stamp(entry.CreatedAt), YankedAt: stamp(entry.YankedAt),
	}
}
