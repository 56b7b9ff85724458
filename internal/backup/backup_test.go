package backup

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/assize/assize/gen/assize/backup/v1"
	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/store"
	"github.com/assize/assize/internal/store/storetest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func hashOf(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

func chain(t *testing.T, length int) (items []*pb.Item) {
	t.Helper()
	var head events.Head
	for range length {
		data, next, err := head.Seal(&ev.Commit{
			Aggregate: events.Directory, Salt: make([]byte, events.SaltBytes), Time: timestamppb.New(time.Unix(1, 0)), Events: events.Wrap(new(ev.UserCreated)),
		})
		check(t, err)
		items, head = append(items, &pb.Item{Kind: &pb.Item_Entry{Entry: &pb.Entry{Aggregate: events.Directory, Data: data}}}), next
	}
	return items
}

// archiveOf has right checksums, whatever it holds.
func archiveOf(t *testing.T, entries uint64, items ...*pb.Item) []byte {
	t.Helper()
	var file bytes.Buffer
	out, err := newEncoder(&file)
	check(t, err)
	check(t, out.put(&pb.Item{Kind: &pb.Item_Header{Header: &pb.Header{LogId: "OLD", Entries: entries, SigningKey: []byte("key")}}}))
	for _, item := range items {
		check(t, out.put(item))
	}
	check(t, out.end())
	return file.Bytes()
}

func TestEveryCutAndEveryFlippedContentByteIsRefused(t *testing.T) {
	whole := archiveOf(t, 3, chain(t, 3)...)
	want, err := Check(t.Context(), bytes.NewReader(whole))
	check(t, err)
	const gzipHeaderBytes = 10 // whose time and system say nothing of the content
	for at := range whole {
		if _, err := Check(t.Context(), bytes.NewReader(whole[:at])); err == nil || !strings.Contains(err.Error(), "cut short") {
			t.Errorf("cut at %d: %v", at, err)
		}
		flipped := bytes.Clone(whole)
		flipped[at] ^= 1
		inHeader := at >= len(formatName)+2 && at < len(formatName)+2+gzipHeaderBytes
		if got, err := Check(t.Context(), bytes.NewReader(flipped)); err == nil && (!inHeader || got != want) {
			t.Errorf("a flip at %d of %d passed", at, len(whole))
		}
	}
}

func TestAFailedRestoreNamesTheCauseAndLeavesNothing(t *testing.T) {
	commits, natsURL := chain(t, 3), storetest.Server(t)
	file := []*pb.Item{{Kind: &pb.Item_File{File: &pb.File{Sha256: hashOf("a"), Size: 1}}}, {Kind: &pb.Item_Chunk{Chunk: []byte("b")}}}
	whole := archiveOf(t, 3, commits...)
	for cause, archive := range map[string][]byte{
		"cut short":              whole[:len(whole)-5],
		"one is missing":         archiveOf(t, 2, commits[0], commits[2]),
		"2 of its log's 3":       archiveOf(t, 3, commits[:2]...),
		"hash":                   archiveOf(t, 0, file...),
		"later version":          archiveOf(t, 0, new(pb.Item)),
		"follows its end":        slices.Concat(whole, whole[len(formatName)+2:]),
		"use a newer one":        []byte("assize backup 3\n"),
		"not a file that engine": []byte("name,email\n"),
	} {
		if _, err := Check(t.Context(), bytes.NewReader(archive)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("checking gave %v, want %q", err, cause)
		}
		for _, url := range []string{"", natsURL} {
			into := store.Options{Dir: t.TempDir(), URL: url}
			if _, err := Restore(t.Context(), bytes.NewReader(archive), into); err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("restoring gave %v, want %q", err, cause)
			}
			check(t, store.CheckEmpty(into.Dir))
		}
	}
	used := t.TempDir()
	_, err := Restore(t.Context(), bytes.NewReader(whole), store.Options{Dir: used, URL: natsURL})
	check(t, err)
	for _, into := range []store.Options{{Dir: used}, {Dir: t.TempDir(), URL: natsURL}} {
		if _, err := Restore(t.Context(), bytes.NewReader(whole), into); !errors.Is(err, store.ErrNotEmpty) {
			t.Errorf("restoring into %+v gave %v", into, err)
		}
	}
	st, err := store.Open(t.Context(), store.Options{Dir: used, URL: natsURL})
	check(t, err)
	check(t, st.Close())
	_, err = os.Stat(filepath.Join(used, "signing.key"))
	check(t, err)
}

