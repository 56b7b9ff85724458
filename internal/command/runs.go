package command

import (
	"cmp"
	"context"
	"errors"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/catalog"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/aggregate/run"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/projection/fold"
	"github.com/assize/assize/internal/query"
	"github.com/assize/assize/internal/store"
)

// changeRun commits what decide makes of a run as it is now, and reports
// whether that was anything. unstarted stands in for a run that does not exist.
func (s *Service) changeRun(ctx context.Context, id string, unstarted *run.Run, actor *ev.Actor, decide func(*run.Run) ([]*ev.Event, error)) (bool, error) {
	for range maxAttempts {
		read, err := s.reader.Run(ctx, id, nil)
		if errors.Is(err, refusal.NotFound) && unstarted != nil {
			read, err = &fold.Run{Run: unstarted}, nil
		}
		if err != nil {
			return false, err
		}
		decided, err := decide(read.Run)
		if err != nil || len(decided) == 0 {
			return false, err
		}
		if _, _, err = s.commit(ctx, events.Runs.Aggregate(id), read.At, actor, read.Clock(s.now()), decided); !errors.Is(err, store.ErrConflict) {
			return err == nil, err
		}
	}
	return false, errContended()
}

// settled returns a run after a command on it. It does at once what the loop
// would, so that the process which the answer names exists.
func (s *Service) settled(ctx context.Context, id string) (*v1.Run, error) {
	if err := s.moveRun(ctx, id); err != nil {
		s.logger.Warn("a run could not be moved on, and the loop will try again", "run", id, "cause", err)
	}
	found, err := s.queries.GetRun(ctx, &v1.GetRunRequest{RunId: id})
	return found.GetRun(), err
}

// StartRun starts a contract on a subject, or returns the run that the same request started.
func (s *Service) StartRun(ctx context.Context, request *v1.StartRunRequest) (*v1.StartRunResponse, error) {
	caller, err := identity.Require(ctx, directory.Platform)
	if err != nil {
		return nil, err
	}
	entry, err := s.queries.Contract(ctx, request.ContractId)
	if err != nil {
		return nil, err
	}
	contract, err := s.reader.Contract(ctx, entry.Id)
	if err != nil {
		return nil, err
	}
	subject, err := subjectOf(request.Subject)
	if err != nil {
		return nil, err
	}
	unmatched, err := s.matchUploads(ctx, "/subject/artifacts", subject.Artifacts)
	if err != nil {
		return nil, err
	}
	var warnings refusal.Problems
	id, response := run.IDOf(entry.Id, request.IdempotencyKey, subject.Id), new(v1.StartRunResponse)
	response.Created, err = s.changeRun(ctx, id, run.New(id, entry.Id, contract), caller.Actor(), func(r *run.Run) (decided []*ev.Event, err error) {
		if r.ContractID != entry.Id {
			return nil, r.ErrStartedDifferently()
		}
		if r.Status == run.Running && r.StartedBy != caller.UserID { // a match would confirm a guess at its submitter
			if err := caller.Reader().CheckNotReviewer("repeating another user's start"); err != nil {
				return nil, err
			}
		}
		err = s.reader.Catalog.Read(ctx, func(listed *catalog.State) error {
			return s.reader.Directory.Read(ctx, func(dir *directory.State) error {
				if decided, err = r.Start(request.IdempotencyKey, subject, dir.Position()); len(decided) > 0 {
					warnings, err = s.checkReviewStages(ctx, contract, subject, listed, dir)
					err = cmp.Or(err, unmatched.Refuse(refusal.InvalidSubject, "the run was not started"))
				}
				return err
			})
		})
		return decided, err
	})
	if err != nil {
		return nil, err
	}
	if entry.YankedAt != nil {
		warnings.Warn("yanked", "/contract_id", "contract %s was yanked by its publisher", entry.Id)
	}
	response.Warnings = query.Problems(warnings)
	response.Run, err = s.settled(ctx, id)
	return response, err
}

