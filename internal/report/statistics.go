package report

import (
	"context"
	"math"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/paging"
	"github.com/assize/assize/internal/report/stats"
)

// GetStatistics measures protocols, reviewers and assistance over finished processes.
func (s *Service) GetStatistics(ctx context.Context, request *v1.GetStatisticsRequest) (*v1.GetStatisticsResponse, error) {
	caller, err := identity.Authorize(ctx, access.GetStatistics)
	if err != nil {
		return nil, err
	}
	tally := stats.NewTally()
	for process, err := range s.walk(ctx, caller, request.Filter, finished) {
		if err != nil {
			return nil, err
		}
		tally.AddOutcome(process.Process)
		if process.sight.ShowsReviewers() {
			tally.AddReviewers(process.Process)
		}
	}
	response := tally.Statistics()
	for _, reviewer := range response.Reviewers {
		if reviewer.Name, err = s.Identity.Name(ctx, reviewer.UserId); err != nil {
			return nil, err
		}
	}
	return response, nil
}

// RankSubjects orders a protocol's subjects by a threshold's value in their
// current process, where that has finished.
func (s *Service) RankSubjects(ctx context.Context, request *v1.RankSubjectsRequest) (*v1.RankSubjectsResponse, error) {
	caller, err := identity.Authorize(ctx, access.RankSubjects)
	if err != nil {
		return nil, err
	}
	filter := request.Filter
	ranking, err := s.newRanking(ctx, filter.GetProtocolId(), request.NodeId)
	if err != nil {
		return nil, err
	}
	for row, err := range s.View.For(caller).Processes(ctx, filter, 0) {
		ranked := err == nil && finished(row)
		if ranked {
			ranked, err = s.View.IsCurrent(ctx, row.Progress, filter.CampaignId, math.MaxInt64)
		}
		if err != nil {
			return nil, err
		}
		if ranked {
			ranking.Add(row.Progress)
		}
	}
	response := &v1.RankSubjectsResponse{NodeId: ranking.Node.ID, Unranked: ranking.Unranked}
	response.Subjects, response.NextPageToken, err = paging.Of(ranking.Subjects(), request, func(subject *v1.RankedSubject) *v1.RankedSubject { return subject })
	return response, err
}

func (s *Service) newRanking(ctx context.Context, protocolID, nodeID string) (*stats.Ranking, error) {
	if protocolID == "" {
		return nil, refusal.InvalidRequest.New("a ranking compares the values of one protocol; name it in filter.protocol_id")
	}
	plan, err := s.Repository.ListedPlan(ctx, protocolID)
	if err != nil {
		return nil, err
	}
	return stats.NewRanking(plan, nodeID)
}
