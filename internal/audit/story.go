package audit

import (
	"fmt"
	"slices"
	"strings"
	"time"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/protocol"
	"github.com/assize/assize/internal/quote"
)

// A Narrator puts a process's events in plain words.
type Narrator struct {
	// Process has had the commits applied.
	Process *aggregate.Process
	// Name returns the name to show for a user. If it is nil, the story leaves out who or which
	// model reviewed, what assisted them, and why they declined or failed.
	Name func(userID string) string
	// Credentials says with what each answer was given, by the id of its assignment. It may be nil.
	Credentials map[string]Credential
	// Time writes an instant. If it is nil, instants are in UTC.
	Time func(time.Time) string
}

// Story returns one step for each event of the commits.
func (n Narrator) Story(commits []*ev.Commit) []*v1.ReplayStep {
	var steps []*v1.ReplayStep
	for _, commit := range commits {
		for _, event := range commit.Events {
			steps = append(steps, &v1.ReplayStep{
				Event: uint32(len(steps) + 1), Commit: commit.Version, Time: commit.Time,
				Kind: events.Kind(event), Text: n.tell(event), Credential: quote.Line(n.credential(event)),
			})
		}
	}
	return steps
}

// tell returns one line, whatever the names and values in it hold.
func (n Narrator) tell(event *ev.Event) string { return quote.Line(n.describe(event)) }

func (n Narrator) describe(event *ev.Event) string {
	switch events.OfProcess(event) {
	case events.ProcessStarted:
		begun := quote.Sprintf("Review of %q started under %q", event.GetProcessStarted().Subject.Title, n.Process.Plan.Title)
		return strings.Join(append([]string{begun}, n.Before()...), ". ")
	case events.SeatReserved:
		return n.about(event.GetSeatReserved().AssignmentId, "For the earlier answer of %s, %s was reserved")
	case events.AnswerCarried:
		carried := event.GetAnswerCarried()
		return n.about(carried.AssignmentId, "%s answered %s") + fmt.Sprintf(" at %s, in %s, and that was carried over",
			n.instant(carried.Origin.AnsweredAt.AsTime()), carried.Origin.ProcessId) + n.votes(carried.AssignmentId, carried.Answer)
	case events.AnswerDropped:
		return n.dropped(event.GetAnswerDropped())
	case events.NodeOpened:
		return fmt.Sprintf("%s opened, until %s", event.GetNodeOpened().NodeId, n.instant(event.GetNodeOpened().Deadline.AsTime()))
	case events.SeatOpened:
		return fmt.Sprintf("%s seat %d opened", event.GetSeatOpened().NodeId, event.GetSeatOpened().Seat)
	case events.SeatClaimed:
		return n.about(event.GetSeatClaimed().AssignmentId, "%s claimed %s") + supplied(event.GetSeatClaimed())
	case events.ResponseSubmitted:
		id := event.GetResponseSubmitted().AssignmentId
		return n.about(id, "%s answered %s") + n.votes(id, event.GetResponseSubmitted().Answer) + n.responder(event.GetResponseSubmitted().Usage)
	case events.ClaimDeclined:
		text := n.about(event.GetClaimDeclined().AssignmentId, "%s declined %s")
		if n.Name != nil {
			text += because(event.GetClaimDeclined().Reason)
		}
		return text
	case events.ClaimLapsed:
		return n.about(event.GetClaimLapsed().AssignmentId, "The hold of %s on %s lapsed at ") + n.instant(event.GetClaimLapsed().DueAt.AsTime())
	case events.LeaseRenewed:
		return n.about(event.GetLeaseRenewed().AssignmentId, "The hold of %s on %s was renewed until ") + n.instant(event.GetLeaseRenewed().HoldUntil.AsTime())
	case events.LeaseFailed:
		text := n.about(event.GetLeaseFailed().AssignmentId, "%s gave no answer for %s")
		if n.Name != nil { // the detail can quote the reply
			text += ": " + aggregate.DescribeFailure(event.GetLeaseFailed().Failure)
		}
		return text + n.responder(event.GetLeaseFailed().Usage)
	case events.ClaimReleased:
		return n.about(event.GetClaimReleased().AssignmentId, "The claim of %s on %s was released, because its holder was ") + events.Word(event.GetClaimReleased().Cause)
	case events.ClaimClosed:
		return n.about(event.GetClaimClosed().AssignmentId, "The claim of %s on %s was closed")
	case events.NodeCompleted:
		return event.GetNodeCompleted().NodeId + " completed"
	case events.NodeClosed:
		return event.GetNodeClosed().NodeId + " closed unfinished"
	case events.NodeSkipped:
		skipped := event.GetNodeSkipped()
		return fmt.Sprintf("%s was skipped: it runs if %s is %s, and that was %s",
			skipped.NodeId, skipped.WhenNodeId, events.Word(skipped.Wanted), emitted(skipped.Emitted))
	case events.ReducerEvaluated:
		step := event.GetReducerEvaluated()
		return fmt.Sprintf("%s is %s: %s", step.NodeId, events.Word(step.Outcome), reasoning(n.Process.Plan.Node(step.NodeId).Reduce, step))
	case events.DeadlineReached:
		return fmt.Sprintf("%s reached its deadline at %s", event.GetDeadlineReached().NodeId, n.instant(event.GetDeadlineReached().DueAt.AsTime()))
	case events.ProcessEnded:
		return n.ending(event.GetProcessEnded())
	}
	return events.Kind(event)
}

