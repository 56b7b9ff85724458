package aggregate

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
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

// ErrNoMaterial is the one refusal of a material that is hidden and of one that does not exist.
func ErrNoMaterial() error {
	return refusal.NotFound.New("no material that you may read has this uri; a reviewer reads those in the bundle of a live or completed claim")
}

// Material returns the material at a URI to the holder of a live or completed
// assignment that lists it, or to an auditor to whom the process is open.
func (r Reader) Material(p *Process, uri string, now time.Time) (*v1.Material, error) {
	var readable []*v1.Material
	for _, assignment := range p.Progress.Assignments {
		if r.Roles.Grants(directory.Reviewer) && r.owns(assignment) && CheckReadable(assignment, now) == nil {
			readable = append(readable, p.materials(p.Plan.Node(assignment.NodeId))...)
		}
	}
	all, _ := r.Materials(p) // none, to anyone who may not list them
	for _, material := range append(readable, all...) {
		if material.Uri == uri {
			return material, nil
		}
	}
	return nil, ErrNoMaterial()
}

// Materials lists every material of a process, to an auditor to whom it is open.
func (r Reader) Materials(p *Process) ([]*v1.Material, error) {
	if !r.Roles.Grants(directory.Auditor) {
		return nil, refusal.WrongRole.New("listing a process's materials needs the auditor role; a reviewer finds theirs in the bundle")
	}
	if err := r.CheckOpen(p.Progress); err != nil {
		return nil, err
	}
	return p.AllMaterials(), nil
}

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

// MatchUploads compares the artifacts at path that have no url with the sizes of
// the uploaded files, by hash. It fills in a size of 0, and returns what is wrong.
func MatchUploads(path string, artifacts []*ev.Artifact, uploaded map[string]uint64) refusal.Problems {
	var problems refusal.Problems
	for i, artifact := range artifacts {
		at := fmt.Sprintf("%s/%d", path, i)
		switch size, found := uploaded[artifact.Sha256]; {
		case artifact.Url != "":
		case !found:
			problems.Add("not_uploaded", at+"/sha256", "no uploaded file has the hash of %.80q; upload it first, or give its url", artifact.Key)
		case artifact.Size == 0:
			artifact.Size = size
		case artifact.Size != size:
			problems.Add("wrong_size", at+"/size", "is %d, and the file uploaded for %.80q has %d bytes", artifact.Size, artifact.Key, size)
		}
	}
	return problems
}

// runsScript reports whether following a URL could run what it holds.
func runsScript(address string) bool {
	parsed, err := url.Parse(address)
	return err == nil && slices.Contains([]string{"javascript", "data", "vbscript"}, parsed.Scheme)
}
