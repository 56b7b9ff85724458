package command

import (
	"cmp"
	"context"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/identity"
)

// RetryProcess starts the successor of an inconclusive process, or returns the one that it has.
func (s *Service) RetryProcess(ctx context.Context, request *v1.RetryProcessRequest) (*v1.RetryProcessResponse, error) {
	caller, err := identity.Authorize(ctx, access.RetryProcess)
	if err != nil {
		return nil, err
	}
	earlier, err := s.Repository.Process(ctx, request.ProcessId, nil)
	if err != nil {
		return nil, err
	}
	plan := earlier.Plan
	if request.ProtocolId != "" {
		if plan, err = s.Repository.ListedPlan(ctx, request.ProtocolId); err != nil {
			return nil, err
		}
	}
	start, err := plan.RetryOf(earlier.Process)
	if err != nil { // the refusal says how the process ended
		sight, failure := s.View.For(caller).Sight(ctx, earlier.Progress)
		return nil, cmp.Or(failure, sight.CheckCopy(request.ProcessId), err)
	}
	if _, err := s.checkCopy(ctx, caller, earlier.Progress, plan.ID, start); err != nil {
		return nil, err
	}
	started, err := s.start(ctx, caller, plan.ID, start, false)
	return &v1.RetryProcessResponse{Started: started}, err
}
