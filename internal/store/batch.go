package store

import (
	"context"
	"crypto/rand"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	maxBatchEntries = 1000 // the server's limit
	maxBatchBytes   = 4 << 20
)

// A batch is a group of messages that the server stores either all or not at all. They
// get consecutive sequences, and share one sync of the stream.
type batch struct {
	stream
	id, subject string
	count       int
}

// openBatch sends the first message of a batch, and returns once the server has
// accepted it.
func (s stream) openBatch(ctx context.Context, first *nats.Msg) (*batch, error) {
	// The server may have been replaced by an older one, which would store the batch's end as a message.
	if err := checkVersion(s.conn); err != nil {
		return nil, err
	}
	b := &batch{stream: s, id: rand.Text()[:16], subject: first.Subject} // the id is short because every entry stores it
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
	if b.failures.note(ctx, b.stream, err); err != nil {
		return 0, err
	}
	return r.Seq, b.acknowledge(ctx, r.Seq)
}

// publishAll stores from 1 to maxBatchEntries messages as one batch, and returns the last one's sequence.
func (s stream) publishAll(ctx context.Context, msgs []*nats.Msg) (uint64, error) {
	open, err := s.openBatch(ctx, msgs[0])
	if err != nil {
		return 0, err
	}
	return open.commit(ctx, msgs[1:])
}

const (
	// usualBatchCost is what a batch is taken to cost, in single appends, until it has been measured.
	// The server syncs about six times for one.
	usualBatchCost = 6
	// maxBatchCost bounds the estimate, which large batches raise.
	maxBatchCost = 12
	// minBatchSaving is how much time a batch must save. It allows for a cost that is not measured: the
	// writers of a batch all wait together, while single appends overlap with the other writers' work.
	minBatchSaving = 1500 * time.Microsecond
)

// appendCosts measures how long the disk takes for an append that is sent alone, and for a batch.
type appendCosts struct {
	single, batch time.Duration // moving averages
}

func (c *appendCosts) noteSingles(count int, took time.Duration) {
	took /= time.Duration(count)
	if c.single == 0 {
		c.single, c.batch = took, usualBatchCost*took
	}
	c.single += (took - c.single) / 8
	// The cost of a batch drifts back to the usual, or one slow batch could end batching for good.
	c.batch += (usualBatchCost*c.single - c.batch) / 1024
}

func (c *appendCosts) noteBatch(took time.Duration) { c.batch += (took - c.batch) / 8 }

// batchIsCheaper reports whether a number of appends takes less time as a batch than one by one.
func (c *appendCosts) batchIsCheaper(count int) bool {
	return count >= maxBatchCost || (count > 1 && time.Duration(count)*c.single > c.batch+minBatchSaving)
}
