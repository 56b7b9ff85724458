package query

import (
	"context"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/identity"
)

// history is a process with all of its commits, read for someone who may see them.
type history struct {
	reader  aggregate.Reader
	process *aggregate.Process
	commits []*ev.Commit
	stored  [][]byte
}

func (s *Service) history(ctx context.Context, processID string) (*history, error) {
	return s.historyFor(ctx, directory.Auditor, processID)
}

func (s *Service) historyFor(ctx context.Context, roles directory.Roles, processID string) (*history, error) {
	caller, err := identity.Require(ctx, roles)
	if err != nil {
		return nil, err
	}
	h := &history{reader: caller.Reader()}
	process, err := s.Reader.Process(ctx, processID, func(commit *ev.Commit, data []byte) error {
		h.commits, h.stored = append(h.commits, commit), append(h.stored, data)
		return nil
	})
	if err != nil {
		return nil, err
	}
	h.process = process.Process
	return h, h.reader.CheckOpen(process.Progress)
}

// ListProcessEvents returns a process's commits, oldest first.
func (s *Service) ListProcessEvents(ctx context.Context, request *v1.ListProcessEventsRequest) (*v1.ListProcessEventsResponse, error) {
	h, err := s.history(ctx, request.ProcessId)
	if err != nil {
		return nil, err
	}
	commits, next, err := PageOf(h.commits, request, func(commit *ev.Commit) *ev.Commit { return commit })
	return &v1.ListProcessEventsResponse{Commits: commits, NextPageToken: next}, err
}
