package projection

import (
	"context"
	"math"
	"path/filepath"
	"testing"
)

// CloseIdleConnections makes each later use of the file open it again.
func (v *View) CloseIdleConnections() { v.db.SetMaxIdleConns(0) }

// Grow adds entries that are no commits to the tree of a view that does not run, and saves them.
func (v *View) Grow(ctx context.Context, stored [][]byte) error {
	for _, data := range stored {
		v.Tree.add(data, nil)
	}
	v.folded.raise(v.folded.load() + uint64(len(stored)))
	return v.save(ctx)
}

// Reopen opens the view's file again, as a restart would if the log were long enough.
func (v *View) Reopen(ctx context.Context, dir string) (*View, error) {
	return open(filepath.Join(dir, File), v.repo, v.logger, func(v *View) error { return v.resume(ctx, math.MaxInt64) })
}

// RankByIndex makes every ranking read the scores in their order, as a long one does, until the test ends.
func RankByIndex(t *testing.T) {
	t.Helper()
	usual := fewToRank
	fewToRank = 0
	t.Cleanup(func() { fewToRank = usual })
}
