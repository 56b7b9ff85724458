package catalog

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/protocol"
	"github.com/assize/assize/internal/protocol/jsondoc"
)

// Protocol is a catalog entry.
type Protocol struct {
	Listing
	Slug, Hash, Title, Purpose string

	held []string // see SlugsHeld
}

// Show returns the entry as the API shows it.
func (p *Protocol) Show() *v1.Protocol {
	return &v1.Protocol{
		Id: p.ID, Slug: p.Slug, PublisherUserId: p.Publisher, ContentHash: p.Hash, Title: p.Title, Purpose: p.Purpose,
		CreatedAt: events.Stamp(p.CreatedAt), YankedAt: events.Stamp(p.YankedAt),
	}
}

// Validate compiles an author's text and returns its warnings. It refuses an
// invalid one with the headline and its errors.
func Validate(source, headline string) (*protocol.Protocol, []jsondoc.Problem, error) {
	document, problems := protocol.Validate([]byte(source))
	if document == nil {
		failures := refusal.Problems(slices.DeleteFunc(problems, func(problem jsondoc.Problem) bool { return problem.Severity != jsondoc.SeverityError }))
		return nil, nil, failures.Refuse(refusal.InvalidProtocol, headline)
	}
	return document, problems, nil
}

const maxSlugLength = 64

type slugKey struct{ publisher, slug string }

var slugPattern = regexp.MustCompile(`^[a-z0-9]+(-[a-z0-9]+)*$`)

func checkSlug(slug string) error {
	if len(slug) <= maxSlugLength && slugPattern.MatchString(slug) {
		return nil
	}
	return refusal.InvalidRequest.New("the slug %.80q must be words of a-z and 0-9 joined by hyphens, at most %d characters, such as two-of-three", slug, maxSlugLength)
}

// A Publication is a request to list a valid document under one of its publisher's slugs.
type Publication struct {
	Publisher, Slug string
	Document        *protocol.Protocol
	// MoveSlug takes the slug from another document that has it.
	MoveSlug bool
	// WantedID becomes the id of a new protocol, if it is well formed and free. Otherwise the id is derived.
	WantedID string
}

type publicationKey struct {
	slugKey
	hash string
}

// Publish lists a protocol, and returns its id. A repeat gives no events.
func (c *State) Publish(p Publication) (string, []*ev.Event, error) {
	publisher, slug, document := p.Publisher, p.Slug, p.Document
	if err := checkSlug(slug); err != nil {
		return "", nil, err
	}
	var decided []*ev.Event
	if holder := c.slugs[slugKey{publisher, slug}]; holder != nil {
		if holder.Hash == document.Hash {
			return holder.ID, nil, nil
		}
		if !p.MoveSlug {
			return "", nil, refusal.SlugTaken.New("your slug %q names %s, a different document, and a protocol never changes; choose another slug, or ask to move the slug", slug, holder.ID)
		}
		decided = events.Wrap(&ev.SlugChanged{ProtocolId: holder.ID, Slug: c.suffixed(publisher, slug)})
	}
	if earlier := c.published[publicationKey{slugKey{publisher, slug}, document.Hash}]; earlier != nil { // the slug moves back
		return earlier.ID, append(decided, events.Wrap(&ev.SlugChanged{ProtocolId: earlier.ID, Slug: slug})...), nil
	}
	id := p.WantedID
	// Even a derived id can be taken, by someone who chose it.
	for parts := []string{publisher, slug, document.Hash}; !events.ProtocolID.Fits(id) || c.protocols.byID[id] != nil; parts = append(parts, id) {
		id = events.ProtocolID.Derive(parts...)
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

func (c *State) giveSlug(entry *Protocol, slug string) {
	delete(c.slugs, slugKey{entry.Publisher, entry.Slug})
	entry.held = append(slices.Clip(entry.held), entry.Publisher+"/"+slug)
	entry.Slug, c.slugs[slugKey{entry.Publisher, slug}] = slug, entry
}

// SlugsHeld returns every slug that a protocol has held, each as PUBLISHER/SLUG.
// The caller may keep the list. It refuses an unknown id.
func (c *State) SlugsHeld(protocolID string) ([]string, error) {
	entry, err := c.protocols.Get(protocolID)
	if err != nil {
		return nil, err
	}
	return entry.held, nil
}