func TestNoEngineOpensAnUnfinishedRestore(t *testing.T) {
	natsURL := storetest.Server(t)
	check(t, store.Restore(t.Context(), store.Options{Dir: t.TempDir(), URL: natsURL}, nil, func(*store.Restoration) error {
		if _, err := store.Open(t.Context(), store.Options{Dir: t.TempDir(), URL: natsURL}); err == nil || !strings.Contains(err.Error(), "has not finished") {
			t.Errorf("opening gave %v", err)
		}
		return nil
	}))
}

func TestAnArchiveHoldsEveryBucketAndFileAndNothingErased(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	_, err := Restore(ctx, bytes.NewReader(archiveOf(t, 2500, chain(t, 2500)...)), store.Options{Dir: dir})
	check(t, err)
	from, err := store.Open(ctx, store.Options{Dir: dir})
	check(t, err)
	defer from.Close()
	bucket, err := from.Bucket(ctx, "any-name")
	check(t, err)
	blobs, err := from.Blobs(ctx)
	check(t, err)
	check(t, errors.Join(
		bucket.Put(ctx, "a", []byte("secret replaced")), bucket.Put(ctx, "a", []byte("kept")), bucket.Put(ctx, "b", []byte("secret erased")), bucket.Delete(ctx, "b"),
		blobs.Put(ctx, hashOf(""), strings.NewReader("")), blobs.Put(ctx, hashOf("secret file"), strings.NewReader("secret file")), blobs.MarkErased(ctx, hashOf("secret file")),
	))
	var archive bytes.Buffer
	check(t, Write(ctx, &archive, from, &pb.Header{Entries: 2500, SigningKey: []byte("key")}, func(_, _ uint64) {}))
	in, err := newDecoder(bytes.NewReader(archive.Bytes()))
	check(t, err)
	if plain, err := io.ReadAll(in); err != nil || bytes.Contains(plain, []byte("secret")) || !bytes.Contains(plain, []byte("kept")) {
		t.Errorf("the archive holds what was erased, or lacks what was kept: %v", err)
	}

	into := store.Options{Dir: t.TempDir()}
	summary, err := Restore(ctx, &archive, into)
	if err != nil || summary.Commits != 2500 || summary.Values != 1 || summary.Files != 1 {
		t.Fatalf("restored %+v, %v", summary, err)
	}
	to, err := store.Open(ctx, into)
	check(t, err)
	defer to.Close()
	if contents, err := to.Contents(ctx); err != nil || !slices.Equal(contents.Buckets, []string{"any-name"}) {
		t.Errorf("the buckets are %v, %v", contents.Buckets, err)
	}
	if got := to.Log().Ancestors(); !maps.Equal(got, map[string]uint64{"OLD": 2500, from.Log().ID(): 2500}) || to.Log().ID() == from.Log().ID() {
		t.Errorf("log %s has the ancestors %v", to.Log().ID(), got)
	}
	if entries, err := to.Log().Load(ctx, events.Directory, 0); err != nil || len(entries) != 2500 || entries[2499].Seq != 2500 {
		t.Errorf("loaded %d entries, %v", len(entries), err)
	}
	blobs, err = to.Blobs(ctx)
	check(t, err)
	if _, err := blobs.Size(ctx, hashOf("secret file")); !errors.Is(err, store.ErrBlobErased) {
		t.Errorf("the erased file gives %v", err)
	}
}
