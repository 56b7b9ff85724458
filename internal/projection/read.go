package projection

import (
	"context"
	"database/sql"
	"iter"
	"math"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/crash"
	"github.com/assize/assize/internal/repository"
)

// Row is a process in the view. Seq orders processes by their start.
type Row struct {
	Seq      uint64
	Progress *v1.Process
	// alone is set if no other process or run is known to have its subject id.
	alone      bool
	replacedBy string
	votes      []byte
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

// ahead yields the same as items, which it runs on another goroutine, two items ahead at most.
func ahead[T any](items iter.Seq2[T, error]) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		ready, unwanted := make(chan T, 1), make(chan struct{})
		var reader errgroup.Group
		reader.Go(crash.Contain(func() error {
			defer close(ready)
			for item, err := range items {
				if err != nil {
					return err
				}
				select {
				case ready <- item:
				case <-unwanted:
					return nil
				}
			}
			return nil
		}))
		defer func() {
			close(unwanted)
			_ = reader.Wait() // the caller has had its error, or wants no more
		}()
		for item := range ready {
			if !yield(item, nil) {
				return
			}
		}
		if err := reader.Wait(); err != nil {
			yield(*new(T), err)
		}
	}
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
			return row, errDamaged("an assignment that its process lacks")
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

// columnOf returns the one column of a query.
func columnOf[T string | uint64](ctx context.Context, db querier, query string, args ...any) ([]T, error) {
	return collect(scanAll(ctx, db, query, args, func(rows *sql.Rows) (value T, err error) {
		err = rows.Scan(&value)
		return value, err
	}))
}
