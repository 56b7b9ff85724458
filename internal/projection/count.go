package projection

import (
	"context"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
)

// Matches counts processes, and those of them that are current.
type Matches struct {
	Total, Current uint32
}

// Add counts one process.
func (m *Matches) Add(seen Seen) {
	if m.Total++; !seen.Sight.Replaced() {
		m.Current++
	}
}

// Count counts the processes that Processes would yield.
func (l *Lens) Count(ctx context.Context, filter *v1.ProcessFilter) (matches Matches, err error) {
	subjects := ownSubjects + ` UNION ALL ` + busySubjects
	switch {
	case filter.GetStatus() == 0 && (access.Sight{Level: access.Outline}).Allows(filter): // every reader finds the same
		subjects = ownSubjects + ` AND 0`
	case l.reader.Reviews(): // mayMatch is exact for a running process that stands alone
		subjects = ownSubjects + ` UNION ALL ` + sharedBusySubjects
	}
	s, err := l.survey(ctx, filter, subjects)
	if err != nil {
		return matches, err
	}
	special := s.closed(func(access.Sight) bool { return false })
	candidates := l.mayMatch(filter).and(`p.seq < ?`, s.before)
	plain := candidates
	if len(special) > 0 {
		plain = plain.and(`p.seq NOT `+among, listOf(special))
	}
	if reviewer := filter.GetReviewerUserId(); reviewer != "" { // it spares a look at everyone else's processes
		plain = plain.and(`p.seq IN (SELECT process FROM assignments WHERE user_id = ?)`, reviewer)
	}
	err = l.view.db.QueryRowContext(ctx, `SELECT count(*), count(*) FILTER (WHERE p.replaced_by = '') FROM `+listing+` WHERE `+plain.sql, plain.args...).
		Scan(&matches.Total, &matches.Current)
	if err != nil {
		return matches, err
	}
	for row, err := range l.view.rowsAt(ctx, candidates, special) {
		if err != nil {
			return matches, err
		}
		if seen := s.see(row); seen.matches(filter) {
			matches.Add(seen)
		}
	}
	return matches, nil
}
