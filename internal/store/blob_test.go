package store_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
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
	for _, size := range []int{0, 1, 512 << 10, 512<<10 + 1} {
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

func TestABlobIsStoredOnceAsAnObjectAndRepaired(t *testing.T) {
	ctx, url := t.Context(), storetest.Server(t)
	blobs, js := blobsOf(t, open(t, store.Options{URL: url})), admin(t, url)
	content, hash := noise(1200 << 10)
	put := func(int) {
		if err := blobs.Put(ctx, hash, bytes.NewReader(content)); err != nil {
			t.Error(err)
		}
	}
	stream, err := js.Stream(ctx, "OBJ_ASSIZE_FILES")
	check(t, err)
	wantMessages := func(want uint64) {
		t.Helper()
		if info, err := stream.Info(ctx); err != nil || info.State.Msgs != want {
			t.Fatalf("got %+v, %v, want %d messages", info, err, want)
		}
	}
	together(4, put)
	wantMessages(4)
	objects, err := js.ObjectStore(ctx, "ASSIZE_FILES")
	check(t, err)
	if got, err := objects.GetBytes(ctx, hash); err != nil || !bytes.Equal(got, content) {
		t.Fatalf("a NATS client read %d bytes, %v", len(got), err)
	}

	last, err := stream.GetLastMsgForSubject(ctx, "$O.ASSIZE_FILES.C.>")
	check(t, err)
	check(t, stream.DeleteMsg(ctx, last.Sequence))
	_, err = readBlob(t, blobs, hash)
	wantErr(t, err, store.ErrBlobDamaged)
	put(0)
	check(t, blobs.Sweep(ctx, time.Time{}))
	wantMessages(6)
	check(t, blobs.Sweep(ctx, time.Now().Add(time.Hour)))
	wantMessages(4)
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
	marker := content[600<<10:][:32]
	for path, data := range filesHolding(t, dir, string(marker)) {
		data[bytes.Index(data, marker)] ^= 1
		check(t, os.WriteFile(path, data, 0o600))
	}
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
