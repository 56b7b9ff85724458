package projection

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"slices"
	"time"

	"filippo.io/torchwood"
	"google.golang.org/protobuf/proto"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/repository"
)

// A batch is the rows that bring the file up to seq.
type batch struct {
	seq         uint64
	processes   []processRow
	assignments []assignmentRow
	parties     []partyRow
	runs        []runChange
	feed        []feedRow
	// parents are the runs of the processes.
	parents []string
	stalling
	tree []treeRow
	head torchwood.Checkpoint
}

type processRow struct {
	columns
	head     repository.Position
	progress []byte
}

// columns are what a process is looked up by.
type columns struct {
	seq                                              uint64
	id, protocolID, campaignID, subjectID, submitter string
	status, outcome                                  int32
	nextDue                                          sql.NullInt64
}

func columnsOf(seq uint64, progress *v1.Process) columns {
	subject := progress.Subject
	c := columns{
		seq: seq, id: progress.Id, protocolID: progress.ProtocolId, campaignID: subject.GetCampaignId(), subjectID: subject.GetId(),
		submitter: subject.GetSubmitterUserId(), status: int32(progress.Status), outcome: int32(progress.Outcome),
	}
	if due, pending := aggregate.NextDue(progress); pending {
		c.nextDue = sql.NullInt64{Int64: due.UnixNano(), Valid: true}
	}
	return c
}

func assignmentRowOf(seq uint64, progress *v1.Process, place int) assignmentRow {
	assignment := progress.Assignments[place]
	return assignmentRow{assignment.UserId, assignment.ClaimedAt.AsTime().UnixNano(), seq, place, int32(assignment.Status)}
}

type assignmentRow struct {
	userID    string
	claimedAt int64
	process   uint64
	place     int
	status    int32
}

type partyRow struct {
	userID  string
	process uint64
}

func partyRowsOf(seq uint64, progress *v1.Process) (rows []partyRow) {
	conflicted, submitter := progress.Subject.GetConflictedUserIds(), progress.Subject.GetSubmitterUserId()
	for _, id := range conflicted {
		rows = append(rows, partyRow{id, seq})
	}
	if submitter != "" && !slices.Contains(conflicted, submitter) {
		rows = append(rows, partyRow{submitter, seq})
	}
	return rows
}

// keepSaving saves whenever there is something to save, until ctx ends. Unless it is hurried, it
// leaves saveInterval between two saves.
func (v *View) keepSaving(ctx context.Context) {
	for v.folded.await(ctx, v.saved.load()+1) == nil {
		next := time.After(saveInterval)
		v.health.note(writing, v.save(context.WithoutCancel(ctx)))
		select {
		case <-ctx.Done():
			return
		case <-next:
		case <-v.saveNow:
		}
	}
}

// save writes what has changed, with the log position, in one transaction. Commits keep being
// applied meanwhile, so a process stays in memory until its row is up to date. After a failure,
// the next call writes the same rows, which is harmless if the failed transaction did commit.
func (v *View) save(ctx context.Context) error {
	if v.unwritten == nil {
		rows, err := v.snapshot()
		if err != nil || rows.seq <= v.saved.load() {
			return err
		}
		v.unwritten = &rows
	}
	rows := v.unwritten
	conn, err := v.db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := rows.commit(ctx, conn); err != nil {
		// The connection is discarded, because a fault can outlast its cause there: SQLite opens a
		// file read-only if it cannot open it for writing.
		_ = conn.Raw(func(any) error { return driver.ErrBadConn })
		return err
	}
	v.unwritten = nil
	v.mu.Lock()
	v.unsavedRuns = slices.Delete(v.unsavedRuns, 0, len(rows.runs))
	for id, process := range v.unsaved {
		if process.savedVersion == process.head.Version {
			delete(v.unsaved, id)
			v.unsavedBytes -= bytesOf(process.progress)
			subjectID := process.progress.Subject.Id
			if v.unsavedBySubject[subjectID] = slices.DeleteFunc(v.unsavedBySubject[subjectID], func(other *tracked) bool { return other == process }); len(v.unsavedBySubject[subjectID]) == 0 {
				delete(v.unsavedBySubject, subjectID)
			}
		}
	}
	v.mu.Unlock()
	v.Tree.forget(rows.tree)
	v.saved.raise(rows.seq)
	return nil
}

