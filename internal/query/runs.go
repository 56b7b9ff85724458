package query

import (
	"cmp"
	"context"
	"errors"
	"strconv"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/aggregate/run"
	"github.com/assize/assize/internal/audit"
	"github.com/assize/assize/internal/identity"
)

// GetRun returns a run, with as much as the caller may see of it.
func (s *Service) GetRun(ctx context.Context, request *v1.GetRunRequest) (*v1.GetRunResponse, error) {
	caller, err := identity.Require(ctx, processReaders)
	if err != nil {
		return nil, err
	}
	read, err := s.Reader.Run(ctx, request.RunId, nil)
	if err != nil {
		return nil, err
	}
	closed, err := s.closedTo(ctx, caller.Reader(), read.Run)
	return &v1.GetRunResponse{Run: read.Show(closed)}, err
}

// closedTo reports whether a reader sees a run only in outline: while it runs,
// it holds all that its processes hide, so it is closed to those who review.
func (s *Service) closedTo(ctx context.Context, reader aggregate.Reader, r *run.Run) (bool, error) {
	if r.Status == run.Running && reader.Roles.Grants(directory.Reviewer) {
		return true, nil
	}
	if stage := r.Current(); stage.ProcessID == "" || stage.Reviewed != nil {
		return false, nil
	}
	process, err := s.Reader.Process(ctx, r.Current().ProcessID, nil)
	if errors.Is(err, refusal.NotFound) {
		return false, nil
	}
	return err != nil || reader.SightOf(process.Progress) == aggregate.Outline, err
}

// ListRuns lists runs, newest first.
func (s *Service) ListRuns(ctx context.Context, request *v1.ListRunsRequest) (*v1.ListRunsResponse, error) {
	if _, err := identity.Require(ctx, processReaders); err != nil {
		return nil, err
	}
	before, err := cursor(request.PageToken)
	if err == nil && request.ContractId != "" {
		_, err = s.Contract(ctx, request.ContractId)
	}
	if err == nil {
		err = s.View.Sync(ctx)
	}
	if err != nil {
		return nil, err
	}
	limit := pageSize(request.PageSize)
	rows, err := s.View.Runs(ctx, request, before, limit+1)
	if err != nil {
		return nil, err
	}
	response := new(v1.ListRunsResponse)
	if len(rows) > limit {
		rows, response.NextPageToken = rows[:limit], strconv.FormatUint(rows[limit-1].Seq, 10)
	}
	for _, row := range rows {
		found, err := s.GetRun(ctx, &v1.GetRunRequest{RunId: row.ID})
		if err != nil {
			return nil, err
		}
		response.Runs = append(response.Runs, found.Run)
	}
	return response, nil
}

// runRecord returns the unsigned record of a run, with those of its processes,
// and the files that they name.
func (s *Service) runRecord(ctx context.Context, id string) (*v1.Record, []*ev.Artifact, error) {
	caller, err := identity.Require(ctx, directory.Auditor)
	if err != nil {
		return nil, nil, err
	}
	var commits []*v1.RecordCommit
	read, err := s.Reader.Run(ctx, id, func(commit *ev.Commit, data []byte) error {
		commits = append(commits, &v1.RecordCommit{Stored: data, Readable: commit})
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	if closed, err := s.closedTo(ctx, caller.Reader(), read.Run); closed {
		return nil, nil, cmp.Or[error](err, refusal.Blinded.New("%s is running, and until it ends it is closed to all but auditors who do not review", id))
	}
	record, err := audit.NewRunRecord(read.Run, commits)
	if err != nil {
		return nil, nil, err
	}
	files := read.Artifacts()
	for _, stage := range read.Stages {
		if stage.ProcessID == "" {
			continue
		}
		nested, more, err := s.processRecord(ctx, stage.ProcessID)
		if errors.Is(err, refusal.NotFound) && stage.Reviewed == nil {
			break // the engine has yet to start it
		} else if err != nil {
			return nil, nil, err
		}
		record.Processes, files = append(record.Processes, nested), append(files, more...)
	}
	return record, files, nil
}

// ReplayRun decides a run and its processes again, and tells the run's story.
func (s *Service) ReplayRun(ctx context.Context, request *v1.ReplayRunRequest) (*v1.ReplayRunResponse, error) {
	record, _, err := s.runRecord(ctx, request.RunId)
	if err != nil {
		return nil, err
	}
	checked, err := audit.Check(record)
	if err != nil {
		return nil, refusal.LogDamaged.New("the record does not follow from the rules: %v", err)
	}
	return &v1.ReplayRunResponse{Run: checked.Run.Show(false), Steps: audit.RunStory(checked.Run, record.Commits), Commits: uint64(checked.Commits)}, nil
}
