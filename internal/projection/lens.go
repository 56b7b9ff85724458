package projection

import (
	"context"
	"errors"
	"iter"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/aggregate/run"
)

// A Lens shows processes and runs to one reader, for one request. It gathers
// the facts that package access needs to say what that reader sees.
type Lens struct {
	view   *View
	reader access.Caller
}

// For returns a reader's lens.
func (v *View) For(reader access.Caller) *Lens { return &Lens{view: v, reader: reader} }

// Sight returns what the reader may see of a process.
func (l *Lens) Sight(_ context.Context, progress *v1.Process) (access.Sight, error) {
	return l.reader.SightOf(progress), nil
}

// RunSight returns what the reader may see of a run. While it runs it holds all
// that its processes hide, so it is closed to those who review.
func (l *Lens) RunSight(ctx context.Context, r *run.Run) (access.Sight, error) {
	progress := new(v1.Process)
	if stage := r.Current(); r.Status == run.Running && l.reader.Reviews() {
		progress.Status = aggregate.Running
	} else if stage.ProcessID != "" && stage.Reviewed == nil {
		if process, err := l.view.repo.Process(ctx, stage.ProcessID, nil); err == nil {
			progress = process.Progress
		} else if !errors.Is(err, refusal.NotFound) {
			return access.Sight{}, err
		}
	}
	return l.reader.SightOf(progress), nil
}

// Seen is a process in the view, with what the reader may see of it.
type Seen struct {
	Row
	Sight access.Sight
}

// Processes yields the processes that a filter selects, newest first, starting
// below the sequence before, or at the newest if that is 0. A filter on a person
// passes over those that the reader sees only in outline, because a match would
// tell who submitted or reviews them.
func (l *Lens) Processes(ctx context.Context, filter *v1.ProcessFilter, before uint64) iter.Seq2[Seen, error] {
	byPerson := filter.GetSubmitterUserId() != "" || filter.GetReviewerUserId() != ""
	return func(yield func(Seen, error) bool) {
		err := l.CheckFilter(ctx, filter)
		if err == nil {
			err = l.view.Sync(ctx)
		}
		if err != nil {
			yield(Seen{}, err)
			return
		}
		for row, err := range l.view.processes(ctx, filter, before) {
			seen := Seen{Row: row}
			if err == nil {
				seen.Sight, err = l.Sight(ctx, row.Progress)
			}
			if err == nil && byPerson && seen.Sight.Level == access.Outline {
				continue
			}
			if !yield(seen, err) {
				return
			}
		}
	}
}

// CheckFilter refuses a filter that names something unknown.
func (l *Lens) CheckFilter(ctx context.Context, filter *v1.ProcessFilter) error {
	return l.view.repo.CheckNamed(ctx, filter.GetProtocolId(), filter.GetCampaignId(), filter.GetSubmitterUserId(), filter.GetReviewerUserId())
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
	return read.Show(sight.Level == access.Outline), nil
}
