package aggregate

import (
	"cmp"
	"strings"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/protocol"
)

const (
	materialScheme = "assize"
	materialPrefix = materialScheme + "://materials/"
)

// MaterialURI returns the URI of a process's material.
func MaterialURI(processID, materialID string) string {
	return materialPrefix + processID + "/" + materialID
}

// derivedURI returns the URI that an artifact or a skill has in a process.
func derivedURI(processID, kind, key string) string {
	return MaterialURI(processID, events.MaterialID.Derive(processID, kind, key))
}

// ParseMaterialURI undoes MaterialURI.
func ParseMaterialURI(uri string) (processID, materialID string, err error) {
	rest, ok := strings.CutPrefix(uri, materialPrefix)
	processID, materialID, _ = strings.Cut(rest, "/")
	if !ok || !events.ProcessID.Fits(processID) || !events.MaterialID.Fits(materialID) {
		return "", "", refusal.InvalidRequest.New("%.120q is not a material's uri, which is like %s; copy it from the bundle", uri, MaterialURI("rpr_...", "mat_..."))
	}
	return processID, materialID, nil
}

// CitationsIn returns the citations of one of this process's assignments, with the URIs that the
// same materials have in another process of the subject. A reviewer can open only the URIs of the
// process that they review.
func (p *Process) CitationsIn(processID, assignmentID string, citations []*ev.Citation) []*ev.Citation {
	from := cmp.Or(p.records[assignmentID].origin.GetProcessId(), p.Progress.Id)
	if from == processID || len(citations) == 0 {
		return citations
	}
	return moveCitations(citations, p.materialURIs(from, processID))
}

// materialURIs maps the URIs of the subject's materials in one of its processes to those in another.
func (p *Process) materialURIs(from, to string) map[string]string {
	uris := map[string]string{}
	for _, artifact := range p.Started.Subject.Artifacts {
		uris[derivedURI(from, "artifact", artifact.Key)] = derivedURI(to, "artifact", artifact.Key)
	}
	for _, skill := range p.Started.Skills {
		uris[derivedURI(from, "skill", skill.SkillVersionId)] = derivedURI(to, "skill", skill.SkillVersionId)
	}
	return uris
}

func moveCitations(citations []*ev.Citation, uris map[string]string) []*ev.Citation {
	moved := make([]*ev.Citation, len(citations))
	for i, citation := range citations {
		moved[i] = &ev.Citation{Uri: cmp.Or(uris[citation.GetUri()], citation.GetUri()), Locator: citation.GetLocator(), Quote: citation.GetQuote()}
	}
	return moved
}

// MaterialsOf lists the materials in the bundles of a review node.
func (p *Process) MaterialsOf(nodeID string) []*v1.Material { return p.materials(p.Plan.Node(nodeID)) }

// AllMaterials lists the materials of every node.
func (p *Process) AllMaterials() []*v1.Material {
	var list []*v1.Material
	for _, artifact := range p.Started.Subject.Artifacts {
		list = append(list, p.artifactMaterial(artifact))
	}
	for _, skill := range p.Started.Skills {
		list = append(list, p.skillMaterial(skill))
	}
	return list
}

// materials lists the files of a node's bundles. A file has the same URI for
// every reviewer of the process, so that a citation in a report can be followed.
func (p *Process) materials(node *protocol.Node) []*v1.Material {
	var list []*v1.Material
	for _, artifact := range p.Started.Subject.Artifacts {
		if shows(node.Review, artifact) {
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

// shows reports whether a node's reviewers are given an artifact.
func shows(review *protocol.Review, artifact *ev.Artifact) bool {
	return !artifact.StageEvidence || review.StageEvidence
}

func (p *Process) artifactMaterial(artifact *ev.Artifact) *v1.Material {
	material := &v1.Material{
		Key: artifact.Key, Kind: "artifact", MediaType: artifact.MediaType, Size: artifact.Size, Sha256: artifact.Sha256,
		Uri: derivedURI(p.Progress.Id, "artifact", artifact.Key), Url: artifact.Url,
	}
	if artifact.StageEvidence {
		material.Kind = "stage_evidence"
	}
	return material
}

func (p *Process) skillMaterial(skill *ev.Skill) *v1.Material {
	return &v1.Material{
		Key: skill.Name + "/SKILL.md", Kind: "skill", MediaType: "text/markdown", Size: skill.Size, Sha256: skill.Sha256,
		Uri: derivedURI(p.Progress.Id, "skill", skill.SkillVersionId),
	}
}
