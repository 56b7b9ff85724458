// Package store owns everything durable, and is the only package that knows
// NATS: the append-only log, the erasable key-value buckets, the embedded
// server and the lock on the data directory. It stores bytes, and knows nothing
// of what they mean. Everything in it is safe for concurrent use.
package store

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Names within the data directory.
const (
	lockFile = "lock"
	markFile = "log.mark"
	natsDir  = "nats"
)

// Options say where a store keeps its data.
type Options struct {
	// Dir is the data directory. It is created if need be, and is locked against
	// a second process even when the data is on an external server.
	Dir string
	// URL names an external NATS server, or several with commas between. If it
	// is empty, a server runs within this process.
	URL string
	// FeedListen is the address at which that server admits subscribers to the
	// feed. If it is empty, the server opens no port.
	FeedListen string
	// FeedTLS, if set, is required of subscribers at that address.
	FeedTLS *tls.Config
	// FeedURL puts the feed on an external server, in an account apart from the log's.
	FeedURL string
	// Access is how to be admitted to external servers.
	Access Access
	// ReadOnly creates no log, bucket or high-water mark, and refuses writes.
	ReadOnly bool
	// MaxBytes is the size at which the embedded server refuses writes with
	// ErrFull. Zero means that only the disk limits it.
	MaxBytes int64
	// FreeBytes reads the room on Dir's disk. Nil means to ask the system.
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
	space    *space
	// feedLogin reaches the subscribers' account of the embedded server, if it has one.
	feedLogin []nats.Option

	closers   []func() error // run last to first
	closeOnce sync.Once
	closeErr  error
}

// Open locks the data directory, reaches NATS, and creates the log or checks
// the one that is there. The context bounds only the opening.
func Open(ctx context.Context, opts Options) (*Store, error) {
	if opts.FeedListen != "" && (opts.URL != "" || opts.FeedURL != "") {
		return nil, errors.New("--nats-listen opens the embedded NATS server, and goes with neither --nats nor --feed-nats; on an external server, name the feed's account with --feed-nats")
	}
	s := &Store{logger: cmp.Or(opts.Logger, slog.Default()), readOnly: opts.ReadOnly}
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
	if opts.URL == "" { // the only copy, which no replica can mend
		if err := s.log.beginProofreading(ctx); err != nil {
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

// lock is needed because NATS takes none: two servers on one directory both
// acknowledge writes, and overwrite each other's.
func (s *Store) lock(dir string) error {
	if dir == "" {
		return errors.New("no data directory was given")
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return fmt.Errorf("create the data directory: %w", err)
	}
	lock := flock.New(filepath.Join(dir, lockFile))
	held, err := lock.TryLock()
	if err != nil {
		return fmt.Errorf("lock the data directory: %w", err)
	}
	if !held {
		return fmt.Errorf("%s: %w; stop that process first", dir, ErrLocked)
	}
	s.closers = append(s.closers, lock.Unlock)
	return nil
}

func (s *Store) connect(ctx context.Context, opts Options) (err error) {
	if err := opts.Access.check(opts); err != nil {
		return err
	}
	login := opts.Access.login(opts.Access.Creds)
	s.feedLogin = opts.Access.login(opts.Access.FeedCreds)
	if opts.URL == "" {
		if login, err = s.embed(opts); err != nil {
			return err
		}
	}
	if s.conn, s.js, err = s.dial(opts.URL, login); err != nil || opts.URL == "" || opts.ReadOnly {
		return err
	}
	return s.checkSynced(ctx, opts.Access)
}

// dial makes a connection that lasts until the store is closed.
func (s *Store) dial(address string, login []nats.Option) (*nats.Conn, jetstream.JetStream, error) {
	options := []nats.Option{
		nats.Name("assize"),
		nats.MaxReconnects(-1),
		nats.ReconnectWait(reconnectPause),
		nats.IgnoreAuthErrorAbort(), // a server that is starting, or slow, can refuse a good password
		nats.NoCallbacksAfterClientClose(),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
			s.logger.Warn("lost the connection to NATS; reconnecting", "error", err)
		}),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			s.logger.Warn("NATS reported an error", "error", err)
		}),
	}
	conn, err := nats.Connect(address, append(options, login...)...)
	if malformed, ok := errors.AsType[*url.Error](err); ok {
		// The whole error would quote the URL, which may hold a password.
		return nil, nil, fmt.Errorf("the NATS URL is not like nats://HOST:PORT: %w", malformed.Err)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("connect to NATS: %w", err)
	}
	s.closers = append(s.closers, func() error { conn.Close(); return nil })
	if conn.MaxPayload() < maxMessageBytes {
		return nil, nil, fmt.Errorf("the NATS server's max_payload is %d bytes; raise it to at least %d", conn.MaxPayload(), maxMessageBytes)
	}
	js, err := jetstream.New(conn)
	return conn, js, err
}
