package store_test

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"testing/iotest"
	"time"

	"github.com/assize/assize/internal/store"
	"github.com/assize/assize/internal/store/storetest"
)

func noise(size int) (content []byte, hash string) {
	content = make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	return content, fmt.Sprintf("%x", sha256.Sum256(content))
}

func blobsOf(t *testing.T, s *store.Store) *store.Blobs {
	t.Helper()
	blobs, err := s.Blobs(t.Context())
	check(t, err)
	return blobs
}

func readBlob(t *testing.T, blobs *store.Blobs, hash string) ([]byte, error) {
	reader, err := blobs.Open(t.Context(), hash)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(reader)
}

func TestBlobsReadBackAndSeekAtEveryLength(t *testing.T) {
	blobs := blobsOf(t, open(t, store.Options{}))
	for _, size := range []int{0, 1, 256 << 10, 256<<10 + 1} {
		content, hash := noise(size)
		check(t, blobs.Put(t.Context(), hash, bytes.NewReader(content)))
		reader, err := blobs.Open(t.Context(), hash)
		check(t, err)
		check(t, iotest.TestReader(struct{ io.ReadSeeker }{reader}, content))
	}
	_, hash := noise(2)
	if blobs.Put(t.Context(), hash, bytes.NewReader([]byte("other"))) == nil {
		t.Error("stored content under another's hash")
	}
	_, err := blobs.Size(t.Context(), hash)
	wantErr(t, err, store.ErrNotFound)
}

func TestABlobIsStoredOnceAndRepaired(t *testing.T) {
	ctx, url := t.Context(), storetest.Server(t)
	blobs, js := blobsOf(t, open(t, store.Options{URL: url})), admin(t, url)
	content, hash := noise(1200 << 10)
	put := func(int) {
		if err := blobs.Put(ctx, hash, bytes.NewReader(content)); err != nil {
			t.Error(err)
		}
	}
	stream, err := js.Stream(ctx, "ASSIZE_CHUNKS")
	check(t, err)
	wantMessages := func(want uint64) {
		t.Helper()
		if info, err := stream.Info(ctx); err != nil || info.State.Msgs != want {
			t.Fatalf("got %+v, %v, want %d messages", info, err, want)
		}
	}
	together(4, put)
	wantMessages(5)
	last, err := stream.GetLastMsgForSubject(ctx, "assize.chunks.>")
	check(t, err)
	check(t, stream.DeleteMsg(ctx, last.Sequence))
	_, err = readBlob(t, blobs, hash)
	wantErr(t, err, store.ErrBlobDamaged)
	put(0)
	check(t, blobs.Sweep(ctx, time.Time{}))
	wantMessages(9)
	check(t, blobs.Sweep(ctx, time.Now().Add(time.Hour)))
	wantMessages(5)
	if got, err := readBlob(t, blobs, hash); err != nil || !bytes.Equal(got, content) {
		t.Fatalf("read %d bytes, %v", len(got), err)
	}
}

func TestAFlippedBitInABlobIsNeverRead(t *testing.T) {
	dir := t.TempDir()
	s := open(t, store.Options{Dir: dir})
	content, hash := noise(1200 << 10)
	check(t, blobsOf(t, s).Put(t.Context(), hash, bytes.NewReader(content)))
	check(t, s.Close())
	path := filepath.Join(dir, "nats/jetstream/ENGINE/streams/ASSIZE_CHUNKS/msgs/1.blk")
	data, err := os.ReadFile(path)
	check(t, err)
	data[600<<10] ^= 1
	check(t, os.WriteFile(path, data, 0o600))
	got, err := readBlob(t, blobsOf(t, open(t, store.Options{Dir: dir})), hash)
	wantErr(t, err, store.ErrBlobDamaged)
	if !bytes.HasPrefix(content, got) {
		t.Error("a wrong byte came before the error")
	}
}

func TestABlobThatDoesNotFitLeavesNothing(t *testing.T) {
	blobs := blobsOf(t, open(t, store.Options{MaxBytes: 3 << 20}))
	content, hash := noise(5 << 20)
	wantErr(t, blobs.Put(t.Context(), hash, bytes.NewReader(content)), store.ErrFull)
	_, err := blobs.Size(t.Context(), hash)
	wantErr(t, err, store.ErrNotFound)
	content, hash = noise(2 << 20)
	check(t, blobs.Put(t.Context(), hash, bytes.NewReader(content)))
}

func TestAnErasedBlobCannotBeRecoveredFromTheDisk(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	s := open(t, store.Options{Dir: dir})
	blobs := blobsOf(t, s)
	content, hash := noise(600 << 10)
	kept, keptHash := noise(100)
	check(t, errors.Join(blobs.Put(ctx, hash, bytes.NewReader(content)), blobs.Put(ctx, keptHash, bytes.NewReader(kept))))
	key := storetest.FileKey(t, dir, hash)
	if key == "" || len(storetest.FilesHolding(t, dir, string(content[:32]))) > 0 {
		t.Fatal("the key is not on disk, or the content is there in the clear")
	}
	check(t, errors.Join(blobs.MarkErased(ctx, hash), blobs.Scrub(ctx)))
	if len(storetest.FilesHolding(t, dir, key)) > 0 {
		t.Error("the key is still on disk")
	}
	wantErr(t, blobs.Put(ctx, hash, bytes.NewReader(content)), store.ErrBlobErased)
	if got, err := readBlob(t, blobs, keptHash); err != nil || !bytes.Equal(got, kept) {
		t.Errorf("another blob reads as %d bytes, %v", len(got), err)
	}
}
