package audit

import (
	"fmt"
	"maps"
	"slices"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/protocol"
	"github.com/assize/assize/internal/quote"
)

// WhatIf runs recorded answers under another plan.
type WhatIf struct {
	plan    *aggregate.Plan
	nodeMap map[string]string
}

// NewWhatIf prepares to run answers under another plan. nodeMap maps a review node of that plan to
// the recorded node whose answers it should use.
func NewWhatIf(plan *aggregate.Plan, nodeMap map[string]string) (*WhatIf, error) {
	for _, id := range slices.Sorted(maps.Keys(nodeMap)) {
		if !slices.Contains(plan.ReviewNodes(), id) {
			return nil, refusal.InvalidRequest.New("node_map names %.80q, and the other protocol's review nodes are %q", id, plan.ReviewNodes())
		}
	}
	return &WhatIf{plan, nodeMap}, nil
}

// Run returns the outcome that a process would have had, or lists the answers that are missing to compute it.
func (w *WhatIf) Run(recorded *aggregate.Process) (*v1.WhatIfResult, error) {
	progress := recorded.Progress
	result := &v1.WhatIfResult{
		ProcessId: progress.Id, SubjectId: progress.Subject.Id, SubjectTitle: progress.Subject.Title,
		Status: progress.Status, Recorded: progress.Outcome,
	}
	rehearsal, err := aggregate.RehearseUnder(w.plan, progress.RulesVersion) // the answers were given under those rules
	if err != nil {
		return nil, err
	}
	// Order puts dependencies first, so a node that can open is open by the time the loop reaches it.
	for _, node := range w.plan.Order {
		if slices.Contains(rehearsal.Open(), node) {
			if err := w.fill(rehearsal, node, recorded, result); err != nil {
				return nil, err
			}
		}
	}
	for _, event := range rehearsal.Events {
		if text := (Narrator{Process: rehearsal.Process}).consequence(event); text != "" {
			result.Reasons = append(result.Reasons, text)
		}
	}
	result.WouldBe = rehearsal.Process.Progress.Outcome
	return result, nil
}

// fill gives a node the earliest recorded answers. If one fails the node's schema, it is reported
// as missing and not replaced by a later answer, because nobody knows what its reviewer would have
// said.
func (w *WhatIf) fill(rehearsal *aggregate.Rehearsal, node *protocol.Node, recorded *aggregate.Process, result *v1.WhatIfResult) error {
	source, seats := w.source(node.ID, recorded.Plan), node.Review.Count
	if known := recorded.Plan.ReviewNodes(); !slices.Contains(known, source) {
		result.Missing = append(result.Missing, quote.Sprintf("%s needs the answers of %.80q, and the recorded review nodes are %q", node.ID, source, known))
		return nil
	}
	answers := answersTo(recorded, source)
	if len(answers) < seats {
		result.Missing = append(result.Missing, fmt.Sprintf("%s needs %s, and %s has %d", node.ID, quote.Count(seats, "answer"), source, len(answers)))
	} else if len(answers) > seats {
		result.Reasons = append(result.Reasons, fmt.Sprintf("%s takes the earliest %d of the %d answers to %s", node.ID, seats, len(answers), source))
		answers = answers[:seats]
	}
	for _, assignment := range answers {
		err := rehearsal.Complete(node.ID, recorded.Answer(assignment.Id).ResponseJson)
		if refused := refusal.As(err); refused != nil && len(refused.Problems) > 0 {
			result.Missing = append(result.Missing, fmt.Sprintf("%s cannot take the answer of %s seat %d: %.100s: %.200s",
				node.ID, source, assignment.Seat, refused.Problems[0].Path, refused.Problems[0].Message))
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (w *WhatIf) source(nodeID string, recorded *aggregate.Plan) string {
	if mapped, ok := w.nodeMap[nodeID]; ok {
		return mapped
	}
	if theirs := recorded.ReviewNodes(); len(theirs) == 1 && len(w.plan.ReviewNodes()) == 1 {
		return theirs[0]
	}
	return nodeID
}

// answersTo returns a node's completed assignments, earliest answer first.
func answersTo(p *aggregate.Process, nodeID string) (answered []*v1.Assignment) {
	for _, assignment := range p.Progress.Assignments {
		if assignment.NodeId == nodeID && assignment.Status == aggregate.Answered {
			answered = append(answered, assignment)
		}
	}
	slices.SortStableFunc(answered, func(a, b *v1.Assignment) int { return a.EndedAt.AsTime().Compare(b.EndedAt.AsTime()) })
	return answered
}
