package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	feedStream = "ASSIZE_FEED"
	feedPrefix = "assize.feed."
	// feedIntake starts the subjects on which the stream receives messages, which it
	// then renames to start with feedPrefix. An ordinary subject would let subscribers
	// write to the stream, because a server sends a reply to any address that a
	// request names, whatever the sender's permissions. Clients may not name a reply
	// address under $JS, and a stream is allowed to listen under $JS.EVENT.
	feedIntake = "$JS.EVENT.ASSIZE_FEED."
	// feedInbox keeps the publisher's acknowledgements out of _INBOX, where a
	// subscriber could learn their addresses and forge one.
	feedInbox        = "_ASSIZE_INBOX"
	maxFeedConsumers = 1000
)

// Feed is the stream that subscribers read. It is in a different account from the log.
type Feed struct {
	stream
	js jetstream.JetStream
}

// FeedState identifies the feed's stream, and says how far it has been written.
type FeedState struct {
	// ID changes when the stream is deleted and created again. It is a valid bucket key.
	ID      string
	LastSeq uint64
}

// Feed returns the subscribers' stream, or nil if the options asked for none.
func (s *Store) Feed() *Feed { return s.feed }

// openFeed connects to the subscribers' account, and checks that it is not the log's.
func (s *Store) openFeed(ctx context.Context, url string, options ...nats.Option) error {
	conn, js, err := s.dial(url, append(options, nats.CustomInboxPrefix(feedInbox)))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*requestTimeout)
	defer cancel()
	switch _, err := js.Stream(ctx, logStream); {
	case err == nil:
		return errors.New("the log is visible from that connection, so subscribers could read answers and forge commits; give the feed a NATS account of its own")
	case !errors.Is(err, jetstream.ErrStreamNotFound):
		return fmt.Errorf("its account needs JetStream, and its user the right to publish to $JS.> and to subscribe to %s.>: %w", feedInbox, err)
	}
	s.feed = &Feed{stream{conn: conn, name: feedStream, space: s.space, failures: s.failures}, js}
	s.stayWithMajority(js, feedStream)
	_, err = s.feed.Ensure(ctx)
	return err
}

// Ensure creates the stream if it is missing, and returns its state.
func (f *Feed) Ensure(ctx context.Context) (FeedState, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	want := jetstream.StreamConfig{
		Name: feedStream, Storage: jetstream.FileStorage, MaxConsumers: maxFeedConsumers, DenyDelete: true, DenyPurge: true,
		Subjects:         []string{feedIntake + ">"},
		SubjectTransform: &jetstream.SubjectTransformConfig{Source: feedIntake + ">", Destination: feedPrefix + ">"},
	}
	found, err := openStream(ctx, f.js, want, nil)
	if err != nil {
		return FeedState{}, fmt.Errorf("open %s: %w", feedStream, err)
	}
	info := found.CachedInfo()
	if got := info.Config; !slices.Equal(got.Subjects, want.Subjects) || got.SubjectTransform == nil || *got.SubjectTransform != *want.SubjectTransform {
		return FeedState{}, fmt.Errorf("the stream %s has subjects other than the engine gives it; delete it, and the engine makes and fills it again", feedStream)
	}
	return FeedState{ID: strconv.FormatInt(info.Created.UnixNano(), 10), LastSeq: info.State.LastSeq}, checkLeader(info)
}

// Publish stores a message under assize.feed.<subject>, and returns once it is
// acknowledged. The server drops a message whose id it has seen recently.
func (f *Feed) Publish(ctx context.Context, subject, id, contentType string, data []byte) error {
	if err := f.checkWrite(ctx, data); err != nil {
		return err
	}
	header := nats.Header{jetstream.MsgIDHeader: {id}, "Content-Type": {contentType}}
	_, err := f.publish(ctx, &nats.Msg{Subject: feedIntake + subject, Header: header, Data: data})
	return err
}
