package projection

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/catalog"
	"github.com/assize/assize/internal/aggregate/history"
)

// HistoryBefore returns the history that a start joins. It includes every write so far.
func (v *View) HistoryBefore(ctx context.Context, protocolID string, start aggregate.Start) (history.History, error) {
	head, err := v.repo.Log.Acknowledged(ctx)
	if err == nil {
		err = v.AwaitBoard(ctx, head)
	}
	if err != nil {
		return nil, err
	}
	processes, err := v.processesOn(ctx, start.Subject.GetId(), true)
	if err != nil || len(processes) == 0 {
		return nil, err
	}
	next := &v1.Process{Id: start.ProcessID(protocolID), ProtocolId: protocolID, Subject: aggregate.Summary(start.Subject)}
	entries := make([]history.Entry, len(processes)+1)
	for i, progress := range append(processes, next) {
		slugs, err := v.slugs(ctx, progress.ProtocolId)
		if err != nil {
			return nil, err
		}
		entries[i] = aggregate.EntryOf(progress, slugs)
	}
	return history.Before(entries[:len(processes)], entries[len(processes)]), nil
}

// processesOn returns the processes that have a subject id, oldest first. withUnsaved adds what is
// newer in memory than in the file.
func (v *View) processesOn(ctx context.Context, subjectID string, withUnsaved bool) (processes []*v1.Process, err error) {
	bySeq := map[uint64]*v1.Process{}
	if withUnsaved {
		v.mu.Lock()
		for _, process := range v.unsavedBySubject[subjectID] {
			bySeq[process.seq] = proto.CloneOf(process.progress)
		}
		v.mu.Unlock()
	}
	// A context that can end would cost a goroutine for each query, and every start makes one.
	query := func() (*sql.Rows, error) { return v.onSubject.QueryContext(context.WithoutCancel(ctx), subjectID) }
	for row, err := range scanEach(query, scanRow) {
		if err != nil {
			return nil, refuseUnread(err)
		}
		bySeq[row.Seq] = cmp.Or(bySeq[row.Seq], row.Progress)
	}
	for _, seq := range slices.Sorted(maps.Keys(bySeq)) {
		processes = append(processes, bySeq[seq])
	}
	return processes, nil
}

func (v *View) slugs(ctx context.Context, protocolID string) (slugs []string, err error) {
	err = v.repo.Catalog.Read(ctx, func(listed *catalog.State) error {
		slugs, err = listed.SlugsHeld(protocolID)
		return err
	})
	return slugs, err
}

// writeHistories sets the columns shared and replaced_by, for the subjects that a batch may have changed them for.
func (v *View) writeHistories(ctx context.Context, tx *sql.Tx, b *batch) error {
	regrouped, err := json.Marshal(append([]string{}, b.regrouped...))
	if err != nil {
		return err
	}
	subjectIDs, err := columnOf[string](ctx, tx, `SELECT DISTINCT value FROM json_each(?)
		WHERE (SELECT count(*) FROM processes WHERE subject_id = value) + EXISTS (SELECT 1 FROM runs WHERE subject_id = value) > 1`, string(regrouped))
	for i := 0; err == nil && i < len(b.renamed); i++ {
		var more []string
		more, err = columnOf[string](ctx, tx, `SELECT subject_id FROM processes INDEXED BY listing WHERE shared AND protocol_id = ?`, b.renamed[i])
		subjectIDs = append(subjectIDs, more...)
	}
	if err != nil {
		return err
	}
	var places []placeRow
	onSubject := tx.StmtContext(ctx, v.onSubject)
	for _, id := range subjectIDs {
		rows, err := collect(scanEach(func() (*sql.Rows, error) { return onSubject.QueryContext(ctx, id) }, scanRow))
		if err != nil {
			return err
		}
		more, err := v.placesOf(ctx, rows)
		if err != nil {
			return err
		}
		places = append(places, more...)
	}
	return execEach(ctx, tx, places, `UPDATE processes SET shared = 1, replaced_by = ?2 WHERE id = ?1 AND NOT (shared AND replaced_by = ?2)`,
		func(stmt *sql.Stmt, row *placeRow) (sql.Result, error) {
			return stmt.ExecContext(ctx, row.id, row.replacedBy)
		})
}

type placeRow struct{ id, replacedBy string }

// placesOf returns what replaced each of the processes that have one subject id, given oldest first.
func (v *View) placesOf(ctx context.Context, rows []Row) (places []placeRow, err error) {
	entries := make([]history.Entry, len(rows))
	for i, row := range rows {
		slugs, err := v.slugs(ctx, row.Progress.ProtocolId)
		if err != nil {
			return nil, err
		}
		entries[i] = aggregate.EntryOf(row.Progress, slugs)
	}
	for _, h := range history.Split(entries) {
		for i, place := range h.Places() {
			places = append(places, placeRow{h[i].ID, place.ReplacedBy})
		}
	}
	return places, nil
}
