package catalog

import (
	"time"

	"google.golang.org/protobuf/proto"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
)

// Listing is what every catalog entry has. YankedAt is zero until it is yanked.
type Listing struct {
	ID, Publisher       string
	CreatedAt, YankedAt time.Time
}

// Yanked reports whether the entry has been taken out of the listings.
func (l *Listing) Yanked() bool { return !l.YankedAt.IsZero() }

// Listed returns the listing, so that generic code can reach it.
func (l *Listing) Listed() *Listing { return l }

// An Entry is a protocol, a contract or a skill version. Shown is its form in the API.
type Entry[Shown any] interface {
	Listed() *Listing
	Show() *Shown
}

// A List holds the entries of one kind.
type List[E interface{ Listed() *Listing }] struct {
	// All is in the order published.
	All []E

	noun      string
	byID      map[string]E
	yankEvent func(id string) proto.Message
}

func newList[E interface{ Listed() *Listing }](noun string, yankEvent func(id string) proto.Message) *List[E] {
	return &List[E]{noun: noun, byID: map[string]E{}, yankEvent: yankEvent}
}

// Get returns an entry, yanked or not, or refuses the id.
func (l *List[E]) Get(id string) (E, error) {
	entry, listed := l.byID[id]
	if !listed {
		return entry, refusal.Unknown(l.noun, id)
	}
	return entry, nil
}

// Yank takes an entry out of the listings. A repeat gives no events.
func (l *List[E]) Yank(id string) ([]*ev.Event, error) {
	entry, err := l.Get(id)
	if err != nil || entry.Listed().Yanked() {
		return nil, err
	}
	return events.Wrap(l.yankEvent(id)), nil
}

func (l *List[E]) add(entry E) {
	l.All, l.byID[entry.Listed().ID] = append(l.All, entry), entry
}

func (l *List[E]) applyYank(id string, at time.Time) (fits bool) {
	entry, listed := l.byID[id]
	if listed {
		entry.Listed().YankedAt = at
	}
	return listed
}
