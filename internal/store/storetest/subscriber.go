package storetest

import (
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// FeedStream is the name under which subscribers find the feed.
const FeedStream = "ASSIZE_FEED"

// Subscriber reads the feed from NATS, as a user's program would.
type Subscriber struct {
	jetstream.JetStream
}

// Subscribe connects to a server until the test ends. It does not reconnect.
func Subscribe(tb testing.TB, url string, options ...nats.Option) Subscriber {
	tb.Helper()
	conn, err := nats.Connect(url, append(options, nats.NoReconnect())...)
	if err != nil {
		tb.Fatalf("connect as a subscriber: %v", err)
	}
	tb.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	if err != nil {
		tb.Fatal(err)
	}
	return Subscriber{js}
}

// Pull takes and acknowledges the next count messages of a durable consumer,
// which it creates if need be.
func (s Subscriber) Pull(tb testing.TB, durable, filter string, count int) (messages []jetstream.Msg) {
	tb.Helper()
	consumer, err := s.CreateOrUpdateConsumer(tb.Context(), FeedStream, jetstream.ConsumerConfig{Durable: durable, FilterSubject: filter})
	if err != nil {
		tb.Fatalf("create the consumer %s: %v", durable, err)
	}
	for range count {
		msg, err := consumer.Next()
		if err == nil {
			err = msg.DoubleAck(tb.Context())
		}
		if err != nil {
			tb.Fatalf("pull from the consumer %s: %v", durable, err)
		}
		messages = append(messages, msg)
	}
	return messages
}
