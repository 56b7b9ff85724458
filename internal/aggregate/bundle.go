package aggregate

import (
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/structpb"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/protocol"
)

// supply records, on a new claim, what its bundle includes and hides. The bundle is always built
// from that record, so it does not change after the claim.
func (p *Process) supply(claimed *ev.SeatClaimed, node *protocol.Node) {
	review := node.Review
	claimed.Hidden, claimed.SuppliedStageEvidence = review.Hidden, review.StageEvidence
	claimed.IndependenceGroup = claimed.AssignmentId
	readable := review.PriorNodes
	if !review.Independent {
		claimed.IndependenceGroup = node.ID
		readable = append(slices.Clip(readable), node.ID)
	}
	for _, skill := range review.Skills {
		if findSkill(p.Started.Skills, skill.VersionID) != nil {
			claimed.SuppliedSkillVersionIds = append(claimed.SuppliedSkillVersionIds, skill.VersionID)
		}
	}
	for _, id := range readable {
		prior := p.Plan.Node(id)
		if p.Progress.Nodes[prior.Index].Status == NodeEvaluated && !review.Hides(protocol.HidePriorScores) {
			claimed.SuppliedResultNodeIds = append(claimed.SuppliedResultNodeIds, id)
		}
		for _, seat := range p.seats(prior) {
			if seat.GetStatus() == Answered {
				claimed.SuppliedReportIds = append(claimed.SuppliedReportIds, seat.Id)
			}
		}
	}
}

// CheckReadable refuses an assignment whose bundle its reviewer may no longer read. A bundle is
// readable while the assignment is held, and after it is completed.
func (p *Process) CheckReadable(assignment *v1.Assignment, now time.Time) error {
	switch {
	case assignment.Status == Answered:
		return nil
	case assignment.Status == Held && !now.Before(assignment.HoldUntil.AsTime()):
		return errLapsed(assignment)
	default:
		return checkHeld(p.Progress, assignment)
	}
}

// Bundle returns everything that the holder of an assignment may see of the process. Every door
// shows this and nothing else. The caller adds what this process's commits do not hold: the names
// for the ids shown, and the audited reports (see AddAudited).
func (p *Process) Bundle(assignmentID string) *v1.Bundle {
	claimed := p.records[assignmentID].claimed
	node := p.Plan.Node(claimed.NodeId)
	bundle := &v1.Bundle{
		ProcessId: p.Progress.Id, NodeId: node.ID, NodeTitle: node.Title,
		ProtocolTitle: p.Plan.Title, Purpose: p.Plan.Purpose,
		Subject: p.blindSubject(node.Review), Rubric: p.Plan.rubrics[node.Index], Materials: p.materials(node),
		Hidden: claimed.Hidden, Deadline: p.Progress.Nodes[node.Index].Deadline,
	}
	for _, id := range claimed.SuppliedReportIds {
		report := p.report(id, node.Review, p.Plan.ReducerFields())
		report.Citations = p.CitationsIn(p.Progress.Id, id, report.Citations)
		bundle.Reports = append(bundle.Reports, report)
	}
	for _, id := range claimed.SuppliedResultNodeIds {
		bundle.Results = append(bundle.Results, resultOf(p.Progress.Nodes[p.Plan.Node(id).Index]))
	}
	return bundle
}

// AddAudited adds to a bundle of this plan the reports and reducer results of
// the finished process that it audits, blinded as the bundle's node says.
func (plan *Plan) AddAudited(bundle *v1.Bundle, audited *Process) {
	review := plan.Node(bundle.NodeId).Review
	scores := slices.Concat(plan.ReducerFields(), audited.Plan.ReducerFields())
	for _, node := range audited.Progress.Nodes {
		if node.Status == NodeEvaluated && !review.Hides(protocol.HidePriorScores) {
			result := resultOf(node)
			result.Audited = true
			bundle.Results = append(bundle.Results, result)
		}
		for _, seat := range Seats(audited.Progress, node) {
			if seat.GetStatus() != Answered {
				continue
			}
			report := audited.report(seat.Id, review, scores)
			report.Audited, report.Citations = true, audited.CitationsIn(bundle.ProcessId, seat.Id, report.Citations)
			bundle.Reports = append(bundle.Reports, report)
		}
	}
}

