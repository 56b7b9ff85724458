package aggregate

import (
	"cmp"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
)

// Said returns the assignment of an event that records an answer, a decline or a failed hosted call,
// and the answer if there is one. For any other event the id is "".
func Said(event *ev.Event) (assignmentID string, answer *ev.Answer) {
	submitted, carried := event.GetResponseSubmitted(), event.GetAnswerCarried()
	return cmp.Or(submitted.GetAssignmentId(), carried.GetAssignmentId(), event.GetClaimDeclined().GetAssignmentId(), event.GetLeaseFailed().GetAssignmentId()),
		cmp.Or(submitted.GetAnswer(), carried.GetAnswer())
}

// Recall returns as much of a process as reports need, from its progress, its subject's metadata and
// the events for which Said gives an id. Events later than the progress are ignored. The result
// has no other texts, and can be neither advanced nor asked for a bundle.
func Recall(plan *Plan, progress *v1.Process, metadata map[string]string, said []*ev.Event) *Process {
	p := New(plan)
	p.Progress, p.Started = progress, &ev.ProcessStarted{Subject: &ev.Subject{Metadata: metadata}}
	for _, event := range said {
		id, answer := Said(event)
		if assignment := p.Assignment(id); assignment.GetEndedAt() != nil {
			p.records[id] = &record{
				answer: answer, declineReason: event.GetClaimDeclined().GetReason(),
				usage: cmp.Or(event.GetResponseSubmitted().GetUsage(), event.GetLeaseFailed().GetUsage()),
			}
		}
	}
	return p
}
