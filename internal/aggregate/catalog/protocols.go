package catalog

import (
	"regexp"
	"strconv"
	"strings"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/protocol"
)

const maxSlugLength = 64

var slugPattern = regexp.MustCompile(`^[a-z0-9]+(-[a-z0-9]+)*$`)

func checkSlug(slug string) error {
	if len(slug) <= maxSlugLength && slugPattern.MatchString(slug) {
		return nil
	}
	return refusal.InvalidRequest.New("the slug %.80q must be words of a-z and 0-9 joined by hyphens, at most %d characters, such as two-of-three", slug, maxSlugLength)
}

// Publish gives a valid document a publisher's slug, and returns the protocol's
// id. A repeat gives no events. If the slug names another document, that one
// loses it only with moveSlug.
func (c *State) Publish(publisher, slug string, document *protocol.Protocol, moveSlug bool) (string, []*ev.Event, error) {
	if err := checkSlug(slug); err != nil {
		return "", nil, err
	}
	var decided []*ev.Event
	if holder := c.slugs[slugKey{publisher, slug}]; holder != nil {
		if holder.Hash == document.Hash {
			return holder.ID, nil, nil
		}
		if !moveSlug {
			return "", nil, refusal.SlugTaken.New("your slug %q names %s, a different document, and a protocol never changes; choose another slug, or ask to move the slug", slug, holder.ID)
		}
		decided = events.Wrap(&ev.SlugChanged{ProtocolId: holder.ID, Slug: c.suffixed(publisher, slug)})
	}
	id := events.ProtocolID.Derive(publisher, slug, document.Hash)
	if c.protocols[id] != nil { // the slug moves back to a document that once had it
		return id, append(decided, events.Wrap(&ev.SlugChanged{ProtocolId: id, Slug: slug})...), nil
	}
	return id, append(decided, events.Wrap(&ev.ProtocolPublished{
		ProtocolId: id, PublisherUserId: publisher, Slug: slug,
		ContentHash: document.Hash, Title: document.Title, Purpose: document.Purpose,
	})...), nil
}

// suffixed returns the first of slug-v1, slug-v2, ... that the publisher has free.
func (c *State) suffixed(publisher, slug string) string {
	for n := 1; ; n++ {
		suffix := "-v" + strconv.Itoa(n)
		candidate := strings.TrimSuffix(slug[:min(len(slug), maxSlugLength-len(suffix))], "-") + suffix
		if candidate != slug && c.slugs[slugKey{publisher, candidate}] == nil {
			return candidate
		}
	}
}

// Yank withdraws a protocol from the listings. A repeat gives no events.
func (c *State) Yank(id, userID string, isAdmin bool) ([]*ev.Event, error) {
	entry, err := c.Protocol(id)
	if err == nil {
		err = checkYanker(id, entry.Publisher, userID, isAdmin)
	}
	if err != nil || !entry.YankedAt.IsZero() {
		return nil, err
	}
	return events.Wrap(&ev.ProtocolYanked{ProtocolId: id}), nil
}

func checkYanker(id, publisher, userID string, isAdmin bool) error {
	if publisher != userID && !isAdmin {
		return refusal.WrongRole.New("only the publisher of %s, or an admin, may yank it", id)
	}
	return nil
}