// Wording returns the title and response schema of the given nodes, and of the nodes of this plan
// that a bundle's reports and results come from. audited says whether this is the plan of the
// process under audit.
func (plan *Plan) Wording(bundle *v1.Bundle, audited bool, nodeIDs ...string) (nodes []*v1.NodeWording) {
	for _, report := range bundle.GetReports() {
		if report.Audited == audited {
			nodeIDs = append(nodeIDs, report.NodeId)
		}
	}
	for _, result := range bundle.GetResults() {
		if result.Audited == audited {
			nodeIDs = append(nodeIDs, result.NodeId)
		}
	}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(nodeIDs))) {
		node := plan.Node(id)
		nodes = append(nodes, &v1.NodeWording{NodeId: id, Audited: audited, Title: node.Title, ResponseSchemaJson: plan.rubrics[node.Index].GetResponseSchemaJson()})
	}
	return nodes
}

// report renders a completed assignment for the reviewers of a node.
func (p *Process) report(assignmentID string, readers *protocol.Review, reducerFields []string) *v1.Report {
	kept := p.records[assignmentID]
	report := &v1.Report{
		NodeId: kept.claimed.NodeId, Seat: kept.claimed.Seat, Response: ValueOf(kept.answer.ResponseJson).GetStructValue(),
		RationaleMd: kept.answer.RationaleMd, Citations: kept.answer.Citations, Confidence: kept.answer.Confidence,
	}
	if readers.Hides(protocol.HidePriorScores) {
		withholdScores(report, reducerFields)
	}
	return report
}

func resultOf(reducer *v1.Node) *v1.ReducerResult {
	return &v1.ReducerResult{NodeId: reducer.Id, Outcome: reducer.Outcome, Aggregate: reducer.Aggregate}
}

func (p *Process) blindSubject(review *protocol.Review) *v1.BundleSubject {
	subject := p.Started.Subject
	shown := &v1.BundleSubject{Id: subject.Id, Kind: subject.Kind, Title: subject.Title, BodyMd: subject.BodyMd, Fields: subject.Fields}
	if !review.Hides(protocol.HideSubmitterIdentity) {
		shown.SubmitterUserId = subject.SubmitterUserId
	}
	if !review.Hides(protocol.HideSubmitterOrganization) {
		shown.OrganizationId = subject.OrganizationId
	}
	if !review.Hides(protocol.HideAttemptNotes) {
		shown.AttemptNotes = subject.AttemptNotes
	}
	if !review.Hides(protocol.HidePriorScores) {
		shown.PriorScores = ValueOf(subject.PriorScoresJson)
	}
	if review.StageEvidence {
		shown.StageEvidence = ValueOf(subject.StageEvidenceJson)
	}
	return shown
}

func withholdScores(report *v1.Report, reducerFields []string) {
	report.Confidence = nil
	removeScores(structpb.NewStructValue(report.Response), reducerFields)
}

// removeScores removes every number, and every field that a reducer reads, from a value at any
// depth. It reports whether the value itself must be removed, which is so for a number, and for a
// list or an object that the removal left empty.
func removeScores(value *structpb.Value, reducerFields []string) (remove bool) {
	switch kind := value.Kind.(type) {
	case *structpb.Value_NumberValue:
		return true
	case *structpb.Value_ListValue:
		list, before := kind.ListValue, len(kind.ListValue.Values)
		list.Values = slices.DeleteFunc(list.Values, func(item *structpb.Value) bool { return removeScores(item, reducerFields) })
		return before > 0 && len(list.Values) == 0
	case *structpb.Value_StructValue:
		fields := kind.StructValue.GetFields()
		before := len(fields)
		maps.DeleteFunc(fields, func(name string, member *structpb.Value) bool {
			return slices.Contains(reducerFields, name) || removeScores(member, reducerFields)
		})
		return before > 0 && len(fields) == 0
	}
	return false
}
