package projection

import (
	"cmp"
	"context"
	"iter"
	"math"

	"google.golang.org/protobuf/proto"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/run"
	"github.com/assize/assize/internal/cache"
	"github.com/assize/assize/internal/repository"
)

const (
	// maxStandingsBytes bounds what one lens caches, at standingBytes for each process or run.
	maxStandingsBytes = 4 << 20
	standingBytes     = 128
	// maxRunPageBytes ends a page of runs early, because each stage of a run shows its evidence.
	maxRunPageBytes = 3 << 20
)

// A Lens shows processes and runs to one reader, for one request. It gathers
// the facts that package access needs to say what that reader sees.
type Lens struct {
	view   *View
	reader access.Caller
	// saved is set once the file is known to include every commit that this request must see.
	saved bool
	// stranger is set if the reader is not a reviewer, and is neither a party to any process nor
	// assigned to one.
	stranger bool
	// standings caches the reader's standings for subjects with several processes or runs, by
	// subject id and then by process or run id.
	standings *cache.Cache[string, map[string]access.Standing]
}

// For returns a reader's lens.
func (v *View) For(reader access.Caller) *Lens {
	return &Lens{view: v, reader: reader, standings: cache.New[string, map[string]access.Standing](maxStandingsBytes)}
}

// AsSaved returns a lens for rows that were just read from the file. It consults only the file, so
// it never waits for the view to catch up.
func (v *View) AsSaved(reader access.Caller) *Lens {
	lens := v.For(reader)
	lens.saved = true
	return lens
}

// Sight returns what the reader may see of a process.
func (l *Lens) Sight(ctx context.Context, progress *v1.Process) (access.Sight, error) {
	return l.sightOf(ctx, Row{Progress: progress})
}

func (l *Lens) sightOf(ctx context.Context, row Row) (access.Sight, error) {
	own := l.reader.CaseOf(row.Progress, nil)
	if row.alone {
		return l.reader.SightOf(row.Progress, access.Standings([]access.Case{own})[own.ID]), nil
	}
	standing, err := l.standing(ctx, row.Progress.Subject.GetId(), own.ID)
	if err != nil {
		return access.Sight{Level: access.Outline}, err
	}
	// The view's copy can be older than the caller's, or missing.
	standing.Party, standing.Reviewed = standing.Party || own.Party, standing.Reviewed || own.Reviewed
	return l.reader.SightOf(row.Progress, standing), nil
}

// Summarize returns a copy of a process's progress, less what the reader may not see.
func (l *Lens) Summarize(ctx context.Context, progress *v1.Process) (*v1.Process, error) {
	sight, err := l.Sight(ctx, progress)
	if err != nil {
		return nil, err
	}
	return sight.Summarize(progress), nil
}

// RunSight returns what the reader may see of a run.
func (l *Lens) RunSight(ctx context.Context, r *run.Run) (access.Sight, error) {
	if sight := l.reader.SightOfRun(r, access.Standing{}); l.stranger || sight.Level == access.Outline {
		return sight, nil
	}
	standing, err := l.standing(ctx, r.Started.Subject.Id, r.ID)
	if err != nil {
		return access.Sight{Level: access.Outline}, err
	}
	return l.reader.SightOfRun(r, standing), nil
}

// Run returns a run, with as much as the reader may see of it.
func (l *Lens) Run(ctx context.Context, id string) (*v1.Run, error) {
	read, err := l.view.repo.Run(ctx, id, nil)
	if err != nil {
		return nil, err
	}
	sight, err := l.RunSight(ctx, read.Run)
	if err != nil {
		return nil, err
	}
	return sight.ShowRun(read.Run), nil
}

// involved selects the processes in which a user is a party, or has or had an assignment.
const involved = `SELECT process FROM assignments WHERE user_id = ?1 UNION ALL SELECT process FROM parties WHERE user_id = ?1`

// sync prepares the lens for many processes. It waits for the file to catch up, and finds out
// whether the reader is a stranger, to whom nothing is closed.
func (l *Lens) sync(ctx context.Context) error {
	if err := l.view.Sync(ctx); err != nil {
		return err
	}
	some, err := columnOf[string](ctx, l.view.db, involved+` LIMIT 1`, l.reader.UserID)
	l.saved, l.stranger = true, err == nil && len(some) == 0 && !l.reader.Reviews()
	return err
}

// Seen is a process in the view, with what the reader may see of it.
type Seen struct {
	Row
	Sight access.Sight
}

// matches tests what the view's query could not: the parts of a filter that depend on the reader,
// or on the process's history.
func (s Seen) matches(filter *v1.ProcessFilter) bool {
	return s.Sight.Allows(filter) && (filter.GetStatus() == 0 || filter.GetStatus() == s.Sight.Status(s.Progress)) &&
		(!filter.GetCurrentOnly() || !s.Sight.Replaced())
}

