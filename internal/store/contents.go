package store

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	bucketStreamPrefix = "ASSIZE_BUCKET_"
	blobStream         = "OBJ_" + blobBucket
)

// Contents says what a store holds.
type Contents struct {
	// Buckets holds the names of the buckets, sorted.
	Buckets []string
	// Bytes is about how much is stored.
	Bytes uint64

	streams []string
}

// Contents lists the store's streams, whoever opened them.
func (s *Store) Contents(ctx context.Context) (Contents, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*requestTimeout)
	defer cancel()
	var found Contents
	// A cluster's list of names is whole, whereas its list of streams leaves out those that do not answer.
	names := s.js.StreamNames(ctx)
	for name := range names.Name() {
		if name == logStream || name == blobStream || strings.HasPrefix(name, bucketStreamPrefix) {
			found.streams = append(found.streams, name)
		}
	}
	if err := names.Err(); err != nil {
		return found, fmt.Errorf("list the JetStream streams: %w", err)
	}
	for _, name := range found.streams {
		described, err := s.js.Stream(ctx, name)
		if err != nil {
			return found, fmt.Errorf("describe %s: %w", name, err)
		}
		found.Bytes += described.CachedInfo().State.Bytes
		if bucket, ok := strings.CutPrefix(name, bucketStreamPrefix); ok {
			found.Buckets = append(found.Buckets, bucket)
		}
	}
	slices.Sort(found.Buckets)
	return found, nil
}

// Scan visits every value, holding one at a time. A key that is written
// meanwhile may be visited again, with its later value.
func (b *Bucket) Scan(ctx context.Context, visit func(key string, value []byte) error) error {
	return b.walk(ctx, b.prefix+">", func(msg message) error {
		// A crash can leave a replaced revision behind.
		latest, err := b.last(ctx, msg.Subject)
		if err != nil || latest.Seq != msg.Seq {
			return err
		}
		return visit(strings.TrimPrefix(msg.Subject, b.prefix), msg.Data)
	})
}

// Scan visits every blob. One that was erased has nil content.
func (b *Blobs) Scan(ctx context.Context, visit func(hash string, content *io.SectionReader) error) error {
	return b.walk(ctx, metaPrefix+">", func(msg message) error {
		hash, err := base64.URLEncoding.DecodeString(strings.TrimPrefix(msg.Subject, metaPrefix))
		if err != nil {
			return fmt.Errorf("%w: %s", ErrBlobDamaged, msg.Subject)
		}
		content, err := b.Open(ctx, string(hash))
		if errors.Is(err, ErrNotFound) {
			return nil
		}
		if err != nil && !errors.Is(err, ErrBlobErased) {
			return err
		}
		return visit(string(hash), content)
	})
}

// walk visits the messages whose subjects match, in order, until there is no next one.
func (s stream) walk(ctx context.Context, filter string, visit func(message) error) error {
	for after := uint64(0); ; {
		msg, found, err := s.next(ctx, filter, after)
		if !found {
			return err
		}
		if err := visit(msg); err != nil {
			return err
		}
		after = msg.Seq
	}
}

// Scan visits the entries from the first through a sequence that the log has reached.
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

// proofreadAtOpen is the longest log that is proofread before it is used: about half a second's reading.
const proofreadAtOpen = 100_000

// beginProofreading has the server check every entry's checksum, which it does
// only when it reads one. A long log is left to FinishProofreading.
func (l *Log) beginProofreading(ctx context.Context) (err error) {
	if l.unproofread, err = l.Head(ctx); err != nil || l.unproofread > proofreadAtOpen {
		return err
	}
	return l.FinishProofreading(ctx)
}

// FinishProofreading reads an embedded log that was too long to read at Open,
// and fails with ErrDamaged at an entry that cannot be read. The log can be used
// meanwhile, because reading an aggregate checks that aggregate.
func (l *Log) FinishProofreading(ctx context.Context) error {
	through := l.unproofread
	l.unproofread = 0
	return l.Scan(ctx, through, func(Entry) error { return nil })
}

// checkWhole finds the entries that the server has dropped as unreadable.
func checkWhole(state jetstream.StreamState) error {
	if state.Msgs != state.LastSeq {
		return fmt.Errorf("%w: it holds only %d of entries 1 to %d; restore it from a backup", ErrDamaged, state.Msgs, state.LastSeq)
	}
	return nil
}
