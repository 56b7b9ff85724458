package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const bucketStreamPrefix = "ASSIZE_BUCKET_"

var (
	bucketName = regexp.MustCompile(`^[a-z0-9_-]{1,64}$`)
	keyName    = regexp.MustCompile(`^[A-Za-z0-9_=/-]+(\.[A-Za-z0-9_=/-]+)*$`)
)

// Bucket holds one erasable value for each key. A key is dot-separated tokens of
// letters, digits and _ = / -. It must not be a secret, because it stays in the
// server's index for a while after it is erased. Reads go to the leader.
//
// A bucket is a plain stream, because JetStream's own buckets leave the bytes of a
// replaced value on disk, where they cannot be erased. Here every write erases the
// revisions before it.
type Bucket struct {
	stream
	prefix string
	logger *slog.Logger
}

// Bucket opens the named bucket, creating it unless the store is read-only.
func (s *Store) Bucket(ctx context.Context, name string) (*Bucket, error) {
	return s.bucket(ctx, name, s.readOnly)
}

// DeliveryBucket opens a bucket that records what has been delivered to subscribers.
// Even a read-only store may create and write it, so that a projector can deliver the
// feed.
func (s *Store) DeliveryBucket(ctx context.Context, name string) (*Bucket, error) {
	return s.bucket(ctx, name, false)
}

func (s *Store) bucket(ctx context.Context, name string, readOnly bool) (*Bucket, error) {
	if !bucketName.MatchString(name) {
		return nil, fmt.Errorf("%w %.80q: a bucket is 1 to 64 of a-z, 0-9, _ and -", ErrInvalidName, name)
	}
	b := &Bucket{
		stream: stream{conn: s.conn, name: bucketStreamPrefix + name, readOnly: readOnly, space: s.space},
		prefix: "assize.bucket." + name + ".",
		logger: s.logger,
	}
	want := jetstream.StreamConfig{Name: b.name, Subjects: []string{b.prefix + ">"}, Storage: jetstream.FileStorage}
	found, err := openStream(ctx, s.js, want, missingStreamError(readOnly))
	if err != nil {
		return nil, fmt.Errorf("open the bucket %s: %w", name, err)
	}
	if err := checkBucketConfig(found.CachedInfo().Config, b.prefix); err != nil {
		return nil, err
	}
	b.leaderLease = s.leaderLeaseFor(found.CachedInfo())
	// Values never expire, so a max_age that an operator has set is removed.
	if config := found.CachedInfo().Config; config.MaxAge != 0 && !readOnly {
		config.MaxAge, config.Duplicates = 0, 0 // the server chooses the duplicate window again
		if _, err := s.js.UpdateStream(ctx, config); err != nil {
			return nil, fmt.Errorf("remove max_age from the bucket %s: %w", name, err)
		}
	}
	return b, nil
}

// Get returns a key's value and its revision, or ErrNotFound.
func (b *Bucket) Get(ctx context.Context, key string) (value []byte, revision uint64, err error) {
	msg, err := b.latest(ctx, key)
	if err != nil {
		return nil, 0, err
	}
	if msg.Seq == 0 {
		return nil, 0, ErrNotFound
	}
	return msg.Data, msg.Seq, nil
}

// Put sets a key's value.
func (b *Bucket) Put(ctx context.Context, key string, value []byte) error {
	return b.write(ctx, key, &nats.Msg{Data: value})
}

// Create sets the value of a key that has none, or returns ErrConflict.
func (b *Bucket) Create(ctx context.Context, key string, value []byte) error {
	for {
		msg, err := b.latest(ctx, key)
		if err != nil {
			return err
		}
		if msg.Seq > 0 {
			return ErrConflict
		}
		if err := b.Update(ctx, key, value, 0); !errors.Is(err, ErrConflict) {
			return err
		}
	}
}

// Update sets a key's value if it is still at revision, or returns ErrConflict.
func (b *Bucket) Update(ctx context.Context, key string, value []byte, revision uint64) error {
	return b.write(ctx, key, guarded("", revision, value))
}

// Erase removes a key, if it is there, and the bytes of all its revisions from
// the server's files. It works when the store is full.
func (b *Bucket) Erase(ctx context.Context, key string) error {
	subject, err := b.subject(key)
	if err != nil {
		return err
	}
	if err := b.checkWrite(ctx, nil); err != nil {
		return err
	}
	return b.eraseThrough(ctx, subject, math.MaxUint64)
}

// Each visits keys in sorted order. It visits the key that equals prefix and those
// that start with prefix and a dot, or every key if prefix is empty. It reads all
// values before the first visit, so visit may change the bucket. It stops at visit's
// first error, and returns it.
func (b *Bucket) Each(ctx context.Context, prefix string, visit func(key string, value []byte) error) error {
	latest := map[string]message{}
	filter := b.prefix + ">"
	if prefix = strings.TrimSuffix(prefix, "."); prefix != "" {
		msg, err := b.latest(ctx, prefix)
		if err != nil {
			return err
		}
		latest[prefix], filter = msg, b.prefix+prefix+".>"
	}
	err := b.walk(ctx, filter, func(msg message) error {
		latest[strings.TrimPrefix(msg.Subject, b.prefix)] = msg
		return nil
	})
	if err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(latest)) {
		if msg := latest[key]; msg.Seq > 0 {
			if err := visit(key, msg.Data); err != nil {
				return err
			}
		}
	}
	return nil
}

// Scan visits every value, and holds only one in memory at a time. A key that is
// written during the scan may be visited again, with its later value.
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

// subject returns the NATS subject of a key. Its error does not quote a bad key,
// because that may be a mistyped secret.
func (b *Bucket) subject(key string) (string, error) {
	if len(key) > maxNameBytes || !keyName.MatchString(key) {
		return "", fmt.Errorf("%w: a key is dot-separated tokens of letters, digits and _ = / -, of at most %d bytes", ErrInvalidName, maxNameBytes)
	}
	return b.prefix + key, nil
}

func (b *Bucket) latest(ctx context.Context, key string) (message, error) {
	subject, err := b.subject(key)
	if err != nil {
		return message{}, err
	}
	return b.last(ctx, subject)
}

// write addresses msg to the key, stores it and erases what it replaces.
func (b *Bucket) write(ctx context.Context, key string, msg *nats.Msg) (err error) {
	if msg.Subject, err = b.subject(key); err != nil {
		return err
	}
	if err := b.checkWrite(ctx, msg.Data); err != nil {
		return err
	}
	seq, err := b.publish(ctx, msg)
	if err != nil {
		return err
	}
	if err := b.eraseThrough(context.WithoutCancel(ctx), msg.Subject, seq-1); err != nil {
		b.logger.Warn("a replaced value stays on disk until its key is next written or erased", "error", err)
	}
	return nil
}

// EraseReplaced overwrites the earlier revisions that interrupted writes left behind.
func (b *Bucket) EraseReplaced(ctx context.Context) error {
	seen := map[string]bool{}
	return b.walk(ctx, b.prefix+">", func(msg message) error {
		if seen[msg.Subject] {
			return b.eraseThrough(ctx, msg.Subject, msg.Seq-1)
		}
		seen[msg.Subject] = true
		return nil
	})
}
