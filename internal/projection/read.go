package projection

import (
	"context"
	"database/sql"
	"fmt"
	"iter"
	"math"
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/repository"
)

// Row is a process in the view. Seq orders processes by their start.
type Row struct {
	Seq      uint64
	Progress *v1.Process
	// alone is set if no other process or run is known to have its subject id.
	alone bool
}

// A querier is the database, or one transaction.
type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// scanAll yields what scan makes of each row of a query, or one error.
func scanAll[T any](ctx context.Context, db querier, query string, args []any, scan func(*sql.Rows) (T, error)) iter.Seq2[T, error] {
	return scanEach(func() (*sql.Rows, error) { return db.QueryContext(ctx, query, args...) }, scan)
}

func scanEach[T any](query func() (*sql.Rows, error), scan func(*sql.Rows) (T, error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var none T
		rows, err := query()
		if err != nil {
			yield(none, err)
			return
		}
		defer rows.Close()
		for rows.Next() {
			if item, err := scan(rows); !yield(item, err) || err != nil {
				return
			}
		}
		if err := rows.Err(); err != nil {
			yield(none, err)
		}
	}
}

func (v *View) rows(ctx context.Context, query string, args ...any) iter.Seq2[Row, error] {
	return scanAll(ctx, v.db, query, args, scanRow)
}

func scanRow(rows *sql.Rows) (Row, error) {
	row, encoded := Row{Progress: new(v1.Process)}, sql.RawBytes{}
	if err := rows.Scan(&row.Seq, &encoded); err != nil {
		return row, err
	}
	return row, proto.Unmarshal(encoded, row.Progress)
}

// rowsPerRead is how many rows are read before the connection is returned to the pool, so that a
// slow consumer does not block other readers.
const rowsPerRead = 200

// processes yields the processes that match, newest first, starting below the
// sequence before, or at the newest if that is 0. With asIfRunning, a filter for
// running processes also takes those whose subject has anything else running.
func (v *View) processes(ctx context.Context, filter *v1.ProcessFilter, before uint64, asIfRunning bool) iter.Seq2[Row, error] {
	status := `status = ?`
	if asIfRunning && filter.GetStatus() == aggregate.Running {
		status = `(status = ? OR ` + subjectRuns("processes") + `)`
	}
	query, args := `SELECT seq, progress, NOT (`+subjectShared+`) FROM processes WHERE seq < ?`, []any{nil}
	for _, condition := range []struct{ sql, value string }{
		{status, number(filter.GetStatus())},
		{`outcome = ?`, number(filter.GetOutcome())},
		{`protocol_id = ?`, filter.GetProtocolId()},
		{`campaign_id = ?`, filter.GetCampaignId()},
		{`subject_id = ?`, filter.GetSubjectId()},
		{`submitter = ?`, filter.GetSubmitterUserId()},
		{`seq IN (SELECT process FROM assignments WHERE user_id = ?)`, filter.GetReviewerUserId()},
	} {
		if condition.value != "" {
			query, args = query+` AND `+condition.sql, append(args, condition.value)
		}
	}
	query += ` ORDER BY seq DESC LIMIT ` + strconv.Itoa(rowsPerRead)
	if before == 0 || before > math.MaxInt64 {
		before = math.MaxInt64
	}
	return func(yield func(Row, error) bool) {
		for next := before; ; {
			args[0] = next
			page, err := collect(scanAll(ctx, v.db, query, args, func(rows *sql.Rows) (Row, error) {
				row, encoded := Row{Progress: new(v1.Process)}, sql.RawBytes{}
				if err := rows.Scan(&row.Seq, &encoded, &row.alone); err != nil {
					return row, err
				}
				return row, proto.Unmarshal(encoded, row.Progress)
			}))
			if err != nil {
				yield(Row{}, err)
				return
			}
			for _, row := range page {
				if !yield(row, nil) {
					return
				}
				next = row.Seq
			}
			if len(page) < rowsPerRead {
				return
			}
		}
	}
}

// subjectShared holds for a process whose subject id another process or a run has too.
const subjectShared = `EXISTS (SELECT 1 FROM processes other WHERE other.subject_id = processes.subject_id AND other.seq != processes.seq)
	OR EXISTS (SELECT 1 FROM runs other WHERE other.subject_id = processes.subject_id)`

// subjectRuns returns an SQL condition that holds if any process or run is running on the same
// subject as the table's row. Status 1 means running in both tables.
func subjectRuns(table string) string {
	return fmt.Sprintf(`EXISTS (SELECT 1 FROM processes other WHERE other.subject_id = %[1]s.subject_id AND other.status = 1)
		OR EXISTS (SELECT 1 FROM runs other WHERE other.subject_id = %[1]s.subject_id AND other.status = 1)`, table)
}

