package command

import (
	"cmp"
	"context"
	"errors"

	"google.golang.org/protobuf/types/known/timestamppb"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/repository"
)

// RetryProcess starts the one successor of a process, or returns the one that it has.
//
// That takes several commits: one that cancels a running process and records the retry, the
// successor's start, and one for each answer. After the first, the timer loop finishes the rest
// if this call does not.
func (s *Service) RetryProcess(ctx context.Context, request *v1.RetryProcessRequest) (*v1.RetryProcessResponse, error) {
	caller, err := identity.Authorize(ctx, access.RetryProcess)
	if err != nil {
		return nil, err
	}
	if err := s.Identity.ResolveUsers(ctx, request.ConflictedUserIds, request.DropUserIds); err != nil {
		return nil, err
	}
	started, err := s.retry(ctx, caller, request)
	if errors.Is(err, refusal.ProcessFinished) { // it ended after it was read
		started, err = s.retry(ctx, caller, request)
	}
	return &v1.RetryProcessResponse{Started: started}, err
}

func (s *Service) retry(ctx context.Context, caller access.Caller, request *v1.RetryProcessRequest) (*v1.StartProcessResponse, error) {
	id := request.ProcessId
	earlier, err := s.Repository.Snapshot(ctx, id)
	if err != nil {
		return nil, err
	}
	sight, err := s.View.For(caller).Sight(ctx, earlier.Progress)
	if err != nil {
		return nil, err
	}
	retry := aggregate.NewRetry(caller.UserID, cmp.Or(request.ProtocolId, earlier.Plan.ID), request)
	switch recorded, err := s.recordedRetry(ctx, earlier.Progress, sight); {
	case err != nil:
		return nil, err
	case recorded != nil && (!aggregate.SameRetry(recorded, retry) || !sight.MayRepeat(recorded)):
		return nil, cmp.Or(sight.CheckRetry(earlier.Progress, retry), aggregate.ErrRetriedDifferently(id))
	case recorded != nil:
		return s.showSuccessor(ctx, caller, earlier, request.DryRun, new(v1.StartProcessResponse))
	}
	if err := cmp.Or(sight.CheckRetry(earlier.Progress, retry), sight.CheckNewest(id)); err != nil {
		return nil, err
	}
	plan, start, warnings, err := s.prepareRetry(ctx, earlier.Process, retry)
	if err != nil {
		return nil, err
	}
	successor, err := s.rehearse(ctx, earlier.Process, plan, start)
	if err == nil && sight.ShowsReviewers() { // the size of a pool depends on who is conflicted
		err = s.addPoolWarnings(ctx, &warnings, plan, successor.Started.Subject)
	}
	if err != nil {
		return nil, err
	}
	response := &v1.StartProcessResponse{Created: true, Warnings: refusal.Show(warnings)}
	if request.DryRun {
		response.Process, err = s.showRehearsed(ctx, sight, earlier, successor)
		return response, err
	}
	if earlier.Progress.Status == aggregate.Running {
		err = s.Repository.ChangeProcess(ctx, repository.ProcessChange{
			ProcessID: id, Actor: caller.Actor(), Decide: just(aggregate.Cancel{Reason: retry.Reason, Retry: retry}),
			Done: func(_ *repository.Process, commit *ev.Commit) { response.Created = commit != nil },
		})
	} else {
		response.Created, err = s.startPrepared(ctx, caller.Actor(), plan, start)
	}
	if err != nil {
		return nil, err
	}
	return s.showSuccessor(ctx, caller, earlier, false, response)
}

