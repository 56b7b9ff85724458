package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// maxBlockBytes is the size of the largest file in which a NATS server keeps messages.
	maxBlockBytes = 8 << 20
	// fillerKey is no valid key. Its messages only take up space.
	fillerKey = "~filler"
)

// scrubber lets concurrent calls of Scrub share their work.
type scrubber struct {
	sync.Mutex
	// through is the last sequence that a finished scrub has dealt with.
	through uint64
}

// Scrub removes from the server's files the bytes of every value that was replaced or deleted
// before the call. It copies the whole bucket, which stays in use meanwhile. If it is interrupted,
// in any way, no value is lost and another call does all of the work.
//
// The server's own secure delete cannot be finished after a crash, because it forgets a message
// before it overwrites it. The server does delete a file once that holds no message. So Scrub
// fills the current file, writes each value again after it, and drops everything before.
func (b *Bucket) Scrub(ctx context.Context) error {
	info, err := b.state(ctx)
	if err != nil {
		return err
	}
	b.scrubber.Lock()
	defer b.scrubber.Unlock()
	if info.State.LastSeq <= b.scrubber.through {
		return nil
	}
	start, err := b.rewrite(ctx)
	// A replica that was down catches up from a snapshot, which skips the filler, so its current
	// file would stay. Any snapshot since the second filler makes it drop all its files, and with an
	// older one it gets that filler.
	if err == nil && b.replicated {
		_, err = b.rewrite(ctx)
	}
	if err != nil {
		return fmt.Errorf("remove old values from the files of %s: %w", b.name, err)
	}
	b.scrubber.through = start
	return nil
}

// rewrite moves every value to new files, drops the old ones, and returns the sequence at which it began.
func (b *Bucket) rewrite(ctx context.Context) (start uint64, err error) {
	start, end, err := b.fillBlock(ctx)
	// Nothing is dropped until a pass has found no value before the end of the filler.
	for moved := true; moved && err == nil; {
		moved, err = b.moveValuesBefore(ctx, end)
	}
	if err == nil {
		err = b.purge(ctx, jetstream.StreamPurgeRequest{Sequence: end})
	}
	return start, err
}

func (b *Bucket) filler(data []byte) *nats.Msg {
	return deletion(&nats.Msg{Subject: b.prefix + fillerKey, Data: data})
}

// fillBlock writes filler from start to end, so that no file holds both the message at end and one
// from before start. The filler is random because a cluster compresses its Raft log, whose files
// it must fill too.
func (b *Bucket) fillBlock(ctx context.Context) (start, end uint64, err error) {
	noise := make([]byte, MaxEntryBytes)
	_, _ = rand.Read(noise) // never fails
	for left := maxBlockBytes; ; left -= len(noise) {
		data := noise[:min(max(left, 0), len(noise))] // the last is empty, because it stays
		if err := b.checkWrite(ctx, data); err != nil {
			return 0, 0, err
		}
		if end, err = b.publish(ctx, b.filler(data)); err != nil || len(data) == 0 {
			return start, end, err
		}
		start = cmp.Or(start, end)
	}
}

// moveValuesBefore writes again each value that is stored before a sequence, unless its key is
// written meanwhile. It reports whether it found any.
func (b *Bucket) moveValuesBefore(ctx context.Context, end uint64) (found bool, err error) {
	reached := errors.New("the walk has reached the filler")
	err = b.walk(ctx, 0, func(run []message) error {
		last := slices.ContainsFunc(run, func(msg message) bool { return msg.Seq >= end })
		for values := range slices.Chunk(slices.DeleteFunc(run, func(msg message) bool { return msg.Seq >= end || !msg.hasValue() }), maxBatchEntries) {
			found = true
			if err := b.move(ctx, values); err != nil {
				return err
			}
		}
		if last {
			return reached
		}
		return nil
	})
	if errors.Is(err, reached) {
		return found, nil
	}
	return found, cmp.Or(err, errBehind) // the filler cannot be missing
}

func (b *Bucket) move(ctx context.Context, values []message) error {
	copies := make([]*nats.Msg, len(values))
	for i, value := range values {
		if err := b.checkWrite(ctx, value.Data); err != nil {
			return err
		}
		copies[i] = guarded(value.Subject, value.Seq, value.Data)
	}
	if _, err := b.publishAll(ctx, copies); err == nil {
		return nil
	}
	for _, value := range values { // one key that was written meanwhile fails a whole batch
		if _, err := b.publish(ctx, guarded(value.Subject, value.Seq, value.Data)); err != nil && !errors.Is(err, ErrConflict) {
			return err
		}
	}
	return nil
}