// Before says what the process's start records of its subject's history.
func (n Narrator) Before() (sentences []string) {
	started := n.Process.Started
	if retried := started.Subject.GetRetriedProcessId(); started.Retry != nil {
		sentences = append(sentences, fmt.Sprintf("It is the retry of %s, by %s", retried, n.organizer(started.Retry))+because(started.Retry.Reason))
	} else if retried != "" {
		sentences = append(sentences, "It is the retry of "+retried)
	}
	var earlier []string
	if unlisted := int(started.EarlierProcessCount) - len(started.EarlierProcesses); unlisted > 0 {
		earlier = append(earlier, fmt.Sprint(unlisted, " more"))
	}
	for _, process := range started.EarlierProcesses {
		earlier = append(earlier, fmt.Sprintf("%s (%s)", process.ProcessId, strings.TrimSuffix(events.Word(process.Status)+", "+events.Word(process.Outcome), ", ")))
	}
	if len(earlier) > 0 {
		sentences = append(sentences, "Before it, the subject had "+strings.Join(earlier, ", "))
	}
	return sentences
}

// After says what replaced the process. Its own commits do not hold that, so it is taken from shown,
// the process as the view gives it.
func (n Narrator) After(shown *v1.Process) []string {
	switch {
	case shown.ReplacedByProcessId == "":
		return nil
	case shown.ReplacingRetry == nil:
		return []string{"This is not the subject's current process: it is replaced by " + shown.ReplacedByProcessId}
	}
	return []string{fmt.Sprintf("This is not the subject's current process: %s retried it as %s", n.organizer(shown.ReplacingRetry), shown.ReplacedByProcessId) + because(shown.ReplacingRetry.Reason)}
}

func (n Narrator) organizer(retry *ev.Retry) string {
	if n.Name == nil {
		return "an organizer"
	}
	return quote.Line(n.Name(retry.UserId))
}

// dropped gives the cause only with the names, because a conflict could point to a person.
func (n Narrator) dropped(dropped *ev.AnswerDropped) string {
	earlier := n.Process.Started.EarlierAnswers[slices.IndexFunc(n.Process.Started.EarlierAnswers, func(answer *ev.EarlierAnswer) bool {
		return answer.AssignmentId == dropped.AssignmentId
	})]
	if n.Name == nil {
		return fmt.Sprintf("An earlier answer to %s was dropped", earlier.NodeId)
	}
	return fmt.Sprintf("The earlier answer of %s to %s was dropped: %s", n.author(earlier.UserId, earlier.Hosted), earlier.NodeId, aggregate.WhyDropped(dropped.Cause))
}

func (n Narrator) author(userID string, hosted *ev.HostedModel) string {
	if hosted != nil {
		return quote.Sprintf("%q", aggregate.DescribeModel(hosted))
	}
	return n.Name(userID)
}

// about fills format with an assignment's reviewer and seat.
func (n Narrator) about(assignmentID, format string) string {
	assignment := n.Process.Assignment(assignmentID)
	who := "a reviewer"
	switch {
	case n.Name != nil:
		who = n.author(assignment.UserId, assignment.Hosted)
	case strings.HasPrefix(format, "%s"):
		who = "A reviewer"
	}
	return fmt.Sprintf(format, who, fmt.Sprintf("%s seat %d", assignment.NodeId, assignment.Seat))
}

