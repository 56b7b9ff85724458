package aggregate

import (
	"slices"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/protocol"
)

// Plan is a published protocol, ready to run. It is immutable, and shared by
// all of that protocol's processes.
type Plan struct {
	ID string
	*protocol.Protocol
	rubrics    []*v1.Rubric // by node index; nil for a reducer
	fieldsRead map[string][]string
}

// NewPlan prepares a protocol to run under its id.
func NewPlan(id string, document *protocol.Protocol) *Plan {
	plan := &Plan{ID: id, Protocol: document, rubrics: make([]*v1.Rubric, len(document.Nodes)), fieldsRead: map[string][]string{}}
	for i, node := range document.Nodes {
		if node.Review != nil {
			plan.rubrics[i] = rubricOf(node.Review)
			continue
		}
		input, field := node.Reduce.Inputs[0], node.Reduce.Field
		if node.Reduce.Op != protocol.Coalesce && !slices.Contains(plan.fieldsRead[input], field) {
			plan.fieldsRead[input] = slices.Clip(append(plan.fieldsRead[input], field))
		}
	}
	return plan
}

func rubricOf(review *protocol.Review) *v1.Rubric {
	schema := string(review.Rubric.ResponseSchema)
	rubric := &v1.Rubric{
		InstructionsMd: review.Rubric.InstructionsMD, ResponseSchema: ValueOf(schema).GetStructValue(), ResponseSchemaJson: schema,
		RationaleRequired: review.Rubric.RationaleRequired, ConfidenceRequired: review.Rubric.ConfidenceRequired,
		MinCitations: uint32(review.Rubric.MinCitations), AssistanceRequired: review.Assistance.Required,
	}
	for _, allowed := range review.Assistance.Allowed {
		rubric.AllowedAssistance = append(rubric.AllowedAssistance, &v1.Assistance{Provider: allowed.Provider, Model: allowed.Model})
	}
	return rubric
}

// reviewNode returns the review node with the id, or nil.
func (plan *Plan) reviewNode(id string) *protocol.Node {
	if node := plan.Node(id); node != nil && node.Review != nil {
		return node
	}
	return nil
}

// ReviewNodes returns the ids of the nodes that collect answers.
func (plan *Plan) ReviewNodes() (ids []string) {
	for _, node := range plan.Nodes {
		if node.Review != nil {
			ids = append(ids, node.ID)
		}
	}
	return ids
}

// Thresholds returns the nodes that give a subject a value.
func (plan *Plan) Thresholds() (nodes []*protocol.Node) {
	for _, node := range plan.Nodes {
		if node.Reduce != nil && node.Reduce.Op == protocol.Threshold {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// FieldsRead returns the response fields that reducers read from a review node, each once. The
// caller must not change the list.
func (plan *Plan) FieldsRead(nodeID string) []string { return plan.fieldsRead[nodeID] }
