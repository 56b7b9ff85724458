package aggregate

import (
	"math/big"
	"slices"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/refusal"
)

// A Reader is someone who reads a process other than through a bundle.
type Reader struct {
	UserID string
	Roles  directory.Roles
}

// Sight is how much of a process a reader may see.
type Sight int

const (
	// Outline is that the process exists and runs, and the reader's own assignments.
	Outline Sight = iota
	// Status adds the subject, the nodes and who holds which seat.
	Status
	// Everything adds answers, reducer results and events.
	Everything
)

// SightOf returns what a platform or an auditor may see of a process. While it
// runs, anyone who reviews, or has reviewed it, is left with their bundle,
// whatever other role they have.
func (r Reader) SightOf(progress *v1.Process) Sight {
	switch {
	case progress.Status != Running:
		return Everything
	case r.Roles.Grants(directory.Reviewer) || slices.ContainsFunc(progress.Assignments, r.owns):
		return Outline
	case r.Roles.Grants(directory.Auditor):
		return Everything
	default:
		return Status
	}
}

func (r Reader) owns(assignment *v1.Assignment) bool {
	return assignment.Hosted == nil && assignment.UserId == r.UserID
}

// CheckOpen refuses a reader to whom the process's answers and events are closed.
func (r Reader) CheckOpen(progress *v1.Process) error {
	if r.SightOf(progress) == Everything {
		return nil
	}
	return refusal.Blinded.New("%s is running, and until it ends its answers are closed to all but auditors who do not review", progress.Id)
}

// Summarize returns a copy of a process's progress, less what is out of sight.
func (r Reader) Summarize(progress *v1.Process) *v1.Process {
	return r.summarize(progress, r.SightOf(progress))
}

func (r Reader) summarize(progress *v1.Process, sight Sight) *v1.Process {
	shown := proto.CloneOf(progress)
	if sight == Outline {
		shown.Subject = &v1.Subject{Id: shown.Subject.Id, Kind: shown.Subject.Kind, Title: shown.Subject.Title}
		shown.Nodes, shown.UpdatedAt = nil, nil
		shown.Assignments = slices.DeleteFunc(shown.Assignments, func(assignment *v1.Assignment) bool { return !r.owns(assignment) })
	}
	for _, node := range shown.Nodes {
		if sight != Everything {
			node.Outcome, node.Aggregate, node.ChosenNodeId = 0, "", ""
		}
		if exact, ok := new(big.Rat).SetString(node.Aggregate); ok {
			nearest, _ := exact.Float64()
			node.Value = &nearest
		}
	}
	return shown
}

// Show is Summarize with the subject's texts and the answers, where they are in sight.
func (r Reader) Show(p *Process) *v1.Process { return r.ShowPast(p, p.Progress) }

// ShowPast shows an earlier state of a process, as far as its present is in sight.
func (r Reader) ShowPast(p *Process, present *v1.Process) *v1.Process {
	sight := r.SightOf(present)
	shown := r.summarize(p.Progress, sight)
	if sight >= Status {
		subject := p.Started.Subject
		shown.Subject.BodyMd, shown.Subject.AttemptNotes, shown.Subject.Artifacts = subject.BodyMd, subject.AttemptNotes, subject.Artifacts
		shown.Subject.PriorScores, shown.Subject.StageEvidence = ValueOf(subject.PriorScoresJson), ValueOf(subject.StageEvidenceJson)
	}
	if sight == Everything {
		for _, assignment := range shown.Assignments {
			p.AddAnswer(assignment)
		}
	}
	return shown
}

// Anonymize takes out of a shown process who reviewed, with what assistance, and
// why they declined. The conflicted go too: in an audit they are earlier reviewers.
func Anonymize(shown *v1.Process) {
	shown.Subject.ConflictedUserIds = nil
	for _, assignment := range shown.Assignments {
		assignment.UserId, assignment.DeclineReason = "", ""
		if assignment.Answer != nil {
			assignment.Answer.Assistance = nil
		}
	}
}

// Detach returns a copy of an assignment that can stand outside its process.
func Detach(processID string, assignment *v1.Assignment) *v1.Assignment {
	shown := proto.CloneOf(assignment)
	shown.ProcessId = processID
	return shown
}

// AddAnswer fills a copy of an assignment with what its reviewer said.
func (p *Process) AddAnswer(shown *v1.Assignment) {
	kept := p.records[shown.Id]
	shown.DeclineReason, shown.Failure, shown.Usage = kept.declineReason, kept.failure, kept.usage
	if kept.answer == nil {
		return
	}
	shown.Answer = &v1.Answer{
		Response: ValueOf(kept.answer.ResponseJson).GetStructValue(), RationaleMd: kept.answer.RationaleMd,
		Citations: kept.answer.Citations, Confidence: kept.answer.Confidence,
	}
	if declared := kept.answer.Assistance; declared != nil {
		shown.Answer.Assistance = &v1.Assistance{Provider: declared.Provider, Model: declared.Model, Config: ValueOf(declared.ConfigJson)}
	}
}

// ValueOf converts recorded JSON, or returns nil for none. Nothing is rounded,
// because only numbers that survive a double are ever recorded.
func ValueOf(recorded string) *structpb.Value {
	value := new(structpb.Value)
	if recorded == "" || protojson.Unmarshal([]byte(recorded), value) != nil {
		return nil
	}
	return value
}

// CheckNotReviewer refuses a reviewer something that tells of every running
// process at once, which what names.
func (r Reader) CheckNotReviewer(what string) error {
	if r.Roles.Grants(directory.Reviewer) {
		return refusal.Blinded.New("%s tells of running processes, which are closed to anyone with the reviewer role; ask as a user who does not review", what)
	}
	return nil
}

// CheckRepeat refuses to compare a start with a process that is closed to the
// reader, unless they started it: a match would confirm a guess at its submitter.
func (r Reader) CheckRepeat(p *Process) error {
	if p.Progress == nil || p.startedBy == r.UserID || r.SightOf(p.Progress) != Outline {
		return nil
	}
	return refusal.Blinded.New("%s was started with the same key or subject id, and is closed to you while it runs", p.Progress.Id)
}
