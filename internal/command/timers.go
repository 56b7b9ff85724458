package command

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/assize/assize/internal/crash"
	"github.com/assize/assize/internal/events"
)

const (
	timerInterval = 200 * time.Millisecond
	timerBatch    = 2048
	// timerWorkers is enough for the log to group their appends.
	timerWorkers = 256
)

// RunTimers records lapses and deadlines as they fall due, and moves stalled
// runs, retries and samples on, until ctx ends. Two engines may both run it: the second to append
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
			s.Logger.Error("a lapse, a deadline or the next step of a run, a retry or a sample could not be recorded, and will be tried again", "cause", err)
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

// fireDue advances one batch of overdue processes and of stalled runs, retries and samples, and reports whether more may wait.
func (s *Service) fireDue(ctx context.Context) (more bool, err error) {
	due, err := s.View.Due(ctx, s.Now(), timerBatch)
	if err != nil {
		return false, err
	}
	stalled, err := s.View.Stalled(ctx, timerBatch)
	if err != nil || len(due)+len(stalled) == 0 {
		return false, err
	}
	var group errgroup.Group
	group.SetLimit(timerWorkers)
	for _, overdue := range due {
		group.Go(crash.Contain(func() error { return s.Repository.RecordDue(ctx, overdue.Progress, overdue.At) }))
	}
	for _, id := range stalled {
		move := s.moveProcess
		if events.RunID.Fits(id) {
			move = s.moveRun
		} else if events.SampleID.Fits(id) {
			move = s.moveSample
		}
		group.Go(crash.Contain(func() error { return move(ctx, id) }))
	}
	if err := group.Wait(); err != nil {
		return false, err
	}
	return max(len(due), len(stalled)) == timerBatch, s.View.Sync(ctx)
}
