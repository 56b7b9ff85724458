package access

import (
	"math/big"
	"slices"

	"google.golang.org/protobuf/proto"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/refusal"
)

// Level is how much of a process a reader may see.
type Level int

const (
	// Outline is that the process exists and runs, and the reader's own assignments.
	Outline Level = iota
	// Status adds the subject, the nodes and who holds which seat.
	Status
	// Everything adds answers, reducer results and events.
	Everything
)

// Sight is what one reader may see of one process, other than through a bundle.
type Sight struct {
	Level  Level
	reader Caller
}

// SightOf returns what a platform or an auditor may see of a process. While it
// runs, anyone who reviews, or has reviewed it, is left with their bundle,
// whatever other role they have.
func (c Caller) SightOf(progress *v1.Process) Sight {
	switch {
	case progress.Status != aggregate.Running:
		return Sight{Everything, c}
	case c.Reviews() || slices.ContainsFunc(progress.Assignments, c.holds):
		return Sight{Outline, c}
	case Auditor.MetBy(c.Roles):
		return Sight{Everything, c}
	default:
		return Sight{Status, c}
	}
}

func (c Caller) holds(assignment *v1.Assignment) bool {
	return assignment.Hosted == nil && assignment.UserId == c.UserID
}

// CheckOpen refuses a reader to whom the answers and events of a process or a run are closed.
func (s Sight) CheckOpen(id string) error {
	if s.Level == Everything {
		return nil
	}
	return refusal.Blinded.New("%s is running, and until it ends its answers are closed to all but auditors who do not review", id)
}

// CheckRepeat refuses to compare a start with a process or a run that is closed
// to the reader, unless they started it. A match would confirm a guess at its submitter.
func (s Sight) CheckRepeat(id, startedBy string) error {
	if s.Level != Outline || startedBy == s.reader.UserID {
		return nil
	}
	return refusal.Blinded.New("%s was started with the same key or subject id, and is closed to you while it runs", id)
}

// Summarize returns a copy of a process's progress, less what is out of sight.
func (s Sight) Summarize(progress *v1.Process) *v1.Process {
	shown := proto.CloneOf(progress)
	if s.Level == Outline {
		shown.Subject = &v1.Subject{Id: shown.Subject.Id, Kind: shown.Subject.Kind, Title: shown.Subject.Title}
		shown.Nodes, shown.UpdatedAt = nil, nil
		shown.Assignments = slices.DeleteFunc(shown.Assignments, func(assignment *v1.Assignment) bool { return !s.reader.holds(assignment) })
	}
	for _, node := range shown.Nodes {
		if s.Level != Everything {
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
func (s Sight) Show(p *aggregate.Process) *v1.Process {
	shown := s.Summarize(p.Progress)
	if s.Level >= Status {
		subject := p.Started.Subject
		shown.Subject.BodyMd, shown.Subject.AttemptNotes, shown.Subject.Artifacts = subject.BodyMd, subject.AttemptNotes, subject.Artifacts
		shown.Subject.PriorScores, shown.Subject.StageEvidence = aggregate.ValueOf(subject.PriorScoresJson), aggregate.ValueOf(subject.StageEvidenceJson)
	}
	if s.Level == Everything {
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
