package feed

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"google.golang.org/protobuf/types/known/structpb"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/identity"
)

const (
	// Heartbeat is the longest that a watcher goes without a message.
	Heartbeat = 20 * time.Second
	// tokenCheckInterval is how soon an idle watch ends once its token stops working.
	tokenCheckInterval = 500 * time.Millisecond
)

// Watch sends a platform the feed until ctx ends, or its token or its roles no longer allow that.
func (s *Service) Watch(ctx context.Context, request *v1.WatchRequest, send func(*v1.WatchResponse) error) error {
	caller, err := identity.Authorize(ctx, access.Watch)
	if err != nil {
		return err
	}
	if err := s.CheckFilter(ctx, caller, request.Filter); err != nil {
		return err
	}
	cursor, err := s.watchFrom(ctx, request)
	if err != nil {
		return err
	}
	if err := send(&v1.WatchResponse{Cursor: cursor}); err != nil {
		return err
	}
	// Whether an old event may be shown depends on the processes started since, so the view must be up to date.
	if err := s.View.Sync(ctx); err != nil {
		return err
	}
	sent := time.Now()
	err = s.Follow(ctx, cursor, tokenCheckInterval, func(page []*Event, next string) error {
		caller, err := s.Identity.Refresh(ctx, caller)
		if err := cmp.Or(err, caller.May(access.Watch), checkTypes(caller, request.Filter)); err != nil {
			return err
		}
		for _, event := range page {
			if !event.Matches(request.Filter) {
				continue
			}
			if shown, err := s.Shows(ctx, caller, event); err != nil {
				return err
			} else if !shown {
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
		if time.Since(sent) < Heartbeat {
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
		return s.Start(), nil
	case request.Cursor == "":
		return s.End(ctx)
	}
	_, err := s.placeOf(ctx, request.Cursor)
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
