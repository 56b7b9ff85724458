package store_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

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
	check(t, b.Erase(ctx, "ana"))
	check(t, b.Create(ctx, "ana", []byte("one")))
	wantErr(t, b.Create(ctx, "ana", nil), store.ErrConflict)
	first := wantValue(t, b, "ana", "one")
	check(t, b.Update(ctx, "ana", []byte("two"), first))
	wantErr(t, b.Update(ctx, "ana", nil, first), store.ErrConflict)
	second := wantValue(t, b, "ana", "two")
	check(t, b.Erase(ctx, "ana"))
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
		wantErr(t, b.Erase(ctx, key), store.ErrInvalidName)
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

func TestErasedBytesLeaveTheDisk(t *testing.T) {
	ctx, opts := t.Context(), store.Options{Dir: t.TempDir()}
	s := open(t, opts)
	b := bucket(t, s)
	for i := range 3 {
		for _, key := range []string{"kept", "erased"} {
			check(t, b.Put(ctx, key, fmt.Appendf(nil, "%s-secret-%d", key, i)))
		}
	}
	check(t, b.Erase(ctx, "erased"))
	search := func() {
		for text, want := range map[string]int{"erased-secret": 0, "kept-secret-1": 0, "kept-secret-2": 1} {
			if got := len(filesHolding(t, filepath.Join(opts.Dir, "nats"), text)); got != want {
				t.Errorf("%s is in %d files, want %d", text, got, want)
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
		check(t, b.Erase(t.Context(), "code"))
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
