package catalog

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
)

// maxSkillBytes is the longest SKILL.md.
const maxSkillBytes = 256 << 10

// SkillVersion is a catalog entry.
type SkillVersion struct {
	Listing
	*ev.Skill
}

// Show returns the entry as the API shows it.
func (s *SkillVersion) Show() *v1.SkillVersion {
	return &v1.SkillVersion{
		Id: s.ID, Name: s.Name, PublisherUserId: s.Publisher, Size: s.Size, Sha256: s.Sha256,
		CreatedAt: events.Stamp(s.CreatedAt), YankedAt: events.Stamp(s.YankedAt),
	}
}

// Skill returns a skill version as a process pins it, or nil.
func (c *State) Skill(id string) *ev.Skill {
	if entry := c.skills.byID[id]; entry != nil {
		return entry.Skill
	}
	return nil
}

// NewSkill checks a skill's name and text, and describes that version of it.
// An empty id is derived.
func NewSkill(publisher, id, name, text string) (*ev.Skill, error) {
	var problems refusal.Problems
	if id != "" && !events.SkillVersionID.Fits(id) {
		problems.Add("invalid", "/id", "must be %s and 10 to 32 of a-z and 0-9", events.SkillVersionID)
	}
	if checkSlug(name) != nil {
		problems.Add("invalid", "/name", "must be words of a-z and 0-9 joined by hyphens, at most %d characters, such as check-citations", maxSlugLength)
	}
	if strings.TrimSpace(text) == "" {
		problems.Add("required", "/skill_md", "is required")
	}
	if len(text) > maxSkillBytes {
		problems.Add("too_large", "/skill_md", "is %d bytes, and the limit is %d (256 KiB)", len(text), maxSkillBytes)
	}
	if err := problems.Refuse(refusal.InvalidRequest, "the skill was not published"); err != nil {
		return nil, err
	}
	hash := fmt.Sprintf("%x", sha256.Sum256([]byte(text)))
	return &ev.Skill{SkillVersionId: cmp.Or(id, events.SkillVersionID.Derive(publisher, name, hash)), Name: name, Size: uint64(len(text)), Sha256: hash}, nil
}

// PublishSkill lists one version of a skill. A repeat gives no events.
func (c *State) PublishSkill(publisher string, skill *ev.Skill) ([]*ev.Event, error) {
	switch holder := c.skills.byID[skill.GetSkillVersionId()]; {
	case holder == nil:
		return events.Wrap(&ev.SkillPublished{Skill: skill, PublisherUserId: publisher}), nil
	case holder.Publisher == publisher && proto.Equal(holder.Skill, skill):
		return nil, nil
	}
	return nil, refusal.AlreadyExists.New("%s has another text, name or publisher, and a skill version never changes; give a new id, or none", skill.SkillVersionId)
}
