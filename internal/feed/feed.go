// Package feed owns the feed, which tells platforms of work to do and of endings: its events and
// cursors, the watch, and the publisher to JetStream. Package webhook delivers it over HTTP.
package feed

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/projection"
	"github.com/assize/assize/internal/repository"
)

// Service reads the feed from the view.
type Service struct {
	Repository *repository.Repository
	View       *projection.View
	Identity   *identity.Service
	Now        func() time.Time
}

const pageEvents = 256

func (s *Service) cursorAt(place projection.Place) string {
	return s.Repository.Log.ID() + "-" + strconv.FormatUint(uint64(place), 10)
}

// Start returns the cursor before the first event.
func (s *Service) Start() string { return s.cursorAt(0) }

// Rejoin returns a cursor from which a reader with a stale cursor misses nothing. If this log was
// restored from the cursor's log, that is the last point they share. Otherwise it is the start.
func (s *Service) Rejoin(stale string) string {
	logID, _, _ := strings.Cut(stale, "-")
	if shared, isAncestor := s.Repository.Log.Shares(logID); isAncestor {
		return s.cursorAt(projection.PlaceAfter(shared))
	}
	return s.Start()
}

// End returns the cursor after every event so far.
func (s *Service) End(ctx context.Context) (string, error) {
	head, err := s.Repository.Log.Head(ctx)
	return s.cursorAt(projection.PlaceAfter(head)), err
}

func (s *Service) placeOf(ctx context.Context, cursor string) (projection.Place, error) {
	logID, digits, _ := strings.Cut(cursor, "-")
	number, err := strconv.ParseUint(digits, 10, 62)
	if err != nil {
		return 0, refusal.InvalidRequest.New("%.80q is not a cursor that the feed gave", cursor)
	}
	place, head := projection.Place(number), s.View.Position()
	if place.Seq() > head {
		if head, err = s.Repository.Log.Head(ctx); err != nil {
			return 0, err
		}
	}
	if shared, isAncestor := s.Repository.Log.Shares(logID); isAncestor {
		if place.Seq() <= shared {
			return place, nil
		}
		return 0, refusal.StaleCursor.New("the engine was restored from a backup older than that cursor, so events that you saw may have been undone; "+
			"go on from the cursor %s, where the backup ends", s.Rejoin(cursor))
	}
	if logID != s.Repository.Log.ID() || place.Seq() > head {
		return 0, refusal.StaleCursor.New("that cursor is of another log; start again from the start, and pass over the ids that you have seen")
	}
	return place, nil
}

// Page returns the next events after a cursor, and the cursor to continue from. It does not wait.
// It checks no role, so the caller must check each event with Shows.
func (s *Service) Page(ctx context.Context, cursor string) (list []*Event, next string, err error) {
	return s.read(ctx, cursor, pageEvents)
}

// Next is Page for one event. It returns nil if there is none.
func (s *Service) Next(ctx context.Context, cursor string) (*Event, error) {
	list, _, err := s.read(ctx, cursor, 1)
	if len(list) == 0 {
		return nil, err
	}
	return list[0], nil
}

func (s *Service) read(ctx context.Context, cursor string, limit int) (list []*Event, next string, err error) {
	after, err := s.placeOf(ctx, cursor)
	if err != nil {
		return nil, "", err
	}
	found, through, err := s.View.Feed(ctx, after, limit)
	if err != nil {
		return nil, "", err
	}
	for _, announcement := range found {
		event, err := s.describe(ctx, announcement)
		if err != nil {
			return nil, "", err
		}
		list = append(list, event)
	}
	return list, s.cursorAt(through), nil
}

// Follow calls visit with each page after a cursor, and with the cursor that follows the page. If
// nothing arrives within idle, it calls visit with an empty page. It returns only with an error.
func (s *Service) Follow(ctx context.Context, cursor string, idle time.Duration, visit func(page []*Event, next string) error) error {
	for {
		page, next, err := s.Page(ctx, cursor)
		if err != nil {
			return err
		}
		cursor = next
		after, err := s.placeOf(ctx, cursor)
		if err != nil {
			return err
		}
		for moved := false; !moved; page = nil {
			if err := visit(page, cursor); err != nil {
				return err
			}
			waiting, cancel := context.WithTimeout(ctx, idle)
			moved = s.View.AwaitFeed(waiting, after) == nil
			if cancel(); ctx.Err() != nil {
				return ctx.Err()
			}
		}
	}
}
