package store

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	blobBucket  = "files"
	chunkStream = "ASSIZE_CHUNKS"
	chunkPrefix = "assize.chunks."
	chunkBytes  = 256 << 10
	// MaxBlobBytes is the longest blob whose description is sure to fit in one message.
	MaxBlobBytes = 8 << 30
)

// Blobs holds immutable files, each named by its SHA-256 in hex.
//
// A file's chunks are encrypted with a key of its own, which is in its description in a bucket.
// NATS cannot reliably remove the bytes of one message from among others, and copying every file
// for each erasure would be too slow. So a file is erased by scrubbing its key.
type Blobs struct {
	descriptions *Bucket
	chunks       stream
	js           jetstream.JetStream
	logger       *slog.Logger
}

// Blobs opens the files, creating their streams unless the store is read-only. It first moves
// those that an older format stored, which can take a while.
func (s *Store) Blobs(ctx context.Context) (*Blobs, error) {
	descriptions, err := s.Bucket(ctx, blobBucket)
	if err != nil {
		return nil, err
	}
	want := jetstream.StreamConfig{Name: chunkStream, Subjects: []string{chunkPrefix + ">"}, Storage: jetstream.FileStorage, Discard: jetstream.DiscardNew, AllowDirect: true}
	found, err := openStream(ctx, s.js, want, missingStreamError(s.readOnly))
	if err != nil {
		return nil, fmt.Errorf("open the store of files: %w", err)
	}
	if err := checkChunkConfig(found.CachedInfo().Config); err != nil {
		return nil, err
	}
	// A chunk never changes and is read by its sequence, so a read of one cannot be stale.
	chunks := s.streamOf(found.CachedInfo(), s.readOnly)
	chunks.conn, chunks.replyBytes, chunks.heads = s.chunkConn, s.chunkReplyBytes, nil
	b := &Blobs{descriptions, chunks, s.js, s.logger}
	return b, b.upgrade(ctx)
}

// A description is written after all of its blob's chunks.
type description struct {
	Erased bool   `json:"erased,omitempty"`
	Size   uint64 `json:"size,omitempty"`
	// Upload names the subject of the chunks. Each upload has its own, so that simultaneous ones cannot mix.
	Upload string `json:"upload,omitempty"`
	Key    []byte `json:"key,omitempty"`
	// Chunks holds each chunk's sequence.
	Chunks []uint64 `json:"chunks,omitempty"`

	hash     string
	revision uint64
}

