package report

import (
	"context"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/paging"
	"github.com/assize/assize/internal/projection"
	"github.com/assize/assize/internal/report/stats"
)

// GetStatistics measures protocols, reviewers and assistance over finished processes. Of one that
// was replaced, only the work that people did counts.
func (s *Service) GetStatistics(ctx context.Context, request *v1.GetStatisticsRequest) (*v1.GetStatisticsResponse, error) {
	caller, err := identity.Authorize(ctx, access.GetStatistics)
	if err != nil {
		return nil, err
	}
	tally, leftOut := stats.NewTally(), new(v1.LeftOut)
	finished := func(row projection.Seen) bool { return row.Counts(leftOut) || row.Finished() }
	for process, err := range s.walk(ctx, caller, request.Filter, finished) {
		if err != nil {
			return nil, err
		}
		current := !process.sight.Replaced()
		if current {
			tally.AddOutcome(process.Process)
		}
		if process.sight.ShowsReviewers() {
			tally.AddReviewers(process.Process, current)
		}
	}
	response := tally.Statistics()
	response.LeftOut = leftOut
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
	leftOut := new(v1.LeftOut)
	for row, err := range s.View.For(caller).Processes(ctx, filter, 0) {
		if err != nil {
			return nil, err
		}
		if row.Counts(leftOut) {
			ranking.Add(row.Progress)
		}
	}
	response := &v1.RankSubjectsResponse{NodeId: ranking.Node.ID, Unranked: ranking.Unranked, LeftOut: leftOut}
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
