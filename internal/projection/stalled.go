package projection

import (
	"context"
	"database/sql"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
)

// noteStalled adds what a process's progress says about the steps that a retry needs from the engine.
func (b *batch) noteStalled(progress *v1.Process) {
	if aggregate.AwaitsSuccessor(progress) || aggregate.NextToCarry(progress) != nil {
		b.stalled = append(b.stalled, progress.Id)
	} else if len(progress.EarlierAnswers) > 0 {
		b.moved = append(b.moved, progress.Id)
	}
	if retried := progress.Subject.GetRetriedProcessId(); retried != "" {
		b.moved = append(b.moved, retried)
	}
}

// writeStalled deletes last, because a batch can hold both a process and its successor.
func (b batch) writeStalled(ctx context.Context, tx *sql.Tx) error {
	withID := func(stmt *sql.Stmt, id *string) (sql.Result, error) { return stmt.ExecContext(ctx, *id) }
	if err := execEach(ctx, tx, b.stalled, `INSERT OR IGNORE INTO stalled VALUES (?)`, withID); err != nil {
		return err
	}
	return execEach(ctx, tx, b.moved, `DELETE FROM stalled WHERE id = ?`, withID)
}

// Stalled returns the ids of up to limit runs and processes that wait for the engine.
func (v *View) Stalled(ctx context.Context, limit int) ([]string, error) {
	return v.ids(ctx, `SELECT id FROM runs WHERE stalled UNION ALL SELECT id FROM stalled LIMIT ?`, limit)
}
