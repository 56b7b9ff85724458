package access

import (
	"time"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/refusal"
)

// ErrNoMaterial is the refusal of a material that is hidden, and of one that
// does not exist. They are the same, so that neither tells of the other.
func ErrNoMaterial() error {
	return refusal.NotFound.New("no material that you may read has this uri; a reviewer reads those in the bundle of a live or completed claim")
}

// OwnMaterials lists the materials in the bundles of the caller's live and completed assignments.
func (c Caller) OwnMaterials(p *aggregate.Process, now time.Time) (own []*v1.Material) {
	for _, assignment := range p.Progress.Assignments {
		if c.Reviews() && c.holds(assignment) && aggregate.CheckReadable(assignment, now) == nil {
			own = append(own, p.MaterialsOf(assignment.NodeId)...)
		}
	}
	return own
}

// Materials lists every material of a process, unless the process is closed to the reader.
func (s Sight) Materials(p *aggregate.Process) ([]*v1.Material, error) {
	if s.Level == Outline {
		return nil, s.CheckOpen(p.Progress.Id)
	}
	return p.AllMaterials(), nil
}
