package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// One bulk read ends at whichever of these it reaches first.
	maxReadEntries = 4096
	maxReadBytes   = 4 << 20
	// maxScans keeps the bulk reads in flight well under the 64 MiB at which the
	// server drops a connection as too slow.
	maxScans = 4
	// maxSingleReads is how many entries are read one by one when catching up. A
	// bulk read from the middle of the log first counts through much of it.
	maxSingleReads = 16
)

// Load returns the aggregate's entries with Seq greater than after, in order.
// They include every append that was acknowledged, to anyone, before the call.
// When there are none it costs one small round trip.
func (l *Log) Load(ctx context.Context, aggregate string, after uint64) ([]Entry, error) {
	subject, err := logSubject(aggregate)
	if err != nil {
		return nil, err
	}
	var entries []Entry
	for after > 0 && len(entries) < maxSingleReads {
		msg, found, err := l.next(ctx, subject, after)
		if err != nil {
			return nil, err
		}
		if !found {
			return entries, nil
		}
		entries, after = append(entries, entryOf(subject, msg.Seq, msg.Data)), msg.Seq
	}
	// The leader says where the aggregate ends; any replica may supply the way there.
	last, err := l.last(ctx, subject)
	if err != nil {
		return nil, err
	}
	for after < last.Seq {
		more, err := l.readOn(ctx, subject, after)
		if err != nil {
			return nil, err
		}
		if len(more) == 0 {
			return nil, fmt.Errorf("%w: %s ends at entry %d, but nothing after entry %d can be read", ErrDamaged, aggregate, last.Seq, after)
		}
		entries, after = append(entries, more...), more[len(more)-1].Seq
	}
	return entries, nil
}

// readOn returns some of a subject's next entries, and none only if the leader has none.
func (l *Log) readOn(ctx context.Context, subject string, after uint64) ([]Entry, error) {
	entries, err := l.scan(ctx, subject, after)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", l.name, err)
	}
	if len(entries) > 0 {
		return entries, nil
	}
	msg, found, err := l.next(ctx, subject, after)
	if !found {
		return nil, err
	}
	return []Entry{entryOf(subject, msg.Seq, msg.Data)}, nil
}

// scan reads a run of a subject's entries from any replica, which may be behind.
func (l *Log) scan(ctx context.Context, subject string, after uint64) ([]Entry, error) {
	select {
	case l.scans <- struct{}{}:
		defer func() { <-l.scans }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	body, err := json.Marshal(query{From: after + 1, NextFor: subject, Batch: maxReadEntries, MaxBytes: maxReadBytes})
	if err != nil {
		return nil, err
	}
	replies, err := l.ask("$JS.API.DIRECT.GET."+l.name, body)
	if err != nil {
		return nil, err
	}
	defer hangUp(replies)
	var entries []Entry
	for previous := "0"; ; {
		msg, err := replies.NextMsgWithContext(ctx)
		if errors.Is(err, nats.ErrNoResponders) {
			return entries, nil
		}
		if err != nil {
			return nil, err
		}
		// Each reply names the one before, which shows if any was lost on the way.
		if isStatus(msg) || msg.Header.Get(jetstream.LastSequenceHeader) != previous {
			return entries, nil
		}
		previous = msg.Header.Get(jetstream.SequenceHeader)
		seq, err := strconv.ParseUint(previous, 10, 64)
		if err != nil {
			return nil, err
		}
		entries = append(entries, entryOf(subject, seq, msg.Data))
	}
}

// ask sends a request that has many replies. The caller must hang up.
func (l *Log) ask(subject string, body []byte) (*nats.Subscription, error) {
	replies, err := l.conn.SubscribeSync(l.conn.NewInbox())
	if err != nil {
		return nil, err
	}
	if err := l.conn.PublishRequest(subject, replies.Subject, body); err != nil {
		hangUp(replies)
		return nil, err
	}
	return replies, nil
}

// hangUp can fail only on a closed connection, which has no subscriptions.
func hangUp(replies *nats.Subscription) { _ = replies.Unsubscribe() }

// isStatus tells the server's note that a request is over from a stored message.
func isStatus(msg *nats.Msg) bool { return msg.Header.Get("Status") != "" }
