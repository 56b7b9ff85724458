// Package publiclogtest builds public logs for tests, as an operator could.
package publiclogtest

import (
	"crypto/sha256"
	"testing"

	"filippo.io/torchwood"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/audit/publiclog"
)

// Log returns the signed checkpoint and the tiles of a log of these stored commits. It keeps every
// hash of the tree, and shares no code with the engine's own.
func Log(tb testing.TB, origin string, key *directory.Key, stored [][]byte) (*publiclog.Checkpoint, publiclog.Tiles) {
	tb.Helper()
	var hashes []tlog.Hash
	reader := tlog.HashReaderFunc(func(indexes []int64) (read []tlog.Hash, _ error) {
		for _, index := range indexes {
			read = append(read, hashes[index])
		}
		return read, nil
	})
	for i, commit := range stored {
		entry := sha256.Sum256(commit)
		more, err := tlog.StoredHashes(int64(i), entry[:], reader)
		check(tb, err)
		hashes = append(hashes, more...)
	}
	root, err := tlog.TreeHash(int64(len(stored)), reader)
	check(tb, err)
	checkpoint, err := publiclog.Sign(torchwood.Checkpoint{Origin: origin, Tree: tlog.Tree{N: int64(len(stored)), Hash: root}}, key)
	check(tb, err)
	return checkpoint, func(tile tlog.Tile) ([]byte, error) { return tlog.ReadTileData(tile, reader) }
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
