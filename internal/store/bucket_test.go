package store_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/assize/assize/internal/store"
	"github.com/assize/assize/internal/store/storetest"
)

func bucket(t *testing.T, s *store.Store) *store.Bucket {
	t.Helper()
	b, err := s.Bucket(t.Context(), "people")
	check(t, err)
	return b
}

func wantValue(t *testing.T, b *store.Bucket, key, want string) (revision uint64) {
	t.Helper()
	got, revision, err := b.Get(t.Context(), key)
	if err != nil || string(got) != want {
		t.Fatalf("Get(%s) = %q, %v, want %q", key, got, err, want)
	}
	return revision
}

func TestBucketRevisions(t *testing.T) {
	ctx, b := t.Context(), bucket(t, storetest.Open(t))
	_, _, err := b.Get(ctx, "ana")
	wantErr(t, err, store.ErrNotFound)
	check(t, b.Delete(ctx, "ana"))
	check(t, b.Create(ctx, "ana", []byte("one")))
	wantErr(t, b.Create(ctx, "ana", nil), store.ErrConflict)
	first := wantValue(t, b, "ana", "one")
	check(t, b.Update(ctx, "ana", []byte("two"), first))
	wantErr(t, b.Update(ctx, "ana", nil, first), store.ErrConflict)
	second := wantValue(t, b, "ana", "two")
	check(t, b.Delete(ctx, "ana"))
	wantErr(t, b.Update(ctx, "ana", nil, second), store.ErrConflict)
	check(t, b.Create(ctx, "ana", nil))
	wantValue(t, b, "ana", "")
	wantErr(t, b.Put(ctx, "ana", make([]byte, store.MaxEntryBytes+1)), store.ErrTooLarge)
}

func TestBucketRefusesWildcards(t *testing.T) {
	ctx, s := t.Context(), storetest.Open(t)
	b := bucket(t, s)
	for _, key := range []string{"", "*", ">", "a.*", "a..b", "a b", strings.Repeat("a", 5000)} {
		_, _, err := b.Get(ctx, key)
		wantErr(t, err, store.ErrInvalidName)
		wantErr(t, b.Put(ctx, key, nil), store.ErrInvalidName)
		wantErr(t, b.Delete(ctx, key), store.ErrInvalidName)
		_, err = s.Bucket(ctx, key)
		wantErr(t, err, store.ErrInvalidName)
	}
}

func TestEachMatchesWholeTokens(t *testing.T) {
	b := bucket(t, storetest.Open(t))
	for i, key := range []string{"ben", "ana.y.z", "ana.x", "anabel.x", "ana", "ana.x"} {
		check(t, b.Put(t.Context(), key, fmt.Append(nil, i)))
	}
	for prefix, want := range map[string]string{
		"":      "ana=4 ana.x=5 ana.y.z=1 anabel.x=3 ben=0",
		"ana":   "ana=4 ana.x=5 ana.y.z=1",
		"ana.y": "ana.y.z=1",
		"an":    "",
	} {
		var got []string
		check(t, b.Each(t.Context(), prefix, func(key string, value []byte) error {
			got = append(got, key+"="+string(value))
			return nil
		}))
		if strings.Join(got, " ") != want {
			t.Errorf("Each(%q) visited %v, want %s", prefix, got, want)
		}
	}
}

func TestAScrubTakesOldValuesOffTheDiskAndLosesNoWrite(t *testing.T) {
	ctx, opts := t.Context(), store.Options{Dir: t.TempDir()}
	s := open(t, opts)
	b := bucket(t, s)
	for i := range 3 {
		for _, key := range []string{"kept", "erased"} {
			check(t, b.Put(ctx, key, fmt.Appendf(nil, "%s-secret-%d", key, i)))
		}
		check(t, b.Put(ctx, fmt.Sprint("large", i), make([]byte, store.MaxEntryBytes)))
	}
	check(t, b.Delete(ctx, "erased"))
	if len(storetest.FilesHolding(t, opts.Dir, "erased-secret-0")) == 0 {
		t.Fatal("the search finds nothing before the scrub")
	}
	scrubWhileCounting(t, b, b)
	search := func() {
		for text, want := range map[string]bool{"erased-secret": false, "kept-secret-1": false, "kept-secret-2": true} {
			if got := len(storetest.FilesHolding(t, filepath.Join(opts.Dir, "nats"), text)); (got > 0) != want {
				t.Errorf("%s is in %d files", text, got)
			}
		}
	}
	search()
	check(t, s.Close())
	search()
	b = bucket(t, open(t, opts))
	wantValue(t, b, "kept", "kept-secret-2")
	_, _, err := b.Get(ctx, "erased")
	wantErr(t, err, store.ErrNotFound)
}