// recordedRetry returns the retry that a process has had, or nil. The sight was taken after the
// process was read, so it may know of a retry that came in between.
func (s *Service) recordedRetry(ctx context.Context, progress *v1.Process, sight access.Sight) (*ev.Retry, error) {
	if progress.Status == aggregate.Running || aggregate.AwaitsSuccessor(progress) {
		return cmp.Or(progress.ReplacingRetry, sight.ReplacingRetry()), nil
	}
	successor, err := s.Repository.Process(ctx, aggregate.SuccessorID(progress.Id), nil)
	if errors.Is(err, refusal.NotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	// Version 1 recorded only the protocol.
	return cmp.Or(successor.Started.Retry, &ev.Retry{ProtocolId: successor.Plan.ID}), nil
}

// rehearse starts a successor in memory, so that a retry that would be refused cancels nothing.
func (s *Service) rehearse(ctx context.Context, earlier *aggregate.Process, plan *aggregate.Plan, start aggregate.Start) (*aggregate.Process, error) {
	if err := s.Repository.CheckNamed(ctx, "", "", start.Retry.DropUserIds...); err != nil {
		return nil, err
	}
	unmatched, err := s.checkFiles(ctx, start.Subject.Artifacts, plan)
	if err != nil {
		return nil, err
	}
	before, err := s.View.HistoryBefore(ctx, plan.ID, start)
	if err != nil {
		return nil, err
	}
	start.Follow(before)
	successor := aggregate.New(plan)
	return successor, s.Repository.Directory.Read(ctx, func(dir *directory.State) error {
		start.Consult(plan, dir)
		decided, err := successor.Decide(start, s.Now())
		if err == nil {
			err = cmp.Or(aggregate.CheckParties(dir, start.Subject), unmatched.Refuse(refusal.InvalidSubject, "the process was not retried"), earlier.CheckChange(decided))
		}
		if err != nil {
			return err
		}
		return s.pretend(successor, start.ProcessID(plan.ID), decided)
	})
}

// pretend applies events to a process without recording them.
func (s *Service) pretend(process *aggregate.Process, id string, decided []*ev.Event) error {
	return process.Apply(&ev.Commit{Aggregate: events.Processes.Aggregate(id), RulesVersion: process.Rules().Version, Time: timestamppb.New(s.Now()), Events: decided})
}

// showRehearsed returns a successor that exists only in memory. What follows from its answers would
// give them away, so they are carried only for a reader who may read them.
func (s *Service) showRehearsed(ctx context.Context, sight access.Sight, earlier *repository.Process, successor *aggregate.Process) (*v1.Process, error) {
	sources := sources{earlier.Progress.Id: earlier}
	for next := aggregate.NextToCarry(successor.Progress); next != nil && sight.Level == access.Everything; next = aggregate.NextToCarry(successor.Progress) {
		carry, err := sources.carry(ctx, s.Repository, next)
		if err != nil {
			return nil, err
		}
		decided, err := successor.Decide(carry, s.Now())
		if err == nil {
			err = s.pretend(successor, successor.Progress.Id, decided)
		}
		if err != nil {
			return nil, err
		}
	}
	return access.Sight{Level: sight.Level}.Summarize(successor.Progress), nil
}

// prepareRetry returns the protocol and the start of a process's successor.
func (s *Service) prepareRetry(ctx context.Context, earlier *aggregate.Process, retry *ev.Retry) (plan *aggregate.Plan, start aggregate.Start, warnings refusal.Problems, err error) {
	if plan, err = s.Repository.ListedPlan(ctx, retry.ProtocolId); err == nil {
		start, err = plan.RetryOf(earlier, retry)
	}
	if err == nil {
		_, warnings, err = s.prepareStart(ctx, plan.ID, &start)
	}
	return plan, start, warnings, err
}

// showSuccessor adds a process's successor to a response. Except in a dry run, it first takes
// whatever steps the retry still needs.
func (s *Service) showSuccessor(ctx context.Context, caller access.Caller, earlier *repository.Process, dryRun bool, response *v1.StartProcessResponse) (*v1.StartProcessResponse, error) {
	var progress *v1.Process
	if id := earlier.Progress.Id; dryRun {
		successor, err := s.Repository.Process(ctx, aggregate.SuccessorID(id), nil)
		if errors.Is(err, refusal.NotFound) {
			return nil, refusal.Unavailable.New("%s is being retried; ask again in a moment", id)
		} else if err != nil {
			return nil, err
		}
		progress = successor.Progress
	} else {
		err := s.Repository.Refresh(ctx, earlier)
		if err == nil {
			progress, err = s.finishRetry(ctx, earlier)
		}
		if err != nil {
			return nil, err
		}
	}
	shown, err := s.View.For(caller).Summarize(ctx, progress)
	response.Process = shown
	return response, err
}

// finishRetry starts the successor that a process awaits, if any, and carries answers into the
// successor. It returns the successor's progress.
func (s *Service) finishRetry(ctx context.Context, earlier *repository.Process) (*v1.Process, error) {
	if aggregate.AwaitsSuccessor(earlier.Progress) {
		// The start is prepared from the process as it ended, which may have an answer that the rehearsal did not.
		plan, start, _, err := s.prepareRetry(ctx, earlier.Process, earlier.Progress.ReplacingRetry)
		if err == nil {
			_, err = s.startPrepared(ctx, nil, plan, start)
		}
		if err != nil {
			return nil, err
		}
	}
	successor, err := s.Repository.Snapshot(ctx, aggregate.SuccessorID(earlier.Progress.Id))
	if err != nil {
		return nil, err
	}
	return s.carryAll(ctx, successor.Progress, sources{earlier.Progress.Id: earlier})
}

// moveProcess takes every step that a process needs from the engine. Each is idempotent, so a
// crash between two steps loses nothing.
func (s *Service) moveProcess(ctx context.Context, id string) error {
	process, err := s.Repository.Snapshot(ctx, id)
	switch {
	case err != nil:
	case aggregate.AwaitsSuccessor(process.Progress):
		_, err = s.finishRetry(ctx, process)
	case aggregate.NextToCarry(process.Progress) != nil:
		_, err = s.carryAll(ctx, process.Progress, sources{})
	}
	return err
}
