package report

import (
	"context"
	"slices"
	"strings"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/projection"
	"github.com/assize/assize/internal/protocol"
	"github.com/assize/assize/internal/report/stats"
)

// GetStatistics measures protocols, reviewers and assistance over finished processes. Of one that
// was replaced, only the work that people did counts.
func (s *Service) GetStatistics(ctx context.Context, request *v1.GetStatisticsRequest) (*v1.GetStatisticsResponse, error) {
	survey, err := s.survey(ctx, access.GetStatistics, request.Filter)
	if err != nil {
		return nil, err
	}
	tally, leftOut := stats.NewTally(), new(v1.LeftOut)
	finished := func(row projection.Seen) bool { return row.Counts(leftOut) || row.Finished() }
	for process, err := range survey.Ballots(ctx, "", finished) {
		if err != nil {
			return nil, err
		}
		current := !process.Sight.Replaced()
		if current {
			tally.AddOutcome(process.Ballot)
		}
		if process.Sight.ShowsReviewers() {
			tally.AddReviewers(process.Ballot, current)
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

// RankSubjects orders a protocol's subjects by a threshold's value in their current process.
func (s *Service) RankSubjects(ctx context.Context, request *v1.RankSubjectsRequest) (*v1.RankSubjectsResponse, error) {
	survey, plan, err := s.surveyOne(ctx, access.RankSubjects, request.Filter)
	if err != nil {
		return nil, err
	}
	node, err := thresholdOf(plan, request.NodeId)
	if err != nil {
		return nil, err
	}
	return survey.Rank(ctx, plan, node, request.IncludeRunning || request.Filter.Status == aggregate.Running, request)
}

// thresholdOf returns the named node or, if none is named, the protocol's only threshold.
func thresholdOf(plan *aggregate.Plan, nodeID string) (*protocol.Node, error) {
	var ids []string
	for _, node := range plan.Thresholds() {
		ids = append(ids, node.ID)
	}
	switch {
	case len(ids) == 0:
		return nil, refusal.InvalidRequest.New("%s has no threshold node, so it gives no value to rank by", plan.ID)
	case nodeID == "" && len(ids) == 1:
		nodeID = ids[0]
	case !slices.Contains(ids, nodeID):
		return nil, refusal.InvalidRequest.New("name the threshold node to rank by; this protocol has %s", strings.Join(ids, ", "))
	}
	return plan.Node(nodeID), nil
}
