package projection

import (
	"context"
	"database/sql"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/events"
)

const (
	// placesPerCommit is how many places in the feed each commit has. A commit needs at most 17: one
	// for each of 16 nodes, and one for an ending.
	placesPerCommit = 32
	// stagesAndSeatsFrom is the first format whose commits announce a stage's start and a seat's
	// reopening. An earlier commit announces only what its own release did, so that the cursors which
	// that release gave keep their meaning.
	stagesAndSeatsFrom = 2
)

// A Place is a position in the feed. It is derived from the log alone, so it is the same in every
// view and after every rebuild.
type Place uint64

// PlaceAfter returns the place that follows everything up to a sequence of the log.
func PlaceAfter(seq uint64) Place { return Place((seq+1)*placesPerCommit - 1) }

// Seq returns the sequence of the commit that a place belongs to.
func (p Place) Seq() uint64 { return uint64(p) / placesPerCommit }

// A FeedKind is a kind of thing that the feed announces.
type FeedKind int

// The kinds, which the view stores by number.
const (
	NodeOpened FeedKind = iota + 1
	SeatReopened
	ProcessEnded
	StageStarted
	RunEnded
)

// A FeedRow says what to announce. The rest is in the process's row or the run.
type FeedRow struct {
	Place Place
	Kind  FeedKind
	// RunID is set for what happens to a run, and process for what happens to a process.
	RunID   string
	process uint64
	// Name is a node's id or a stage's key.
	Name string
	// Seats and Reason say how many seats of the node reopened, and why.
	Seats  uint32
	Reason string
	// Time and Salt are the commit's.
	Time time.Time
	Salt []byte
}

// announceRun returns the feed's rows for a commit of a run.
func announceRun(seq uint64, commit *ev.Commit, id string) (rows []FeedRow) {
	for _, event := range commit.Events {
		if started := event.GetStageStarted(); started != nil && commit.FormatVersion >= stagesAndSeatsFrom {
			rows = append(rows, FeedRow{Kind: StageStarted, RunID: id, Name: started.StageKey})
		} else if event.GetRunEnded() != nil {
			rows = append(rows, FeedRow{Kind: RunEnded, RunID: id})
		}
	}
	return placed(seq, commit, rows)
}

// announce returns the feed's rows for the commit that was just applied to a process. The seats of one
// node that reopen together share a row. A seat that nobody can claim has none: a hosted one, or one
// whose process ends in the same commit.
func (p *tracked) announce(commit *ev.Commit) (rows []FeedRow) {
	reason := reopeningReason(commit.Events[0])
	reopens := reason != "" && p.progress.Status == aggregate.Running && commit.FormatVersion >= stagesAndSeatsFrom
	for _, event := range commit.Events {
		switch node, seat := event.GetNodeOpened(), event.GetSeatOpened(); {
		case node != nil:
			rows = append(rows, FeedRow{Kind: NodeOpened, process: p.seq, Name: node.NodeId})
		case event.GetProcessEnded() != nil:
			rows = append(rows, FeedRow{Kind: ProcessEnded, process: p.seq})
		case seat != nil && reopens && !p.plan.Node(seat.NodeId).Review.Hosted:
			if i := slices.IndexFunc(rows, func(row FeedRow) bool { return row.Name == seat.NodeId }); i >= 0 {
				rows[i].Seats++
			} else {
				rows = append(rows, FeedRow{Kind: SeatReopened, process: p.seq, Name: seat.NodeId, Seats: 1, Reason: reason})
			}
		}
	}
	return placed(p.headSeq, commit, rows)
}

// reopeningReason says why a commit that starts with an event reopens seats, or returns "".
func reopeningReason(first *ev.Event) string {
	switch {
	case first.GetClaimLapsed() != nil:
		return "lapsed"
	case first.GetClaimDeclined() != nil:
		return "declined"
	case first.GetClaimReleased() != nil:
		return "released"
	}
	return ""
}

// placed completes the rows of one commit.
func placed(seq uint64, commit *ev.Commit, rows []FeedRow) []FeedRow {
	for i := range rows {
		rows[i].Place, rows[i].Time, rows[i].Salt = Place(seq*placesPerCommit)+Place(i), commit.Time.AsTime(), commit.Salt
	}
	return rows
}

func (b *batch) writeFeed(ctx context.Context, tx *sql.Tx) error {
	return execEach(ctx, tx, b.feed, `INSERT OR REPLACE INTO feed VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)`, func(stmt *sql.Stmt, row *FeedRow) (sql.Result, error) {
		return stmt.ExecContext(ctx, uint64(row.Place), int(row.Kind), row.process, row.RunID, row.Name, row.Seats, row.Reason, row.Time.UnixNano(), row.Salt)
	})
}

// An Announcement is a row of the feed with its process, if it has one.
type Announcement struct {
	FeedRow
	// Progress and Head are the process's current ones. For an ending they are final.
	Progress *v1.Process
	Head     events.Head
}

// Feed returns up to limit announcements after a place, and the place up to
// which that list is complete.
func (v *View) Feed(ctx context.Context, after Place, limit int) ([]Announcement, Place, error) {
	through := max(after, PlaceAfter(v.saved.load()))
	const query = `SELECT f.place, f.kind, f.run_id, f.name, f.seats, f.reason, f.time, f.salt, p.head_hash, p.progress
		FROM feed f LEFT JOIN processes p ON p.seq = f.process WHERE f.place > ? AND f.place <= ? ORDER BY f.place LIMIT ?`
	list, err := collect(scanAll(ctx, v.db, query, []any{uint64(after), uint64(through), limit}, func(rows *sql.Rows) (Announcement, error) {
		found := Announcement{Progress: new(v1.Process)}
		var hash, progress sql.RawBytes
		var nanos int64
		if err := rows.Scan(&found.Place, &found.Kind, &found.RunID, &found.Name, &found.Seats, &found.Reason, &nanos, &found.Salt, &hash, &progress); err != nil {
			return found, err
		}
		found.Time = time.Unix(0, nanos).UTC()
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
