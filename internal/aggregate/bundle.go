package aggregate

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/structpb"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/protocol"
)

const materialScheme = "assize"

// supply records on a new claim what its bundle holds and hides. The bundle is
// built from that record, so it stays as it stood at the claim.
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

// CheckReadable refuses an assignment whose bundle its reviewer may no longer
// read: any but one that is completed, or held at now.
func CheckReadable(assignment *v1.Assignment, now time.Time) error {
	switch {
	case assignment.Status == Answered:
		return nil
	case assignment.Status == Held && !now.Before(assignment.HoldUntil.AsTime()):
		return errLapsed(assignment)
	default:
		return checkHeld(assignment)
	}
}

// Bundle returns all that the holder of an assignment may see of the process.
// Every surface shows this and nothing else. Names are not in the log, so the
// caller adds those of whichever ids the bundle shows.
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
		kept := p.records[id]
		report := &v1.Report{
			NodeId: kept.claimed.NodeId, Seat: kept.claimed.Seat, Response: valueOf(kept.answer.ResponseJson).GetStructValue(),
			RationaleMd: kept.answer.RationaleMd, Citations: kept.answer.Citations, Confidence: kept.answer.Confidence,
		}
		if node.Review.Hides(protocol.HidePriorScores) {
			withholdScores(report, p.Plan.ReducerFields())
		}
		bundle.Reports = append(bundle.Reports, report)
	}
	for _, id := range claimed.SuppliedResultNodeIds {
		result := p.Progress.Nodes[p.Plan.Node(id).Index]
		bundle.Results = append(bundle.Results, &v1.ReducerResult{NodeId: id, Outcome: result.Outcome, Aggregate: result.Aggregate})
	}
	return bundle
}

func (p *Process) blindSubject(review *protocol.Review) *v1.BundleSubject {
	subject := p.Started.Subject
	shown := &v1.BundleSubject{Id: subject.Id, Kind: subject.Kind, Title: subject.Title, BodyMd: subject.BodyMd}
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
		shown.PriorScores = valueOf(subject.PriorScoresJson)
	}
	if review.StageEvidence {
		shown.StageEvidence = valueOf(subject.StageEvidenceJson)
	}
	return shown
}

func withholdScores(report *v1.Report, reducerFields []string) {
	report.Confidence = nil
	fields := report.Response.GetFields()
	for name, value := range fields {
		if _, number := value.Kind.(*structpb.Value_NumberValue); number || slices.Contains(reducerFields, name) {
			delete(fields, name)
		}
	}
}

// materials lists the files of a node's bundles. A file has the same URI for
// every reviewer of the process, so that a citation in a report can be followed.
func (p *Process) materials(node *protocol.Node) []*v1.Material {
	var list []*v1.Material
	for _, artifact := range p.Started.Subject.Artifacts {
		if !artifact.StageEvidence || node.Review.StageEvidence {
			list = append(list, p.artifactMaterial(artifact))
		}
	}
	for _, wanted := range node.Review.Skills {
		if skill := findSkill(p.Started.Skills, wanted.VersionID); skill != nil {
			material := p.skillMaterial(skill)
			material.Required = wanted.Required
			list = append(list, material)
		}
	}
	return list
}

func (p *Process) artifactMaterial(artifact *ev.Artifact) *v1.Material {
	material := &v1.Material{
		Key: artifact.Key, Kind: "artifact", MediaType: artifact.MediaType, Size: artifact.Size, Sha256: artifact.Sha256,
		Uri: p.materialURI("artifact", artifact.Key), Url: artifact.Url,
	}
	if artifact.StageEvidence {
		material.Kind = "stage_evidence"
	}
	return material
}

func (p *Process) skillMaterial(skill *ev.Skill) *v1.Material {
	return &v1.Material{
		Key: skill.Name + "/SKILL.md", Kind: "skill", MediaType: "text/markdown", Size: skill.Size, Sha256: skill.Sha256,
		Uri: p.materialURI("skill", skill.SkillVersionId),
	}
}

func (p *Process) materialURI(kind, key string) string {
	return MaterialURI(p.Progress.Id, events.MaterialID.Derive(p.Progress.Id, kind, key))
}

func rubricOf(review *protocol.Review) *v1.Rubric {
	schema := string(review.Rubric.ResponseSchema)
	rubric := &v1.Rubric{
		InstructionsMd: review.Rubric.InstructionsMD, ResponseSchema: valueOf(schema).GetStructValue(), ResponseSchemaJson: schema,
		RationaleRequired: review.Rubric.RationaleRequired, ConfidenceRequired: review.Rubric.ConfidenceRequired,
		MinCitations: uint32(review.Rubric.MinCitations), AssistanceRequired: review.Assistance.Required,
	}
	for _, allowed := range review.Assistance.Allowed {
		rubric.AllowedAssistance = append(rubric.AllowedAssistance, &v1.Assistance{Provider: allowed.Provider, Model: allowed.Model})
	}
	return rubric
}
