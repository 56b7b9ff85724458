package aggregate

import (
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	v1 "github.com/assize/assize/gen/assize/v1"
)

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
