package command

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/gate"
	"github.com/assize/assize/internal/metrics"
	"github.com/assize/assize/internal/projection"
	"github.com/assize/assize/internal/store"
)

const (
	timerInterval = 200 * time.Millisecond
	timerBatch    = 2048
	// timerWorkers is enough for the log to group their appends.
	timerWorkers = 256
)

// RunTimers records lapses and deadlines as they fall due, and moves stalled
// runs on, until ctx ends. Two engines may both run it: the second to append
// finds nothing left to record.
func (s *Service) RunTimers(ctx context.Context) {
	ticker := time.NewTicker(timerInterval)
	defer ticker.Stop()
	var lastFailure string
	for {
		more, err := s.fireDue(ctx)
		switch {
		case ctx.Err() != nil:
			return
		case err == nil:
			lastFailure = ""
		case err.Error() != lastFailure:
			lastFailure = err.Error()
			s.logger.Error("a lapse, a deadline or a run's next step could not be recorded, and will be tried again", "cause", err)
		}
		if more && err == nil {
			continue
		}
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
	}
}

// fireDue advances one batch of overdue processes and stalled runs, and reports whether more may wait.
func (s *Service) fireDue(ctx context.Context) (more bool, err error) {
	due, err := s.view.Due(ctx, s.now(), timerBatch)
	if err != nil {
		return false, err
	}
	stalled, err := s.view.StalledRuns(ctx, timerBatch)
	if err != nil || len(due)+len(stalled) == 0 {
		return false, err
	}
	var group errgroup.Group
	group.SetLimit(timerWorkers)
	for _, overdue := range due {
		group.Go(gate.Contain(func() error { return s.advance(ctx, overdue) }))
	}
	for _, id := range stalled {
		group.Go(gate.Contain(func() error { return s.moveRun(ctx, id) }))
	}
	if err := group.Wait(); err != nil {
		return false, err
	}
	return max(len(due), len(stalled)) == timerBatch, s.view.Sync(ctx)
}

// advance records what is due from the view's copy of a process, which spares
// reading it from the log. If the log has moved on, the append is refused, and
// the view shows the process again if anything is still due.
func (s *Service) advance(ctx context.Context, overdue projection.Overdue) error {
	plan, err := s.reader.Plan(ctx, overdue.Progress.ProtocolId)
	if err != nil {
		return err
	}
	process := &aggregate.Process{Plan: plan, Progress: overdue.Progress}
	now := process.Clock(s.now())
	decided := process.Advance(now)
	if len(decided) == 0 { // the clock went back
		return nil
	}
	_, _, err = s.commit(ctx, events.Processes.Aggregate(process.Progress.Id), overdue.At, nil, now, decided)
	if errors.Is(err, store.ErrConflict) {
		return nil
	} else if err == nil {
		noteLateness(process, now)
	}
	return err
}

// noteLateness is given a process before what was due is applied.
func noteLateness(process *aggregate.Process, now time.Time) {
	since, _ := aggregate.NextDue(process.Progress)
	metrics.TimerFired(now.Sub(since))
}
