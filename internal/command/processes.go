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
	subject, err := subjectOf(request.Subject)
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
	unmatched, err := s.matchUploads(ctx, "/subject/artifacts", start.Subject.Artifacts)
	if err != nil {
		return nil, err
	}
	var progress *v1.Process // of the process that was found or created
	var startedBy string
	response := new(v1.StartProcessResponse)
	err = s.Repository.ChangeProcess(ctx, repository.ProcessChange{
		ProcessID: start.ProcessID(protocolID), Actor: caller.Actor(), Plan: plan,
		Decide: func(process *aggregate.Process, dir *directory.State, now time.Time) ([]*ev.Event, error) {
			if process.Started != nil {
				progress, startedBy = proto.CloneOf(process.Progress), process.StartedBy
				aggregate.FillSizes(start.Subject.Artifacts, process.Started.Subject.Artifacts)
			}
			if process.Plan.ID != protocolID {
				return nil, process.ErrStartedDifferently()
			}
			start.DirectoryVersion, start.OrganizationIDs = dir.Position(), plan.SubmitterOrganizations(dir, start.Subject)
			decided, err := process.Decide(start, now)
			if len(decided) > 0 && checkOnly {
				return nil, cmp.Or(aggregate.CheckParties(dir, start.Subject), errWouldStart)
			}
			if len(decided) > 0 {
				err = cmp.Or(aggregate.CheckParties(dir, start.Subject), unmatched.Refuse(refusal.InvalidSubject, "the process was not started"))
			}
			return decided, err
		},
		Done: func(process *aggregate.Process, commit *ev.Commit) {
			progress, response.Created = proto.CloneOf(process.Progress), commit != nil
		},
	})
	if errors.Is(err, errWouldStart) {
		return &v1.StartProcessResponse{Created: true, Warnings: refusal.Show(unmatched)}, nil
	}
	if progress == nil {
		return nil, err
	}
	// The engine copies the subject of an audit or a retry from another process. Any other subject
	// was sent by the caller.
	own := start.Subject.AuditedProcessId == "" && start.Subject.RetriedProcessId == ""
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
		err = s.Repository.Directory.Read(ctx, func(dir *directory.State) error {
			warnings = append(warnings, plan.PoolWarnings(dir, start.Subject)...)
			return nil
		})
	}
	response.Process, response.Warnings = sight.Summarize(progress), refusal.Show(warnings)
	return response, err
}

// checkCopy checks the start of an audit or a retry of source, and records nothing. If source is
// closed to the caller, they may only repeat a start that was made already.
func (s *Service) checkCopy(ctx context.Context, caller access.Caller, source *v1.Process, protocolID string, start aggregate.Start) (*v1.StartProcessResponse, error) {
	sight, err := s.View.For(caller).Sight(ctx, source)
	if err != nil {
		return nil, err
	}
	checked, err := s.start(ctx, caller, protocolID, start, true)
	if closed := sight.CheckCopy(source.Id); closed != nil && (err != nil || checked.Created) {
		return nil, closed
	}
	return checked, err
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
		Done: func(process *aggregate.Process, _ *ev.Commit) { progress = proto.CloneOf(process.Progress) },
	})
	if err != nil {
		return nil, err
	}
	shown, err := s.View.For(caller).Summarize(ctx, progress)
	return &v1.CancelProcessResponse{Process: shown}, err
}

func subjectOf(given *v1.Subject) (*ev.Subject, error) {
	var problems refusal.Problems
	subject := &ev.Subject{
		Id: given.GetId(), Kind: given.GetKind(), Title: given.GetTitle(), BodyMd: given.GetBodyMd(),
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
	return subject, problems.Refuse(refusal.InvalidSubject, "the process was not started")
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
