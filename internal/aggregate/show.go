package aggregate

import (
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
)

// Detach returns a copy of an assignment with its process's id filled in, so that it can be shown on its own.
func Detach(processID string, assignment *v1.Assignment) *v1.Assignment {
	shown := proto.CloneOf(assignment)
	shown.ProcessId = processID
	return shown
}

// AddAnswer fills a copy of an assignment with what its reviewer said.
func (p *Process) AddAnswer(shown *v1.Assignment) {
	kept := p.records[shown.Id]
	shown.Answer, shown.DeclineReason, shown.Failure, shown.Usage = ShowAnswer(kept.answer), kept.declineReason, kept.failure, kept.usage
}

// ShowAnswer returns a recorded answer as the API shows it, or nil for none.
func ShowAnswer(answer *ev.Answer) *v1.Answer {
	if answer == nil {
		return nil
	}
	shown := &v1.Answer{
		Response: ValueOf(answer.ResponseJson).GetStructValue(), RationaleMd: answer.RationaleMd, Citations: answer.Citations, Confidence: answer.Confidence,
	}
	if declared := answer.Assistance; declared != nil {
		shown.Assistance = &v1.Assistance{Provider: declared.Provider, Model: declared.Model, Config: ValueOf(declared.ConfigJson)}
	}
	return shown
}

// DraftOfAnswer returns one of this process's answers as its author's draft in a successor.
func (p *Process) DraftOfAnswer(assignmentID, successorID string) *v1.Draft {
	answer := p.Answer(assignmentID)
	return &v1.Draft{
		ResponseJson: answer.ResponseJson, RationaleMd: answer.RationaleMd, Citations: p.CitationsIn(successorID, assignmentID, answer.Citations),
		Confidence: answer.Confidence, Assistance: ShowAnswer(answer).Assistance, SavedAt: p.Assignment(assignmentID).EndedAt, FromProcessId: p.Progress.Id,
	}
}

// MoveDraft returns a draft on this process as one in a successor.
func (p *Process) MoveDraft(draft *v1.Draft, successorID string) *v1.Draft {
	moved, uris := proto.CloneOf(draft), p.materialURIs(p.Progress.Id, successorID)
	moved.Citations, moved.FromProcessId = moveCitations(draft.Citations, uris), p.Progress.Id
	for from, to := range uris {
		moved.Form = strings.ReplaceAll(moved.Form, from, to)
	}
	return moved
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
