package projection

import (
	"context"
	"database/sql"

	"github.com/assize/assize/internal/aggregate/sample"
	"github.com/assize/assize/internal/repository"
)

// Population returns the processes that a sample could draw, exactly as the log stood at the
// sequence that it also returns. That sequence includes every write before the call.
func (v *View) Population(ctx context.Context, request sample.Request) (ids []string, seq uint64, err error) {
	for range repository.MaxAttempts {
		if err := v.Sync(ctx); err != nil {
			return nil, 0, err
		}
		// Slugs come from the catalog, which may have moved on since that sequence.
		if ids, seq, err = v.savedPopulation(ctx, request); err != nil || v.repo.Catalog.Seq() <= seq {
			return ids, seq, err
		}
	}
	return nil, 0, repository.ErrContended()
}

func (v *View) savedPopulation(ctx context.Context, request sample.Request) (ids []string, seq uint64, err error) {
	tx, err := v.db.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
	if err != nil {
		return nil, 0, err
	}
	defer func() { _ = tx.Rollback() }() // it wrote nothing
	if err := tx.QueryRowContext(ctx, `SELECT seq FROM position`).Scan(&seq); err != nil {
		return nil, 0, err
	}
	var onSubject []sample.Candidate
	for row, err := range scanAll(ctx, tx, `SELECT seq, progress FROM processes ORDER BY subject_id, seq`, nil, scanRow) {
		if err != nil {
			return nil, 0, err
		}
		slugs, err := v.slugs(ctx, row.Progress.ProtocolId)
		if err != nil {
			return nil, 0, err
		}
		if len(onSubject) > 0 && onSubject[0].SubjectID != row.Progress.Subject.Id {
			ids, onSubject = append(ids, request.Among(onSubject)...), onSubject[:0]
		}
		onSubject = append(onSubject, sample.CandidateOf(row.Progress, slugs))
	}
	return append(ids, request.Among(onSubject)...), seq, nil
}
