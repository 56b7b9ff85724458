package store

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	blobBucket  = "ASSIZE_FILES"
	blobStream  = "OBJ_" + blobBucket
	chunkPrefix = "$O." + blobBucket + ".C."
	metaPrefix  = "$O." + blobBucket + ".M."
	chunkBytes  = 512 << 10
	// indexKey names the metadata that holds each chunk's sequence and SHA-256.
	indexKey        = "assize.chunks"
	indexEntryBytes = 8 + sha256.Size
	// MaxBlobBytes is the longest blob whose index fits in one message.
	MaxBlobBytes = 8 << 30
)

// Blobs holds immutable files, each named by its SHA-256 in hex.
//
// They are objects of a JetStream object store, so any NATS client can read them. This
// package writes and reads their chunks itself, because the client library has several
// faults. It may publish the description of an object whose chunk was refused, and it
// drops the chunks of a name that is put twice. It also buffers for a slow reader,
// cannot seek, and checks the hash only after it has returned the bytes.
type Blobs struct {
	stream
	admin  jetstream.Stream
	logger *slog.Logger
}

// Blobs opens the object store, creating it unless the store is read-only.
func (s *Store) Blobs(ctx context.Context) (*Blobs, error) {
	want := jetstream.StreamConfig{
		Name: blobStream, Subjects: []string{chunkPrefix + ">", metaPrefix + ">"},
		Storage: jetstream.FileStorage, Discard: jetstream.DiscardNew, AllowRollup: true, AllowDirect: true,
	}
	found, err := openStream(ctx, s.js, want, missingStreamError(s.readOnly))
	if err != nil {
		return nil, fmt.Errorf("open the store of files: %w", err)
	}
	if err := checkBlobConfig(found.CachedInfo().Config); err != nil {
		return nil, err
	}
	return &Blobs{
		stream: stream{conn: s.conn, name: blobStream, leaderLease: s.leaderLeaseFor(found.CachedInfo()), readOnly: s.readOnly, space: s.space},
		admin:  found,
		logger: s.logger,
	}, nil
}

// object is a blob's description, which is written after all of its chunks.
type object struct {
	jetstream.ObjectInfo
	revision uint64
}

func metaSubject(hash string) string {
	return metaPrefix + base64.URLEncoding.EncodeToString([]byte(hash))
}

func (b *Blobs) describe(ctx context.Context, hash string) (object, error) {
	if len(hash) != 2*sha256.Size {
		return object{}, ErrNotFound
	}
	msg, err := b.last(ctx, metaSubject(hash))
	if err != nil {
		return object{}, err
	}
	found := object{revision: msg.Seq}
	if msg.Seq > 0 && (json.Unmarshal(msg.Data, &found.ObjectInfo) != nil || found.Name != hash) {
		return found, b.damaged(hash)
	}
	if found.Deleted {
		return found, ErrBlobErased
	}
	if msg.Seq == 0 {
		return found, ErrNotFound
	}
	return found, nil
}

// damaged returns ErrBlobDamaged. It also logs the damage, because a download that has
// begun can only be cut off, which tells nobody the reason.
func (b *Blobs) damaged(hash string) error {
	b.logger.Error("a stored file is damaged; upload it again, or restore a backup", "sha256", hash)
	return fmt.Errorf("%w: %s", ErrBlobDamaged, hash)
}

// Size returns a blob's length, or ErrNotFound.
func (b *Blobs) Size(ctx context.Context, hash string) (uint64, error) {
	found, err := b.describe(ctx, hash)
	return found.Size, err
}

// Put stores content that has this hash. It leaves an intact copy as it is, and
// replaces a damaged one. Readers see either the whole blob or nothing.
func (b *Blobs) Put(ctx context.Context, hash string, content io.Reader) error {
	if err := b.checkWrite(ctx, nil); err != nil {
		return err
	}
	earlier, err := b.describe(ctx, hash)
	if err == nil {
		err = b.verify(ctx, earlier)
	}
	if !errors.Is(err, ErrNotFound) && !errors.Is(err, ErrBlobDamaged) {
		return err
	}
	// Each attempt has chunks of its own, so that simultaneous ones cannot mix.
	info := jetstream.ObjectInfo{Bucket: blobBucket, NUID: hash + "-" + rand.Text()}
	info.Name = hash
	if err = b.putChunks(ctx, &info, content); err == nil {
		if err = b.putDescription(ctx, info, earlier.revision); errors.Is(err, ErrUnknownOutcome) {
			return err // the chunks may be in use; if not, Sweep finds them
		}
	}
	if err != nil {
		b.discard(ctx, info.NUID)
	}
	if errors.Is(err, ErrConflict) {
		_, err = b.describe(ctx, hash)
	}
	return err
}

