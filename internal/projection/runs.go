package projection

import (
	"cmp"
	"context"
	"database/sql"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/run"
)

// A runChange is one commit's effect on a run's row. Empty fields stay as they are.
type runChange struct {
	seq                       uint64
	id, contractID, subjectID string
	status                    ev.RunStatus
	stage                     *ev.StageStarted
}

func runChangeOf(seq uint64, id string, commit *ev.Commit) runChange {
	change := runChange{seq: seq, id: id, status: run.Running}
	for _, event := range commit.Events {
		if started := event.GetRunStarted(); started != nil {
			change.contractID, change.subjectID = started.ContractId, started.Subject.GetId()
		}
		change.stage, change.status = cmp.Or(event.GetStageStarted(), change.stage), cmp.Or(event.GetRunEnded().GetStatus(), change.status)
	}
	return change
}

// writeRuns must run after the batch's processes are written, because whether a run is stalled
// depends on its process. A run is stalled if its process has yet to start, has ended, or is still
// running after the run was cancelled. Status 1 means running in both tables.
func (b *batch) writeRuns(ctx context.Context, tx *sql.Tx) error {
	touched := b.parents
	err := execEach(ctx, tx, b.runs, `
		INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, 0)
		ON CONFLICT (id) DO UPDATE SET status = excluded.status,
		  stage_key = iif(excluded.stage_key = '', stage_key, excluded.stage_key),
		  process_id = iif(excluded.stage_key = '', process_id, excluded.process_id)`,
		func(stmt *sql.Stmt, row *runChange) (sql.Result, error) {
			touched = append(touched, row.id)
			return stmt.ExecContext(ctx, row.seq, row.id, row.contractID, row.subjectID, int32(row.status), row.stage.GetStageKey(), row.stage.GetProcessId())
		})
	if err != nil {
		return err
	}
	return execEach(ctx, tx, touched, `
		UPDATE runs SET stalled = process_id != '' AND
		  (status = 1) != EXISTS (SELECT 1 FROM processes p WHERE p.id = runs.process_id AND p.status = 1)
		WHERE id = ?`,
		func(stmt *sql.Stmt, id *string) (sql.Result, error) { return stmt.ExecContext(ctx, *id) })
}

// runRow is a run in the view. seq orders runs by their start.
type runRow struct {
	seq            uint64
	id, contractID string
	status         ev.RunStatus
}

func (v *View) runs(ctx context.Context, where string, args ...any) ([]runRow, error) {
	return collect(scanAll(ctx, v.db, `SELECT seq, id, contract_id, status FROM runs WHERE `+where, args, func(rows *sql.Rows) (row runRow, err error) {
		err = rows.Scan(&row.seq, &row.id, &row.contractID, &row.status)
		return row, err
	}))
}

// matchingRuns returns some of the runs that may match, newest first, below the
// sequence before. A filter for running runs also takes those whose subject has
// anything else running.
func (v *View) matchingRuns(ctx context.Context, filter *v1.ListRunsRequest, before uint64) ([]runRow, error) {
	return v.runs(ctx, `seq < ?1 AND (?2 IN (0, status) OR (?2 = 1 AND subject_id IN (`+busySubjects+`))) AND ?3 IN ('', contract_id)
		AND ?4 IN ('', subject_id) AND ?5 IN ('', stage_key) ORDER BY seq DESC LIMIT ?6`,
		before, int32(filter.Status), filter.ContractId, filter.SubjectId, filter.StageKey, rowsPerRead)
}
