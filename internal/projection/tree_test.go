package projection_test

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/audit/publiclog"
	"github.com/assize/assize/internal/audit/publiclog/publiclogtest"
	"github.com/assize/assize/internal/projection"
	"github.com/assize/assize/internal/repository"
	. "github.com/assize/assize/internal/server/servertest"
	"github.com/assize/assize/internal/store"
)

var (
	treeKey    = directory.NewKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
	treeOrigin = directory.FirstOrigin(treeKey.Public)
)

func emptyView(tb testing.TB) (view *projection.View, dir string) {
	tb.Helper()
	dir = tb.TempDir()
	st := Must(store.Open(tb.Context(), store.Options{Dir: dir}))(tb)
	view = Must(projection.Open(tb.Context(), dir, repository.New(st.Log(), time.Now), slog.New(slog.DiscardHandler)))(tb)
	tb.Cleanup(func() { _, _ = view.Close(), st.Close() })
	return view, dir
}

func numbered(count int) [][]byte {
	stored := make([][]byte, count)
	for i := range stored {
		stored[i] = fmt.Append(nil, i)
	}
	return stored
}

func TestTheTreeEqualsOneThatKeepsEveryHashAcrossRestarts(t *testing.T) {
	t.Parallel()
	view, dir := emptyView(t)
	ctx, stored, size := t.Context(), numbered(66_000), 0
	whole, twin := publiclogtest.Log(t, treeOrigin, treeKey, stored)
	for _, next := range []int{1, 2, 255, 256, 257, 512, 1000, 65_535, 65_536, 65_537, 66_000} {
		Must(0, view.Grow(ctx, stored[size:next]))(t)
		size = next
		for _, when := range []string{"before", "after"} {
			if head := view.Tree.Head(); head.N != int64(size) || !Must(whole.Extends(head.Tree, twin))(t) {
				t.Fatalf("at %d entries, %s a restart, the head is %v", size, when, head)
			}
			for _, tile := range tlog.NewTiles(8, 0, int64(size)) {
				if got, err := view.Tree.Tiles(ctx)(tile); err != nil || !bytes.Equal(got, Must(twin(tile))(t)) {
					t.Fatalf("at %d entries, %s a restart, %s differs: %v", size, when, tile.Path(), err)
				}
			}
			if _, err := view.Tree.Tiles(ctx)(tlog.Tile{H: 8, N: int64(size / 256), W: size%256 + 1}); !errors.Is(err, projection.ErrNoTile) {
				t.Fatalf("at %d entries, the next tile gives %v", size, err)
			}
			Must(0, view.Close())(t)
			view = Must(view.Reopen(ctx, dir))(t)
		}
	}
	Must(0, view.Close())(t)

	db := Must(sql.Open("sqlite", filepath.Join(dir, projection.File)))(t)
	Must(db.ExecContext(ctx, `UPDATE tree SET hashes = zeroblob(length(hashes)) WHERE level = 1 AND n = 1`))(t)
	Must(0, db.Close())(t)
	if _, err := view.Reopen(ctx, dir); err == nil || !strings.Contains(err.Error(), "its tree is damaged") {
		t.Errorf("with a damaged row: %v", err)
	}
}

// BenchmarkProof signs a checkpoint of a million entries, and proves one of them from the file.
func BenchmarkProof(b *testing.B) {
	view, _ := emptyView(b)
	stored, random := numbered(1_000_000), rand.New(rand.NewPCG(1, 2))
	Must(0, view.Grow(b.Context(), stored))(b)
	var proof string
	var index int
	for b.Loop() {
		head := view.Tree.Head()
		head.Origin, index = treeOrigin, random.IntN(len(stored))
		proof = Must(Must(publiclog.Sign(head, treeKey))(b).Prove(int64(index), view.Tree.Tiles(b.Context())))(b)
	}
	Must(publiclog.Trust{Key: treeKey.Public}.CheckProof(proof, sha256.Sum256(stored[index]), directory.Keys{{PublicKey: treeKey.Public}}))(b)
}
