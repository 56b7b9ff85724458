package command

import (
	"cmp"
	"context"
	"errors"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/catalog"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/history"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/repository"
)

// StartProcess starts a protocol on a subject, or returns the process that the same request started.
func (s *Service) StartProcess(ctx context.Context, request *v1.StartProcessRequest) (*v1.StartProcessResponse, error) {
	caller, err := identity.Authorize(ctx, access.StartProcess)
	if err != nil {
		return nil, err
	}
	subject, err := s.subjectOf(ctx, request.Subject)
	if err != nil {
		return nil, err
	}
	return s.start(ctx, caller, request.ProtocolId, aggregate.Start{IdempotencyKey: request.IdempotencyKey, Subject: subject}, request.CheckOnly)
}

// errWouldStart stops a check-only start that found nothing wrong, before anything is recorded.
var errWouldStart = errors.New("the process would start")

// start starts a process, or returns the one that the same start made. With
// checkOnly it records nothing, and files that cannot be used are warnings.
func (s *Service) start(ctx context.Context, caller access.Caller, protocolID string, start aggregate.Start, checkOnly bool) (*v1.StartProcessResponse, error) {
	plan, warnings, err := s.prepareStart(ctx, protocolID, &start)
	if err != nil {
		return nil, err
	}
	unmatched, err := s.checkFiles(ctx, start.Subject.Artifacts, plan)
	if err != nil {
		return nil, err
	}
	var progress *v1.Process // of the process that was found or created
	var startedBy string
	response := new(v1.StartProcessResponse)
	earlier, err := s.begin(ctx, plan, &start, repository.ProcessChange{
		Actor: caller.Actor(),
		Decide: func(process *aggregate.Process, dir *directory.State, now time.Time) ([]*ev.Event, error) {
			if process.Started != nil {
				progress, startedBy = proto.CloneOf(process.Progress), process.StartedBy
				aggregate.FillSizes(start.Subject.Artifacts, process.Started.Subject.Artifacts)
			}
			if process.Plan.ID != protocolID {
				return nil, process.ErrStartedDifferently()
			}
			decided, err := process.Decide(start, now)
			if len(decided) > 0 && checkOnly {
				return nil, cmp.Or(aggregate.CheckParties(dir, start.Subject), errWouldStart)
			}
			if len(decided) > 0 {
				err = cmp.Or(aggregate.CheckParties(dir, start.Subject), unmatched.Refuse(refusal.InvalidSubject, "the process was not started"))
			}
			return decided, err
		},
		Done: func(process *repository.Process, commit *ev.Commit) {
			progress, response.Created = proto.CloneOf(process.Progress), commit != nil
		},
	})
	if errors.Is(err, errWouldStart) {
		current, err := s.currentOf(ctx, caller, earlier)
		return &v1.StartProcessResponse{Created: true, Warnings: refusal.Show(unmatched), Current: current}, err
	}
	if progress == nil {
		return nil, err
	}
	// The engine copies the subject of an audit from another process. Any other was sent by the caller.
	own := start.Subject.AuditedProcessId == ""
	sight, failure := caller.SightOf(progress, access.Standing{}), error(nil)
	if !own || !response.Created { // otherwise the process holds only what the caller has just sent
		sight, failure = s.View.For(caller).Sight(ctx, progress)
	}
	if own && !response.Created {
		failure = cmp.Or(failure, sight.CheckRepeat(progress.Id, startedBy))
	}
	if err := cmp.Or(failure, err); err != nil {
		return nil, err
	}
	if response.Created && (own || sight.ShowsReviewers()) { // the size of a pool depends on who is conflicted
		err = s.addPoolWarnings(ctx, &warnings, plan, start.Subject)
	}
	response.Process, response.Warnings = sight.Summarize(progress), refusal.Show(warnings)
	return response, err
}

// begin carries out a change that starts a process, and returns the history that it joins. It keeps
// the start up to date with that history and with the directory, for change.Decide to use.
func (s *Service) begin(ctx context.Context, plan *aggregate.Plan, start *aggregate.Start, change repository.ProcessChange) (history.History, error) {
	defer s.Repository.LockSubject(start.Subject.GetId())()
	earlier, err := s.View.HistoryBefore(ctx, plan.ID, *start)
	if err != nil {
		return nil, err
	}
	start.Follow(earlier)
	decide := change.Decide
	change.ProcessID, change.Plan = start.ProcessID(plan.ID), plan
	change.Decide = func(process *aggregate.Process, dir *directory.State, now time.Time) ([]*ev.Event, error) {
		start.Consult(plan, dir)
		return decide(process, dir, now)
	}
	return earlier, s.Repository.ChangeProcess(ctx, change)
}

