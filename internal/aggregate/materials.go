package aggregate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/protocol"
)

const materialPrefix = materialScheme + "://materials/"

// MaterialURI returns the URI of a process's material.
func MaterialURI(processID, materialID string) string {
	return materialPrefix + processID + "/" + materialID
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
// same materials have in another process of the subject. Reviewers may read only those of their own.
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
		uris[materialURI(from, "artifact", artifact.Key)] = materialURI(to, "artifact", artifact.Key)
	}
	for _, skill := range p.Started.Skills {
		uris[materialURI(from, "skill", skill.SkillVersionId)] = materialURI(to, "skill", skill.SkillVersionId)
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

// Upload describes the file that the store holds under a hash.
type Upload struct {
	Size   uint64
	Erased bool
}

// MatchUploads compares the artifacts at path that have no url with the uploaded
// files, by hash. It fills in a size of 0, and returns what is wrong.
func MatchUploads(path string, artifacts []*ev.Artifact, uploads map[string]Upload) refusal.Problems {
	var problems refusal.Problems
	for i, artifact := range artifacts {
		at := fmt.Sprintf("%s/%d", path, i)
		switch upload, found := uploads[artifact.Sha256]; {
		case artifact.Url != "":
		case !found:
			problems.Add("not_uploaded", at+"/sha256", "no uploaded file has the hash of %.80q; upload it first, or give its url", artifact.Key)
		case upload.Erased:
			problems.Add("erased", at+"/sha256", "names a file that an admin erased; leave it out")
		case artifact.Size == 0:
			artifact.Size = upload.Size
		case artifact.Size != upload.Size:
			problems.Add("wrong_size", at+"/size", "is %d, and the file uploaded for %.80q has %d bytes", artifact.Size, artifact.Key, upload.Size)
		}
	}
	return problems
}

// FillSizes gives each uploaded artifact that has no size the size of a recorded artifact with the
// same hash. This makes a repeated request equal to the recorded one, even after the file is
// erased and the store no longer knows its size.
func FillSizes(artifacts, recorded []*ev.Artifact) {
	for _, artifact := range artifacts[:min(len(artifacts), MaxArtifacts)] { // more are refused
		for _, earlier := range recorded {
			if artifact.Size == 0 && artifact.Url == "" && earlier.Url == "" && artifact.Sha256 == earlier.Sha256 {
				artifact.Size = earlier.Size
			}
		}
	}
}

// runsScript reports whether a browser could run a script by following the URL.
func runsScript(address string) bool {
	return slices.Contains([]string{"javascript", "data", "vbscript"}, protocol.URIScheme(address))
}
