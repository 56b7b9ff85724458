package servertest

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	cloudevents "github.com/cloudevents/sdk-go/v2/event"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/feed"
	"github.com/assize/assize/internal/server"
	"github.com/assize/assize/internal/store/storetest"
)

// DecodeCloudEvent decodes a message of the feed, and fails the test unless the
// official CloudEvents library accepts it.
func DecodeCloudEvent(tb testing.TB, text []byte) (event feed.Event) {
	tb.Helper()
	official := cloudevents.New()
	if err := json.Unmarshal(text, &official); err != nil || official.Validate() != nil {
		tb.Errorf("%s is no CloudEvent: %v, %v", text, err, official.Validate())
	}
	if err := json.Unmarshal(text, &event); err != nil {
		tb.Error(err)
	}
	return event
}

// FeedWatch is an open Watch stream.
type FeedWatch struct {
	// Receive returns the stream's next message.
	Receive func() (*v1.WatchResponse, error)
	// Text holds every event that Take has returned, as it was sent.
	Text string

	tb testing.TB
}

// WatchFeed opens a Watch stream, and returns once the stream has its position in the feed.
func (c *Client) WatchFeed(tb testing.TB, request *v1.WatchRequest) *FeedWatch {
	tb.Helper()
	ctx, cancel := context.WithTimeout(tb.Context(), time.Minute)
	tb.Cleanup(cancel)
	stream := Must(c.Watch(ctx, request))(tb)
	if first := Must(stream.Receive())(tb); first.Cursor == "" || first.Event != nil {
		tb.Fatalf("the first message is %v", first)
	}
	return &FeedWatch{tb: tb, Receive: stream.Receive}
}

// Take waits for the next count events, and returns each with its cursor.
func (w *FeedWatch) Take(count int) (list []feed.Event) {
	w.tb.Helper()
	for len(list) < count {
		if response := Must(w.Receive())(w.tb); response.Event != nil {
			text := Must(response.Event.MarshalJSON())(w.tb)
			event := DecodeCloudEvent(w.tb, text)
			event.Cursor = response.Cursor
			list, w.Text = append(list, event), w.Text+string(text)
		}
	}
	return list
}

// SubscriberURL returns the NATS URL that an engine has written to its data
// directory for subscribers.
func SubscriberURL(tb testing.TB, dir string) string {
	tb.Helper()
	return strings.TrimSpace(string(Must(os.ReadFile(filepath.Join(dir, server.FeedURLFile)))(tb)))
}

// PullFeed takes and acknowledges the next count messages of a durable consumer,
// and returns their subjects. It checks that each is a CloudEvent with the right headers.
func PullFeed(tb testing.TB, subscriber storetest.Subscriber, durable, filter string, count int) (subjects []string) {
	tb.Helper()
	for _, msg := range subscriber.Pull(tb, durable, filter, count) {
		if event := DecodeCloudEvent(tb, msg.Data()); msg.Headers().Get("Nats-Msg-Id") != event.ID || msg.Headers().Get("Content-Type") != "application/cloudevents+json" {
			tb.Errorf("%s came with %v", msg.Data(), msg.Headers())
		}
		subjects = append(subjects, msg.Subject())
	}
	return subjects
}
