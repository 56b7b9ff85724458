package query

import (
	"cmp"
	"context"
	"errors"
	"strconv"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate/catalog"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/audit"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/paging"
	"github.com/assize/assize/internal/repository"
)

// GetRun returns a run, with as much as the caller may see of it.
func (s *Service) GetRun(ctx context.Context, request *v1.GetRunRequest) (*v1.GetRunResponse, error) {
	caller, err := identity.Authorize(ctx, access.GetRun)
	if err != nil {
		return nil, err
	}
	shown, err := s.View.For(caller).Run(ctx, request.RunId)
	return &v1.GetRunResponse{Run: shown}, err
}

// ListRuns lists runs, newest first.
func (s *Service) ListRuns(ctx context.Context, request *v1.ListRunsRequest) (*v1.ListRunsResponse, error) {
	caller, err := identity.Authorize(ctx, access.ListRuns)
	if err != nil {
		return nil, err
	}
	before, err := paging.Cursor(request.PageToken)
	if err == nil && request.ContractId != "" {
		_, err = repository.Listed(ctx, s.Repository, (*catalog.State).Contracts, request.ContractId)
	}
	if err != nil {
		return nil, err
	}
	runs, next, err := s.View.For(caller).Runs(ctx, request, before, paging.Size(request.PageSize))
	response := &v1.ListRunsResponse{Runs: runs}
	if next != 0 {
		response.NextPageToken = strconv.FormatUint(next, 10)
	}
	return response, err
}

// runRecord returns the record of a run, with those of its processes.
func (s *Service) runRecord(ctx context.Context, operation *access.Operation, id string) (*unsigned, error) {
	caller, err := identity.Authorize(ctx, operation)
	if err != nil {
		return nil, err
	}
	var commits []*v1.RecordCommit
	read, err := s.Repository.Run(ctx, id, func(commit *ev.Commit, data []byte, _ repository.Position) error {
		commits = append(commits, &v1.RecordCommit{Stored: data, Readable: commit})
		return nil
	})
	if err != nil {
		return nil, err
	}
	sight, err := s.View.For(caller).RunSight(ctx, read.Run)
	if err := cmp.Or(err, sight.CheckOpen(id)); err != nil {
		return nil, err
	}
	record, err := audit.NewRunRecord(read.Run, commits)
	if err != nil {
		return nil, err
	}
	whole := &unsigned{record, read.Artifacts(), []uint64{read.At.Seq}}
	for _, stage := range read.Stages {
		if stage.ProcessID == "" {
			continue
		}
		nested, err := s.processRecord(ctx, operation, stage.ProcessID)
		if errors.Is(err, refusal.NotFound) && stage.Reviewed == nil {
			break // the engine has yet to start it
		} else if err != nil {
			return nil, err
		}
		record.Processes, whole.files, whole.heads = append(record.Processes, nested.Record), append(whole.files, nested.files...), append(whole.heads, nested.heads...)
	}
	return whole, nil
}

// ReplayRun decides a run and its processes again, and tells the run's story.
func (s *Service) ReplayRun(ctx context.Context, request *v1.ReplayRunRequest) (*v1.ReplayRunResponse, error) {
	record, err := s.runRecord(ctx, access.ReplayRun, request.RunId)
	if err != nil {
		return nil, err
	}
	checked, err := audit.Check(record.Record)
	if err != nil {
		return nil, refusal.LogDamaged.New("the record does not follow from the rules: %v", err)
	}
	return &v1.ReplayRunResponse{Run: checked.Run.Show(), Steps: audit.RunStory(checked.Run, record.Commits), Commits: uint64(checked.Commits)}, nil
}
