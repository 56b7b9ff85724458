package projection

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"

	"google.golang.org/protobuf/proto"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/quote"
)

// Process returns a process as the file holds it, or nil, and the head of the last commit that it includes.
func (v *View) Process(ctx context.Context, id string) (*aggregate.Process, events.Head, error) {
	process, err := v.load(ctx, id, 0)
	if err != nil || process.progress == nil {
		return nil, events.Head{}, err
	}
	recalled, err := v.recall(context.WithoutCancel(ctx), v.db, []Row{{Seq: process.seq, Progress: process.progress}})
	if err != nil {
		return nil, events.Head{}, err
	}
	return recalled[0], process.head, nil
}

// A sum stands for a set of rows, whatever their order.
type sum uint64

var checkSeed = maphash.MakeSeed()

func sumOf[Row comparable](rows ...Row) (total sum) {
	for _, row := range rows {
		total += sum(maphash.Comparable(checkSeed, row))
	}
	return total
}

// A check works out what the rest of the file must hold, from each process's progress and answers.
type check struct {
	view *View
	tx   *sql.Tx
	work
	assignments, parties, scores, replaced sum
	// onSubject holds the processes so far of one subject, and uncompared those whose votes have yet to be compared.
	onSubject, uncompared []Row
}

// A fault is a difference within the file.
type fault string

func (f fault) Error() string { return string(f) }

// Check returns the faults in the rest of the file, assuming that each process's progress and answers
// are right. All that is derived from them must match them, and the number of processes started up
// to seq must equal processes.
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
		faults = append(faults, fmt.Sprintf("the view has %s, and the log %d", quote.Count(rows, "process"), processes))
	}
	c := &check{view: v, tx: tx}
	if err := c.readProcesses(ctx); err != nil {
		if wrong, ok := errors.AsType[fault](err); ok {
			return append(faults, string(wrong)), nil
		}
		return nil, err
	}
	var workloads sum
	for key, done := range c.workloads {
		workloads += sumOf(workloadRow{key, done})
	}
	for _, table := range []struct {
		name, query string
		expected    sum
		scan        func(*sql.Rows) (sum, error)
	}{
		{"assignments", `SELECT * FROM assignments`, c.assignments, summed(func(r *assignmentRow) []any { return []any{&r.userID, &r.claimedAt, &r.process, &r.place, &r.status} })},
		{"parties", `SELECT * FROM parties`, c.parties, summed(func(r *partyRow) []any { return []any{&r.userID, &r.process} })},
		{"scores", `SELECT * FROM scores`, c.scores, summed(func(r *scoreRow) []any { return []any{&r.process, &r.node, &r.protocolID, &r.subjectID, &r.key} })},
		{"histories", `SELECT id, replaced_by FROM processes WHERE replaced_by != ''`, c.replaced, summed(func(r *placeRow) []any { return []any{&r.id, &r.replacedBy} })},
		{"workloads", `SELECT * FROM workloads`, workloads, summed(func(r *workloadRow) []any {
			return []any{&r.protocolID, &r.campaignID, &r.userID, &r.Completed, &r.LastActive}
		})},
	} {
		for row, err := range scanAll(ctx, tx, table.query, nil, table.scan) {
			if err != nil {
				return nil, err
			}
			table.expected -= row
		}
		if table.expected != 0 {
			faults = append(faults, "the view's "+table.name+" differ from its processes")
		}
	}
	return faults, nil
}

type workloadRow struct {
	workKey
	Workload
}

func summed[Row comparable](fields func(*Row) []any) func(*sql.Rows) (sum, error) {
	return func(rows *sql.Rows) (sum, error) {
		var row Row
		err := rows.Scan(fields(&row)...)
		return sumOf(row), err
	}
}

func (c *check) readProcesses(ctx context.Context) error {
	const query = `SELECT seq, id, protocol_id, campaign_id, subject_id, submitter, audited_id, status, outcome, next_due, ended_at, search, NOT shared, votes, progress FROM processes ORDER BY subject_id, seq`
	for row, err := range scanAll(ctx, c.tx, query, nil, func(rows *sql.Rows) (Row, error) {
		var got columns
		row, encoded := Row{Progress: new(v1.Process)}, sql.RawBytes{}
		err := rows.Scan(&got.seq, &got.id, &got.protocolID, &got.campaignID, &got.subjectID, &got.submitter, &got.auditedID, &got.status, &got.outcome, &got.nextDue, &got.endedAt, &got.search, &row.alone, &row.votes, &encoded)
		if row.Seq = got.seq; err == nil && (proto.Unmarshal(encoded, row.Progress) != nil || got != columnsOf(got.seq, row.Progress)) {
			err = fault("the view's columns are wrong for " + got.id)
		}
		return row, err
	}) {
		if err == nil && len(c.onSubject) > 0 && c.onSubject[0].Progress.Subject.GetId() != row.Progress.Subject.GetId() {
			err = c.endSubject(ctx)
		}
		if err == nil && len(c.uncompared) == rowsPerRead {
			err = c.compareVotes(ctx)
		}
		if err != nil {
			return err
		}
		c.onSubject, c.uncompared, c.carried = append(c.onSubject, row), append(c.uncompared, row), nil
		c.parties += sumOf(partyRowsOf(row.Seq, row.Progress)...)
		for place, assignment := range row.Progress.Assignments {
			c.assignments += sumOf(assignmentRowOf(row.Seq, row.Progress, place))
			c.noteWork(row.Seq, row.Progress, assignment)
		}
	}
	return errors.Join(c.endSubject(ctx), c.compareVotes(ctx))
}

func (c *check) endSubject(ctx context.Context) error {
	rows := c.onSubject
	if c.onSubject = nil; len(rows) < 2 {
		return nil
	}
	if at := slices.IndexFunc(rows, func(row Row) bool { return row.alone }); at >= 0 {
		return fault("the view's columns are wrong for " + rows[at].Progress.Id)
	}
	places, err := c.view.placesOf(ctx, rows)
	c.replaced += sumOf(slices.DeleteFunc(places, func(place placeRow) bool { return place.replacedBy == "" })...)
	return err
}

func (c *check) compareVotes(ctx context.Context) error {
	slices.SortFunc(c.uncompared, func(a, b Row) int { return cmp.Compare(b.Seq, a.Seq) })
	for len(c.uncompared) > 0 {
		processes, err := c.view.recall(ctx, c.tx, c.uncompared)
		if err != nil {
			return err
		}
		for i, process := range processes {
			row, expected := c.uncompared[i], process.Ballot()
			if got, err := ballotOf(process.Plan, row.Progress, row.votes); err != nil || !slices.EqualFunc(got.Votes, expected.Votes, sameVote) {
				return fault("the view's votes are wrong for " + row.Progress.Id)
			}
			c.scores += sumOf(scoreRowsOf(row.Seq, expected)...)
		}
		c.uncompared = c.uncompared[len(processes):]
	}
	return nil
}

func sameVote(a, b aggregate.Vote) bool {
	return a.Assignment == b.Assignment && a.Model == b.Model && slices.Equal(a.Values, b.Values)
}
