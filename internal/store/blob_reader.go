package store

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
)

// Open returns a reader of a blob, or ErrNotFound. The reader holds one chunk in
// memory, and verifies each chunk's checksum before it returns any of its bytes. It
// stops working when ctx ends, and is not safe for concurrent use.
func (b *Blobs) Open(ctx context.Context, hash string) (*io.SectionReader, error) {
	found, err := b.describe(ctx, hash)
	if err != nil {
		return nil, err
	}
	return b.open(ctx, found)
}

func (b *Blobs) open(ctx context.Context, found object) (*io.SectionReader, error) {
	index, err := base64.StdEncoding.DecodeString(found.Metadata[indexKey])
	if chunks := (found.Size + chunkBytes - 1) / chunkBytes; err != nil || uint64(len(index)) != chunks*indexEntryBytes {
		return nil, b.damaged(found.Name)
	}
	r := &chunkReader{ctx: ctx, blobs: b, hash: found.Name, size: int64(found.Size), index: index}
	if found.Size > 0 { // so that a small file fails before a response to it has begun
		if err := r.load(0); err != nil {
			return nil, err
		}
	}
	return io.NewSectionReader(r, 0, r.size), nil
}

// chunkReader relies on its SectionReader to ask only for bytes within the blob.
type chunkReader struct {
	ctx   context.Context
	blobs *Blobs
	hash  string
	size  int64
	index []byte

	number int64 // of the chunk held
	chunk  []byte
}

func (r *chunkReader) ReadAt(p []byte, offset int64) (n int, err error) {
	for n < len(p) {
		at := offset + int64(n)
		if number := at / chunkBytes; number != r.number {
			if err := r.load(number); err != nil {
				return n, err
			}
		}
		n += copy(p[n:], r.chunk[at%chunkBytes:])
	}
	return n, nil
}

func (r *chunkReader) load(number int64) error {
	entry := r.index[number*indexEntryBytes:][:indexEntryBytes]
	msg, _, err := r.blobs.get(r.ctx, getRequest{From: binary.BigEndian.Uint64(entry)})
	if err != nil {
		return err
	}
	sum := sha256.Sum256(msg.Data)
	if int64(len(msg.Data)) != min(chunkBytes, r.size-number*chunkBytes) || !bytes.Equal(sum[:], entry[8:]) {
		if _, err := r.blobs.describe(r.ctx, r.hash); errors.Is(err, ErrBlobErased) {
			return err
		}
		return r.blobs.damaged(r.hash)
	}
	r.number, r.chunk = number, msg.Data
	return nil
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