func (b batch) commit(ctx context.Context, conn *sql.Conn) error {
	tx, err := conn.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if err := b.write(ctx, tx); err != nil {
		return errors.Join(err, tx.Rollback())
	}
	return tx.Commit()
}

func (v *View) snapshot() (batch, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.poisoned {
		return batch{}, nil
	}
	rows := batch{seq: v.folded.load(), runs: slices.Clone(v.unsavedRuns), feed: v.queuedFeed, stalling: v.queuedSamples, tree: v.Tree.rowsAfter(v.saved.load()), head: v.Tree.Head()}
	v.queuedFeed, v.queuedSamples = nil, stalling{}
	for _, process := range v.unsaved {
		progress := process.progress
		encoded, err := proto.Marshal(progress)
		if err != nil {
			return batch{}, err
		}
		rows.processes = append(rows.processes, processRow{columnsOf(process.seq, progress), repository.Position{Head: process.head, Seq: process.headSeq}, encoded})
		if progress.RunId != "" {
			rows.parents = append(rows.parents, progress.RunId)
		}
		rows.noteProcess(progress)
		if process.savedVersion == 0 {
			rows.parties = append(rows.parties, partyRowsOf(process.seq, progress)...)
		}
		process.savedVersion = process.head.Version
		process.savedStatuses = append(process.savedStatuses, make([]v1.AssignmentStatus, len(progress.Assignments)-len(process.savedStatuses))...)
		for place, assignment := range progress.Assignments {
			if process.savedStatuses[place] != assignment.Status {
				process.savedStatuses[place] = assignment.Status
				rows.assignments = append(rows.assignments, assignmentRowOf(process.seq, progress, place))
			}
		}
	}
	return rows, nil
}

func (b batch) write(ctx context.Context, tx *sql.Tx) error {
	err := execEach(ctx, tx, b.processes, `
		INSERT INTO processes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
		ON CONFLICT (seq) DO UPDATE SET status = excluded.status, outcome = excluded.outcome, next_due = excluded.next_due,
		  version = excluded.version, head_hash = excluded.head_hash, head_seq = excluded.head_seq, progress = excluded.progress`,
		func(stmt *sql.Stmt, row *processRow) (sql.Result, error) {
			return stmt.ExecContext(ctx, row.seq, row.id, row.protocolID, row.campaignID, row.subjectID, row.submitter,
				row.status, row.outcome, row.nextDue, row.head.Version, row.head.Hash[:], row.head.Seq, row.progress)
		})
	if err != nil {
		return err
	}
	err = execEach(ctx, tx, b.assignments, `INSERT OR REPLACE INTO assignments VALUES (?, ?, ?, ?, ?)`,
		func(stmt *sql.Stmt, row *assignmentRow) (sql.Result, error) {
			return stmt.ExecContext(ctx, row.userID, row.claimedAt, row.process, row.place, row.status)
		})
	if err == nil {
		err = execEach(ctx, tx, b.parties, `INSERT OR IGNORE INTO parties VALUES (?, ?)`,
			func(stmt *sql.Stmt, row *partyRow) (sql.Result, error) {
				return stmt.ExecContext(ctx, row.userID, row.process)
			})
	}
	if err == nil {
		err = errors.Join(b.writeRuns(ctx, tx), b.writeStalled(ctx, tx), b.writeFeed(ctx, tx), b.writeTree(ctx, tx))
	}
	if err != nil {
		return err
	}
	_, err = tx.ExecContext(ctx, `UPDATE position SET seq = ?, origin = ?, root = ?`, b.seq, b.head.Origin, b.head.Hash[:])
	return err
}

func execEach[Row any](ctx context.Context, tx *sql.Tx, rows []Row, statement string, exec func(*sql.Stmt, *Row) (sql.Result, error)) error {
	if len(rows) == 0 {
		return nil
	}
	stmt, err := tx.PrepareContext(ctx, statement)
	if err != nil {
		return err
	}
	defer stmt.Close()
	for i := range rows {
		if _, err := exec(stmt, &rows[i]); err != nil {
			return err
		}
	}
	return nil
}