func collect[T any](items iter.Seq2[T, error]) (list []T, err error) {
	for item, err := range items {
		if err != nil {
			return nil, err
		}
		list = append(list, item)
	}
	return list, nil
}

// number gives an enum's value as a query argument, or "" if it is unspecified.
func number[Enum ~int32](value Enum) string {
	if value == 0 {
		return ""
	}
	return strconv.Itoa(int(value))
}

// AssignmentKey orders one user's assignments by the time of their claim.
type AssignmentKey struct {
	ClaimedAt, Process, Place int64
}

// Newest is a key that sorts after every assignment. Pass it to Assignments for the first page.
var Newest = AssignmentKey{ClaimedAt: math.MaxInt64}

// AssignmentRow is an assignment with its process.
type AssignmentRow struct {
	Key        AssignmentKey
	Assignment *v1.Assignment
	Progress   *v1.Process
}

// Assignments returns up to limit of a user's assignments below a key, newest
// first. With no statuses, all match.
func (v *View) Assignments(ctx context.Context, userID string, statuses []v1.AssignmentStatus, before AssignmentKey, limit int) ([]AssignmentRow, error) {
	from, wanted := `assignments a`, `1`
	if len(statuses) == 1 && statuses[0] == aggregate.Held {
		from, wanted = `assignments a INDEXED BY assignments_held`, `a.status = 1`
	} else if len(statuses) > 0 {
		mask := 0
		for _, status := range statuses {
			mask |= 1 << (uint32(status) % 32)
		}
		wanted = `(1 << a.status) & ` + strconv.Itoa(mask)
	}
	page := `SELECT a.claimed_at, a.process, a.place FROM ` + from + `
		WHERE a.user_id = ? AND (a.claimed_at, a.process, a.place) < (?, ?, ?) AND ` + wanted + `
		ORDER BY a.claimed_at DESC, a.process DESC, a.place DESC LIMIT ?`
	args := []any{userID, before.ClaimedAt, before.Process, before.Place, limit}
	tx, err := v.db.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
	if err != nil {
		return nil, err
	}
	defer func() { _ = tx.Rollback() }() // it wrote nothing

	// Each process is read only once, even if several of the assignments belong to it.
	processes := map[int64]*v1.Process{}
	for row, err := range scanAll(ctx, tx, `SELECT seq, progress FROM processes WHERE seq IN (SELECT process FROM (`+page+`))`, args, scanRow) {
		if err != nil {
			return nil, err
		}
		processes[int64(row.Seq)] = row.Progress
	}
	return collect(scanAll(ctx, tx, page, args, func(rows *sql.Rows) (row AssignmentRow, err error) {
		if err := rows.Scan(&row.Key.ClaimedAt, &row.Key.Process, &row.Key.Place); err != nil {
			return row, err
		}
		if row.Progress = processes[row.Key.Process]; row.Key.Place >= int64(len(row.Progress.GetAssignments())) {
			return row, fmt.Errorf("the view lists an assignment that its process lacks; stop the server and delete %s", File)
		}
		row.Assignment = row.Progress.Assignments[row.Key.Place]
		return row, nil
	}))
}

// Overdue is a process in which a hold or a deadline has ended, as of a position in the log.
type Overdue struct {
	Progress *v1.Process
	At       repository.Position
}

// Due returns up to limit processes that are overdue at now, the longest overdue first.
func (v *View) Due(ctx context.Context, now time.Time, limit int) ([]Overdue, error) {
	const query = `SELECT version, head_hash, head_seq, progress FROM processes WHERE next_due <= ? ORDER BY next_due, seq LIMIT ?`
	return collect(scanAll(ctx, v.db, query, []any{now.UnixNano(), limit}, func(rows *sql.Rows) (Overdue, error) {
		due := Overdue{Progress: new(v1.Process)}
		var hash, progress sql.RawBytes
		if err := rows.Scan(&due.At.Version, &hash, &due.At.Seq, &progress); err != nil {
			return due, err
		}
		copy(due.At.Hash[:], hash)
		return due, proto.Unmarshal(progress, due.Progress)
	}))
}

func (v *View) ids(ctx context.Context, query string, args ...any) ([]string, error) {
	return collect(scanAll(ctx, v.db, query, args, func(rows *sql.Rows) (id string, err error) {
		err = rows.Scan(&id)
		return id, err
	}))
}
