package projection

import (
	"context"
	"database/sql"
	"fmt"
	"hash/maphash"

	"google.golang.org/protobuf/proto"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/events"
)

// Process returns a process's progress as the file holds it, or nil, and the head of the last
// commit that it includes.
func (v *View) Process(ctx context.Context, id string) (*v1.Process, events.Head, error) {
	process, err := v.load(ctx, id, 0)
	if err != nil {
		return nil, events.Head{}, err
	}
	return process.progress, process.head, nil
}

// Check returns the faults in the rest of the file, assuming that each process's progress is
// right. The columns, assignments and parties must match that progress, and the number of
// processes started up to seq must equal processes.
func (v *View) Check(ctx context.Context, seq, processes uint64) (faults []string, err error) {
	tx, err := v.db.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
	if err != nil {
		return nil, err
	}
	defer func() { _ = tx.Rollback() }() // it wrote nothing
	var rows uint64
	if err := tx.QueryRowContext(ctx, `SELECT count(*) FROM processes WHERE seq <= ?`, seq).Scan(&rows); err != nil {
		return nil, err
	}
	if rows != processes {
		faults = append(faults, fmt.Sprintf("the view has %d processes, and the log %d", rows, processes))
	}

	// The assignments and the parties are compared as sets, by a sum of their hashes.
	var expected, actual, parties uint64
	const query = `SELECT seq, id, protocol_id, campaign_id, subject_id, submitter, status, outcome, next_due, progress FROM processes`
	for fault, err := range scanAll(ctx, tx, query, nil, func(rows *sql.Rows) (string, error) {
		var got columns
		var encoded sql.RawBytes
		progress := new(v1.Process)
		if err := rows.Scan(&got.seq, &got.id, &got.protocolID, &got.campaignID, &got.subjectID, &got.submitter, &got.status, &got.outcome, &got.nextDue, &encoded); err != nil {
			return "", err
		}
		if readable := proto.Unmarshal(encoded, progress) == nil; !readable || got != columnsOf(got.seq, progress) {
			return "the view's columns are wrong for " + got.id, nil
		}
		for place := range progress.Assignments {
			expected += maphash.Comparable(checkSeed, assignmentRowOf(got.seq, progress, place))
		}
		for _, row := range partyRowsOf(got.seq, progress) {
			parties += maphash.Comparable(checkSeed, row)
		}
		return "", nil
	}) {
		if err != nil {
			return nil, err
		}
		if fault != "" {
			return append(faults, fault), nil
		}
	}
	for row, err := range scanAll(ctx, tx, `SELECT * FROM assignments`, nil, func(rows *sql.Rows) (row assignmentRow, err error) {
		err = rows.Scan(&row.userID, &row.claimedAt, &row.process, &row.place, &row.status)
		return row, err
	}) {
		if err != nil {
			return nil, err
		}
		actual += maphash.Comparable(checkSeed, row)
	}
	if expected != actual {
		faults = append(faults, "the view's assignments differ from its processes")
	}
	for row, err := range scanAll(ctx, tx, `SELECT * FROM parties`, nil, func(rows *sql.Rows) (row partyRow, err error) {
		err = rows.Scan(&row.userID, &row.process)
		return row, err
	}) {
		if err != nil {
			return nil, err
		}
		parties -= maphash.Comparable(checkSeed, row)
	}
	if parties != 0 {
		faults = append(faults, "the view's parties differ from its processes")
	}
	return faults, nil
}

var checkSeed = maphash.MakeSeed()
