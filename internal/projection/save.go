package projection

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"maps"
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
	scores      []scoreRow
	texts
	work
	// regrouped are the subjects that have gained a process or a run, or had one cancelled, and
	// renamed the protocols that have been given another slug. Either can change a history.
	regrouped, renamed []string
	runs               []runChange
	feed               []FeedRow
	// parents are the runs of the processes.
	parents []string
	stalling
	tree []treeRow
	head torchwood.Checkpoint
}

type processRow struct {
	columns
	head            repository.Position
	votes, progress []byte
}

// columns are what a process is looked up by.
type columns struct {
	seq                                                         uint64
	id, protocolID, campaignID, subjectID, submitter, auditedID string
	status, outcome                                             int32
	nextDue                                                     sql.NullInt64
	endedAt                                                     int64
	search                                                      string
}

func columnsOf(seq uint64, progress *v1.Process) columns {
	subject := progress.Subject
	c := columns{
		seq: seq, id: progress.Id, protocolID: progress.ProtocolId, campaignID: subject.GetCampaignId(), subjectID: subject.GetId(),
		submitter: subject.GetSubmitterUserId(), auditedID: subject.GetAuditedProcessId(), status: int32(progress.Status), outcome: int32(progress.Outcome),
		search: searchKey(subject.GetTitle()) + "\n" + searchKey(subject.GetId()),
	}
	if progress.EndedAt != nil {
		c.endedAt = progress.EndedAt.AsTime().UnixNano()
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
// the next call writes the same rows, unless the failed transaction did commit.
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
	if err := v.commit(ctx, conn, rows); err != nil {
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

func (v *View) commit(ctx context.Context, conn *sql.Conn, b *batch) error {
	tx, err := conn.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // it does nothing after Commit
	moved, err := tx.ExecContext(ctx, `UPDATE position SET seq = ?1, origin = ?2, root = ?3 WHERE seq < ?1`, b.seq, b.head.Origin, b.head.Hash[:])
	if err != nil {
		return err
	}
	if count, err := moved.RowsAffected(); err != nil || count == 0 {
		return err
	}
	if err := b.write(ctx, tx); err != nil {
		return err
	}
	if err := v.writeHistories(ctx, tx, b); err != nil {
		return err
	}
	return tx.Commit()
}

func (v *View) snapshot() (batch, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.poisoned {
		return batch{}, nil
	}
	rows := batch{
		seq: v.folded.load(), runs: slices.Clone(v.unsavedRuns), feed: v.queuedFeed, stalling: v.queuedSamples, texts: v.queuedTexts, renamed: v.queuedSlugs,
		tree: v.Tree.rowsAfter(v.saved.load()), head: v.Tree.Head(),
	}
	v.queuedFeed, v.queuedSamples, v.queuedTexts, v.queuedSlugs = nil, stalling{}, texts{}, nil
	for _, change := range rows.runs {
		rows.regrouped = append(rows.regrouped, change.subjectID)
	}
	// In the order of the log, neighbouring rows share their pages, and an answer is given before it is carried.
	for _, process := range slices.SortedFunc(maps.Values(v.unsaved), func(a, b *tracked) int { return cmp.Compare(a.seq, b.seq) }) {
		if err := rows.add(process); err != nil {
			return batch{}, err
		}
	}
	return rows, nil
}

// add takes the rows of a process that differ from those saved.
func (b *batch) add(process *tracked) error {
	progress := process.progress
	encoded, err := proto.Marshal(progress)
	scores, scoreErr := process.scoreRows()
	if err := cmp.Or(err, scoreErr); err != nil {
		return err
	}
	b.processes = append(b.processes, processRow{columnsOf(process.seq, progress), repository.Position{Head: process.head, Seq: process.headSeq}, process.votes, encoded})
	if progress.RunId != "" {
		b.parents = append(b.parents, progress.RunId)
	}
	b.noteProcess(progress)
	if process.savedVersion == 0 {
		b.parties = append(b.parties, partyRowsOf(process.seq, progress)...)
	}
	if process.savedVersion == 0 || progress.Status == aggregate.Cancelled {
		b.regrouped = append(b.regrouped, progress.Subject.Id)
	}
	if !slices.Equal(scores, process.savedScores) {
		b.scores = append(b.scores, scores...)
	}
	process.savedVersion, process.savedScores = process.head.Version, scores
	process.savedStatuses = append(process.savedStatuses, make([]v1.AssignmentStatus, len(progress.Assignments)-len(process.savedStatuses))...)
	for place, assignment := range progress.Assignments {
		if process.savedStatuses[place] != assignment.Status {
			process.savedStatuses[place] = assignment.Status
			b.assignments = append(b.assignments, assignmentRowOf(process.seq, progress, place))
			b.noteWork(process.seq, progress, assignment)
		}
	}
	return nil
}

func (b *batch) write(ctx context.Context, tx *sql.Tx) error {
	err := execEach(ctx, tx, b.processes, `
		INSERT INTO processes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 0, '', ?, ?, ?, ?, ?, ?, coalesce(?, x''), ?)
		ON CONFLICT (seq) DO UPDATE SET status = excluded.status, outcome = excluded.outcome, next_due = excluded.next_due, ended_at = excluded.ended_at,
		  version = excluded.version, head_hash = excluded.head_hash, head_seq = excluded.head_seq, votes = excluded.votes, progress = excluded.progress`,
		func(stmt *sql.Stmt, row *processRow) (sql.Result, error) {
			return stmt.ExecContext(ctx, row.seq, row.id, row.protocolID, row.campaignID, row.subjectID, row.submitter, row.auditedID,
				row.status, row.outcome, row.nextDue, row.endedAt, row.search, row.head.Version, row.head.Hash[:], row.head.Seq, row.votes, row.progress)
		})
	if err != nil {
		return err
	}
	err = execEach(ctx, tx, b.assignments, `INSERT INTO assignments VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET status = excluded.status`,
		func(stmt *sql.Stmt, row *assignmentRow) (sql.Result, error) {
			return stmt.ExecContext(ctx, row.userID, row.claimedAt, row.process, row.place, row.status)
		})
	if err == nil {
		err = execEach(ctx, tx, b.parties, `INSERT OR IGNORE INTO parties VALUES (?, ?)`,
			func(stmt *sql.Stmt, row *partyRow) (sql.Result, error) {
				return stmt.ExecContext(ctx, row.userID, row.process)
			})
	}
	if err != nil {
		return err
	}
	for _, write := range []func(context.Context, *sql.Tx) error{b.writeTexts, b.writeScores, b.writeWork, b.writeRuns, b.writeStalled, b.writeFeed, b.writeTree} {
		if err := write(ctx, tx); err != nil {
			return err
		}
	}
	return nil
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
