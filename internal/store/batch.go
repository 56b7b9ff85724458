package store

import (
	"context"
	"crypto/rand"
	"strconv"

	"github.com/nats-io/nats.go"
)

// A batch is messages that the server stores together, under consecutive
// sequences and with one sync of the stream, or not at all.
type batch struct {
	stream
	id, subject string
	count       int
}

// openBatch returns once the server has made room for a batch, and has its first message.
func (s stream) openBatch(ctx context.Context, first *nats.Msg) (*batch, error) {
	b := &batch{stream: s, id: rand.Text()[:16], subject: first.Subject} // the id is stored with every entry, so no longer than need be
	_, err := s.request(ctx, b.number(first))
	return b, err
}

func (b *batch) number(msg *nats.Msg) *nats.Msg {
	b.count++
	msg.Header.Set("Nats-Batch-Id", b.id)
	msg.Header.Set("Nats-Batch-Sequence", strconv.Itoa(b.count))
	return msg
}

// commit adds the other messages, stores them all, and returns the last one's sequence.
func (b *batch) commit(ctx context.Context, rest []*nats.Msg) (uint64, error) {
	for _, msg := range rest {
		if err := b.conn.PublishMsg(b.number(msg)); err != nil {
			return 0, err
		}
	}
	// "eob" marks a message that only ends the batch, and is not stored.
	r, err := b.request(ctx, b.number(&nats.Msg{Subject: b.subject, Header: nats.Header{"Nats-Batch-Commit": {"eob"}}}))
	return r.Seq, err
}
