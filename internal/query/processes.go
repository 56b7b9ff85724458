package query

import (
	"context"
	"iter"
	"strconv"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/catalog"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/projection"
)

const processReaders = directory.Platform | directory.Auditor

// GetProcess returns a process, with as much as the caller may see of it.
func (s *Service) GetProcess(ctx context.Context, request *v1.GetProcessRequest) (*v1.GetProcessResponse, error) {
	caller, err := identity.Require(ctx, processReaders)
	if err != nil {
		return nil, err
	}
	process, err := s.Reader.Process(ctx, request.ProcessId, nil)
	if err != nil {
		return nil, err
	}
	return &v1.GetProcessResponse{Process: caller.Reader().Show(process.Process)}, nil
}

// ListProcesses lists processes, newest first.
func (s *Service) ListProcesses(ctx context.Context, request *v1.ListProcessesRequest) (*v1.ListProcessesResponse, error) {
	caller, err := identity.Require(ctx, processReaders)
	if err != nil {
		return nil, err
	}
	before, err := cursor(request.PageToken)
	if err != nil {
		return nil, err
	}
	response := new(v1.ListProcessesResponse)
	for row, err := range s.matching(ctx, caller, request.Filter, before) {
		if err != nil {
			return nil, err
		}
		if len(response.Processes) == pageSize(request.PageSize) {
			response.NextPageToken = strconv.FormatUint(before, 10)
			break
		}
		response.Processes, before = append(response.Processes, caller.Reader().Summarize(row.Progress)), row.Seq
	}
	return response, nil
}

// matching yields the processes that a filter selects, newest first. A filter
// on a person passes over those that the caller sees only in outline: a match
// would tell who submitted or reviews them.
func (s *Service) matching(ctx context.Context, caller identity.Caller, filter *v1.ProcessFilter, before uint64) iter.Seq2[projection.Row, error] {
	byPerson := filter.GetSubmitterUserId() != "" || filter.GetReviewerUserId() != ""
	return func(yield func(projection.Row, error) bool) {
		err := s.checkNamed(ctx, filter.GetProtocolId(), filter.GetCampaignId(), filter.GetSubmitterUserId(), filter.GetReviewerUserId())
		if err == nil {
			err = s.View.Sync(ctx)
		}
		if err != nil {
			yield(projection.Row{}, err)
			return
		}
		for row, err := range s.View.Processes(ctx, filter, before) {
			if err == nil && byPerson && caller.Reader().SightOf(row.Progress) == aggregate.Outline {
				continue
			}
			if !yield(row, err) {
				return
			}
		}
	}
}

// checkNamed refuses a filter that names something unknown, so that a typing
// mistake does not pass for an empty list. Empty ids are not filters.
func (s *Service) checkNamed(ctx context.Context, protocolID, campaignID string, userIDs ...string) error {
	if protocolID != "" {
		if err := s.Reader.Catalog.Read(ctx, func(listed *catalog.State) error {
			_, err := listed.Protocol(protocolID)
			return err
		}); err != nil {
			return err
		}
	}
	return s.Reader.Directory.Read(ctx, func(dir *directory.State) (err error) {
		if campaignID != "" {
			_, err = dir.Group(ev.GroupKind_GROUP_KIND_CAMPAIGN, campaignID)
		}
		for _, id := range userIDs {
			if id != "" && err == nil {
				_, err = dir.User(id)
			}
		}
		return err
	})
}

// ListOpenNodes lists the nodes that wait for reviewers, and who could still fill them.
func (s *Service) ListOpenNodes(ctx context.Context, request *v1.ListOpenNodesRequest) (*v1.ListOpenNodesResponse, error) {
	if err := identity.RequireUnblinded(ctx, processReaders, "the list of open nodes"); err != nil {
		return nil, err
	}
	if err := s.checkNamed(ctx, request.ProtocolId, request.CampaignId); err != nil {
		return nil, err
	}
	if err := s.View.SyncBoard(ctx); err != nil {
		return nil, err
	}
	openings, total := s.View.Board.List(projection.Scope{CampaignID: request.CampaignId, ProtocolID: request.ProtocolId}, pageSize(request.PageSize))
	response := &v1.ListOpenNodesResponse{Total: uint32(total)}
	return response, s.currentDirectory(ctx, func(dir *directory.State) error {
		sizes := map[aggregate.Pool]uint32{}
		for _, opening := range openings {
			pool := opening.Pool
			if _, counted := sizes[pool]; !counted {
				for range pool.Members(dir) {
					sizes[pool]++
				}
			}
			response.Nodes = append(response.Nodes, &v1.OpenNode{
				ProcessId: opening.ProcessID, NodeId: opening.Node.ID, SubjectTitle: opening.SubjectTitle, Deadline: stamp(opening.Deadline),
				Seats: uint32(pool.Review.Count), SeatsMissing: uint32(opening.Free + opening.Held), SeatsHeld: uint32(opening.Held),
				Candidates: sizes[pool] - countAdmitted(dir, pool, opening.Excluded), Hosted: pool.Review.Hosted,
			})
		}
		return nil
	})
}

func countAdmitted(dir *directory.State, pool aggregate.Pool, userIDs []string) (count uint32) {
	for _, id := range userIDs {
		if pool.Admits(id, pool.Facts(dir, id)) {
			count++
		}
	}
	return count
}
