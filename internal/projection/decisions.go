package projection

import (
	"context"
	"database/sql"
	"errors"
	"time"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
)

// Decisions are the current, completed processes of a scope. They leave out any that the reader sees
// in outline, which hides when it ended.
type Decisions struct {
	// Began is when the one that was decided first had started, and Last when the latest was decided.
	// Both are zero if there is none.
	Began, Last time.Time

	db    *sql.DB
	where condition
}

// decided is the table of those processes as p, up to the rest of its WHERE clause.
const decided = ` FROM processes p INDEXED BY decisions WHERE p.status = 2 AND p.replaced_by = '' AND `

// Decisions finds the decisions in a scope. The scope's purpose is not used.
func (l *Lens) Decisions(ctx context.Context, scope Scope) (*Decisions, error) {
	s, err := l.survey(ctx, &v1.ProcessFilter{ProtocolId: scope.ProtocolID, CampaignId: scope.CampaignID}, ownSubjects+` UNION ALL `+sharedBusySubjects)
	if err != nil {
		return nil, err
	}
	d := &Decisions{db: l.view.db, where: s.open("p", s.filter, s.closed(access.Sight.ShowsSubject))}
	var last int64
	err = d.db.QueryRowContext(ctx, `SELECT p.ended_at`+decided+d.where.sql+` ORDER BY p.ended_at DESC LIMIT 1`, d.where.args...).Scan(&last)
	if errors.Is(err, sql.ErrNoRows) {
		return d, nil
	} else if err != nil {
		return nil, err
	}
	first, err := collect(l.view.rows(ctx, `SELECT seq, progress FROM processes WHERE seq = (SELECT p.seq`+decided+d.where.sql+` ORDER BY p.ended_at LIMIT 1)`, d.where.args...))
	if len(first) > 0 {
		d.Began, d.Last = first[0].Progress.StartedAt.AsTime(), time.Unix(0, last).UTC()
	}
	return d, err
}

// Between counts those that were decided after one instant, up to and including another.
func (d *Decisions) Between(ctx context.Context, after, until time.Time) (count uint32, err error) {
	where := d.where.and(`p.ended_at > ? AND p.ended_at <= ?`, after.UnixNano(), until.UnixNano())
	err = d.db.QueryRowContext(ctx, `SELECT count(*)`+decided+where.sql, where.args...).Scan(&count)
	return count, err
}