// cipher returns what seals and opens the chunks. A chunk's nonce is its number.
func (d description) cipher() (cipher.AEAD, error) {
	block, err := aes.NewCipher(d.Key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCM(block)
}

func nonceOf(number int) []byte {
	return binary.BigEndian.AppendUint64(make([]byte, 4), uint64(number))
}

func (b *Blobs) describe(ctx context.Context, hash string) (description, error) {
	data, revision, err := b.descriptions.Get(ctx, hash)
	if errors.Is(err, ErrInvalidName) {
		err = ErrNotFound
	}
	if err != nil {
		return description{hash: hash}, err
	}
	return b.decode(hash, data, revision)
}

func (b *Blobs) decode(hash string, data []byte, revision uint64) (description, error) {
	found := description{hash: hash, revision: revision}
	if json.Unmarshal(data, &found) != nil {
		return found, b.damaged(hash)
	}
	if found.Erased {
		return found, ErrBlobErased
	}
	return found, nil
}

// putDescription stores a description, unless the blob is no longer at its revision.
func (b *Blobs) putDescription(ctx context.Context, d description) error {
	data, err := json.Marshal(d)
	if err != nil {
		return err
	}
	return b.descriptions.Update(ctx, d.hash, data, d.revision)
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
	if err := b.chunks.checkWrite(ctx, nil); err != nil {
		return err
	}
	earlier, err := b.describe(ctx, hash)
	if err == nil {
		err = b.verify(ctx, earlier)
	}
	if !errors.Is(err, ErrNotFound) && !errors.Is(err, ErrBlobDamaged) {
		return err
	}
	stored := description{hash: hash, revision: earlier.revision, Upload: hash + "-" + rand.Text(), Key: make([]byte, 32)}
	_, _ = rand.Read(stored.Key) // never fails
	for err = b.putChunks(ctx, &stored, content); err == nil; {
		if err = b.putDescription(ctx, stored); err == nil || errors.Is(err, ErrUnknownOutcome) {
			return err // after an unknown outcome the chunks may be in use; if not, Sweep finds them
		}
		if errors.Is(err, ErrConflict) {
			now, failure := b.describe(ctx, hash)
			if stored.revision, err = now.revision, failure; now.Upload != earlier.Upload { // not just a scrub
				break
			}
		}
	}
	// The chunks are freed even if the caller has given up.
	if err := b.freeChunks(context.WithoutCancel(ctx), stored.Upload); err != nil {
		b.logger.Warn("part of an upload stays stored until the next sweep", "error", err)
	}
	return err
}

func (b *Blobs) verify(ctx context.Context, found description) error {
	reader, err := b.open(ctx, found)
	if err == nil {
		_, err = io.Copy(io.Discard, reader)
	}
	return err
}

func (b *Blobs) putChunks(ctx context.Context, d *description, content io.Reader) error {
	sealer, err := d.cipher()
	if err != nil {
		return err
	}
	whole, buffer := sha256.New(), make([]byte, chunkBytes, chunkBytes+sealer.Overhead())
	for {
		n, err := io.ReadFull(content, buffer)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil && !errors.Is(err, io.ErrUnexpectedEOF) {
			return err
		}
		whole.Write(buffer[:n])
		sealed := sealer.Seal(buffer[:0], nonceOf(len(d.Chunks)), buffer[:n], nil)
		if err := b.chunks.checkWrite(ctx, sealed); err != nil {
			return err
		}
		seq, err := b.chunks.publish(ctx, &nats.Msg{Subject: chunkPrefix + d.Upload, Data: sealed})
		if err != nil {
			return err
		}
		d.Chunks, d.Size = append(d.Chunks, seq), d.Size+uint64(n)
	}
	if actual := hex.EncodeToString(whole.Sum(nil)); actual != d.hash {
		return fmt.Errorf("%w: the content to store as %.64s has the hash %s", errWrongContent, d.hash, actual)
	}
	return nil
}

var errWrongContent = errors.New("wrong content")

func (b *Blobs) freeChunks(ctx context.Context, upload string) error {
	if upload == "" {
		return nil
	}
	return b.chunks.purge(ctx, jetstream.StreamPurgeRequest{Subject: chunkPrefix + upload})
}

// Sweep frees the chunks that belong to no blob, if their upload wrote its last chunk
// before the given time. Such chunks are left when a crash interrupts Put or Erase, and
// when a damaged copy is replaced. It reads no other chunk.
func (b *Blobs) Sweep(ctx context.Context, before time.Time) error {
	found, err := b.js.Stream(ctx, chunkStream)
	if err != nil {
		return err
	}
	info, err := found.Info(ctx, jetstream.WithSubjectFilter(chunkPrefix+">"))
	if err != nil {
		return err
	}
	unused := info.State.Subjects
	err = b.descriptions.Scan(ctx, func(hash string, data []byte) error {
		described, _ := b.decode(hash, data, 0) // one that is erased or damaged names no upload
		delete(unused, chunkPrefix+described.Upload)
		return nil
	})
	for subject := range unused {
		if err == nil {
			err = b.freeIfAbandoned(ctx, strings.TrimPrefix(subject, chunkPrefix), before)
		}
	}
	return err
}

func (b *Blobs) freeIfAbandoned(ctx context.Context, upload string, before time.Time) error {
	last, err := b.chunks.get(ctx, getRequest{LastFor: chunkPrefix + upload})
	if err != nil || last.Seq == 0 {
		return err
	}
	if at, err := last.storedAt(); err != nil || !at.Before(before) {
		return err
	}
	hash, _, _ := strings.Cut(upload, "-")
	switch found, err := b.describe(ctx, hash); {
	case found.Upload == upload, errors.Is(err, ErrBlobDamaged):
		return nil
	case err != nil && !errors.Is(err, ErrNotFound) && !errors.Is(err, ErrBlobErased):
		return err
	}
	return b.freeChunks(ctx, upload)
}

// MarkErased makes a blob unreadable, and keeps it from being put again. Its key stays in the
// server's files until Scrub is called.
func (b *Blobs) MarkErased(ctx context.Context, hash string) error {
	for {
		found, err := b.describe(ctx, hash)
		if errors.Is(err, ErrBlobErased) {
			return nil
		}
		if err == nil || errors.Is(err, ErrNotFound) || errors.Is(err, ErrBlobDamaged) {
			err = b.putDescription(ctx, description{hash: hash, revision: found.revision, Erased: true})
		}
		if err == nil {
			return b.freeChunks(ctx, found.Upload)
		}
		if !errors.Is(err, ErrConflict) {
			return err
		}
	}
}

// Scrub destroys the keys of the blobs that were marked as erased before the call.
func (b *Blobs) Scrub(ctx context.Context) error { return b.descriptions.Scrub(ctx) }