// Finished reports whether the process has ended, as far as the reader can see.
func (s Seen) Finished() bool { return s.Sight.Status(s.Progress) != aggregate.Running }

// Counts reports whether the process is both finished and current, as a report needs. Any other is
// added to leftOut.
func (s Seen) Counts(leftOut *v1.LeftOut) bool {
	switch {
	case s.Sight.Replaced():
		leftOut.Replaced++
	case !s.Finished():
		leftOut.Running++
	default:
		return true
	}
	return false
}

// CountsInFull is Counts for a report that needs the reviewers or the whole of their answers.
func (s Seen) CountsInFull(leftOut *v1.LeftOut) bool {
	if !s.Counts(leftOut) {
		return false
	}
	if s.Sight.Level != access.Everything {
		leftOut.Closed++
	}
	return s.Sight.Level == access.Everything
}

// Processes yields the processes that a filter selects as the reader sees them,
// newest first, starting below the sequence before, or at the newest if that is 0.
func (l *Lens) Processes(ctx context.Context, filter *v1.ProcessFilter, before uint64) iter.Seq2[Seen, error] {
	return func(yield func(Seen, error) bool) {
		if err := cmp.Or(l.CheckFilter(ctx, filter), l.sync(ctx)); err != nil {
			yield(Seen{}, err)
			return
		}
		for page, err := range l.view.pages(ctx, l.mayMatch(filter), filter.GetReviewerUserId(), before) {
			if err != nil {
				yield(Seen{}, err)
				return
			}
			for _, row := range page {
				seen := Seen{Row: row}
				if seen.Sight, err = l.sightOf(ctx, row); (err != nil || seen.matches(filter)) && !yield(seen, err) {
					return
				}
			}
		}
	}
}

// CheckFilter refuses a filter that names something unknown.
func (l *Lens) CheckFilter(ctx context.Context, filter *v1.ProcessFilter) error {
	return l.view.repo.CheckNamed(ctx, filter.GetProtocolId(), filter.GetCampaignId(), filter.GetSubmitterUserId(), filter.GetReviewerUserId())
}

// Runs returns up to limit of the runs that a filter selects as the reader sees
// them, newest first, below the sequence before unless that is 0. If there are
// more, next is the sequence to go on below.
func (l *Lens) Runs(ctx context.Context, filter *v1.ListRunsRequest, before uint64, limit int) (runs []*v1.Run, next uint64, err error) {
	if err := l.sync(ctx); err != nil {
		return nil, 0, err
	}
	var bytes int
	for before = cmp.Or(before, math.MaxInt64); ; {
		rows, err := l.view.matchingRuns(ctx, filter, before)
		if err != nil || len(rows) == 0 {
			return runs, 0, err
		}
		for _, row := range rows {
			shown, err := l.Run(ctx, row.id)
			if err != nil {
				return nil, 0, err
			}
			if (filter.Status == 0 || filter.Status == shown.Status) && (filter.StageKey == "" || filter.StageKey == shown.StageKey) {
				if bytes += proto.Size(shown); len(runs) == limit || (len(runs) > 0 && bytes > maxRunPageBytes) {
					return runs, next, nil
				}
				runs, next = append(runs, shown), row.seq
			}
			before = row.seq
		}
	}
}

// WithoutReviewers returns the ids of the running processes whose reviewers are hidden from the
// reader, even as a count. The reader must not have the reviewer role.
func (l *Lens) WithoutReviewers(ctx context.Context) (map[string]bool, error) {
	if err := l.sync(ctx); err != nil || l.stranger {
		return nil, err
	}
	rows, err := collect(l.view.rows(ctx, `SELECT seq, progress FROM processes WHERE next_due IS NOT NULL
		AND subject_id IN (SELECT subject_id FROM processes WHERE seq IN (`+involved+`))`, l.reader.UserID))
	if err != nil {
		return nil, err
	}
	closed := map[string]bool{}
	for _, row := range rows {
		sight, err := l.Sight(ctx, row.Progress)
		if err != nil {
			return nil, err
		}
		if !sight.ShowsReviewers() {
			closed[row.Progress.Id] = true
		}
	}
	return closed, nil
}

// SeesEverything reports whether every process and run so far is wholly open to the reader.
func (l *Lens) SeesEverything(ctx context.Context) (bool, error) {
	if err := l.sync(ctx); err != nil || l.stranger {
		return err == nil, err
	}
	for row, err := range l.Processes(ctx, nil, 0) {
		if err != nil || row.Sight.Level != access.Everything {
			return false, err
		}
	}
	running, err := l.view.runs(ctx, `status = ?`, int32(run.Running))
	for i := 0; err == nil && i < len(running); i++ {
		var read *repository.Run
		var sight access.Sight
		if read, err = l.view.repo.Run(ctx, running[i].id, nil); err == nil {
			sight, err = l.RunSight(ctx, read.Run)
		}
		if sight.Level != access.Everything {
			return false, err
		}
	}
	return err == nil, err
}