func TestAValueThatCannotBeReadIsNotTakenForAbsent(t *testing.T) {
	t.Parallel()
	ctx, opts := t.Context(), store.Options{Dir: t.TempDir()}
	s := open(t, opts)
	b := bucket(t, s)
	check(t, b.Put(ctx, "ana", []byte("her draft")))
	check(t, s.Close())
	for path, block := range storetest.FilesHolding(t, opts.Dir, "her draft") {
		check(t, os.WriteFile(path, bytes.Replace(block, []byte("her draft"), []byte("her drift"), 1), 0o600))
	}
	b = bucket(t, open(t, opts))
	_, _, getErr := b.Get(ctx, "ana")
	for _, err := range []error{getErr, b.Scan(ctx, func(string, []byte) error { return nil })} {
		if !store.Unreachable(err) {
			t.Errorf("got %v, want to be told to try again", err)
		}
	}
}

// scrubWhileCounting scrubs through both handles at once, while counters in the bucket are raised
// and a scan looks for keys that are never written again.
func scrubWhileCounting(t *testing.T, first, second *store.Bucket) {
	t.Helper()
	const counters, steps, still = 4, 30, 20
	ctx := t.Context()
	for i := range still {
		check(t, first.Put(ctx, fmt.Sprint("still.", i), make([]byte, 300<<10)))
	}
	count := func(b *store.Bucket, key string) error {
		for done := 0; done < steps; {
			value, revision, err := b.Get(ctx, key)
			if err == nil || errors.Is(err, store.ErrNotFound) {
				err = b.Update(ctx, key, append(value, '.'), revision)
			}
			if err == nil {
				done++
			} else if !errors.Is(err, store.ErrConflict) {
				return err
			}
		}
		return nil
	}
	scan := func() error {
		seen := 0
		if err := second.Each(ctx, "still", func(string, []byte) error { seen++; return nil }); err != nil || seen != still {
			return fmt.Errorf("a scan saw %d of %d keys: %w", seen, still, err)
		}
		return nil
	}
	var all errgroup.Group
	for _, b := range []*store.Bucket{first, second} {
		all.Go(func() error { return b.Scrub(ctx) })
		all.Go(func() error { return errors.Join(scan(), scan(), scan()) })
		for i := range counters {
			all.Go(func() error { return count(b, fmt.Sprint("counter.", i)) })
		}
	}
	check(t, errors.Join(all.Wait(), scan()))
	for i := range counters {
		wantValue(t, first, fmt.Sprint("counter.", i), strings.Repeat(".", 2*steps))
	}
}

func TestDeleteIfRemembersThatAScrubIsDue(t *testing.T) {
	ctx, b := t.Context(), bucket(t, storetest.Open(t))
	sweep := func(want bool) {
		t.Helper()
		due, err := b.DeleteIf(ctx, func(key string, value []byte) (bool, error) {
			if key == "rewritten" && string(value) == "spent" {
				check(t, b.Put(ctx, key, []byte("fresh")))
			}
			return string(value) == "spent", nil
		})
		if err != nil || due != want {
			t.Fatalf("got %v, %v, want %v", due, err, want)
		}
	}
	check(t, b.Put(ctx, "rewritten", []byte("spent")))
	sweep(false)
	wantValue(t, b, "rewritten", "fresh")
	check(t, b.Put(ctx, "old", []byte("spent")))
	sweep(true)
	sweep(true)
	check(t, b.Scrub(ctx))
	sweep(false)
}

