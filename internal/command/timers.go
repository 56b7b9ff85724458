package command

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/gate"
)

const (
	timerInterval = 200 * time.Millisecond
	timerBatch    = 2048
	// timerWorkers is enough for the log to group their appends.
	timerWorkers = 32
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
	for _, id := range due {
		group.Go(gate.Contain(func() error { return s.execute(ctx, execution{processID: id, decide: nothing}) }))
	}
	for _, id := range stalled {
		group.Go(gate.Contain(func() error { return s.moveRun(ctx, id) }))
	}
	if err := group.Wait(); err != nil {
		return false, err
	}
	return max(len(due), len(stalled)) == timerBatch, s.view.Sync(ctx)
}

func nothing(*aggregate.Process, *directory.State, time.Time) ([]*ev.Event, error) { return nil, nil }
