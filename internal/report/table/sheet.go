package table

import (
	"fmt"
	"slices"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
)

// MaxMetadataColumns is how many names the metadata in one results sheet can have.
const MaxMetadataColumns = 1000

// A Sheet is the layout of the results sheet: the first of ProcessColumns, the reviewer, vote and
// rationale of each seat of some protocols, and then their details. Nodes with the same id share
// their columns.
type Sheet struct {
	Columns []string
	places  map[column]int
	taken   map[string]bool
}

// A column says what a cell holds. Only the fields that its kind needs are set.
type column struct {
	kind, nodeID string
	seat         uint32
	// name is that of a response field, or of an entry of the metadata.
	name string
}

// The kinds of column whose heading holds a column's name. The heading of any other holds its kind.
const (
	responseField = "field"
	metadataEntry = "metadata"
)

// A reviewNode merges the review nodes that have one id in several protocols.
type reviewNode struct {
	id     string
	seats  uint32
	hosted bool
	fields []string
}

// NewSheet lays out the columns of some protocols, and of some names in their subjects' metadata.
func NewSheet(plans []*aggregate.Plan, metadata []string) (*Sheet, error) {
	if len(metadata) > MaxMetadataColumns {
		return nil, refusal.InvalidRequest.New("the subjects' metadata has more than %d names, and each is a column; select fewer subjects by protocol, campaign or subject id", MaxMetadataColumns)
	}
	s, nodes := &Sheet{places: map[column]int{}, taken: map[string]bool{}}, reviewNodes(plans)
	for _, name := range resultColumns {
		s.add(column{kind: name})
	}
	for _, node := range nodes {
		for seat := range node.seats {
			s.addSeat(node.id, seat+1, "reviewer", "vote", "rationale")
		}
	}
	for _, node := range nodes {
		for seat := range node.seats {
			if node.hosted {
				s.addSeat(node.id, seat+1, "model", "input_tokens", "output_tokens")
			}
			for _, field := range node.fields {
				s.add(column{responseField, node.id, seat + 1, field})
			}
		}
	}
	for _, plan := range plans {
		for _, node := range plan.Thresholds() {
			s.add(column{kind: "value", nodeID: node.ID})
		}
	}
	for _, name := range metadata {
		s.add(column{kind: metadataEntry, name: name})
	}
	if slices.ContainsFunc(plans, func(plan *aggregate.Plan) bool { return plan.Purpose == "audit" }) {
		s.add(column{kind: "audited_process_id"})
		s.add(column{kind: "audited_outcome"})
	}
	return s, nil
}

func reviewNodes(plans []*aggregate.Plan) (nodes []*reviewNode) {
	byID := map[string]*reviewNode{}
	for _, plan := range plans {
		for _, id := range plan.ReviewNodes() {
			if byID[id] == nil {
				byID[id] = &reviewNode{id: id}
				nodes = append(nodes, byID[id])
			}
			node, review := byID[id], plan.Node(id).Review
			node.seats, node.hosted, node.fields = max(node.seats, uint32(review.Count)), node.hosted || review.Hosted, append(node.fields, review.Rubric.Fields()...)
		}
	}
	return nodes
}

func (s *Sheet) addSeat(nodeID string, seat uint32, kinds ...string) {
	for _, kind := range kinds {
		s.add(column{kind: kind, nodeID: nodeID, seat: seat})
	}
}

// add gives the sheet a column that it lacks. A heading that is taken gets a number.
func (s *Sheet) add(c column) {
	if _, known := s.places[c]; known {
		return
	}
	heading := c.heading()
	for i := 2; s.taken[heading]; i++ {
		heading = fmt.Sprint(c.heading(), "_", i)
	}
	s.places[c], s.taken[heading], s.Columns = len(s.Columns), true, append(s.Columns, heading)
}

func (c column) heading() string {
	switch {
	case c.kind == metadataEntry:
		return "metadata_" + c.name
	case c.kind == responseField:
		return fmt.Sprintf("%s_%d_%s", c.nodeID, c.seat, c.name)
	case c.seat > 0:
		return fmt.Sprintf("%s_%d_%s", c.nodeID, c.seat, c.kind)
	case c.nodeID != "":
		return c.nodeID + "_" + c.kind
	}
	return c.kind
}

// Result returns the sheet's row for a process of one of its protocols. audited is the outcome of
// the process that it audits, if the reader may see that.
func (r Rows) Result(sheet *Sheet, p *aggregate.Process, sight access.Sight, audited ev.Outcome) []Cell {
	row, shown := make([]Cell, len(sheet.Columns)), sight.Summarize(p.Progress)
	copy(row, Process(shown)[:len(resultColumns)])
	set := func(c column, cell Cell) {
		if place, known := sheet.places[c]; known {
			row[place] = cell
		}
	}
	for name, value := range sight.Metadata(p) {
		set(column{kind: metadataEntry, name: name}, text(value))
	}
	set(column{kind: "audited_process_id"}, text(shown.Subject.AuditedProcessId))
	set(column{kind: "audited_outcome"}, text(events.Word(audited)))
	if !sight.ShowsResults() {
		return row
	}
	for _, node := range shown.Nodes {
		if node.Value != nil {
			set(column{kind: "value", nodeID: node.Id}, number(node.Value))
		}
		for _, held := range aggregate.Seats(shown, node) {
			if held == nil {
				continue
			}
			answer := sight.Answer(p, held)
			response := responseOf(answer)
			copy(row[sheet.places[column{kind: "reviewer", nodeID: node.Id, seat: held.Seat}]:],
				[]Cell{text(r.names[held.UserId]), vote(p.Plan, node.Id, answer, response), text(answer.GetRationaleMd())})
			if held.Hosted != nil {
				input, output := tokens(p, held)
				copy(row[sheet.places[column{kind: "model", nodeID: node.Id, seat: held.Seat}]:], []Cell{text(held.Hosted.Model), input, output})
			}
			for _, member := range response.Members {
				set(column{responseField, node.Id, held.Seat, member.Key}, cellOf(member.Value))
			}
		}
	}
	return row
}