// checkReviewStages refuses now a subject that a later stage's process would.
func (s *Service) checkReviewStages(ctx context.Context, contract *run.Contract, subject *ev.Subject, listed *catalog.State, dir *directory.State) (warnings refusal.Problems, err error) {
	for _, stage := range contract.Stages {
		if stage.Kind != run.Review {
			continue
		}
		plan, err := s.reader.Plan(ctx, stage.ProtocolID)
		if err != nil {
			return nil, err
		}
		if _, err := aggregate.New(plan).Decide(aggregate.Start{Subject: subject, Skills: plan.ResolveSkills(listed.Skill)}, s.now()); err != nil {
			return nil, err
		}
		warnings = append(warnings, plan.PoolWarnings(dir, aggregate.Summary(subject))...)
	}
	return warnings, aggregate.CheckParties(dir, subject)
}

// ReportStage records the result of a program or external stage.
func (s *Service) ReportStage(ctx context.Context, request *v1.ReportStageRequest) (*v1.ReportStageResponse, error) {
	caller, err := identity.Require(ctx, directory.Platform)
	if err != nil {
		return nil, err
	}
	problems, err := s.matchUploads(ctx, "/artifacts", request.Artifacts)
	reported := &ev.StageReported{
		StageKey: request.StageKey, Result: request.Result, EvidenceJson: jsonText(&problems, "/evidence", request.Evidence), Artifacts: request.Artifacts,
	}
	if err := cmp.Or(err, problems.Refuse(refusal.InvalidRequest, "the report was not recorded")); err != nil {
		return nil, err
	}
	if _, err := s.changeRun(ctx, request.RunId, nil, caller.Actor(), func(r *run.Run) ([]*ev.Event, error) { return r.Report(reported) }); err != nil {
		return nil, err
	}
	shown, err := s.settled(ctx, request.RunId)
	return &v1.ReportStageResponse{Run: shown}, err
}

// CancelRun ends a run, and the process on which it is parked.
func (s *Service) CancelRun(ctx context.Context, request *v1.CancelRunRequest) (*v1.CancelRunResponse, error) {
	caller, err := identity.Require(ctx, directory.Platform)
	if err != nil {
		return nil, err
	}
	if _, err := s.changeRun(ctx, request.RunId, nil, caller.Actor(), func(r *run.Run) ([]*ev.Event, error) { return r.Cancel(request.Reason) }); err != nil {
		return nil, err
	}
	shown, err := s.settled(ctx, request.RunId)
	return &v1.CancelRunResponse{Run: shown}, err
}

// moveRun does whatever a run waits on the engine for: it starts the process of
// its stage, moves on from one that has ended, or cancels one that it has left.
// Each step can be repeated, so a crash between two loses nothing.
func (s *Service) moveRun(ctx context.Context, id string) error {
	for {
		read, err := s.reader.Run(ctx, id, nil)
		if err != nil || read.Current().ProcessID == "" {
			return err
		}
		process, err := s.reader.Process(ctx, read.Current().ProcessID, nil)
		switch missing := errors.Is(err, refusal.NotFound); {
		case missing && read.Status == run.Running:
			err = s.startStage(ctx, read.Run)
		case missing:
			return nil
		case err != nil:
			return err
		case (read.Status == run.Running) == (process.Progress.Status == aggregate.Running):
			return nil
		case read.Status == run.Running:
			reviewed := run.Reviewed(process.Process, process.At.Head)
			_, err = s.changeRun(ctx, id, nil, nil, func(r *run.Run) ([]*ev.Event, error) { return r.Resume(reviewed), nil })
		default:
			err = s.execute(ctx, execution{processID: process.Progress.Id, decide: just(aggregate.Cancel{Reason: read.Reason})})
		}
		if err != nil && !errors.Is(err, refusal.ProcessFinished) {
			return err
		}
	}
}

func (s *Service) startStage(ctx context.Context, r *run.Run) error {
	stage := r.Current()
	plan, err := s.reader.Plan(ctx, stage.ProtocolID)
	if err != nil {
		return err
	}
	start := r.StageStart(stage)
	if err := s.reader.Catalog.Current(ctx, func(listed *catalog.State, _ fold.Position) error {
		start.Skills = plan.ResolveSkills(listed.Skill)
		return nil
	}); err != nil {
		return err
	}
	return s.execute(ctx, execution{processID: stage.ProcessID, plan: plan, decide: just(start)})
}
