package query

import (
	"context"
	"strconv"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/paging"
	"github.com/assize/assize/internal/parallel"
	"github.com/assize/assize/internal/projection"
)

// GetProcess returns a process, with as much as the caller may see of it.
func (s *Service) GetProcess(ctx context.Context, request *v1.GetProcessRequest) (*v1.GetProcessResponse, error) {
	caller, err := identity.Authorize(ctx, access.GetProcess)
	if err != nil {
		return nil, err
	}
	process, err := s.Repository.Process(ctx, request.ProcessId, nil)
	if err != nil {
		return nil, err
	}
	sight, err := s.View.For(caller).Sight(ctx, process.Progress)
	if err != nil {
		return nil, err
	}
	return &v1.GetProcessResponse{Process: sight.Show(process.Process)}, nil
}

// ListProcesses lists processes, newest first.
func (s *Service) ListProcesses(ctx context.Context, request *v1.ListProcessesRequest) (*v1.ListProcessesResponse, error) {
	caller, err := identity.Authorize(ctx, access.ListProcesses)
	if err != nil {
		return nil, err
	}
	before, err := paging.Cursor(request.PageToken)
	if err != nil {
		return nil, err
	}
	response, lens := new(v1.ListProcessesResponse), s.View.For(caller)
	var matches projection.Matches
	for row, err := range lens.Processes(ctx, request.Filter, before) {
		if err != nil {
			return nil, err
		}
		if len(response.Processes) == paging.Size(request.PageSize) {
			response.NextPageToken = strconv.FormatUint(before, 10)
			break
		}
		response.Processes, before = append(response.Processes, row.Sight.Summarize(row.Progress)), row.Seq
		matches.Add(row)
	}
	if !request.Count {
		return response, nil
	}
	if request.PageToken != "" || response.NextPageToken != "" {
		matches, err = lens.Count(ctx, request.Filter)
	}
	response.Total, response.Current = &matches.Total, &matches.Current
	return response, err
}

// ListOpenNodes lists the nodes that wait for reviewers, and who could still fill them.
func (s *Service) ListOpenNodes(ctx context.Context, request *v1.ListOpenNodesRequest) (*v1.ListOpenNodesResponse, error) {
	caller, err := identity.Authorize(ctx, access.ListOpenNodes)
	if err != nil {
		return nil, err
	}
	if err := s.Repository.CheckNamed(ctx, request.ProtocolId, request.CampaignId); err != nil {
		return nil, err
	}
	closed, err := s.View.For(caller).WithoutReviewers(ctx)
	if err != nil {
		return nil, err
	}
	openings, total := s.View.Board.List(projection.Scope{CampaignID: request.CampaignId, ProtocolID: request.ProtocolId}, closed, paging.Size(request.PageSize))
	response := &v1.ListOpenNodesResponse{Total: uint32(total), ClosedProcesses: uint32(len(closed))}
	return response, s.Repository.Directory.Current(ctx, func(dir *directory.State) error {
		sizes := map[aggregate.Pool]int{}
		for _, opening := range openings {
			pool := opening.Pool
			if _, counted := sizes[pool]; !counted {
				for range pool.Members(dir) {
					sizes[pool]++
				}
			}
			response.Nodes = append(response.Nodes, &v1.OpenNode{
				ProcessId: opening.ProcessID, NodeId: opening.Node.ID, SubjectTitle: opening.SubjectTitle, Deadline: events.Stamp(opening.Deadline),
				Seats: uint32(pool.Review.Count), SeatsMissing: uint32(opening.Free + opening.Held), SeatsHeld: uint32(opening.Held),
				Candidates: uint32(opening.Candidates(dir, sizes[pool])), Hosted: pool.Review.Hosted,
			})
		}
		return nil
	})
}

// ListCandidates lists the people whose claim on an open node would be taken if a seat were free.
func (s *Service) ListCandidates(ctx context.Context, request *v1.ListCandidatesRequest) (*v1.ListCandidatesResponse, error) {
	caller, err := identity.Authorize(ctx, access.ListCandidates)
	if err != nil {
		return nil, err
	}
	process, err := s.Repository.Process(ctx, request.ProcessId, nil)
	if err != nil {
		return nil, err
	}
	sight, err := s.View.For(caller).Sight(ctx, process.Progress)
	if err != nil {
		return nil, err
	}
	if !sight.ShowsReviewers() {
		return nil, sight.CheckOpen(request.ProcessId)
	}
	mayClaim, err := process.Claimants(request.NodeId)
	if err != nil {
		return nil, err
	}
	response := new(v1.ListCandidatesResponse)
	var synced []*v1.Candidate
	err = s.Repository.Directory.Current(ctx, func(dir *directory.State) (err error) {
		response.Candidates, response.NextPageToken, err = paging.Of(dir.Users, request, func(user *directory.User) *v1.Candidate {
			if !mayClaim(dir, user.ID) {
				return nil
			}
			candidate := &v1.Candidate{UserId: user.ID, Declined: process.Latest(request.NodeId, user.ID).GetStatus() == aggregate.Declined}
			if user.Synced && caller.MayOnUser(access.GetUser, dir, user.ID) == nil {
				synced = append(synced, candidate)
			}
			return candidate
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	return response, parallel.Each(ctx, len(synced), func(ctx context.Context, i int) error {
		profile, err := s.Identity.Profile(ctx, synced[i].UserId)
		synced[i].ExternalId = profile.ExternalID
		return err
	})
}
