package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	bucketStreamPrefix = "ASSIZE_BUCKET_"
	// deletedHeader marks a message which says that its key has no value.
	deletedHeader = "Assize-Deleted"
)

var (
	bucketName = regexp.MustCompile(`^[a-z0-9_-]{1,64}$`)
	keyName    = regexp.MustCompile(`^[A-Za-z0-9_=/-]+(\.[A-Za-z0-9_=/-]+)*$`)
)

// Bucket holds one value for each key. A key is dot-separated tokens of letters, digits and
// _ = / -. It must not be a secret, because it stays in the server's index for a while after it is
// deleted. A read includes every write that was acknowledged before it.
//
// The bytes of a replaced or deleted value stay in the server's files until Scrub is called.
type Bucket struct {
	stream
	prefix   string
	scrubber scrubber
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
	prefix := "assize.bucket." + name + "."
	want := withBucketSettings(jetstream.StreamConfig{Name: bucketStreamPrefix + name, Subjects: []string{prefix + ">"}, Storage: jetstream.FileStorage})
	found, err := openStream(ctx, s.js, want, missingStreamError(readOnly))
	if err != nil {
		return nil, fmt.Errorf("open the bucket %s: %w", name, err)
	}
	config := found.CachedInfo().Config
	if err := checkBucketConfig(config, prefix); err != nil {
		return nil, err
	}
	b := &Bucket{stream: s.streamOf(found.CachedInfo(), readOnly), prefix: prefix}
	switch {
	case config.AllowDirect && (readOnly || (config.MaxMsgsPerSubject == 1 && config.AllowAtomicPublish && config.MaxAge == 0)):
		return b, nil
	case readOnly:
		return nil, fmt.Errorf("the bucket %s is of an older format; start an engine of this release first, which upgrades it", name)
	}
	// Format 1 could remove a bucket's last message, which walk needs.
	if _, err = b.publish(ctx, b.filler(nil)); err == nil {
		_, err = s.js.UpdateStream(ctx, withBucketSettings(config))
	}
	if err != nil {
		return nil, fmt.Errorf("update the settings of the bucket %s: %w", name, err)
	}
	return b, nil
}

// withBucketSettings makes a stream keep the latest message of each key, for ever.
func withBucketSettings(config jetstream.StreamConfig) jetstream.StreamConfig {
	config.MaxMsgsPerSubject, config.AllowDirect, config.AllowAtomicPublish = 1, true, true
	config.MaxAge, config.Duplicates = 0, 0 // the server chooses the duplicate window again
	return config
}

// hasValue reports whether a message of a bucket holds a value.
func (m message) hasValue() bool { return m.Seq > 0 && m.Header.Get(deletedHeader) == "" }

func deletion(msg *nats.Msg) *nats.Msg {
	if msg.Header == nil {
		msg.Header = nats.Header{}
	}
	msg.Header.Set(deletedHeader, "1")
	return msg
}