func TestReplacingAValueLeavesTheStoredOnesAlone(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	b := bucket(t, open(t, store.Options{Dir: dir}))
	check(t, b.Put(ctx, "other", []byte("another value")))
	block := func() (info os.FileInfo) {
		for path := range storetest.FilesHolding(t, dir, "another value") {
			info, _ = os.Stat(path)
		}
		return info
	}
	check(t, os.Link(filepath.Join(dir, "nats/jetstream/ENGINE/streams/ASSIZE_BUCKET_people/msgs/1.blk"), filepath.Join(t.TempDir(), "held"))) // so that its inode is not used again
	before := block()
	for range 10 {
		check(t, b.Put(ctx, "draft", make([]byte, 4096)))
	}
	if check(t, b.Delete(ctx, "draft")); !os.SameFile(before, block()) {
		t.Error("the file that holds another value was rewritten")
	}
}

func TestManyLargeReadsAtOnceAllArrive(t *testing.T) {
	if testing.Short() {
		t.Skip("-short leaves out copying 500 MiB, which under the race detector can outlast a read's time limit")
	}
	ctx, s := t.Context(), storetest.Open(t)
	b, blobs := bucket(t, s), blobsOf(t, s)
	content, hash := noise(store.MaxEntryBytes)
	check(t, errors.Join(b.Put(ctx, "large", content), blobs.Put(ctx, hash, bytes.NewReader(content))))
	together(250, func(int) {
		value, _, valueErr := b.Get(ctx, "large")
		file, fileErr := readBlob(t, blobs, hash)
		if !bytes.Equal(value, content) || !bytes.Equal(file, content) {
			t.Error(valueErr, fileErr)
		}
	})
}

func TestACopyThatAKilledServerLeftIsRemoved(t *testing.T) {
	opts := store.Options{Dir: t.TempDir()}
	s := open(t, opts)
	check(t, errors.Join(bucket(t, s).Put(t.Context(), "ana", []byte("a name")), s.Close()))
	for path, data := range storetest.FilesHolding(t, opts.Dir, "a name") {
		check(t, errors.Join(os.WriteFile(path+".tmp", data, 0o600), os.WriteFile(strings.TrimSuffix(path, ".blk")+".new", data, 0o600)))
	}
	wantValue(t, bucket(t, open(t, opts)), "ana", "a name")
	if found := storetest.FilesHolding(t, opts.Dir, "a name"); len(found) != 1 {
		t.Errorf("%d files hold the value", len(found))
	}
}

// contend has many callers create one key at once, in several rounds.
func contend(t *testing.T, b *store.Bucket) {
	t.Helper()
	for range 10 {
		var wins atomic.Int32
		together(16, func(int) {
			if err := b.Create(t.Context(), "code", []byte("once")); err == nil {
				wins.Add(1)
			} else if !errors.Is(err, store.ErrConflict) {
				t.Error(err)
			}
		})
		if wins.Load() != 1 {
			t.Fatalf("%d callers won, want one, and the rest to get %q", wins.Load(), store.ErrConflict)
		}
		check(t, b.Delete(t.Context(), "code"))
	}
}

func TestOneCallerCreates(t *testing.T) {
	contend(t, bucket(t, storetest.Open(t)))
}

func TestOpeningABucketRemovesItsMaxAge(t *testing.T) {
	url := storetest.Server(t)
	s, js := open(t, store.Options{URL: url}), admin(t, url)
	bucket(t, s)
	stream, err := js.Stream(t.Context(), "ASSIZE_BUCKET_people")
	check(t, err)
	config := stream.CachedInfo().Config
	config.MaxAge = time.Hour
	_, err = js.UpdateStream(t.Context(), config)
	check(t, err)

	bucket(t, s)
	info, err := stream.Info(t.Context())
	check(t, err)
	if info.Config.MaxAge != 0 {
		t.Errorf("values expire after %v", info.Config.MaxAge)
	}
}
