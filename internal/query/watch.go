package query

import (
	"context"
	"encoding/json"
	"time"

	"google.golang.org/protobuf/types/known/structpb"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/identity"
)

const (
	// FeedHeartbeat is the longest that a watcher goes without a message.
	FeedHeartbeat = 20 * time.Second
	// tokenCheckInterval is how soon an idle watch ends once its token stops working.
	tokenCheckInterval = 500 * time.Millisecond
)

// FollowFeed hands visit each page after a cursor, with the cursor that follows
// it, and an empty page whenever it has waited for idle. It ends only with an error.
func (s *Service) FollowFeed(ctx context.Context, cursor string, idle time.Duration, visit func(page []*Event, next string) error) error {
	for {
		page, next, err := s.Feed(ctx, cursor)
		if err != nil {
			return err
		}
		if err := visit(page, next); err != nil {
			return err
		}
		cursor = next
		waiting, cancel := context.WithTimeout(ctx, idle)
		err = s.AwaitFeed(waiting, cursor)
		timedOut := waiting.Err() != nil && ctx.Err() == nil
		if cancel(); err != nil && !timedOut {
			return err
		}
	}
}

// WatchFeed sends a platform the feed until ctx ends or its token stops working.
func (s *Service) WatchFeed(ctx context.Context, request *v1.WatchRequest, send func(*v1.WatchResponse) error) error {
	caller, err := identity.Require(ctx, directory.Platform)
	if err != nil {
		return err
	}
	if err := s.CheckFeedFilter(ctx, request.Filter); err != nil {
		return err
	}
	cursor, err := s.watchFrom(ctx, request)
	if err != nil {
		return err
	}
	if err := send(&v1.WatchResponse{Cursor: cursor}); err != nil {
		return err
	}
	sent := time.Now()
	err = s.FollowFeed(ctx, cursor, tokenCheckInterval, func(page []*Event, next string) error {
		if err := s.Identity.StillHas(ctx, caller, directory.Platform); err != nil {
			return err
		}
		for _, event := range page {
			if !event.Matches(request.Filter) {
				continue
			}
			response, err := event.response()
			if err != nil {
				return err
			}
			if err := send(response); err != nil {
				return err
			}
			sent = time.Now()
		}
		if time.Since(sent) < FeedHeartbeat {
			return nil
		}
		sent = time.Now()
		return send(&v1.WatchResponse{Cursor: next})
	})
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (s *Service) watchFrom(ctx context.Context, request *v1.WatchRequest) (string, error) {
	switch {
	case request.Cursor != "" && request.FromStart:
		return "", refusal.InvalidRequest.New("give cursor or from_start, not both")
	case request.FromStart:
		return s.FeedStart(), nil
	case request.Cursor == "":
		return s.FeedEnd(ctx)
	}
	_, err := s.feedPlace(ctx, request.Cursor)
	return request.Cursor, err
}

func (e *Event) response() (*v1.WatchResponse, error) {
	text, err := json.Marshal(e)
	if err != nil {
		return nil, err
	}
	response := &v1.WatchResponse{Cursor: e.Cursor, Event: new(structpb.Struct)}
	return response, response.Event.UnmarshalJSON(text)
}
