package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/assize/assize/internal/descriptors"
)

const (
	// pullWait is how long the server holds a pull request open. It does not delay
	// entries, and only decides how soon a dead server is noticed.
	pullWait = time.Second
	// consumerIdle is how long the server keeps the consumer of a follower that died.
	consumerIdle = 30 * time.Second
)

// Follow passes every entry with Seq greater than after to handle, in order and
// exactly once. Each batch holds the entries that are ready, up to 4,096 entries and 4
// MiB, and the handler may keep it. Follow retries after a lost connection or leader.
// It returns only when the context ends, the handler fails, the log is damaged
// (ErrDamaged), or the store is closed.
func (l *Log) Follow(ctx context.Context, after uint64, handle func([]Entry) error) error {
	f := follower{log: l, after: after, handle: handle}
	for warned := false; ; {
		err := f.consume(ctx)
		switch {
		case f.failed != nil:
			return f.failed
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, ErrDamaged):
			return err
		case l.conn.IsClosed():
			return fmt.Errorf("follow the log: %w", nats.ErrConnectionClosed)
		}
		if !warned || f.delivered > 0 {
			l.logger.Warn("following the log was interrupted; retrying", "after", f.after, "error", err)
			warned = true
		}
		if err := pause(ctx, reconnectPause); err != nil {
			return err
		}
	}
}

// Scan visits the entries from the first up to and including through, which must be a
// sequence that the log has already reached.
func (l *Log) Scan(ctx context.Context, through uint64, visit func(Entry) error) error {
	if through == 0 {
		return nil
	}
	reached := errors.New("the scan has reached its last entry")
	err := l.Follow(ctx, 0, func(entries []Entry) error {
		for _, entry := range entries {
			if err := visit(entry); err != nil {
				return err
			}
			if entry.Seq == through {
				return reached
			}
		}
		return nil
	})
	if errors.Is(err, reached) {
		return nil
	}
	return err
}

// follower sends its own pull requests. The client library's consumers do not say
// which entries are ready, and cannot tell a lost delivery from a lost entry.
type follower struct {
	log    *Log
	handle func([]Entry) error
	failed error // the handler's error

	after     uint64 // the last entry received
	delivered uint64 // how many of them came from the current consumer
	batch     []Entry
}

// consume reads through one temporary consumer until something goes wrong.
func (f *follower) consume(ctx context.Context) error {
	f.delivered = 0
	if err := f.checkPosition(ctx); err != nil {
		return err
	}
	createCtx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	consumer, err := f.log.js.CreateConsumer(createCtx, logStream, jetstream.ConsumerConfig{
		DeliverPolicy:     jetstream.DeliverByStartSequencePolicy,
		OptStartSeq:       f.after + 1,
		AckPolicy:         jetstream.AckNonePolicy,
		MemoryStorage:     true,
		Replicas:          1,
		InactiveThreshold: consumerIdle,
	})
	if err != nil {
		return err
	}
	for {
		before := f.after
		err := f.pull(ctx, consumer.CachedInfo().Name)
		// The entries that arrived before an error are valid, so they are still
		// handled.
		if err := errors.Join(err, f.flush()); err != nil {
			return err
		}
		if f.after == before {
			if err := f.checkPosition(ctx); err != nil {
				return err
			}
		}
	}
}

// checkPosition looks for damage that a consumer would see only as a lack of new
// entries: a log that was replaced or shortened, or whose next entry cannot be read.
func (f *follower) checkPosition(ctx context.Context) error {
	// This runs every idle second, so it does without the write that Head costs on a cluster.
	after := f.after
	head, err := f.log.headOf(read(ctx, f.log.stream, func(ctx context.Context) (*jetstream.StreamInfo, error) {
		info, err := f.log.describe(ctx, "")
		if err == nil && f.log.replicated && info.State.LastSeq < after && info.Config.Metadata[logIDKey] == f.log.id {
			err = errBehind
		}
		return info, err
	}))
	if err != nil || head == f.after {
		return err
	}
	if head < f.after {
		return fmt.Errorf("%w: it ends at entry %d, but entry %d was read from it before", ErrDamaged, head, f.after)
	}
	next, err := f.log.next(ctx, logPrefix+">", f.after)
	if err != nil {
		return err
	}
	if next.Seq == 0 {
		return missing(f.after+1, head)
	}
	return f.checkNext(next.Seq)
}

func (f *follower) checkNext(seq uint64) error {
	if seq != f.after+1 {
		return missing(f.after+1, seq-1)
	}
	return nil
}

func missing(first, last uint64) error {
	if first == last {
		return unreadable(fmt.Sprintf("entry %d is missing", first))
	}
	return unreadable(fmt.Sprintf("entries %d to %d are missing", first, last))
}

// unreadable returns ErrDamaged, unless the embedded server cannot open any file at the moment.
func unreadable(what string) error {
	return cmp.Or(descriptors.Check(), fmt.Errorf("%w: %s; restore the log from a backup", ErrDamaged, what))
}

// pull makes one bounded request, and flushes whenever it has caught up.
func (f *follower) pull(ctx context.Context, consumer string) error {
	request := fmt.Appendf(nil, `{"batch":%d,"max_bytes":%d,"expires":%d}`, maxReadEntries, maxReadBytes, pullWait.Nanoseconds())
	replies, err := f.log.requestMany("$JS.API.CONSUMER.MSG.NEXT."+logStream+"."+consumer, request)
	if err != nil {
		return err
	}
	defer unsubscribe(replies)
	for range maxReadEntries {
		msg, err := receive(ctx, replies, 3*pullWait)     // a live server ends a pull within pullWait
		if err != nil || msg.Header.Get("Status") != "" { // a status ends the pull
			return err
		}
		meta, err := msg.Metadata()
		if err != nil {
			return err
		}
		if meta.Sequence.Consumer != f.delivered+1 {
			return errors.New("a delivery was lost on the way")
		}
		if err := f.checkNext(meta.Sequence.Stream); err != nil {
			return err
		}
		f.after, f.delivered = meta.Sequence.Stream, meta.Sequence.Consumer
		f.batch = append(f.batch, entryOf(msg.Subject, f.after, msg.Data))
		if meta.NumPending == 0 && !hasQueued(replies) {
			if err := f.flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

// receive waits for the next of a request's replies.
func receive(ctx context.Context, replies *nats.Subscription, wait time.Duration) (*nats.Msg, error) {
	if hasQueued(replies) {
		return replies.NextMsgWithContext(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	return replies.NextMsgWithContext(ctx)
}

func hasQueued(replies *nats.Subscription) bool {
	queued, _, err := replies.Pending()
	return err == nil && queued > 0
}

func (f *follower) flush() error {
	if batch := f.batch; len(batch) > 0 {
		f.batch = nil
		f.failed = f.handle(batch)
	}
	return f.failed
}
