// Package publiclog owns the formats of the public log, which are those of c2sp.org: the Merkle
// tree over every commit, its signed checkpoints, proofs, and witness policies. It is pure.
package publiclog

import (
	"crypto/sha256"
	"errors"
	"strconv"
	"strings"

	"filippo.io/torchwood"
	"golang.org/x/mod/sumdb/tlog"
)

// An Entry of the public log is the SHA-256 of a stored commit. Entry N is the commit at sequence N+1.
type Entry = [sha256.Size]byte

// An Edge is the few hashes that are needed to extend a tree and to find its root. The zero Edge
// is an empty tree.
type Edge struct {
	// Size is the number of entries.
	Size int64
	// latest holds the last complete hash of each level.
	latest [64]tlog.Hash
}

// EdgeOf reads a tree's edge, and fails if the tiles are not those of that tree.
func EdgeOf(tree tlog.Tree, tiles Tiles) (Edge, error) {
	edge, indexes := Edge{Size: tree.N}, torchwood.RightEdge(tree.N)
	if tree.N == 0 {
		return edge, nil
	}
	hashes, err := tiles.of(tree).ReadHashes(indexes)
	for i, hash := range hashes {
		level, _ := tlog.SplitStoredHashIndex(indexes[i])
		edge.latest[level] = hash
	}
	return edge, err
}

// ReadHashes implements tlog.HashReader, for the hashes of the edge only.
func (e *Edge) ReadHashes(indexes []int64) ([]tlog.Hash, error) {
	hashes := make([]tlog.Hash, len(indexes))
	for i, index := range indexes {
		level, _ := tlog.SplitStoredHashIndex(index)
		hashes[i] = e.latest[level]
	}
	return hashes, nil
}

// Add extends the tree, and returns the hashes that the entry completes, one for each level from 0.
func (e *Edge) Add(entry Entry) []tlog.Hash {
	completed, _ := tlog.StoredHashes(e.Size, entry[:], e) // only the reader could fail
	copy(e.latest[:], completed)
	e.Size++
	return completed
}

// Tree returns the size and the root.
func (e *Edge) Tree() tlog.Tree {
	root, _ := tlog.TreeHash(e.Size, e) // only the reader could fail
	return tlog.Tree{N: e.Size, Hash: root}
}

// Tiles returns a tile's data as c2sp.org/tlog-tiles defines it. It need not be trusted, because
// whatever is read from it is checked against a root.
type Tiles func(tlog.Tile) ([]byte, error)

// ErrWrongTiles means that the tiles could be read, and are those of another tree.
var ErrWrongTiles = errors.New("the log's tiles are not those of the checkpoint")

// of returns a reader of hashes that are proven to be in the tree.
func (tiles Tiles) of(tree tlog.Tree) tlog.HashReader {
	return tlog.HashReaderFunc(func(indexes []int64) ([]tlog.Hash, error) {
		reader := &tileReader{tiles: tiles}
		hashes, err := tlog.TileHashReader(tree, reader).ReadHashes(indexes)
		if err != nil && reader.failure == nil {
			err = ErrWrongTiles
		}
		return hashes, err
	})
}

// tileReader is Tiles as a tlog.TileReader.
type tileReader struct {
	tiles   Tiles
	failure error
}

func (*tileReader) Height() int { return torchwood.TileHeight }

func (r *tileReader) ReadTiles(tiles []tlog.Tile) ([][]byte, error) {
	data := make([][]byte, len(tiles))
	for i := 0; i < len(tiles) && r.failure == nil; i++ {
		data[i], r.failure = r.tiles(tiles[i])
	}
	return data, r.failure
}

func (*tileReader) SaveTiles([]tlog.Tile, [][]byte) {}

// Prove returns the c2sp.org/tlog-proof of the entry at index.
func (c *Checkpoint) Prove(index int64, tiles Tiles) (string, error) {
	path, err := tlog.ProveRecord(c.N, index, tiles.of(c.Tree))
	return string(torchwood.FormatProof(index, path, []byte(c.Note))), err
}

// Holds reports whether the checkpoint's tree has this entry at index.
func (c *Checkpoint) Holds(index int64, entry Entry, tiles Tiles) (bool, error) {
	if index < 0 || index >= c.N {
		return false, nil
	}
	path, err := tlog.ProveRecord(c.N, index, tiles.of(c.Tree))
	return err == nil && tlog.CheckRecord(path, c.N, c.Hash, index, tlog.RecordHash(entry[:])) == nil, err
}

// ProveExtends returns the proof that the checkpoint's tree begins with its own first size entries.
func (c *Checkpoint) ProveExtends(size int64, tiles Tiles) (tlog.TreeProof, error) {
	if size == 0 || size == c.N {
		return nil, nil
	}
	return tlog.ProveTree(c.N, size, tiles.of(c.Tree))
}

// Extends reports whether the checkpoint's tree begins with an earlier one. It reads no tile if
// their sizes are equal.
func (c *Checkpoint) Extends(earlier tlog.Tree, tiles Tiles) (bool, error) {
	if earlier.N > c.N {
		return false, nil
	}
	proof, err := c.ProveExtends(earlier.N, tiles)
	return err == nil && tlog.CheckTree(proof, c.N, c.Hash, earlier.N, earlier.Hash) == nil, err
}

// Included is an entry that a proof shows to be in a checkpoint's tree.
type Included struct {
	Index int64
	*Checkpoint
}

// checkProof checks a c2sp.org/tlog-proof whose checkpoint has been opened.
func checkProof(proof string, entry Entry, checkpoint *Checkpoint) (*Included, error) {
	signer, err := verifierOf(checkpoint.Origin, checkpoint.SignedBy)
	if err != nil {
		return nil, err
	}
	policy := torchwood.ThresholdPolicy(2, torchwood.OriginPolicy(checkpoint.Origin), torchwood.SingleVerifierPolicy(signer))
	err = torchwood.VerifyProof(policy, tlog.RecordHash(entry[:]), []byte(proof))
	if _, wrong := errors.AsType[*torchwood.VerifyRecordError](err); wrong {
		return nil, errors.New("its proof does not lead from its last commit to the checkpoint's root")
	} else if err != nil {
		return nil, err
	}
	_, rest, _ := strings.Cut(proof, "\nindex ")
	digits, _, _ := strings.Cut(rest, "\n")
	index, err := strconv.ParseInt(digits, 10, 64)
	return &Included{index, checkpoint}, err
}