// votes gives the fields of a response that reducers read.
func (n Narrator) votes(assignmentID string, answer *ev.Answer) string {
	var parts []string
	for _, field := range n.Process.Plan.FieldsRead(n.Process.Assignment(assignmentID).NodeId) {
		parts = append(parts, fmt.Sprintf("%s = %.80s", field, aggregate.FieldOf(answer, field)))
	}
	if declared := answer.Assistance; declared != nil && n.Name != nil {
		parts = append(parts, quote.Sprintf("assisted by %q", declared.Provider+" "+declared.Model))
	}
	if len(parts) == 0 {
		return ""
	}
	return ": " + strings.Join(parts, ", ")
}

// responder says what answered a hosted call, unless the story leaves out who reviewed.
func (n Narrator) responder(usage *ev.Usage) string {
	if n.Name == nil || usage.GetResponder() == nil {
		return ""
	}
	return " (" + aggregate.DescribeResponder(usage.Responder) + ")"
}

func supplied(claimed *ev.SeatClaimed) (text string) {
	if count := len(claimed.SuppliedReportIds); count > 0 {
		text += fmt.Sprintf(", and was shown %d of the other reports", count)
	}
	if len(claimed.Hidden) > 0 {
		text += " (hidden: " + strings.Join(claimed.Hidden, ", ") + ")"
	}
	return text
}

func reasoning(reducer *protocol.Reduce, step *ev.ReducerEvaluated) string {
	inputs := make([]string, len(step.Inputs))
	for i, input := range step.Inputs {
		switch {
		case input.NodeId != "":
			inputs[i] = input.NodeId + " " + emitted(input.Outcome)
		case input.ValueJson == "":
			inputs[i] = "(a long value)"
		default:
			inputs[i] = input.ValueJson
		}
	}
	list := strings.Join(inputs, ", ")
	switch {
	case reducer.Op == protocol.Coalesce && step.ChosenNodeId == "":
		return fmt.Sprintf("none of its inputs decided (%s)", list)
	case reducer.Op == protocol.Coalesce:
		return fmt.Sprintf("%s is the first of its inputs that decided (%s)", step.ChosenNodeId, list)
	case len(inputs) == 0:
		return reducer.Inputs[0] + " was skipped, so there are no responses"
	case reducer.Op == protocol.KOfN:
		return fmt.Sprintf("%s was %s; %d to accept (needs %d), %d to reject (needs %d)",
			reducer.Field, list, step.AcceptMatches, reducer.Accept.K, step.RejectMatches, reducer.Reject.K)
	default:
		return fmt.Sprintf("%s was %s; the %s is %s (accept from %s, reject below %s)",
			reducer.Field, list, reducer.Aggregate, step.Aggregate, protocol.Decimal(reducer.AcceptGTE), protocol.Decimal(reducer.RejectLT))
	}
}

func (n Narrator) ending(ended *ev.ProcessEnded) string {
	switch {
	case ended.Retry != nil:
		return fmt.Sprintf("The process was cancelled by %s, to be retried as %s", n.organizer(ended.Retry), aggregate.SuccessorID(n.Process.Progress.Id)) + because(ended.Reason)
	case ended.Status == aggregate.Cancelled:
		return "The process was cancelled" + because(ended.Reason)
	case ended.Status == aggregate.Inconclusive:
		return fmt.Sprintf("The process is inconclusive (%s): unresolved", ended.Reason)
	case ended.DecidingNodeId != "":
		return fmt.Sprintf("The process completed: %s, by %s", events.Word(ended.Outcome), ended.DecidingNodeId)
	default:
		return "The process completed: " + events.Word(ended.Outcome)
	}
}

func emitted(outcome ev.Outcome) string {
	if outcome == ev.Outcome_OUTCOME_UNSPECIFIED {
		return "skipped"
	}
	return events.Word(outcome)
}

func because(reason string) string {
	if reason == "" {
		return ""
	}
	return quote.Sprintf(": %q", reason)
}

func (n Narrator) instant(at time.Time) string {
	if n.Time != nil {
		return n.Time(at)
	}
	return instant(at)
}

func instant(at time.Time) string { return at.UTC().Format("2006-01-02 15:04:05 UTC") }
