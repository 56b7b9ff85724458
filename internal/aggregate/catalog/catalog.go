// Package catalog is the aggregate of what authors have published. It holds
// names and hashes; each document is an aggregate of its own.
package catalog

import (
	"time"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
)

// State is the catalog after some number of commits.
type State struct {
	// Protocols and Skills are in the order published.
	Protocols []*Protocol
	Contracts []*Contract
	Skills    []*SkillVersion

	protocols map[string]*Protocol
	contracts map[string]*Contract
	slugs     map[slugKey]*Protocol
	skills    map[string]*SkillVersion
}

type slugKey struct{ publisher, slug string }

// Protocol is a catalog entry. YankedAt is zero until it is yanked.
type Protocol struct {
	ID, Publisher, Slug, Hash, Title, Purpose string
	CreatedAt, YankedAt                       time.Time
}

// New returns an empty catalog.
func New() *State {
	return &State{contracts: map[string]*Contract{}, protocols: map[string]*Protocol{}, slugs: map[slugKey]*Protocol{}, skills: map[string]*SkillVersion{}}
}

// Protocol returns an entry, yanked or not, or refuses the id.
func (c *State) Protocol(id string) (*Protocol, error) {
	if entry := c.protocols[id]; entry != nil {
		return entry, nil
	}
	return nil, refusal.Unknown("protocol", id)
}

// Apply folds a commit into the state.
func (c *State) Apply(commit *ev.Commit) error {
	for _, event := range commit.Events {
		if !c.apply(event, commit.Time.AsTime()) {
			return events.Misplaced(commit, event)
		}
	}
	return nil
}

func (c *State) apply(event *ev.Event, at time.Time) (fits bool) {
	switch kind := event.Kind.(type) {
	case *ev.Event_ProtocolPublished:
		published := kind.ProtocolPublished
		entry := &Protocol{
			ID: published.ProtocolId, Publisher: published.PublisherUserId, Slug: published.Slug,
			Hash: published.ContentHash, Title: published.Title, Purpose: published.Purpose, CreatedAt: at,
		}
		c.Protocols = append(c.Protocols, entry)
		c.protocols[entry.ID], c.slugs[slugKey{entry.Publisher, entry.Slug}] = entry, entry
		return true
	case *ev.Event_ContractPublished:
		published := kind.ContractPublished
		entry := &Contract{ID: published.ContractId, Publisher: published.PublisherUserId, Hash: published.ContentHash, Title: published.Title, CreatedAt: at}
		c.Contracts, c.contracts[entry.ID] = append(c.Contracts, entry), entry
		return true
	case *ev.Event_ContractYanked:
		if entry := c.contracts[kind.ContractYanked.ContractId]; entry != nil {
			entry.YankedAt = at
			return true
		}
	case *ev.Event_SlugChanged:
		if entry := c.protocols[kind.SlugChanged.ProtocolId]; entry != nil {
			delete(c.slugs, slugKey{entry.Publisher, entry.Slug})
			entry.Slug = kind.SlugChanged.Slug
			c.slugs[slugKey{entry.Publisher, entry.Slug}] = entry
			return true
		}
	case *ev.Event_SkillPublished:
		if skill := kind.SkillPublished.Skill; skill != nil {
			entry := &SkillVersion{Skill: skill, Publisher: kind.SkillPublished.PublisherUserId, CreatedAt: at}
			c.Skills, c.skills[skill.SkillVersionId] = append(c.Skills, entry), entry
			return true
		}
	case *ev.Event_SkillYanked:
		if entry := c.skills[kind.SkillYanked.SkillVersionId]; entry != nil {
			entry.YankedAt = at
			return true
		}
	case *ev.Event_ProtocolYanked:
		if entry := c.protocols[kind.ProtocolYanked.ProtocolId]; entry != nil {
			entry.YankedAt = at
			return true
		}
	}
	return false
}
