package aggregate

import (
	"slices"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
)

// Fate says in plain words what became of an earlier answer.
func Fate(answer *v1.EarlierAnswer) string {
	switch {
	case answer.Carried:
		return "carried"
	case answer.DropCause != 0:
		return "dropped, because " + WhyDropped(answer.DropCause)
	}
	return "not carried yet, and kept for when its node opens"
}

// SettledFate is like Fate, but returns "" for an answer that still waits for its node. An answer
// with a reserved seat counts as carried, because a dry run may stop at the reservation.
func SettledFate(successor *v1.Process, answer *v1.EarlierAnswer) string {
	switch {
	case slices.ContainsFunc(successor.GetAssignments(), func(a *v1.Assignment) bool { return a.GetId() == answer.GetAssignmentId() }):
		return "carried"
	case answer.GetDropCause() != 0:
		return Fate(answer)
	}
	return ""
}

// WhyDropped says in plain words why an answer was not carried.
func WhyDropped(cause ev.DropCause) string {
	return map[ev.DropCause]string{
		ev.DropCause_DROP_CAUSE_REQUESTED:  "the retry asked for that",
		ev.DropCause_DROP_CAUSE_CHANGED:    "the question changed",
		ev.DropCause_DROP_CAUSE_CONFLICTED: "the author is conflicted",
		ev.DropCause_DROP_CAUSE_INELIGIBLE: "the author does not meet the new eligibility",
		ev.DropCause_DROP_CAUSE_SKIPPED:    "the node does not run this time",
		ev.DropCause_DROP_CAUSE_OUTDATED:   "the author read reports or results that no longer stand",
		ev.DropCause_DROP_CAUSE_SURPLUS:    "no seat is left",
	}[cause]
}
