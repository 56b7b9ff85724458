package catalog

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
)

// MaxSkillBytes is the longest SKILL.md.
const MaxSkillBytes = 256 << 10

// SkillVersion is a catalog entry. YankedAt is zero until it is yanked.
type SkillVersion struct {
	*ev.Skill
	Publisher           string
	CreatedAt, YankedAt time.Time
}

// SkillVersion returns an entry, yanked or not, or refuses the id.
func (c *State) SkillVersion(id string) (*SkillVersion, error) {
	if entry := c.skills[id]; entry != nil {
		return entry, nil
	}
	return nil, refusal.Unknown("skill version", id)
}

// Skill returns a skill version as a process pins it, or nil.
func (c *State) Skill(id string) *ev.Skill {
	if entry := c.skills[id]; entry != nil {
		return entry.Skill
	}
	return nil
}

// PublishSkill lists one version of a skill under an id, which is derived if it
// is empty. A repeat gives no events.
func (c *State) PublishSkill(publisher, id, name, text string) (*ev.Skill, []*ev.Event, error) {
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
	if len(text) > MaxSkillBytes {
		problems.Add("too_large", "/skill_md", "is %d bytes, and the limit is %d (256 KiB)", len(text), MaxSkillBytes)
	}
	if err := problems.Refuse(refusal.InvalidRequest, "the skill was not published"); err != nil {
		return nil, nil, err
	}
	skill := &ev.Skill{SkillVersionId: id, Name: name, Size: uint64(len(text)), Sha256: fmt.Sprintf("%x", sha256.Sum256([]byte(text)))}
	if id == "" {
		skill.SkillVersionId = events.SkillVersionID.Derive(publisher, name, skill.Sha256)
	}
	switch holder := c.skills[skill.SkillVersionId]; {
	case holder == nil:
		return skill, events.Wrap(&ev.SkillPublished{Skill: skill, PublisherUserId: publisher}), nil
	case holder.Publisher == publisher && holder.Name == name && holder.Sha256 == skill.Sha256:
		return skill, nil, nil
	}
	return nil, nil, refusal.AlreadyExists.New("%s has another text, name or publisher, and a skill version never changes; give a new id, or none", skill.SkillVersionId)
}

// YankSkill withdraws a skill version from the listings. A repeat gives no events.
func (c *State) YankSkill(id, userID string, isAdmin bool) ([]*ev.Event, error) {
	entry, err := c.SkillVersion(id)
	if err == nil {
		err = checkYanker(id, entry.Publisher, userID, isAdmin)
	}
	if err != nil || !entry.YankedAt.IsZero() {
		return nil, err
	}
	return events.Wrap(&ev.SkillYanked{SkillVersionId: id}), nil
}
