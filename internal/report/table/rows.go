package table

import (
	"cmp"
	"slices"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/protocol/jsondoc"
)

// The columns of the tables that have the same ones for every protocol.
var (
	ProcessColumns = append(slices.Clone(resultColumns), "replaced_by_process_id", "retried_process_id")
	resultColumns  = []string{
		"subject_id", "title", "status", "outcome", "deciding_node", "value", "reason",
		"submitter_id", "organization_id", "campaign_id", "protocol_id", "process_id", "started_at", "ended_at",
	}
	AssignmentColumns = []string{
		"subject_id", "node", "seat", "reviewer", "reviewer_id", "status", "vote", "rationale", "confidence", "response",
		"assistance_provider", "assistance_model", "decline_reason", "protocol_id", "process_id", "assignment_id", "claimed_at", "ended_at",
		"carried_from_process_id", "replaced_by_process_id", "input_tokens", "output_tokens",
	}
	PeopleColumns = []string{"name", "email", "user_id", "completed", "held", "left_to_take", "last_active"}
)

// Rows builds table rows that hold only what the reader may see.
type Rows struct {
	names map[string]string
	once  aggregate.Once
}

// NewRows returns the builder of one table's rows. It must be given processes newest first, once
// names has the names of their reviewers, by id.
func NewRows(names map[string]string) Rows { return Rows{names, aggregate.Once{}} }

// Person returns a row of PeopleColumns.
func Person(p *v1.PersonProgress) []Cell {
	return []Cell{text(p.Name), text(p.GetEmail()), text(p.UserId), number(p.Completed), number(p.Held), number(p.LeftToTake), instant(p.LastActive)}
}

// Process returns a row of ProcessColumns, from what the reader may see of a process.
func Process(shown *v1.Process) []Cell {
	var value *float64
	for _, node := range shown.Nodes {
		if node.Id == shown.DecidingNodeId {
			value = node.Value
		}
	}
	subject := shown.Subject
	return []Cell{
		text(subject.Id), text(subject.Title), text(events.Word(shown.Status)), text(events.Word(shown.Outcome)),
		text(shown.DecidingNodeId), number(value), text(shown.Reason),
		text(subject.SubmitterUserId), text(subject.OrganizationId), text(subject.CampaignId),
		text(shown.ProtocolId), text(shown.Id), instant(shown.StartedAt), instant(shown.EndedAt),
		text(shown.ReplacedByProcessId), text(subject.RetriedProcessId),
	}
}

// Assignments returns a row of AssignmentColumns for each claim that the reader may see.
func (r Rows) Assignments(p *aggregate.Process, sight access.Sight) (rows [][]Cell) {
	if !sight.ShowsResults() {
		return nil
	}
	shown := sight.Summarize(p.Progress)
	for _, claim := range shown.Assignments {
		if !r.once.Counts(claim) {
			continue
		}
		answer := sight.Answer(p, claim)
		model := aggregate.ModelBehind(claim, answer)
		var confidence *float64
		if answer != nil {
			confidence = answer.Confidence
		}
		input, output := tokens(p, claim)
		rows = append(rows, []Cell{
			text(p.Progress.Subject.Id), text(claim.NodeId), number(&claim.Seat), text(r.names[claim.UserId]), text(claim.UserId),
			text(events.Word(claim.Status)), vote(p.Plan, claim.NodeId, answer, responseOf(answer)), text(answer.GetRationaleMd()), number(confidence), {value: answer.GetResponseJson()},
			text(model.Provider), text(model.Model), text(p.DeclineReason(claim.Id)),
			text(p.Plan.ID), text(p.Progress.Id), text(claim.Id), instant(claim.ClaimedAt), instant(claim.EndedAt),
			text(claim.CarriedFromProcessId), text(shown.ReplacedByProcessId), input, output,
		})
	}
	return rows
}

// vote returns the one field of an answer that reducers read. If they read several fields or none,
// it returns the whole response.
func vote(plan *aggregate.Plan, nodeID string, answer *ev.Answer, response *jsondoc.Value) Cell {
	if fields := plan.FieldsRead(nodeID); answer != nil && len(fields) == 1 {
		return cellOf(response.Get(fields[0]))
	}
	return Cell{value: answer.GetResponseJson()}
}

// responseOf returns an answer's response, which is empty if there is no answer.
func responseOf(answer *ev.Answer) *jsondoc.Value {
	response, _ := jsondoc.ParseJSON([]byte(cmp.Or(answer.GetResponseJson(), "{}"))) // it was checked when it was recorded
	return response
}

// tokens returns what a hosted seat's call took, if the reader can see that the seat was hosted.
func tokens(p *aggregate.Process, shown *v1.Assignment) (input, output Cell) {
	if usage := p.Usage(shown.Id); usage != nil && shown.Hosted != nil {
		return number(&usage.InputTokens), number(&usage.OutputTokens)
	}
	return Cell{}, Cell{}
}
