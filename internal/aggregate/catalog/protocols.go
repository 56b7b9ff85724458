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

	held []string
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

// Publish lists a valid document under one of the publisher's slugs, and returns the protocol's
// id. A repeat gives no events. If the slug already names another document, Publish refuses unless
// moveSlug is set.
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
	if c.protocols.byID[id] != nil { // the slug moves back to a document that once had it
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
