package projection

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"filippo.io/torchwood"
	"golang.org/x/mod/sumdb/tlog"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/audit/publiclog"
)

// ErrNoTile means that the tree has not grown as far as a tile reaches.
var ErrNoTile = errors.New("the log has no such tile")

// Tree is the Merkle tree of the public log, over every commit that the board includes.
//
// It keeps one row of hashes for each tile above level 0. At level 0 it keeps the entries instead,
// from which both the tile of entries and the tile of their hashes follow.
type Tree struct {
	db *sql.DB

	mu     sync.Mutex
	origin string
	edge   publiclog.Edge
	// recent holds the rows that are not full, or not yet saved. They only grow.
	recent map[rowKey][]byte
}

type rowKey struct {
	level int
	n     int64
}

type treeRow struct {
	rowKey
	hashes []byte
}

const (
	fullRowBytes = torchwood.TileWidth * tlog.HashSize
	maxTileWait  = time.Second
)

// add extends the tree with a stored commit. decoded is nil for a commit of a process.
func (t *Tree) add(stored []byte, decoded *ev.Commit) {
	entry := sha256.Sum256(stored)
	t.mu.Lock()
	defer t.mu.Unlock()
	if decoded != nil {
		t.origin = directory.OriginAfter(t.origin, decoded)
	}
	index := t.edge.Size
	completed := t.edge.Add(entry)
	completed[0] = entry
	for height := 0; height < len(completed); height += torchwood.TileHeight {
		key := rowKey{height / torchwood.TileHeight, index >> (height + torchwood.TileHeight)}
		t.recent[key] = append(t.recent[key], completed[height][:]...)
	}
}

// Head returns the log's name, and the tree's size and root.
func (t *Tree) Head() torchwood.Checkpoint {
	t.mu.Lock()
	defer t.mu.Unlock()
	return torchwood.Checkpoint{Origin: t.origin, Tree: t.edge.Tree()}
}

// Tiles returns a reader of the tree's tiles, which fails with ErrNoTile beyond the tree's end.
func (t *Tree) Tiles(ctx context.Context) publiclog.Tiles {
	return func(tile tlog.Tile) (data []byte, err error) {
		hashes, err := t.row(ctx, rowKey{max(tile.L, 0), tile.N})
		if err != nil {
			return nil, err
		}
		if len(hashes) < tile.W*tlog.HashSize {
			return nil, ErrNoTile
		}
		for hash := range slices.Chunk(hashes[:tile.W*tlog.HashSize], tlog.HashSize) {
			switch tile.L {
			case -1:
				data, _ = torchwood.AppendTileEntry(data, hash) // only a long entry could fail
			case 0:
				leaf := tlog.RecordHash(hash)
				data = append(data, leaf[:]...)
			default:
				data = append(data, hash...)
			}
		}
		return data, nil
	}
}

// Tile returns a tile to someone who may have got its checkpoint from another server. If this one has
// not reached the tile, it waits for a moment.
func (v *View) Tile(ctx context.Context, tile tlog.Tile) ([]byte, error) {
	data, err := v.Tree.Tiles(ctx)(tile)
	if !errors.Is(err, ErrNoTile) {
		return data, err
	}
	waiting, cancel := context.WithTimeout(ctx, maxTileWait)
	defer cancel()
	end := uint64(tile.N*torchwood.TileWidth+int64(tile.W)) << (torchwood.TileHeight * max(tile.L, 0))
	_ = v.AwaitBoard(waiting, end) // if it has not come, the tile is missing again
	return v.Tree.Tiles(ctx)(tile)
}

func (t *Tree) row(ctx context.Context, key rowKey) (hashes []byte, err error) {
	t.mu.Lock()
	hashes = t.recent[key]
	t.mu.Unlock()
	if hashes != nil {
		return hashes, nil
	}
	err = t.db.QueryRowContext(ctx, `SELECT hashes FROM tree WHERE level = ? AND n = ?`, key.level, key.n).Scan(&hashes)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, ErrNoTile
	}
	return hashes, err
}

// resume reads the tree's edge from the file. It fails unless the rows give the root that was saved,
// because a checkpoint with a wrong root would look like a second history.
func (t *Tree) resume(ctx context.Context, head torchwood.Checkpoint) (err error) {
	if t.edge, err = publiclog.EdgeOf(head.Tree, t.Tiles(ctx)); err != nil {
		return fmt.Errorf("its tree is damaged: %w", err)
	}
	t.origin = head.Origin
	for level, count := 0, head.N; count > 0 && err == nil; level, count = level+1, count/torchwood.TileWidth {
		if key := (rowKey{level, count / torchwood.TileWidth}); count%torchwood.TileWidth > 0 {
			t.recent[key], err = t.row(ctx, key)
		}
	}
	return err
}

// rowsAfter returns the rows that have changed since the tree had a size.
func (t *Tree) rowsAfter(size uint64) (rows []treeRow) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, tile := range tlog.NewTiles(torchwood.TileHeight, int64(size), t.edge.Size) {
		key := rowKey{tile.L, tile.N}
		rows = append(rows, treeRow{key, t.recent[key]})
	}
	return rows
}

// forget drops from memory those of the saved rows that are full.
func (t *Tree) forget(saved []treeRow) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, row := range saved {
		if len(row.hashes) == fullRowBytes {
			delete(t.recent, row.rowKey)
		}
	}
}

func (b *batch) writeTree(ctx context.Context, tx *sql.Tx) error {
	return execEach(ctx, tx, b.tree, `INSERT INTO tree VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET hashes = excluded.hashes`, func(stmt *sql.Stmt, row *treeRow) (sql.Result, error) {
		return stmt.ExecContext(ctx, row.level, row.n, row.hashes)
	})
}
