// Package catalog is the aggregate of what authors have published. It holds
// names and hashes; each document is an aggregate of its own.
package catalog

import (
	"time"

	"google.golang.org/protobuf/proto"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/events"
)

// State is the catalog after some number of commits.
type State struct {
	protocols *List[*Protocol]
	contracts *List[*Contract]
	skills    *List[*SkillVersion]
	slugs     map[slugKey]*Protocol
	// published finds a protocol by what it was first published as.
	published map[publicationKey]*Protocol
}

// New returns an empty catalog.
func New() *State {
	return &State{
		protocols: newList[*Protocol]("protocol", func(id string) proto.Message { return &ev.ProtocolYanked{ProtocolId: id} }),
		contracts: newList[*Contract]("contract", func(id string) proto.Message { return &ev.ContractYanked{ContractId: id} }),
		skills:    newList[*SkillVersion]("skill version", func(id string) proto.Message { return &ev.SkillYanked{SkillVersionId: id} }),
		slugs:     map[slugKey]*Protocol{},
		published: map[publicationKey]*Protocol{},
	}
}

// Protocols returns the published protocols.
func (c *State) Protocols() *List[*Protocol] { return c.protocols }

// Contracts returns the published contracts.
func (c *State) Contracts() *List[*Contract] { return c.contracts }

// Skills returns the published skill versions.
func (c *State) Skills() *List[*SkillVersion] { return c.skills }

// Apply updates the state with a commit.
func (c *State) Apply(commit *ev.Commit) error {
	for _, event := range commit.Events {
		if !c.apply(event, commit.Time.AsTime()) {
			return events.Misplaced(commit, event)
		}
	}
	return nil
}

func (c *State) apply(event *ev.Event, at time.Time) (fits bool) {
	switch events.OfCatalog(event) {
	case events.ProtocolPublished:
		published := event.GetProtocolPublished()
		entry := &Protocol{
			Listing: Listing{ID: published.ProtocolId, Publisher: published.PublisherUserId, CreatedAt: at},
			Hash:    published.ContentHash, Title: published.Title, Purpose: published.Purpose,
		}
		c.protocols.add(entry)
		c.giveSlug(entry, published.Slug)
		c.published[publicationKey{slugKey{entry.Publisher, entry.Slug}, entry.Hash}] = entry
		return true
	case events.SlugChanged:
		if entry := c.protocols.byID[event.GetSlugChanged().ProtocolId]; entry != nil {
			c.giveSlug(entry, event.GetSlugChanged().Slug)
			return true
		}
	case events.ContractPublished:
		published := event.GetContractPublished()
		c.contracts.add(&Contract{Listing{ID: published.ContractId, Publisher: published.PublisherUserId, CreatedAt: at}, published.ContentHash, published.Title})
		return true
	case events.SkillPublished:
		if published := event.GetSkillPublished(); published.Skill != nil {
			c.skills.add(&SkillVersion{Listing{ID: published.Skill.SkillVersionId, Publisher: published.PublisherUserId, CreatedAt: at}, published.Skill})
			return true
		}
	case events.ProtocolYanked:
		return c.protocols.applyYank(event.GetProtocolYanked().ProtocolId, at)
	case events.ContractYanked:
		return c.contracts.applyYank(event.GetContractYanked().ContractId, at)
	case events.SkillYanked:
		return c.skills.applyYank(event.GetSkillYanked().SkillVersionId, at)
	case events.DocumentStored: // a document is an aggregate of its own
	}
	return false
}