func (b *Blobs) verify(ctx context.Context, found object) error {
	reader, err := b.open(ctx, found)
	if err == nil {
		_, err = io.Copy(io.Discard, reader)
	}
	return err
}

func (b *Blobs) putChunks(ctx context.Context, info *jetstream.ObjectInfo, content io.Reader) error {
	var index []byte
	whole, buffer := sha256.New(), make([]byte, chunkBytes)
	for {
		n, err := io.ReadFull(content, buffer)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil && !errors.Is(err, io.ErrUnexpectedEOF) {
			return err
		}
		if err := b.space.take(n); err != nil {
			return err
		}
		seq, err := b.publish(ctx, &nats.Msg{Subject: chunkPrefix + info.NUID, Data: buffer[:n]})
		if err != nil {
			return err
		}
		sum := sha256.Sum256(buffer[:n])
		index = append(binary.BigEndian.AppendUint64(index, seq), sum[:]...)
		whole.Write(buffer[:n])
		info.Size += uint64(n)
		info.Chunks++
	}
	if actual := fmt.Sprintf("%x", whole.Sum(nil)); actual != info.Name {
		return fmt.Errorf("the content to store as %.64s has the hash %s", info.Name, actual)
	}
	info.Digest = jetstream.GetObjectDigestValue(whole)
	info.Opts = &jetstream.ObjectMetaOptions{ChunkSize: chunkBytes}
	info.Metadata = map[string]string{indexKey: base64.StdEncoding.EncodeToString(index)}
	return nil
}

func (b *Blobs) putDescription(ctx context.Context, info jetstream.ObjectInfo, revision uint64) error {
	data, err := json.Marshal(info)
	if err != nil {
		return err
	}
	if err := b.checkWrite(ctx, data); err != nil {
		return err
	}
	msg := guarded(metaSubject(info.Name), revision, data)
	msg.Header.Set(jetstream.MsgRollup, jetstream.MsgRollupSubject)
	_, err = b.publish(ctx, msg)
	return err
}

// discard frees the chunks of one attempt, even after its caller has given up.
// It overwrites them, because a purge would leave bytes that Erase cannot reach.
func (b *Blobs) discard(ctx context.Context, attempt string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	defer cancel()
	if err := b.eraseThrough(ctx, chunkPrefix+attempt, math.MaxUint64); err != nil {
		b.logger.Warn("part of an upload stays stored until the next sweep", "error", err)
	}
}

// Sweep frees the chunks that belong to no blob, if their upload wrote its last chunk
// before the given time. Such chunks are left when a crash interrupts Put, and when a
// damaged copy is replaced.
func (b *Blobs) Sweep(ctx context.Context, before time.Time) error {
	info, err := b.admin.Info(ctx, jetstream.WithSubjectFilter(chunkPrefix+">"))
	if err != nil {
		return err
	}
	for subject := range info.State.Subjects {
		attempt := strings.TrimPrefix(subject, chunkPrefix)
		hash, _, _ := strings.Cut(attempt, "-")
		found, err := b.describe(ctx, hash)
		if found.NUID == attempt || errors.Is(err, ErrBlobDamaged) {
			continue
		}
		if err != nil && !errors.Is(err, ErrNotFound) && !errors.Is(err, ErrBlobErased) {
			return err
		}
		last, err := b.last(ctx, subject)
		if err != nil {
			return err
		}
		if last.Seq > 0 && last.Time.Before(before) {
			if err := b.eraseThrough(ctx, subject, math.MaxUint64); err != nil {
				return err
			}
		}
	}
	return nil
}

// Erase marks a blob as erased, and overwrites every chunk that was stored for its
// hash. Calling it again finishes an erasure that was interrupted.
func (b *Blobs) Erase(ctx context.Context, hash string) error {
	for {
		found, err := b.describe(ctx, hash)
		if errors.Is(err, ErrBlobErased) {
			return b.eraseChunks(ctx, hash)
		}
		if err == nil || errors.Is(err, ErrNotFound) || errors.Is(err, ErrBlobDamaged) {
			err = b.putDescription(ctx, jetstream.ObjectInfo{ObjectMeta: jetstream.ObjectMeta{Name: hash}, Bucket: blobBucket, Deleted: true}, found.revision)
		}
		if err != nil && !errors.Is(err, ErrConflict) {
			return err
		}
	}
}

func (b *Blobs) eraseChunks(ctx context.Context, hash string) error {
	info, err := b.admin.Info(ctx, jetstream.WithSubjectFilter(chunkPrefix+">"))
	if err != nil {
		return err
	}
	for subject := range info.State.Subjects {
		if strings.HasPrefix(subject, chunkPrefix+hash+"-") {
			if err := b.eraseThrough(ctx, subject, math.MaxUint64); err != nil {
				return err
			}
		}
	}
	return nil
}
