package query

import (
	"cmp"
	"context"
	"time"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/audit"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/paging"
	"github.com/assize/assize/internal/repository"
)

// ReplayProcess decides all of a process's commits again, and describes its events up to the
// requested event or time.
func (s *Service) ReplayProcess(ctx context.Context, request *v1.ReplayProcessRequest) (*v1.ReplayProcessResponse, error) {
	return s.ReplayWithTimes(ctx, request, nil)
}

// ReplayWithTimes is ReplayProcess with the instants in its sentences written by format.
func (s *Service) ReplayWithTimes(ctx context.Context, request *v1.ReplayProcessRequest, format func(time.Time) string) (*v1.ReplayProcessResponse, error) {
	operation := access.ReplayProcess
	if request.ForSubmitter {
		operation = access.ReplayForSubmitter
	}
	history, err := s.readCommits(ctx, operation, request.ProcessId)
	if err != nil {
		return nil, err
	}
	switch {
	case request.ForSubmitter || history.sight.Level == access.Submitter:
		history.sight, err = history.sight.ForSubmitter(request.ProcessId, request.Fields)
	case len(request.Fields) > 0:
		err = refusal.InvalidRequest.New("fields goes with for_submitter; without that, every field is given")
	default:
		err = history.sight.CheckOpen(request.ProcessId)
	}
	if err != nil {
		return nil, err
	}
	checked := aggregate.New(history.process.Plan)
	for _, commit := range history.commits {
		switch err := audit.Redecide(checked, commit); {
		case err != nil && !history.sight.ShowsReviewers(): // a difference quotes events, which name reviewers
			return nil, refusal.LogDamaged.New("commit %d does not follow from the rules; an auditor's replay says why", commit.Version)
		case err != nil:
			return nil, refusal.LogDamaged.New("the record does not follow from the rules: %v", err)
		}
	}
	told, err := commitsUntil(history.commits, request)
	if err != nil {
		return nil, err
	}
	narrator := audit.Narrator{Process: aggregate.New(history.process.Plan), Time: format}
	for _, commit := range told {
		if err := narrator.Process.Apply(commit); err != nil {
			return nil, err
		}
	}
	shown := history.sight.Show(narrator.Process)
	if history.sight.ShowsReviewers() {
		if narrator.Credentials, err = s.credentialsIn(ctx, told); err != nil {
			return nil, err
		}
		var makers []string
		for _, credential := range narrator.Credentials {
			makers = append(makers, credential.MakerID, credential.DelegateID)
		}
		names, err := s.NamesIn(ctx, shown, makers...)
		if err != nil {
			return nil, err
		}
		narrator.Name = func(userID string) string { return cmp.Or(names[userID], userID) }
	}
	return &v1.ReplayProcessResponse{Process: shown, Steps: narrator.Story(told), Why: append(narrator.Why(told), narrator.After(shown)...), Commits: uint64(len(history.commits))}, nil
}

func commitsUntil(commits []*ev.Commit, request *v1.ReplayProcessRequest) ([]*ev.Commit, error) {
	switch {
	case request.UntilEvent > 0 && request.UntilTime != nil:
		return nil, refusal.InvalidRequest.New("give until_event or until_time, not both")
	case request.UntilEvent > 0:
		return audit.UntilEvent(commits, int(request.UntilEvent))
	case request.UntilTime != nil:
		return audit.UntilTime(commits, request.UntilTime.AsTime())
	}
	return commits, nil
}

// credentialsIn returns the credential of each person's answer in a process's commits, by the id of
// its assignment. That of a carried answer is read from the process where it was given.
func (s *Service) credentialsIn(ctx context.Context, commits []*ev.Commit) (map[string]audit.Credential, error) {
	actors, earlier := map[string]*ev.Actor{}, map[string]map[uint64]*ev.Actor{}
	for _, commit := range commits {
		switch first := commit.Events[0]; {
		case first.GetResponseSubmitted() != nil:
			actors[first.GetResponseSubmitted().AssignmentId] = commit.Actor
		case first.GetAnswerCarried() != nil:
			origin := first.GetAnswerCarried().Origin
			if earlier[origin.ProcessId] == nil {
				earlier[origin.ProcessId] = map[uint64]*ev.Actor{}
				_, err := s.Repository.Process(ctx, origin.ProcessId, func(given *ev.Commit, _ []byte, _ repository.Position) error {
					earlier[origin.ProcessId][given.Version] = given.Actor
					return nil
				})
				if err != nil {
					return nil, err
				}
			}
			actors[first.GetAnswerCarried().AssignmentId] = earlier[origin.ProcessId][origin.Commit]
		}
	}
	credentials := map[string]audit.Credential{}
	return credentials, s.Repository.Directory.Current(ctx, func(dir *directory.State) error {
		for assignmentID, actor := range actors {
			// A hosted seat has no actor, and the audit of the log reports a token that was never issued.
			if credential, known := audit.CredentialOf(dir, actor); known {
				credentials[assignmentID] = credential
			}
		}
		return nil
	})
}

// recorded is a process with all of its commits, and what the caller may see of it.
type recorded struct {
	sight   access.Sight
	process *aggregate.Process
	at      repository.Position
	commits []*ev.Commit
	stored  [][]byte
}

func (s *Service) readCommits(ctx context.Context, operation *access.Operation, processID string) (*recorded, error) {
	caller, err := identity.Authorize(ctx, operation)
	if err != nil {
		return nil, err
	}
	history := new(recorded)
	process, err := s.Repository.Process(ctx, processID, func(commit *ev.Commit, data []byte, _ repository.Position) error {
		history.commits, history.stored = append(history.commits, commit), append(history.stored, data)
		return nil
	})
	if err != nil {
		return nil, err
	}
	history.process, history.at = process.Process, process.At
	history.sight, err = s.View.For(caller).Sight(ctx, process.Progress)
	return history, err
}

// readOpen is like readCommits, but refuses a caller who may not see the whole process.
func (s *Service) readOpen(ctx context.Context, operation *access.Operation, processID string) (*recorded, error) {
	history, err := s.readCommits(ctx, operation, processID)
	if err != nil {
		return nil, err
	}
	return history, history.sight.CheckOpen(processID)
}

// ListProcessEvents returns a process's commits, oldest first.
func (s *Service) ListProcessEvents(ctx context.Context, request *v1.ListProcessEventsRequest) (*v1.ListProcessEventsResponse, error) {
	history, err := s.readOpen(ctx, access.ListProcessEvents, request.ProcessId)
	if err != nil {
		return nil, err
	}
	commits, next, err := paging.Of(history.commits, request, func(commit *ev.Commit) *ev.Commit { return commit })
	return &v1.ListProcessEventsResponse{Commits: commits, NextPageToken: next}, err
}
