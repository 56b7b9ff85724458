package report

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"google.golang.org/protobuf/proto"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/catalog"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/audit"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/projection"
	"github.com/assize/assize/internal/protocol/jsondoc"
)

// Limits on the results that a what-if lists. Its counts cover every process.
const (
	defaultWhatIfResults = 1000
	maxWhatIfResults     = 10_000
)

// WhatIf runs recorded answers under another protocol.
func (s *Service) WhatIf(ctx context.Context, request *v1.WhatIfRequest) (*v1.WhatIfResponse, error) {
	caller, err := identity.Authorize(ctx, access.WhatIf)
	if err != nil {
		return nil, err
	}
	switch {
	case request.ProcessId != "" && proto.Size(request.Filter) > 0:
		return nil, refusal.InvalidRequest.New("give process_id or filter, not both")
	case request.ProcessId == "" && request.Filter == nil:
		return nil, refusal.InvalidRequest.New("give process_id or filter; an empty filter selects every finished process")
	case request.Filter.GetStatus() == aggregate.Running:
		return nil, refusal.InvalidRequest.New("a filter covers finished processes only; name a running one by process_id")
	}
	plan, warnings, err := s.otherPlan(ctx, request)
	if err != nil {
		return nil, err
	}
	whatIf, err := audit.NewWhatIf(plan, request.NodeMap)
	if err != nil {
		return nil, err
	}
	response := &v1.WhatIfResponse{Warnings: refusal.Show(warnings), LeftOut: new(v1.LeftOut)}
	limit, size := int(min(cmp.Or(request.MaxResults, defaultWhatIfResults), maxWhatIfResults)), 0
	recorded, err := s.recorded(ctx, caller, request, response.LeftOut)
	if err != nil {
		return nil, err
	}
	for process, err := range recorded {
		if err != nil {
			return nil, err
		}
		result, err := whatIf.Run(process.Process)
		if err != nil {
			return nil, err
		}
		if unchanged := countWhatIf(response, result); unchanged && !request.IncludeUnchanged && request.ProcessId == "" {
			continue
		}
		if size += proto.Size(result); len(response.Results) == limit || size > maxListedBytes {
			response.ResultsOmitted++
		} else {
			response.Results = append(response.Results, result)
		}
	}
	slices.SortFunc(response.Transitions, func(a, b *v1.Transition) int { return cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To)) })
	return response, nil
}

func (s *Service) otherPlan(ctx context.Context, request *v1.WhatIfRequest) (*aggregate.Plan, []jsondoc.Problem, error) {
	if (request.UnderProtocolId == "") == (request.UnderSource == "") {
		return nil, nil, refusal.InvalidRequest.New("give the other protocol as either under_protocol_id or under_source")
	}
	if request.UnderProtocolId != "" {
		plan, err := s.Repository.ListedPlan(ctx, request.UnderProtocolId)
		return plan, nil, err
	}
	document, problems, err := catalog.Validate(request.UnderSource, "the other protocol cannot be run")
	if err != nil {
		return nil, nil, err
	}
	return aggregate.NewPlan("", document), problems, nil
}

// recorded returns the processes whose answers a what-if takes. A cancelled one
// has no outcome to compare, so a filter selects it only by its status.
func (s *Service) recorded(ctx context.Context, caller access.Caller, request *v1.WhatIfRequest, leftOut *v1.LeftOut) (iter.Seq2[projection.Recalled, error], error) {
	if request.ProcessId == "" {
		survey, err := s.View.For(caller).Survey(ctx, request.Filter)
		return survey.Processes(ctx, func(row projection.Seen) bool {
			// Another protocol can read any field of an answer, so the caller must be allowed to see everything.
			return row.CountsInFull(leftOut) && (aggregate.HasOutcome(row.Progress) || request.Filter.Status == aggregate.Cancelled)
		}), err
	}
	process, err := s.Repository.Process(ctx, request.ProcessId, nil)
	if err != nil {
		return nil, err
	}
	sight, err := s.View.For(caller).Sight(ctx, process.Progress)
	return func(yield func(projection.Recalled, error) bool) {
		yield(projection.Recalled{Process: process.Process, Sight: sight}, nil)
	}, cmp.Or(err, sight.CheckOpen(request.ProcessId))
}

func countWhatIf(response *v1.WhatIfResponse, result *v1.WhatIfResult) (unchanged bool) {
	response.Processes++
	switch {
	case len(result.Missing) > 0:
		response.Unknown++
	case result.WouldBe != result.Recorded:
		response.Changed++
	default:
		response.Unchanged++
		unchanged = true
	}
	for _, transition := range response.Transitions {
		if transition.From == result.Recorded && transition.To == result.WouldBe {
			transition.Count++
			return unchanged
		}
	}
	response.Transitions = append(response.Transitions, &v1.Transition{From: result.Recorded, To: result.WouldBe, Count: 1})
	return unchanged
}
