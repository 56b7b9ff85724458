package projection

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"iter"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/history"
)

// A Survey reads all the processes that a filter selects, for one reader's report. It covers those
// that had started when it began.
//
// A reader sees most processes as anyone with the same roles would. A survey finds the exceptions
// first, so that it need not read each process's history, and can leave counting and ordering to SQL.
type Survey struct {
	lens   *Lens
	filter *v1.ProcessFilter
	// before is above the sequence of every process that is covered.
	before uint64
	// special holds the reader's sight of each process that may be an exception, by sequence.
	special map[uint64]access.Sight
}

// ownSubjects selects the subjects that a user has submitted or is conflicted on.
const ownSubjects = `SELECT subject_id FROM parties CROSS JOIN processes ON seq = process WHERE user_id = ?`

// Survey begins a survey.
func (l *Lens) Survey(ctx context.Context, filter *v1.ProcessFilter) (*Survey, error) {
	return l.survey(ctx, filter, ownSubjects+` UNION ALL `+busySubjects)
}

// survey begins a survey whose exceptions are the processes on the subjects that an SQL query selects.
func (l *Lens) survey(ctx context.Context, filter *v1.ProcessFilter, subjects string) (*Survey, error) {
	if err := cmp.Or(l.CheckFilter(ctx, filter), l.view.Sync(ctx)); err != nil {
		return nil, err
	}
	// The bound comes first, so that a process which the reader joins meanwhile is not taken for a stranger's.
	s := &Survey{lens: l, filter: filter, before: l.view.Position() + 1, special: map[uint64]access.Sight{}}
	if err := l.sync(ctx); err != nil || l.stranger {
		return s, err
	}
	seqs, err := columnOf[uint64](ctx, l.view.db, `SELECT seq FROM processes WHERE subject_id IN (`+subjects+`)`, l.reader.UserID)
	if err != nil {
		return nil, err
	}
	for row, err := range l.view.rowsAt(ctx, condition{sql: `1`}, seqs) {
		if err == nil {
			s.special[row.Seq], err = l.sightOf(ctx, row)
		}
		if err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (s *Survey) see(row Row) Seen {
	sight, special := s.special[row.Seq]
	if !special {
		sight = s.lens.reader.SightOf(row.Progress, access.Standing{Place: history.Place{ReplacedBy: row.replacedBy}})
	}
	return Seen{row, sight}
}

// closed returns the sequences of the exceptions for which shows is false.
func (s *Survey) closed(shows func(access.Sight) bool) (seqs []uint64) {
	for seq, sight := range s.special {
		if !shows(sight) {
			seqs = append(seqs, seq)
		}
	}
	return seqs
}

// showsResults reports whether a sight has both a process's results and all that the filter asks about.
func (s *Survey) showsResults(sight access.Sight) bool {
	return sight.ShowsResults() && sight.Allows(s.filter)
}

// open returns the condition that a covered process, under an alias, matches a filter and is not among the closed.
func (s *Survey) open(alias string, filter *v1.ProcessFilter, closed []uint64) condition {
	where := selects(alias, filter).and(alias+`.seq < ?`, s.before)
	if len(closed) == 0 {
		return where
	}
	return where.and(alias+`.seq NOT `+among, listOf(closed))
}

// eachPage yields what read makes of each page of the processes that match and that wanted accepts,
// newest first. read may take only the first of the processes that it is given. Both run on another
// goroutine, a little ahead of the caller, until the sequence ends.
func eachPage[T any](ctx context.Context, s *Survey, wanted func(Seen) bool, read func([]Seen) ([]T, error)) iter.Seq2[T, error] {
	lists := func(yield func([]T, error) bool) {
		for page, err := range ahead(s.lens.view.pages(ctx, s.lens.mayMatch(s.filter), s.filter.GetReviewerUserId(), s.before)) {
			if err != nil {
				yield(nil, err)
				return
			}
			waiting := make([]Seen, 0, len(page))
			for _, row := range page {
				if seen := s.see(row); seen.matches(s.filter) && wanted(seen) {
					waiting = append(waiting, seen)
				}
			}
			for len(waiting) > 0 {
				items, err := read(waiting)
				if waiting = waiting[len(items):]; !yield(items, err) || err != nil {
					return
				}
			}
		}
	}
	return func(yield func(T, error) bool) {
		for items, err := range ahead(lists) {
			if err != nil {
				yield(*new(T), err)
				return
			}
			for _, item := range items {
				if !yield(item, nil) {
					return
				}
			}
		}
	}
}

// Rows yields the processes, newest first.
func (s *Survey) Rows(ctx context.Context) iter.Seq2[Seen, error] {
	return eachPage(ctx, s, func(Seen) bool { return true }, func(page []Seen) ([]Seen, error) { return page, nil })
}

// Voted is a process with all of its votes, whatever the reader may see of them.
type Voted struct {
	aggregate.Ballot
	Sight access.Sight
	// Label is one entry of its subject's metadata.
	Label string
}

// Ballots yields the processes that wanted accepts, newest first. labelName names the entry of their metadata to give, if any.
func (s *Survey) Ballots(ctx context.Context, labelName string, wanted func(Seen) bool) iter.Seq2[Voted, error] {
	view := s.lens.view
	return eachPage(ctx, s, wanted, func(page []Seen) ([]Voted, error) {
		labels, err := view.labels(ctx, labelName, page)
		if err != nil {
			return nil, err
		}
		ballots := make([]Voted, len(page))
		var plan *aggregate.Plan
		for i, seen := range page {
			if plan == nil || plan.ID != seen.Progress.ProtocolId {
				if plan, err = view.repo.Plan(ctx, seen.Progress.ProtocolId); err != nil {
					return nil, err
				}
			}
			ballot, err := ballotOf(plan, seen.Progress, seen.votes)
			if err != nil {
				return nil, err
			}
			ballots[i] = Voted{ballot, seen.Sight, labels[seen.Seq]}
		}
		return ballots, nil
	})
}

// Recalled is a process as aggregate.Recall gives it, whatever the reader may see of it.
type Recalled struct {
	*aggregate.Process
	Sight access.Sight
}

// Processes yields the processes that wanted accepts, newest first, with their answers and metadata.
func (s *Survey) Processes(ctx context.Context, wanted func(Seen) bool) iter.Seq2[Recalled, error] {
	return eachPage(ctx, s, wanted, func(page []Seen) (recalled []Recalled, err error) {
		rows := make([]Row, len(page))
		for i, seen := range page {
			rows[i] = seen.Row
		}
		processes, err := s.lens.view.recall(ctx, s.lens.view.db, rows)
		for i, process := range processes {
			recalled = append(recalled, Recalled{process, page[i].Sight})
		}
		return recalled, err
	})
}

// ProtocolIDs returns the protocols of all the processes that the filter could select, the most
// recently used first. It goes only by what never changes in a process, and what an outline shows.
func (s *Survey) ProtocolIDs(ctx context.Context) ([]string, error) {
	where := s.fixed(func(sight access.Sight) bool { return sight.Allows(s.fixedFilter()) })
	return columnOf[string](ctx, s.lens.view.db, `SELECT p.protocol_id FROM `+listing+` WHERE `+where.sql+` GROUP BY p.protocol_id ORDER BY max(p.seq) DESC`, where.args...)
}

// MetadataNames returns, in order, up to limit of the names in the metadata that the reader may see
// of the processes that the filter could select.
func (s *Survey) MetadataNames(ctx context.Context, limit int) ([]string, error) {
	where := s.fixed(access.Sight.ShowsSubject)
	return columnOf[string](ctx, s.lens.view.db, `SELECT name FROM (SELECT DISTINCT name FROM `+listing+` CROSS JOIN metadata ON process = p.seq
		WHERE `+where.sql+` LIMIT ?) ORDER BY name`, append(where.args, limit)...)
}

// fixedFilter keeps the fields of the filter that a process cannot begin to match during the survey.
func (s *Survey) fixedFilter() *v1.ProcessFilter {
	return &v1.ProcessFilter{ProtocolId: s.filter.GetProtocolId(), CampaignId: s.filter.GetCampaignId(), SubjectId: s.filter.GetSubjectId(), Search: s.filter.GetSearch()}
}

func (s *Survey) fixed(shows func(access.Sight) bool) condition {
	return s.open("p", s.fixedFilter(), s.closed(shows))
}

// Outcome returns the outcome of a finished process, selected or not, or 0 if the reader may not see it.
func (s *Survey) Outcome(ctx context.Context, id string) (outcome ev.Outcome, err error) {
	var seq uint64
	err = s.lens.view.db.QueryRowContext(ctx, `SELECT seq, outcome FROM processes WHERE id = ?`, id).Scan(&seq, &outcome)
	if sight, special := s.special[seq]; errors.Is(err, sql.ErrNoRows) || (special && !sight.ShowsResults()) {
		return 0, nil
	}
	return outcome, err
}

// Audits counts the audits under one protocol that had one outcome, of processes under one protocol that had one outcome.
type Audits struct {
	ProtocolID, AuditedProtocolID string
	Outcome, AuditedOutcome       ev.Outcome
	Count                         uint64
}

// Audits counts the current audits with an outcome that the filter selects, or whose audited process it
// selects. They are in the order of their protocols.
func (s *Survey) Audits(ctx context.Context) ([]Audits, error) {
	closed, unmatched := s.closed(access.Sight.ShowsResults), s.closed(s.showsResults)
	audit, audited := s.open("audit", s.filter, unmatched), s.open("p", s.filter, unmatched)
	where := s.open("audit", &v1.ProcessFilter{CurrentOnly: true}, closed).and(`audit.outcome != 0 AND p.seq NOT `+among, listOf(closed)).
		and(`((`+audit.sql+`) OR (`+audited.sql+`))`, append(audit.args, audited.args...)...)
	return collect(scanAll(ctx, s.lens.view.db, `SELECT audit.protocol_id, p.protocol_id, audit.outcome, p.outcome, count(*)
		FROM processes audit INDEXED BY processes_audits CROSS JOIN processes p ON p.id = audit.audited_id
		WHERE audit.audited_id != '' AND `+where.sql+` GROUP BY 1, 2, 3, 4 ORDER BY 1, 2`, where.args, func(rows *sql.Rows) (a Audits, err error) {
		err = rows.Scan(&a.ProtocolID, &a.AuditedProtocolID, &a.Outcome, &a.AuditedOutcome, &a.Count)
		return a, err
	}))
}
