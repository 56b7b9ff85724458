package access

import (
	"cmp"
	"math/big"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/aggregate/run"
	"github.com/assize/assize/internal/protocol/jsondoc"
)

// Summarize returns a copy of a process's progress, less what is out of sight.
func (s Sight) Summarize(progress *v1.Process) *v1.Process {
	if s.Level == Outline {
		return s.outline(progress)
	}
	shown := proto.CloneOf(progress)
	shown.Sight, shown.ReplacedByProcessId, shown.ReplacingRetry = s.Level, s.standing.ReplacedBy, cmp.Or(shown.ReplacingRetry, s.standing.Successor)
	if aggregate.AwaitsSuccessor(progress) && s.standing.Newest == progress.Id {
		shown.ReplacedByProcessId = aggregate.SuccessorID(progress.Id)
	}
	if len(s.standing.Earlier) > 0 { // a process of version 1 did not record them
		shown.EarlierProcessIds = nil
		for _, earlier := range s.standing.Earlier {
			shown.EarlierProcessIds = append(shown.EarlierProcessIds, earlier.ID)
		}
	}
	if !s.ShowsReviewers() {
		// In an audit, the conflicted are the earlier reviewers.
		shown.Subject.ConflictedUserIds, shown.Assignments, shown.EarlierAnswers, shown.UpdatedAt = nil, nil, nil, shown.EndedAt
		shown.Retry, shown.ReplacingRetry = withoutReviewers(shown.Retry), withoutReviewers(shown.ReplacingRetry)
	}
	for _, assignment := range progress.Assignments {
		if s.Level == Submitter && assignment.Status == aggregate.Answered {
			shown.Assignments = append(shown.Assignments, &v1.Assignment{
				Id: assignment.Id, NodeId: assignment.NodeId, Seat: assignment.Seat, Status: assignment.Status, EndedAt: assignment.EndedAt,
				CarriedFromProcessId: assignment.CarriedFromProcessId,
			})
		}
	}
	for _, node := range shown.Nodes {
		if !s.ShowsReviewers() {
			node.EarlierReaderUserIds = nil
		}
		if !s.ShowsResults() {
			node.Outcome, node.Aggregate, node.ChosenNodeId = 0, "", ""
		}
		if exact, ok := new(big.Rat).SetString(node.Aggregate); ok {
			nearest, _ := exact.Float64()
			node.Value = &nearest
		}
	}
	return shown
}

func withoutReviewers(retry *ev.Retry) *ev.Retry {
	if retry == nil {
		return nil
	}
	return &ev.Retry{UserId: retry.UserId, Reason: retry.Reason, ProtocolId: retry.ProtocolId}
}

// outline copies only the fields that it names, so a new field of a process starts out hidden.
func (s Sight) outline(progress *v1.Process) *v1.Process {
	shown := &v1.Process{
		Id: progress.Id, Sight: Outline, Status: s.Status(progress), StartedAt: progress.StartedAt, RunId: progress.RunId,
		ProtocolId: progress.ProtocolId, ProtocolHash: progress.ProtocolHash, RulesVersion: progress.RulesVersion,
		Subject: &v1.Subject{Id: progress.Subject.Id, Kind: progress.Subject.Kind, Title: progress.Subject.Title},
	}
	for _, assignment := range progress.Assignments {
		if s.reader.holds(assignment) {
			shown.Assignments = append(shown.Assignments, proto.CloneOf(assignment))
		}
	}
	return shown
}

// Show is Summarize with the subject's texts and the answers, where they are in sight.
func (s Sight) Show(p *aggregate.Process) *v1.Process {
	shown := s.Summarize(p.Progress)
	if s.Level == Outline {
		return shown
	}
	subject := p.Started.Subject
	shown.Subject.BodyMd, shown.Subject.AttemptNotes, shown.Subject.Artifacts = subject.BodyMd, subject.AttemptNotes, subject.Artifacts
	shown.Subject.Fields, shown.Subject.Metadata = subject.Fields, subject.Metadata
	shown.Subject.PriorScores, shown.Subject.StageEvidence = aggregate.ValueOf(subject.PriorScoresJson), aggregate.ValueOf(subject.StageEvidenceJson)
	for _, assignment := range shown.Assignments {
		if s.Level == Everything {
			p.AddAnswer(assignment)
		} else {
			assignment.Answer = aggregate.ShowAnswer(s.Answer(p, assignment))
		}
	}
	return shown
}

// Metadata returns the subject's metadata, if it is in sight.
func (s Sight) Metadata(p *aggregate.Process) map[string]string {
	if !s.ShowsSubject() {
		return nil
	}
	return p.Started.Subject.Metadata
}

// Answer returns as much of an assignment's answer as is in sight, or nil.
func (s Sight) Answer(p *aggregate.Process, assignment *v1.Assignment) *ev.Answer {
	answer := p.Answer(assignment.Id)
	switch {
	case answer == nil || !s.ShowsResults():
		return nil
	case s.Level == Everything:
		return answer
	}
	kept := slices.Concat(p.Plan.FieldsRead(assignment.NodeId), s.fields)
	response, _ := jsondoc.ParseJSON([]byte(answer.ResponseJson)) // it was checked when it was recorded
	response.Members = slices.DeleteFunc(response.Members, func(member jsondoc.Member) bool { return !slices.Contains(kept, member.Key) })
	return &ev.Answer{ResponseJson: string(response.Canonical()), RationaleMd: answer.RationaleMd}
}

// ShowRun returns a run as the API shows it, less what is out of sight. In
// outline, one that has ended is still running, and has no stages.
func (s Sight) ShowRun(r *run.Run) *v1.Run {
	shown := r.Show()
	if s.Level != Outline {
		return shown
	}
	shown.Subject = &v1.Subject{Id: shown.Subject.Id, Kind: shown.Subject.Kind, Title: shown.Subject.Title}
	if r.Status != run.Running {
		return &v1.Run{Id: shown.Id, Status: run.Running, ContractId: shown.ContractId, ContractHash: shown.ContractHash, Subject: shown.Subject, StartedAt: shown.StartedAt}
	}
	for _, stage := range shown.Stages {
		stage.Evidence, stage.Artifacts = nil, nil
	}
	return shown
}

// ErrNoMaterial is the refusal of a material that is hidden, and of one that
// does not exist. They are the same, so that a caller cannot tell which it is.
func ErrNoMaterial() error {
	return refusal.NotFound.New("no material that you may read has this uri; a reviewer reads those in the bundle of a live or completed claim")
}

// OwnMaterials lists the materials in the bundles of the caller's live and completed assignments.
func (c Caller) OwnMaterials(p *aggregate.Process, now time.Time) (own []*v1.Material) {
	for _, assignment := range p.Progress.Assignments {
		if c.Reviews() && c.holds(assignment) && p.CheckReadable(assignment, now) == nil {
			own = append(own, p.MaterialsOf(assignment.NodeId)...)
		}
	}
	return own
}

// Materials lists every material of a process, unless the process is closed to the reader.
func (s Sight) Materials(p *aggregate.Process) ([]*v1.Material, error) {
	if s.Level == Outline {
		return nil, s.CheckOpen(p.Progress.Id)
	}
	return p.AllMaterials(), nil
}
