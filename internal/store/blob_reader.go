package store

import (
	"cmp"
	"context"
	"crypto/cipher"
	"errors"
	"io"
	"maps"
	"slices"

	"github.com/assize/assize/internal/descriptors"
)

// Open returns a reader of a blob, or ErrNotFound. The reader holds one chunk in
// memory, and authenticates each chunk before it returns any of its bytes. It
// stops working when ctx ends, and is not safe for concurrent use.
func (b *Blobs) Open(ctx context.Context, hash string) (*io.SectionReader, error) {
	found, err := b.describe(ctx, hash)
	if err != nil {
		return nil, err
	}
	return b.open(ctx, found)
}

func (b *Blobs) open(ctx context.Context, found description) (*io.SectionReader, error) {
	opener, err := found.cipher()
	if err != nil || uint64(len(found.Chunks)) != (found.Size+chunkBytes-1)/chunkBytes {
		return nil, b.damaged(found.hash)
	}
	r := &chunkReader{ctx: ctx, blobs: b, description: found, opener: opener}
	if found.Size > 0 { // so that a small file fails before a response to it has begun
		if err := r.load(0); err != nil {
			return nil, err
		}
	}
	return io.NewSectionReader(r, 0, int64(found.Size)), nil
}

// chunkReader relies on its SectionReader to ask only for bytes within the blob.
type chunkReader struct {
	description
	ctx    context.Context
	blobs  *Blobs
	opener cipher.AEAD

	number int // of the chunk held
	chunk  []byte
}

func (r *chunkReader) ReadAt(p []byte, offset int64) (n int, err error) {
	for n < len(p) {
		at := offset + int64(n)
		if number := int(at / chunkBytes); number != r.number {
			if err := r.load(number); err != nil {
				return n, err
			}
		}
		n += copy(p[n:], r.chunk[at%chunkBytes:])
	}
	return n, nil
}

func (r *chunkReader) load(number int) error {
	msg, err := r.blobs.chunks.get(r.ctx, getRequest{From: r.Chunks[number]})
	if err != nil && (!errors.Is(err, errBehind) || r.ctx.Err() != nil) { // a chunk that no replica gives in time is lost
		return err
	}
	chunk, err := r.opener.Open(msg.Data[:0], nonceOf(number), msg.Data, nil)
	if err != nil || uint64(len(chunk)) != min(chunkBytes, r.Size-uint64(number)*chunkBytes) {
		_, err := r.blobs.describe(r.ctx, r.hash) // it may have been erased meanwhile
		if err := cmp.Or(err, descriptors.Check()); err != nil {
			return err
		}
		return r.blobs.damaged(r.hash)
	}
	r.number, r.chunk = number, chunk
	return nil
}

// Scan visits every blob, in the order in which their chunks are stored. One that was erased has nil content.
func (b *Blobs) Scan(ctx context.Context, visit func(hash string, content *io.SectionReader) error) error {
	starts := map[string]uint64{}
	err := b.descriptions.Scan(ctx, func(hash string, data []byte) error {
		found, _ := b.decode(hash, data, 0) // Open gives the error again
		if starts[hash] = 0; len(found.Chunks) > 0 {
			starts[hash] = found.Chunks[0]
		}
		return nil
	})
	if err != nil {
		return err
	}
	inOrder := func(a, b string) int { return cmp.Or(cmp.Compare(starts[a], starts[b]), cmp.Compare(a, b)) }
	for _, hash := range slices.SortedFunc(maps.Keys(starts), inOrder) {
		content, err := b.Open(ctx, hash)
		if err != nil && !errors.Is(err, ErrBlobErased) {
			return err
		}
		if err := visit(hash, content); err != nil {
			return err
		}
	}
	return nil
}
