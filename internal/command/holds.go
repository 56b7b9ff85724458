package command

import (
	"context"
	"sync"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/projection"
)

// holds keeps anyone from sitting on the queue. It estimates each reviewer's
// claims from this engine's own commits, and counts them in the view before it
// refuses. Claims through other engines can pass the limit; none is refused below it.
type holds struct {
	limit  int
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

// A slot is room for one claim that is being made.
type slot struct {
	count *holdCount
	// refusal is set if there is no room, and applies only if the claim is new.
	refusal error
	used    bool
}

func (s *Service) takeSlot(ctx context.Context, userID string) (*slot, error) {
	count, limit := s.holds.of(userID), s.holds.limit
	count.Lock()
	defer count.Unlock()
	if !count.counted || count.held >= limit {
		if err := s.view.Sync(ctx); err != nil {
			return nil, err
		}
		rows, err := s.view.Assignments(ctx, userID, []v1.AssignmentStatus{aggregate.Held}, projection.Newest, limit)
		if err != nil {
			return nil, err
		}
		count.counted, count.held = true, 0
		for _, row := range rows {
			if row.Assignment.HoldUntil.AsTime().After(s.now()) {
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
