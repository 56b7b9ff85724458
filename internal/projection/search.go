package projection

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
)

// Scope narrows a search of the board to the fields that are set.
type Scope struct {
	CampaignID, ProtocolID, Purpose string
}

func (s Scope) covers(pool aggregate.Pool, plan *aggregate.Plan) bool {
	return (s.CampaignID == "" || s.CampaignID == pool.CampaignID) &&
		(s.ProtocolID == "" || s.ProtocolID == plan.ID) && (s.Purpose == "" || s.Purpose == plan.Purpose)
}

// Search asks for the seats that one user can claim.
type Search struct {
	Scope
	UserID    string
	Directory *directory.State
	Now       time.Time
}

// Offers is the answer to a Search, most urgent first.
type Offers struct {
	Fresh []Opening
	// Declined holds the nodes that the user has declined before, which are offered after all the
	// fresh ones. Declined and HeldUntil are complete only if Fresh is shorter than the limit.
	Declined []Opening
	// HeldUntil is when the first hold ends on a node that the user could
	// otherwise claim, or zero.
	HeldUntil time.Time
}

// shortlist keeps the most urgent openings, up to a limit.
type shortlist struct {
	limit    int
	openings []*Opening
}

func (s *shortlist) wants(opening *Opening) bool {
	return len(s.openings) < s.limit || byUrgency(opening, s.openings[s.limit-1]) < 0
}

func (s *shortlist) add(opening *Opening) {
	if s.wants(opening) {
		at, _ := slices.BinarySearchFunc(s.openings, opening, byUrgency)
		s.openings = slices.Insert(s.openings[:min(len(s.openings), s.limit-1)], at, opening)
	}
}

func (s *shortlist) copies() []Opening {
	list := make([]Opening, len(s.openings))
	for i, opening := range s.openings {
		list[i] = *opening
	}
	return list
}

// Pick returns up to limit fresh offers and up to limit declined ones. limit must be at least 1.
func (b *Board) Pick(search Search, limit int) Offers {
	b.mu.RLock()
	defer b.mu.RUnlock()
	_, offers := b.search(search, limit, func(*Opening) bool { return true })
	return offers
}

// Reserve reserves the most urgent fresh seat that no other caller has reserved, so that
// concurrent callers claim different seats. That seat, if there is one, is the only fresh offer.
// Call release once the board shows the claim.
func (b *Board) Reserve(search Search) (offers Offers, release func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	found, offers := b.search(search, 1, func(opening *Opening) bool { return opening.Free > opening.reserved })
	if len(found) == 0 {
		return offers, func() {}
	}
	found[0].reserved++
	return offers, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		found[0].reserved--
	}
}

func (b *Board) search(search Search, limit int, available func(*Opening) bool) ([]*Opening, Offers) {
	fresh, declined := shortlist{limit: limit}, shortlist{limit: limit}
	var heldUntil time.Time
	user, fullUntil := b.users[search.UserID], int64(math.MaxInt64)
	for pool, q := range b.queues {
		if !search.covers(pool, q.plan) || !pool.Admits(search.UserID, pool.Facts(search.Directory, search.UserID)) {
			continue
		}
		for i := range q.entries {
			e := &q.entries[i]
			if user != 0 && slices.Contains(e.barred[:], user) {
				continue
			}
			if e.fullUntil != 0 {
				fullUntil = min(fullUntil, e.fullUntil)
				continue
			}
			opening := e.Opening
			if !fresh.wants(opening) {
				break
			}
			switch {
			case slices.Contains(opening.Excluded, search.UserID) || slices.Contains(opening.Holders, search.UserID):
			case !opening.Deadline.After(search.Now):
			case opening.Free == 0:
				heldUntil = events.Earliest(heldUntil, opening.HeldUntil)
			case slices.Contains(opening.Decliners, search.UserID):
				declined.add(opening)
			case available(opening):
				fresh.add(opening)
			default: // about to be held
				heldUntil = events.Earliest(heldUntil, search.Now.Add(q.plan.Hold))
			}
		}
	}
	if fullUntil != math.MaxInt64 {
		heldUntil = events.Earliest(heldUntil, time.Unix(0, fullUntil))
	}
	return fresh.openings, Offers{fresh.copies(), declined.copies(), heldUntil}
}

// Leasable returns up to limit of the most urgent hosted nodes that have a seat to lease. limit
// must be at least 1.
func (b *Board) Leasable(now time.Time, limit int) []Opening {
	b.mu.RLock()
	defer b.mu.RUnlock()
	urgent := shortlist{limit: limit}
	for pool, q := range b.queues {
		for _, e := range q.entries {
			opening := e.Opening
			if !pool.Review.Hosted || !urgent.wants(opening) {
				break
			}
			if !opening.leaseAt.IsZero() && !opening.leaseAt.After(now) {
				urgent.add(opening)
			}
		}
	}
	return urgent.copies()
}

// List returns up to limit of the most urgent openings in scope, and their total number. It leaves
// out the processes whose ids are in closed. limit must be at least 1.
func (b *Board) List(scope Scope, closed map[string]bool, limit int) (openings []Opening, total int) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	urgent := shortlist{limit: limit}
	for pool, q := range b.queues {
		if !scope.covers(pool, q.plan) {
			continue
		}
		for _, e := range q.entries {
			if len(closed) == 0 || !closed[e.ProcessID] {
				total++
				urgent.add(e.Opening)
			}
		}
	}
	return urgent.copies(), total
}

// Purposes are those that a protocol can have.
var Purposes = []string{"acceptance", "triage", "ranking", "audit"}

// CheckScope refuses a scope that names something unknown.
func (v *View) CheckScope(ctx context.Context, scope Scope) error {
	if scope.Purpose != "" && !slices.Contains(Purposes, scope.Purpose) {
		return refusal.InvalidRequest.New("there is no purpose %.40q; the purposes are %s", scope.Purpose, strings.Join(Purposes, ", "))
	}
	return v.repo.CheckNamed(ctx, scope.ProtocolID, scope.CampaignID)
}

// NoSeat says why a search found no fresh seat.
func (offers Offers) NoSeat() *v1.NoSeat {
	switch {
	case !offers.HeldUntil.IsZero():
		return &v1.NoSeat{Reason: "all_held", HeldUntil: events.Stamp(offers.HeldUntil), Message: fmt.Sprintf(
			"Others hold every seat that you could take. The first of those holds ends at %s.", offers.HeldUntil.UTC().Format(time.RFC3339))}
	case len(offers.Declined) > 0:
		return &v1.NoSeat{Reason: "only_declined", Message: "The only open seats are ones that you declined. Pick one to claim it again."}
	default:
		return &v1.NoSeat{Reason: "no_work", Message: "No review is waiting for you."}
	}
}
