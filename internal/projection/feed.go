package projection

import (
	"context"
	"database/sql"

	"google.golang.org/protobuf/proto"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/events"
)

// placesPerCommit is how many places in the feed each commit has. A commit needs at most 17: one
// for each of 16 nodes, and one for an ending.
const placesPerCommit = 32

// A Place is a position in the feed. It is derived from the log alone, so it is the same in every
// view and after every rebuild.
type Place uint64

// PlaceAfter returns the place that follows everything up to a sequence of the log.
func PlaceAfter(seq uint64) Place { return Place((seq+1)*placesPerCommit - 1) }

// Seq returns the sequence of the commit that a place belongs to.
func (p Place) Seq() uint64 { return uint64(p) / placesPerCommit }

// feedRow says only what to announce. The rest is in the process's row or the run.
type feedRow struct {
	place         Place
	process       uint64
	nodeID, runID string
}

// announcements returns the feed's rows for a commit of a process or a run.
func announcements(seq uint64, commit *ev.Commit, of feedRow) (rows []feedRow) {
	for _, event := range commit.Events {
		if event.GetNodeOpened() != nil || event.GetProcessEnded() != nil || event.GetRunEnded() != nil {
			of.place, of.nodeID = Place(seq*placesPerCommit)+Place(len(rows)), event.GetNodeOpened().GetNodeId()
			rows = append(rows, of)
		}
	}
	return rows
}

func (b *batch) writeFeed(ctx context.Context, tx *sql.Tx) error {
	return execEach(ctx, tx, b.feed, `INSERT OR REPLACE INTO feed VALUES (?, ?, ?, ?)`, func(stmt *sql.Stmt, row *feedRow) (sql.Result, error) {
		return stmt.ExecContext(ctx, uint64(row.place), row.process, row.nodeID, row.runID)
	})
}

// Announcement is a run's ending if it has a RunID, a node's opening if it has
// a NodeID, and otherwise a process's ending.
type Announcement struct {
	Place         Place
	RunID, NodeID string
	// Progress and Head are the process's current ones. For an ending they are final.
	Progress *v1.Process
	Head     events.Head
}

// Feed returns up to limit announcements after a place, and the place up to
// which that list is complete.
func (v *View) Feed(ctx context.Context, after Place, limit int) ([]Announcement, Place, error) {
	through := max(after, PlaceAfter(v.saved.load()))
	const query = `SELECT f.place, f.node_id, f.run_id, p.head_hash, p.progress FROM feed f LEFT JOIN processes p ON p.seq = f.process
		WHERE f.place > ? AND f.place <= ? ORDER BY f.place LIMIT ?`
	list, err := collect(scanAll(ctx, v.db, query, []any{uint64(after), uint64(through), limit}, func(rows *sql.Rows) (Announcement, error) {
		found := Announcement{Progress: new(v1.Process)}
		var hash, progress sql.RawBytes
		if err := rows.Scan(&found.Place, &found.NodeID, &found.RunID, &hash, &progress); err != nil {
			return found, err
		}
		copy(found.Head.Hash[:], hash)
		return found, proto.Unmarshal(progress, found.Progress)
	}))
	if len(list) == limit {
		through = list[limit-1].Place
	}
	return list, through, err
}

// Moved returns a channel that is closed when the file is next written. Call it before Feed, so
// that nothing can come unnoticed between the two.
func (v *View) Moved() <-chan struct{} {
	_, moved := v.saved.next()
	return moved
}

// AwaitFeed waits until the file has been written beyond a place.
func (v *View) AwaitFeed(ctx context.Context, after Place) error {
	return v.saved.await(ctx, (after + 1).Seq())
}
