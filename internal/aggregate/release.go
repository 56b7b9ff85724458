package aggregate

import (
	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate/refusal"
)

// Release takes a seat back from a holder who has been erased. It counts
// neither as a decline nor as a lapse, and does nothing to a claim that has ended.
type Release struct {
	AssignmentID string
}

func (c Release) decide(t *turn) error {
	assignment := t.process.Assignment(c.AssignmentID)
	if assignment.GetUserId() == "" {
		return refusal.Unknown("person's assignment", c.AssignmentID)
	}
	if assignment.Status == Held {
		t.emit(&ev.ClaimReleased{AssignmentId: assignment.Id, Cause: ev.ReleaseCause_RELEASE_CAUSE_USER_ERASED})
		t.emit(&ev.SeatOpened{NodeId: assignment.NodeId, Seat: assignment.Seat})
	}
	return nil
}
