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

	"github.com/nats-io/nats.go/jetstream"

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

func TestFilesOfFormat1AreMoved(t *testing.T) {
	for name, url := range map[string]func(*testing.T) string{
		"one server": func(t *testing.T) string { return storetest.Server(t) },
		"a cluster":  func(t *testing.T) string { return storetest.Cluster(t)[0].ClientURL() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			checkFilesAreMoved(t, url(t))
		})
	}
}

func checkFilesAreMoved(t *testing.T, url string) {
	ctx, js := t.Context(), admin(t, url)
	engines := []*store.Store{open(t, store.Options{URL: url}), open(t, store.Options{URL: url})}
	log, err := js.Stream(ctx, "ASSIZE_LOG")
	check(t, err)
	objects, err := js.CreateObjectStore(ctx, jetstream.ObjectStoreConfig{Bucket: "ASSIZE_FILES", Replicas: log.CachedInfo().Config.Replicas})
	check(t, err)
	eventually(t, "the object store answers reads", func() bool {
		_, err := objects.GetInfo(ctx, "absent")
		return errors.Is(err, jetstream.ErrObjectNotFound)
	})
	const erased, damaged = 7, 400 << 10
	sizes := []int{0, 1, erased, damaged, 1200 << 10}
	for _, size := range sizes {
		content, hash := noise(size)
		info, err := objects.PutBytes(ctx, hash, content)
		check(t, err)
		switch size {
		case erased:
			check(t, objects.Delete(ctx, hash))
		case damaged:
			stream, err := js.Stream(ctx, "OBJ_ASSIZE_FILES")
			check(t, err)
			check(t, stream.Purge(ctx, jetstream.WithPurgeSubject("$O.ASSIZE_FILES.C."+info.NUID), jetstream.WithPurgeKeep(1)))
		}
	}
	together(len(engines), func(i int) {
		if _, err := engines[i].Blobs(ctx); err != nil {
			t.Error(err)
		}
	})
	_, err = js.Stream(ctx, "OBJ_ASSIZE_FILES")
	wantErr(t, err, jetstream.ErrStreamNotFound)
	for _, size := range sizes {
		content, hash := noise(size)
		got, err := readBlob(t, blobsOf(t, engines[0]), hash)
		if want := map[int]error{erased: store.ErrBlobErased, damaged: store.ErrBlobDamaged}[size]; !errors.Is(err, want) || (err == nil && !bytes.Equal(got, content)) {
			t.Errorf("the file of %d bytes reads as %d, %v", size, len(got), err)
		}
	}
}
