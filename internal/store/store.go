// Package store owns everything durable, and is the only package that knows
// NATS: the append-only log, the erasable key-value buckets, the files, the
// embedded server and the lock on the data directory. It stores bytes, and knows
// nothing of what they mean. A Store is safe for concurrent use.
package store

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/semaphore"
)

// Options say where a store keeps its data.
type Options struct {
	// Dir is the data directory. It is created if need be, and is locked against
	// a second process even when the data is on an external server.
	Dir string
	// URL names an external NATS server, or several with commas between. If it
	// is empty, a server runs within this process.
	URL string
	// FeedListen is the address at which the embedded server accepts subscribers to
	// the feed. If it is empty, the server opens no port.
	FeedListen string
	// FeedTLS, if set, is required of subscribers at that address.
	FeedTLS *tls.Config
	// FeedURL puts the feed on an external server, in a different account from the
	// log.
	FeedURL string
	// Access holds the credentials and certificates for external servers.
	Access Access
	// ReadOnly creates no log, bucket or high-water mark, and refuses writes.
	ReadOnly bool
	// MaxBytes is the size at which the embedded server refuses writes with
	// ErrFull. Zero means that only the disk limits it.
	MaxBytes int64
	// FreeBytes returns the free space on Dir's disk. If it is nil, the operating
	// system is asked.
	FreeBytes func() (uint64, error)
	// Logger receives warnings and errors. Nil means slog.Default.
	Logger *slog.Logger
}

// Store is an open data directory and the NATS server behind it.
type Store struct {
	logger   *slog.Logger
	readOnly bool
	conn     *nats.Conn
	js       jetstream.JetStream
	log      *Log
	feed     *Feed
	heads    *heads
	space    *space
	failures *writeFailures
	stalls   *stalls
	// replyBytes is shared by the streams that are read through conn.
	replyBytes *semaphore.Weighted
	// chunkConn carries the bytes of files, so that commands do not wait behind them.
	chunkConn       *nats.Conn
	chunkReplyBytes *semaphore.Weighted
	// feedLogin reaches the subscribers' account of the embedded server, if it has one.
	feedLogin []nats.Option

	closers   []func() error // run last to first
	closeOnce sync.Once
	closeErr  error
}

func newStore(opts Options) *Store {
	logger := cmp.Or(opts.Logger, slog.Default())
	return &Store{
		logger: logger, readOnly: opts.ReadOnly, stalls: &stalls{logger: logger, byStream: map[string]stall{}},
		replyBytes: semaphore.NewWeighted(maxReplyBytes), chunkReplyBytes: semaphore.NewWeighted(maxReplyBytes), failures: new(writeFailures),
	}
}

// Open locks the data directory, reaches NATS, and creates the log or checks
// the one that is there. The context bounds only the opening.
func Open(ctx context.Context, opts Options) (*Store, error) {
	if opts.FeedListen != "" && (opts.URL != "" || opts.FeedURL != "") {
		return nil, errors.New("--nats-listen opens the embedded NATS server, and goes with neither --nats nor --feed-nats; on an external server, name the feed's account with --feed-nats")
	}
	s := newStore(opts)
	if err := s.lock(opts.Dir); err != nil {
		return nil, err
	}
	if err := s.watchSpace(opts); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	if err := s.connect(ctx, opts); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	if err := s.openLog(ctx, filepath.Join(opts.Dir, markFile)); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	if opts.URL == "" { // an embedded log has no replica that could repair it
		if err := s.log.beginVerifyingChecksums(ctx); err != nil {
			return nil, errors.Join(err, s.Close())
		}
	}
	if opts.FeedListen != "" || opts.FeedURL != "" {
		if err := s.openFeed(ctx, opts.FeedURL, s.feedLogin...); err != nil {
			return nil, errors.Join(fmt.Errorf("open the feed on NATS: %w", err), s.Close())
		}
	}
	return s, nil
}

// Log returns the store's one log.
func (s *Store) Log() *Log { return s.log }

// Close saves the high-water mark, stops the embedded server and releases the
// directory. Calls still in progress fail. It may be called more than once.
func (s *Store) Close() error {
	s.closeOnce.Do(func() {
		for _, closer := range slices.Backward(s.closers) {
			s.closeErr = errors.Join(s.closeErr, closer())
		}
	})
	return s.closeErr
}

// Contents says what a store holds.
type Contents struct {
	// Buckets holds the names of the buckets, sorted, without the one that belongs to Blobs.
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
	// Ask for names, because a cluster's list of streams leaves out those that do not
	// answer.
	names := s.js.StreamNames(ctx)
	for name := range names.Name() {
		if slices.Contains([]string{logStream, headsStream, chunkStream, objectStream}, name) || strings.HasPrefix(name, bucketStreamPrefix) {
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
		if name != headsStream {
			found.Bytes += described.CachedInfo().State.Bytes
		}
		if bucket, ok := strings.CutPrefix(name, bucketStreamPrefix); ok && bucket != blobBucket {
			found.Buckets = append(found.Buckets, bucket)
		}
	}
	slices.Sort(found.Buckets)
	return found, nil
}
