package command

import (
	"cmp"
	"context"
	"errors"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/catalog"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/aggregate/run"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/repository"
)

// settled returns a run after a command on it. It first moves the run on, as the timer loop would,
// so that the process named in the response already exists.
func (s *Service) settled(ctx context.Context, caller access.Caller, id string) (*v1.Run, error) {
	if err := s.moveRun(ctx, id); err != nil {
		s.Logger.Warn("a run could not be moved on, and the loop will try again", "run", id, "cause", err)
	}
	return s.View.For(caller).Run(ctx, id)
}

// StartRun starts a contract on a subject, or returns the run that the same request started.
func (s *Service) StartRun(ctx context.Context, request *v1.StartRunRequest) (*v1.StartRunResponse, error) {
	caller, err := identity.Authorize(ctx, access.StartRun)
	if err != nil {
		return nil, err
	}
	entry, err := repository.Listed(ctx, s.Repository, (*catalog.State).Contracts, request.ContractId)
	if err != nil {
		return nil, err
	}
	contract, err := s.Repository.Contract(ctx, entry.Id)
	if err != nil {
		return nil, err
	}
	subject, err := s.subjectOf(ctx, request.Subject)
	if err != nil {
		return nil, err
	}
	plans, err := s.reviewPlans(ctx, contract)
	if err != nil {
		return nil, err
	}
	unmatched, err := s.checkFiles(ctx, subject.Artifacts, plans...)
	if err != nil {
		return nil, err
	}
	var warnings refusal.Problems
	id, response := run.IDOf(entry.Id, request.IdempotencyKey, subject.Id), new(v1.StartRunResponse)
	response.Created, err = s.Repository.ChangeRun(ctx, id, run.New(id, entry.Id, contract), caller.Actor(), func(r *run.Run) (decided []*ev.Event, err error) {
		if r.ContractID != entry.Id {
			return nil, r.ErrStartedDifferently()
		}
		if r.Started != nil {
			aggregate.FillSizes(subject.Artifacts, r.Artifacts())
			sight, err := s.View.For(caller).RunSight(ctx, r)
			if err := cmp.Or(err, sight.CheckRepeat(r.ID, r.StartedBy)); err != nil {
				return nil, err
			}
		}
		err = s.Repository.Catalog.Read(ctx, func(listed *catalog.State) error {
			return s.Repository.Directory.Read(ctx, func(dir *directory.State) error {
				if decided, err = r.Start(request.IdempotencyKey, subject, dir.Position()); len(decided) > 0 {
					warnings, err = s.checkReviewStages(plans, subject, listed, dir)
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
	response.Warnings = refusal.Show(warnings)
	response.Run, err = s.settled(ctx, caller, id)
	return response, err
}

// reviewPlans returns the protocols of a contract's review stages, in order.
func (s *Service) reviewPlans(ctx context.Context, contract *run.Contract) (plans []*aggregate.Plan, err error) {
	for _, stage := range contract.Stages {
		if stage.Kind != run.Review {
			continue
		}
		plan, err := s.Repository.Plan(ctx, stage.ProtocolID)
		if err != nil {
			return nil, err
		}
		plans = append(plans, plan)
	}
	return plans, nil
}

// checkReviewStages refuses, when the run starts, a subject that the process of a later review
// stage would refuse.
func (s *Service) checkReviewStages(plans []*aggregate.Plan, subject *ev.Subject, listed *catalog.State, dir *directory.State) (warnings refusal.Problems, err error) {
	for _, plan := range plans {
		start := aggregate.Start{Subject: subject, Skills: plan.ResolveSkills(listed.Skill)}
		start.Consult(plan, dir)
		if _, err := aggregate.New(plan).Decide(start, s.Now()); err != nil {
			return nil, err
		}
		warnings = append(warnings, plan.PoolWarnings(dir, subject)...)
	}
	return warnings, aggregate.CheckParties(dir, subject)
}

// ReportStage records the result of a program or external stage.
func (s *Service) ReportStage(ctx context.Context, request *v1.ReportStageRequest) (*v1.ReportStageResponse, error) {
	caller, err := identity.Authorize(ctx, access.ReportStage)
	if err != nil {
		return nil, err
	}
	const notRecorded = "the report was not recorded"
	unmatched, err := s.matchUploads(ctx, "/artifacts", request.Artifacts)
	var problems refusal.Problems
	reported := &ev.StageReported{
		StageKey: request.StageKey, Result: request.Result, EvidenceJson: jsonText(&problems, "/evidence", request.Evidence), Artifacts: request.Artifacts,
	}
	if err := cmp.Or(err, problems.Refuse(refusal.InvalidRequest, notRecorded)); err != nil {
		return nil, err
	}
	_, err = s.Repository.ChangeRun(ctx, request.RunId, nil, caller.Actor(), func(r *run.Run) ([]*ev.Event, error) {
		aggregate.FillSizes(reported.Artifacts, r.Artifacts())
		decided, err := r.Report(reported)
		if len(decided) > 0 {
			err = unmatched.Refuse(refusal.InvalidRequest, notRecorded)
		}
		return decided, err
	})
	if err != nil {
		return nil, err
	}
	shown, err := s.settled(ctx, caller, request.RunId)
	return &v1.ReportStageResponse{Run: shown}, err
}

// CancelRun ends a run, and the process that it is waiting on.
func (s *Service) CancelRun(ctx context.Context, request *v1.CancelRunRequest) (*v1.CancelRunResponse, error) {
	caller, err := identity.Authorize(ctx, access.CancelRun)
	if err != nil {
		return nil, err
	}
	if _, err := s.Repository.ChangeRun(ctx, request.RunId, nil, caller.Actor(), func(r *run.Run) ([]*ev.Event, error) { return r.Cancel(request.Reason) }); err != nil {
		return nil, err
	}
	shown, err := s.settled(ctx, caller, request.RunId)
	return &v1.CancelRunResponse{Run: shown}, err
}

// moveRun takes every step that a run needs from the engine. It starts the current stage's
// process, resumes the run once that process has ended, or cancels the process if the run was
// cancelled. Each step is idempotent, so a crash between two steps loses nothing.
func (s *Service) moveRun(ctx context.Context, id string) error {
	for {
		read, err := s.Repository.Run(ctx, id, nil)
		if err != nil || read.Current().ProcessID == "" {
			return err
		}
		process, err := s.Repository.Process(ctx, read.Current().ProcessID, nil)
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
			_, err = s.Repository.ChangeRun(ctx, id, nil, nil, func(r *run.Run) ([]*ev.Event, error) { return r.Resume(reviewed), nil })
		default:
			err = s.Repository.ChangeProcess(ctx, repository.ProcessChange{ProcessID: process.Progress.Id, Decide: just(aggregate.Cancel{Reason: read.Reason})})
		}
		if err != nil && !errors.Is(err, refusal.ProcessFinished) {
			return err
		}
	}
}

func (s *Service) startStage(ctx context.Context, r *run.Run) error {
	stage := r.Current()
	plan, err := s.Repository.Plan(ctx, stage.ProtocolID)
	if err != nil {
		return err
	}
	start := r.StageStart(stage)
	if err := s.Repository.Catalog.Current(ctx, func(listed *catalog.State) error {
		start.Skills = plan.ResolveSkills(listed.Skill)
		return nil
	}); err != nil {
		return err
	}
	_, err = s.startPrepared(ctx, nil, plan, start)
	return err
}
