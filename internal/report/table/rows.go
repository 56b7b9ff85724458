package table

import (
	"fmt"
	"slices"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/events"
)

// The columns of the two tables that have the same ones for every protocol.
var (
	ProcessColumns = append(slices.Clone(resultColumns), "replaced_by_process_id", "retried_process_id")
	resultColumns  = []string{
		"subject_id", "title", "status", "outcome", "deciding_node", "value", "reason",
		"submitter_id", "organization_id", "campaign_id", "protocol_id", "process_id", "started_at", "ended_at",
	}
	AssignmentColumns = []string{
		"subject_id", "node", "seat", "reviewer", "reviewer_id", "status", "vote", "rationale", "confidence", "response",
		"assistance_provider", "assistance_model", "decline_reason", "protocol_id", "process_id", "assignment_id", "claimed_at", "ended_at",
		"carried_from_process_id", "replaced_by_process_id",
	}
	seatColumns = []string{"reviewer", "vote", "rationale"}
)

// Rows builds table rows that hold only what the reader may see.
type Rows struct {
	// Names holds reviewers' names by their ids.
	Names map[string]string
	once  aggregate.Once
}

// NewRows returns the builder of one table's rows. It must be given processes newest first.
func NewRows() Rows { return Rows{map[string]string{}, aggregate.Once{}} }

// Process returns a row of ProcessColumns.
func (r Rows) Process(progress *v1.Process, sight access.Sight) []Cell {
	shown := sight.Summarize(progress)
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
	shown := sight.Show(p)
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
		rows = append(rows, []Cell{
			text(p.Progress.Subject.Id), text(claim.NodeId), number(&claim.Seat), text(r.Names[claim.UserId]), text(claim.UserId),
			text(events.Word(claim.Status)), vote(p.Plan, claim.NodeId, answer), text(answer.GetRationaleMd()), number(confidence), recorded(answer.GetResponseJson()),
			text(model.Provider), text(model.Model), text(claim.DeclineReason),
			text(p.Plan.ID), text(p.Progress.Id), text(claim.Id), instant(claim.ClaimedAt), instant(claim.EndedAt),
			text(claim.CarriedFromProcessId), text(shown.ReplacedByProcessId),
		})
	}
	return rows
}

// vote returns the one field of an answer that reducers read. If they read several fields or none,
// it returns the whole response.
func vote(plan *aggregate.Plan, nodeID string, answer *ev.Answer) Cell {
	if fields := plan.FieldsRead(nodeID); answer != nil && len(fields) == 1 {
		return recorded(aggregate.FieldOf(answer, fields[0]))
	}
	return recorded(answer.GetResponseJson())
}

// A Sheet is the layout of the results sheet: the first of ProcessColumns, then the seats of
// some protocols. Nodes with the same id share their columns.
type Sheet struct {
	Columns []string
	first   map[seat]int // the first column of each seat
}

type seat struct {
	nodeID string
	number uint32
}

// NewSheet lays out every seat of the protocols.
func NewSheet(plans []*aggregate.Plan) *Sheet {
	var nodeIDs []string
	counts := map[string]int{}
	for _, plan := range plans {
		for _, node := range plan.Nodes {
			if node.Review == nil {
				continue
			}
			if counts[node.ID] == 0 {
				nodeIDs = append(nodeIDs, node.ID)
			}
			counts[node.ID] = max(counts[node.ID], node.Review.Count)
		}
	}
	sheet := &Sheet{Columns: slices.Clone(resultColumns), first: map[seat]int{}}
	for _, id := range nodeIDs {
		for i := range uint32(counts[id]) {
			sheet.first[seat{id, i + 1}] = len(sheet.Columns)
			for _, name := range seatColumns {
				sheet.Columns = append(sheet.Columns, fmt.Sprintf("%s_%d_%s", id, i+1, name))
			}
		}
	}
	return sheet
}

// Result returns the sheet's row for a process of one of its protocols.
func (r Rows) Result(sheet *Sheet, p *aggregate.Process, sight access.Sight) []Cell {
	row := make([]Cell, len(sheet.Columns))
	copy(row, r.Process(p.Progress, sight)[:len(resultColumns)])
	if !sight.ShowsResults() {
		return row
	}
	shown := sight.Summarize(p.Progress)
	for _, node := range shown.Nodes {
		for _, held := range aggregate.Seats(shown, node) {
			if held != nil {
				answer := sight.Answer(p, held)
				copy(row[sheet.first[seat{node.Id, held.Seat}]:], []Cell{text(r.Names[held.UserId]), vote(p.Plan, node.Id, answer), text(answer.GetRationaleMd())})
			}
		}
	}
	return row
}
