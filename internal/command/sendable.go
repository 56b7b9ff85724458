package command

import (
	"context"
	"io"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/aggregate/run"
)

// checkTexts returns the problems of the uploaded texts that a hosted node could never be sent. Only
// their content shows that, so the aggregate cannot.
func (s *Service) checkTexts(ctx context.Context, plan *aggregate.Plan, artifacts []*ev.Artifact) (refusal.Problems, error) {
	return plan.CheckTexts(artifacts, func(sha256 string) ([]byte, error) {
		stored, err := s.Files.Open(ctx, sha256)
		if err != nil {
			return nil, err
		}
		return io.ReadAll(stored)
	})
}

// checkStageTexts is checkTexts for the first review stage of a contract that has such problems.
func (s *Service) checkStageTexts(ctx context.Context, contract *run.Contract, artifacts []*ev.Artifact) (refusal.Problems, error) {
	for _, stage := range contract.Stages {
		if stage.Kind != run.Review {
			continue
		}
		plan, err := s.Repository.Plan(ctx, stage.ProtocolID)
		if err != nil {
			return nil, err
		}
		if problems, err := s.checkTexts(ctx, plan, artifacts); err != nil || len(problems) > 0 {
			return problems, err
		}
	}
	return nil, nil
}