// Get returns a key's value and its revision, or ErrNotFound. A revision changes with each write
// of its key, and with each Scrub.
func (b *Bucket) Get(ctx context.Context, key string) (value []byte, revision uint64, err error) {
	msg, err := b.latest(ctx, key)
	if err != nil {
		return nil, 0, err
	}
	if !msg.hasValue() {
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
	for revision := uint64(0); ; {
		if err := b.Update(ctx, key, value, revision); !errors.Is(err, ErrConflict) {
			return err
		}
		msg, err := b.latest(ctx, key)
		if err != nil {
			return err
		}
		if revision = msg.Seq; msg.hasValue() {
			return ErrConflict
		}
	}
}

// Update sets a key's value if it is still at revision, or returns ErrConflict.
func (b *Bucket) Update(ctx context.Context, key string, value []byte, revision uint64) error {
	return b.write(ctx, key, guarded("", revision, value))
}

// Delete removes a key's value, if it has one. It works when the disk is nearly full.
func (b *Bucket) Delete(ctx context.Context, key string) error {
	return b.write(ctx, key, deletion(new(nats.Msg)))
}

// DeleteIf deletes the values for which unwanted is true. It reports whether the bucket holds a
// deletion that has not been scrubbed, its own or an earlier one.
func (b *Bucket) DeleteIf(ctx context.Context, unwanted func(key string, value []byte) (bool, error)) (unscrubbed bool, err error) {
	var judge func(key string, msg message) error
	judge = func(key string, msg message) error {
		if msg.hasValue() {
			if is, err := unwanted(key, msg.Data); err != nil || !is {
				return err
			}
			err := b.write(ctx, key, deletion(guarded("", msg.Seq, nil)))
			if errors.Is(err, ErrConflict) { // judge the value that is there now
				if msg, err = b.latest(ctx, key); err == nil {
					return judge(key, msg)
				}
			}
			if err != nil {
				return err
			}
		}
		unscrubbed = true
		return nil
	}
	err = b.walkKeys(ctx, 0, judge)
	return unscrubbed, err
}

// Version returns a number that changes whenever the bucket is written.
func (b *Bucket) Version(ctx context.Context) (uint64, error) {
	// Callers poll this, so it does without the write that a fresh read costs on a cluster.
	info, err := read(ctx, b.stream, func(ctx context.Context) (*jetstream.StreamInfo, error) { return b.describe(ctx, "") })
	if err != nil {
		return 0, err
	}
	return info.State.LastSeq, nil
}

// Each visits keys in sorted order. It visits the key that equals prefix and those
// that start with prefix and a dot, or every key if prefix is empty. It reads all
// their values before the first visit, so visit may change the bucket. It stops at
// visit's first error, and returns it.
func (b *Bucket) Each(ctx context.Context, prefix string, visit func(key string, value []byte) error) error {
	latest := map[string]message{}
	prefix = strings.TrimSuffix(prefix, ".")
	err := b.walkKeys(ctx, 0, func(key string, msg message) error {
		if prefix == "" || strings.HasPrefix(key+".", prefix+".") {
			latest[key] = msg
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(latest)) {
		if msg := latest[key]; msg.hasValue() {
			if err := visit(key, msg.Data); err != nil {
				return err
			}
		}
	}
	return nil
}

// Scan visits every value, and holds only a few MiB of them in memory. A key that is
// written during the scan may be visited again, with its later value.
func (b *Bucket) Scan(ctx context.Context, visit func(key string, value []byte) error) error {
	_, err := b.ScanAfter(ctx, 0, visit)
	return err
}

// ScanAfter is Scan for the values that were written after a revision. It returns the revision from which to go on.
func (b *Bucket) ScanAfter(ctx context.Context, after uint64, visit func(key string, value []byte) error) (last uint64, err error) {
	last = after
	err = b.walkKeys(ctx, after, func(key string, msg message) (err error) {
		if msg.hasValue() {
			err = visit(key, msg.Data)
		}
		if err == nil {
			last = msg.Seq
		}
		return err
	})
	return last, err
}

// walkKeys visits the latest message of each key that was written after a revision, deletions too.
func (b *Bucket) walkKeys(ctx context.Context, after uint64, visit func(key string, msg message) error) error {
	return b.walk(ctx, after, func(run []message) error {
		for _, msg := range run {
			if key := strings.TrimPrefix(msg.Subject, b.prefix); key != fillerKey {
				if err := visit(key, msg); err != nil {
					return err
				}
			}
		}
		return nil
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

// write addresses msg to the key, and stores it.
func (b *Bucket) write(ctx context.Context, key string, msg *nats.Msg) (err error) {
	if msg.Subject, err = b.subject(key); err != nil {
		return err
	}
	if err := b.checkWrite(ctx, msg.Data); err != nil {
		return err
	}
	_, err = b.publish(ctx, msg)
	return err
}
