package projection

import (
	"context"
	"database/sql"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
)

// stalling lists the processes and samples that wait for the engine, and those that may have stopped waiting.
type stalling struct{ stalled, moved []string }

// noteSample adds what a commit says about a sample's audits.
func (s *stalling) noteSample(id string, commit *ev.Commit) {
	if commit.Events[0].GetSampleDrawn() != nil {
		s.stalled = append(s.stalled, id)
	} else {
		s.moved = append(s.moved, id)
	}
}

// noteProcess adds what a process's progress says about the steps that a retry needs from the engine.
func (s *stalling) noteProcess(progress *v1.Process) {
	if aggregate.AwaitsSuccessor(progress) || aggregate.NextToCarry(progress) != nil {
		s.stalled = append(s.stalled, progress.Id)
	} else if len(progress.EarlierAnswers) > 0 {
		s.moved = append(s.moved, progress.Id)
	}
	if retried := progress.Subject.GetRetriedProcessId(); retried != "" {
		s.moved = append(s.moved, retried)
	}
}

// writeStalled deletes last, because a batch can hold both a process and its successor.
func (s *stalling) writeStalled(ctx context.Context, tx *sql.Tx) error {
	withID := func(stmt *sql.Stmt, id *string) (sql.Result, error) { return stmt.ExecContext(ctx, *id) }
	if err := execEach(ctx, tx, s.stalled, `INSERT OR IGNORE INTO stalled VALUES (?)`, withID); err != nil {
		return err
	}
	return execEach(ctx, tx, s.moved, `DELETE FROM stalled WHERE id = ?`, withID)
}

// Stalled returns the ids of up to limit runs, processes and samples that wait for the engine.
func (v *View) Stalled(ctx context.Context, limit int) ([]string, error) {
	return columnOf[string](ctx, v.db, `SELECT id FROM runs WHERE stalled UNION ALL SELECT id FROM stalled LIMIT ?`, limit)
}
