package projection

import (
	"context"
	"database/sql"
	"maps"
	"slices"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate"
)

// A Workload is what one person has done.
type Workload struct {
	Completed uint32
	// LastActive is when they last claimed, answered or declined, in Unix nanoseconds, or 0.
	LastActive int64
}

func (w Workload) plus(other Workload) Workload {
	return Workload{w.Completed + other.Completed, max(w.LastActive, other.LastActive)}
}

type workKey struct{ protocolID, campaignID, userID string }

// work is what some assignments add to the tables workloads and carried.
type work struct {
	workloads map[workKey]Workload
	carried   []carriedRow
}

type carriedRow struct {
	workKey
	assignmentID, fromID string
	process              uint64
}

// noteWork adds an assignment that has a new status. Only the last status adds to what is completed.
func (w *work) noteWork(seq uint64, progress *v1.Process, assignment *v1.Assignment) {
	key, answered := workKey{progress.ProtocolId, progress.Subject.GetCampaignId(), assignment.UserId}, assignment.Status == aggregate.Answered
	if assignment.UserId == "" || assignment.CarriedFromProcessId != "" {
		if assignment.UserId != "" && answered {
			w.carried = append(w.carried, carriedRow{key, assignment.Id, assignment.CarriedFromProcessId, seq})
		}
		return
	}
	done := Workload{LastActive: assignment.ClaimedAt.AsTime().UnixNano()}
	if answered || assignment.Status == aggregate.Declined {
		done.LastActive = assignment.EndedAt.AsTime().UnixNano()
	}
	if answered {
		done.Completed = 1
	}
	if w.workloads == nil {
		w.workloads = map[workKey]Workload{}
	}
	w.workloads[key] = w.workloads[key].plus(done)
}

// writeWork must run after the batch's processes are written, and only once.
func (w *work) writeWork(ctx context.Context, tx *sql.Tx) error {
	err := execEach(ctx, tx, slices.Collect(maps.Keys(w.workloads)), `INSERT INTO workloads VALUES (?, ?, ?, ?, ?)
		ON CONFLICT DO UPDATE SET completed = completed + excluded.completed, last_active = max(last_active, excluded.last_active)`,
		func(stmt *sql.Stmt, key *workKey) (sql.Result, error) {
			return stmt.ExecContext(ctx, key.protocolID, key.campaignID, key.userID, w.workloads[*key].Completed, w.workloads[*key].LastActive)
		})
	if err != nil {
		return err
	}
	return execEach(ctx, tx, w.carried, `INSERT OR IGNORE INTO carried
		VALUES ((SELECT protocol_id FROM processes WHERE id = ?1), ?3, ?4, ?5, NULL), (?2, ?3, ?4, ?5, ?6)`,
		func(stmt *sql.Stmt, row *carriedRow) (sql.Result, error) {
			return stmt.ExecContext(ctx, row.fromID, row.protocolID, row.assignmentID, row.campaignID, row.userID, row.process)
		})
}

// Progress is how far the reviews of a campaign, a protocol or the whole engine have come.
type Progress struct {
	// The subjects, by the status of their current process.
	Completed, Running, Inconclusive, Cancelled uint32
	// People has the work of everyone who has done any.
	People map[string]Workload
	// Closed holds the ids of the processes in scope whose reviewers the reader may not count.
	// Their work is not in People.
	Closed map[string]bool
}

// Progress counts subjects and people's work. A carried answer counts once, under each protocol that
// it has been under. The scope's purpose is not used.
func (l *Lens) Progress(ctx context.Context, scope Scope) (*Progress, error) {
	filter := &v1.ProcessFilter{ProtocolId: scope.ProtocolID, CampaignId: scope.CampaignID}
	survey, err := l.survey(ctx, filter, ownSubjects)
	if err != nil {
		return nil, err
	}
	// One transaction, so that what is subtracted below is exactly what the sums hold.
	tx, err := l.view.db.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
	if err != nil {
		return nil, err
	}
	defer func() { _ = tx.Rollback() }() // it wrote nothing
	progress, current := &Progress{People: map[string]Workload{}, Closed: map[string]bool{}}, selects("p", filter).and(`p.replaced_by = ''`)
	err = tx.QueryRowContext(ctx, `SELECT count(*) FILTER (WHERE status = ?), count(*) FILTER (WHERE status = ?), count(*) FILTER (WHERE status = ?), count(*) FILTER (WHERE status = ?)
		FROM `+listing+` WHERE `+current.sql, append([]any{int32(aggregate.Completed), int32(aggregate.Running), int32(aggregate.Inconclusive), int32(aggregate.Cancelled)}, current.args...)...).
		Scan(&progress.Completed, &progress.Running, &progress.Inconclusive, &progress.Cancelled)
	if err != nil {
		return nil, err
	}
	closed := survey.closed(access.Sight.CountsByPerson)
	sums, carried := selects("w", filter), selects("c", filter).and(`? != '' AND c.process IS NOT NULL AND c.process NOT `+among, scope.ProtocolID, listOf(closed))
	for _, err := range scanAll(ctx, tx, `SELECT user_id, completed, last_active FROM workloads w WHERE `+sums.sql+`
		UNION ALL SELECT user_id, count(*), 0 FROM carried c WHERE `+carried.sql+` GROUP BY user_id`, append(sums.args, carried.args...), func(rows *sql.Rows) (userID string, err error) {
		var done Workload
		err = rows.Scan(&userID, &done.Completed, &done.LastActive)
		progress.People[userID] = progress.People[userID].plus(done)
		return userID, err
	}) {
		if err != nil {
			return nil, err
		}
	}
	var hidden work
	inScope := selects("p", filter).and(`p.seq `+among, listOf(closed))
	for row, err := range scanAll(ctx, tx, `SELECT p.seq, p.progress FROM processes p WHERE `+inScope.sql, inScope.args, scanRow) {
		if err != nil {
			return nil, err
		}
		progress.Closed[row.Progress.Id] = true
		for _, assignment := range row.Progress.Assignments {
			hidden.noteWork(row.Seq, row.Progress, assignment)
		}
	}
	progress.subtract(hidden)
	return progress, nil
}

// subtract removes the closed processes' work from People. A time of last activity cannot be
// subtracted, and leaving out only some would show who took part, so every one is left out.
func (p *Progress) subtract(hidden work) {
	if len(p.Closed) == 0 {
		return
	}
	for key, done := range hidden.workloads {
		p.People[key.userID] = Workload{Completed: p.People[key.userID].Completed - done.Completed}
	}
	for userID, done := range p.People {
		if p.People[userID] = (Workload{Completed: done.Completed}); done.Completed == 0 {
			delete(p.People, userID)
		}
	}
}