// startPrepared records a start that needs no checks beyond the aggregate's own, and reports whether it
// was new.
func (s *Service) startPrepared(ctx context.Context, actor *ev.Actor, plan *aggregate.Plan, start aggregate.Start) (created bool, err error) {
	_, err = s.begin(ctx, plan, &start, repository.ProcessChange{
		Actor: actor,
		Decide: func(process *aggregate.Process, _ *directory.State, now time.Time) ([]*ev.Event, error) {
			return process.Decide(start, now)
		},
		Done: func(_ *repository.Process, commit *ev.Commit) { created = commit != nil },
	})
	return created, err
}

// currentOf returns a history's current process as the caller may see it, or nil.
func (s *Service) currentOf(ctx context.Context, caller access.Caller, h history.History) (*v1.Process, error) {
	if len(h) == 0 {
		return nil, nil
	}
	current, err := s.Repository.Process(ctx, h[h.Current()].ID, nil)
	if err != nil {
		return nil, err
	}
	return s.View.For(caller).Summarize(ctx, current.Progress)
}

func (s *Service) addPoolWarnings(ctx context.Context, warnings *refusal.Problems, plan *aggregate.Plan, subject *ev.Subject) error {
	return s.Repository.Directory.Read(ctx, func(dir *directory.State) error {
		*warnings = append(*warnings, plan.PoolWarnings(dir, subject)...)
		return nil
	})
}

// prepareStart finds a start's protocol, and gives the start its skills.
func (s *Service) prepareStart(ctx context.Context, protocolID string, start *aggregate.Start) (plan *aggregate.Plan, warnings refusal.Problems, err error) {
	err = s.Repository.Catalog.Read(ctx, func(listed *catalog.State) error {
		entry, err := listed.Protocols().Get(protocolID)
		if err != nil {
			return err
		}
		if plan, err = s.Repository.Plan(ctx, protocolID); err != nil {
			return err
		}
		if start.Skills = plan.ResolveSkills(listed.Skill); entry.Yanked() {
			warnings.Warn("yanked", "/protocol_id", "protocol %s was yanked by its publisher", protocolID)
		}
		return nil
	})
	return plan, warnings, err
}

// CancelProcess ends a running process without an outcome.
func (s *Service) CancelProcess(ctx context.Context, request *v1.CancelProcessRequest) (*v1.CancelProcessResponse, error) {
	caller, err := identity.Authorize(ctx, access.CancelProcess)
	if err != nil {
		return nil, err
	}
	var progress *v1.Process
	err = s.Repository.ChangeProcess(ctx, repository.ProcessChange{
		ProcessID: request.ProcessId, Actor: caller.Actor(), Decide: just(aggregate.Cancel{Reason: request.Reason}),
		Done: func(process *repository.Process, _ *ev.Commit) { progress = proto.CloneOf(process.Progress) },
	})
	if err != nil {
		return nil, err
	}
	shown, err := s.View.For(caller).Summarize(ctx, progress)
	return &v1.CancelProcessResponse{Process: shown}, err
}

// subjectOf returns a request's subject as the log holds it, with the engine's ids in place of external ones.
func (s *Service) subjectOf(ctx context.Context, given *v1.Subject) (*ev.Subject, error) {
	var problems refusal.Problems
	subject := &ev.Subject{
		Id: given.GetId(), Kind: given.GetKind(), Title: given.GetTitle(), BodyMd: given.GetBodyMd(), Fields: given.GetFields(), Metadata: given.GetMetadata(),
		SubmitterUserId: given.GetSubmitterUserId(), NoSubmitter: given.GetNoSubmitter(),
		OrganizationId: given.GetOrganizationId(), CampaignId: given.GetCampaignId(),
		AttemptNotes: given.GetAttemptNotes(), Artifacts: given.GetArtifacts(), ConflictedUserIds: given.GetConflictedUserIds(),
		PriorScoresJson:   jsonText(&problems, "/subject/prior_scores", given.GetPriorScores()),
		StageEvidenceJson: jsonText(&problems, "/subject/stage_evidence", given.GetStageEvidence()),
	}
	if given.GetAuditedProcessId() != "" {
		problems.Add("read_only", "/subject/audited_process_id", "is set by the engine; to audit a process, call StartAuditSample")
	}
	if given.GetRetriedProcessId() != "" {
		problems.Add("read_only", "/subject/retried_process_id", "is set by the engine; to retry a process, call RetryProcess")
	}
	if err := problems.Refuse(refusal.InvalidSubject, "the process was not started"); err != nil {
		return nil, err
	}
	return subject, s.Identity.ResolveParties(ctx, subject)
}

// jsonText returns a Struct or a Value as JSON, or "" if it is absent or null.
func jsonText(problems *refusal.Problems, path string, value proto.Message) string {
	if !value.ProtoReflect().IsValid() {
		return ""
	}
	text, err := protojson.Marshal(value)
	if err != nil {
		problems.Add("invalid", path, "is not JSON: %v", err)
	}
	if string(text) == "null" {
		return ""
	}
	return string(text)
}
