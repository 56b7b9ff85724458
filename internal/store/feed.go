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
	// feedIntake is where messages enter the stream, which renames them. A server
	// answers to a reply address whatever the asker's permissions, so a subscriber
	// could write to a stream that listened on an ordinary subject. No client may
	// name a reply address under $JS, and this is the part of it that a stream may have.
	feedIntake = "$JS.EVENT.ASSIZE_FEED."
	// feedInbox keeps the publisher's acknowledgements out of _INBOX, where a
	// subscriber could learn their addresses and forge one.
	feedInbox        = "_ASSIZE_INBOX"
	maxFeedConsumers = 1000
)

// Feed is the stream that subscribers read, in an account apart from the log's.
type Feed struct {
	stream
	js jetstream.JetStream
}

// FeedState tells one life of the stream from another, and how far it has got.
type FeedState struct {
	// ID changes when the stream is made again. It is a valid bucket key.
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
	s.feed = &Feed{stream{conn: conn, name: feedStream, space: s.space}, js}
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
// acknowledged. The server drops a repeat of an id that it saw lately.
func (f *Feed) Publish(ctx context.Context, subject, id, contentType string, data []byte) error {
	if err := f.admit(ctx, data); err != nil {
		return err
	}
	header := nats.Header{jetstream.MsgIDHeader: {id}, "Content-Type": {contentType}}
	_, err := f.publish(ctx, &nats.Msg{Subject: feedIntake + subject, Header: header, Data: data})
	return err
}
