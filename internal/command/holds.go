package command

import (
	"context"
	"sync"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/projection"
)

// holds limits how many seats one reviewer holds at once. It estimates the number from this
// engine's own commits, and recounts it in the view before it refuses a claim. Claims through
// other engines can take a reviewer over the limit.
type holds struct {
	mu     sync.Mutex
	byUser map[string]*holdCount
}

type holdCount struct {
	sync.Mutex
	counted        bool
	held, claiming int
}

func (h *holds) of(userID string) *holdCount {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.byUser == nil {
		h.byUser = map[string]*holdCount{}
	}
	if h.byUser[userID] == nil {
		h.byUser[userID] = new(holdCount)
	}
	return h.byUser[userID]
}

// ended notes that a reviewer gave up or completed a seat.
func (h *holds) ended(userID string) {
	count := h.of(userID)
	count.Lock()
	defer count.Unlock()
	count.held = max(0, count.held-1)
}

// A slot counts one claim against the limit while the claim is being made.
type slot struct {
	count *holdCount
	// refusal is set if the reviewer is at the limit, and applies only if the claim is new.
	refusal error
	used    bool
}

func (s *Service) takeSlot(ctx context.Context, userID string) (*slot, error) {
	count, limit := s.holds.of(userID), s.MaxClaims
	count.Lock()
	defer count.Unlock()
	if !count.counted || count.held+count.claiming >= limit {
		if err := s.View.Sync(ctx); err != nil {
			return nil, err
		}
		rows, err := s.View.Assignments(ctx, userID, []v1.AssignmentStatus{aggregate.Held}, projection.Newest, limit)
		if err != nil {
			return nil, err
		}
		count.counted, count.held = true, 0
		for _, row := range rows {
			if row.Assignment.HoldUntil.AsTime().After(s.Now()) {
				count.held++
			}
		}
	}
	if count.held+count.claiming >= limit {
		return &slot{refusal: refusal.TooManyClaims.New("you hold %d seats, the most allowed at once; submit or decline one first", limit)}, nil
	}
	count.claiming++
	return &slot{count: count}, nil
}

func (s *slot) release() {
	if s.count == nil {
		return
	}
	s.count.Lock()
	defer s.count.Unlock()
	s.count.claiming--
	if s.used {
		s.count.held++
	}
}
