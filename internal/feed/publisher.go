package feed

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/crash"
	"github.com/assize/assize/internal/metrics"
	"github.com/assize/assize/internal/store"
)

const (
	// checkInterval is how often the stream is checked and the position saved.
	checkInterval = time.Second
	maxRetryPause = 30 * time.Second
)

var errReplaced = errors.New("the stream was made again or has lost messages, so it is filled from the start")

// Publisher copies the feed into the JetStream stream that subscribers read: in
// order, at least once and with no gaps. Any number of publishers may share one stream.
type Publisher struct {
	feed   *Service
	stream *store.Feed
	// positions holds one position for each stream id, which changes when the stream is recreated.
	// The bucket is in the log's NATS account, which subscribers cannot reach.
	positions *store.Bucket
	logger    *slog.Logger
}

// A position says that the stream held every event up to Cursor when its last sequence was
// LastSeq. That stays true, so one publisher may overwrite another's position.
type position struct {
	Cursor  string `json:"cursor"`
	LastSeq uint64 `json:"last_seq"`
}

// OpenPublisher returns a publisher to the feed of a store that has one.
func OpenPublisher(ctx context.Context, st *store.Store, feed *Service, logger *slog.Logger) (*Publisher, error) {
	positions, err := st.DeliveryBucket(ctx, "feed")
	return &Publisher{feed, st.Feed(), positions, logger}, err
}

// Run publishes until ctx ends. After a failure it goes on from the saved position.
func (p *Publisher) Run(ctx context.Context) {
	var pause time.Duration
	for {
		began := time.Now()
		err := crash.Contain(func() error { return p.publish(ctx) })()
		if ctx.Err() != nil {
			return
		}
		p.logger.Warn("publishing the feed to NATS was interrupted; it will go on", "cause", err)
		if time.Since(began) > maxRetryPause {
			pause = 0
		}
		pause = min(2*pause+100*time.Millisecond, maxRetryPause)
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

// publish copies events to the stream until something fails or the stream is recreated.
func (p *Publisher) publish(ctx context.Context) error {
	state, err := p.stream.Ensure(ctx)
	if err != nil {
		return err
	}
	cursor, err := p.resume(ctx, state)
	if err != nil {
		return err
	}
	var unsaved bool
	var checked time.Time
	return p.feed.Follow(ctx, cursor, checkInterval, func(page []*Event, next string) error {
		for _, event := range page {
			data, err := json.Marshal(event)
			if err != nil {
				return err
			}
			err = p.stream.Publish(ctx, subjectOf(event), event.ID, MediaType, data)
			metrics.JetStreamDelivery(err == nil)
			if err != nil {
				return err
			}
			unsaved = true
		}
		if time.Since(checked) < checkInterval {
			return nil
		}
		now, err := p.stream.Ensure(ctx)
		if err != nil {
			return err
		}
		if now.ID != state.ID || now.LastSeq < state.LastSeq {
			return errReplaced
		}
		if state, checked = now, time.Now(); !unsaved {
			return nil
		}
		unsaved = false
		return p.save(ctx, state, next)
	})
}

func (p *Publisher) save(ctx context.Context, state store.FeedState, cursor string) error {
	value, err := json.Marshal(position{cursor, state.LastSeq})
	if err != nil {
		return err
	}
	return p.positions.Put(ctx, state.ID, value)
}

// resume returns the saved cursor, or an earlier one if the stream or the log is
// not the one that it was saved for.
func (p *Publisher) resume(ctx context.Context, state store.FeedState) (string, error) {
	start := p.feed.Start()
	value, _, err := p.positions.Get(ctx, state.ID)
	if errors.Is(err, store.ErrNotFound) {
		return start, nil
	}
	if err != nil {
		return "", err
	}
	var saved position
	if err := json.Unmarshal(value, &saved); err != nil {
		return "", err
	}
	_, err = p.feed.Next(ctx, saved.Cursor)
	if saved.LastSeq > state.LastSeq || errors.Is(err, refusal.StaleCursor) {
		if saved.LastSeq <= state.LastSeq {
			start = p.feed.Rejoin(saved.Cursor)
		}
		// The new position is saved at once, because the old one would look valid again once the stream grew.
		return start, p.save(ctx, state, start)
	}
	return saved.Cursor, err
}

// subjectOf returns an event's NATS subject, KIND.OUTCOME.SOURCE. No part of it is text that a user chose.
func subjectOf(event *Event) string {
	kind, happening, _ := strings.Cut(strings.TrimPrefix(event.Type, "assize."), ".")
	data := event.Data
	return kind + "." + cmp.Or(data.Outcome, data.Status, happening) + "." + cmp.Or(data.ProtocolID, data.ContractID)
}
