package servertest

import (
	"context"
	"fmt"

	v1 "github.com/assize/assize/gen/assize/v1"
)

// Acknowledged is a command that the engine said it had recorded. It is a start
// if it has no AssignmentID, and otherwise a claim or an answer.
type Acknowledged struct {
	ProcessID, AssignmentID string
	Answered                bool
}

// RunProcesses starts one process after another and has the panel answer each,
// until a call fails. It sends every command that succeeds to acks.
func RunProcesses(ctx context.Context, platform *Client, panel []*Client, protocolID, prefix string, acks chan<- Acknowledged) {
	for n := 0; ; n++ {
		started, err := platform.StartProcess(ctx, &v1.StartProcessRequest{ProtocolId: protocolID, Subject: &v1.Subject{Id: fmt.Sprint(prefix, "-", n), Title: "S", NoSubmitter: true}})
		if err != nil {
			return
		}
		id := started.Process.Id
		acks <- Acknowledged{ProcessID: id}
		for _, reviewer := range panel {
			claimed, err := reviewer.ClaimReview(ctx, &v1.ClaimReviewRequest{ProcessId: id, NodeId: "panel"})
			if err != nil {
				return
			}
			acks <- Acknowledged{id, claimed.Assignment.Id, false}
			if _, err := reviewer.SubmitReview(ctx, &v1.SubmitReviewRequest{ProcessId: id, AssignmentId: claimed.Assignment.Id, ResponseJson: Pass}); err != nil {
				return
			}
			acks <- Acknowledged{id, claimed.Assignment.Id, true}
		}
	}
}
