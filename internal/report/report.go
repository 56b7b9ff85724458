// Package report answers the reads that cover many processes: statistics,
// rankings, sheets, what-if and the audit of the whole log. It never writes.
package report

import (
	"context"
	"iter"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/crash"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/projection"
	"github.com/assize/assize/internal/repository"
)

// Service makes reports for the caller in each context.
type Service struct {
	Repository *repository.Repository
	View       *projection.View
	Identity   *identity.Service

	// auditing is held by the one audit of the log that may run at a time.
	auditing     *semaphore.Weighted
	makeAuditing sync.Once
}

// readAhead is how many processes are read from the log at once.
const readAhead = 8

// seenProcess is a whole process, with what the reader may see of it.
type seenProcess struct {
	*aggregate.Process
	sight access.Sight
}

// walk yields the processes that a filter selects and that wanted accepts, newest first and with
// their answers. It holds only a few in memory at a time. wanted is given the view's copy of a
// process, which can be older than the one yielded.
func (s *Service) walk(ctx context.Context, caller access.Caller, filter *v1.ProcessFilter, wanted func(projection.Seen) bool) iter.Seq2[seenProcess, error] {
	return func(yield func(seenProcess, error) bool) {
		var rows []projection.Seen
		flush := func() bool {
			processes, err := s.readAll(ctx, rows)
			if rows = rows[:0]; err != nil {
				yield(seenProcess{}, err)
				return false
			}
			for _, process := range processes {
				if !yield(process, nil) {
					return false
				}
			}
			return true
		}
		for row, err := range s.View.For(caller).Processes(ctx, filter, 0) {
			if err != nil {
				yield(seenProcess{}, err)
				return
			}
			if wanted(row) {
				rows = append(rows, row)
			}
			if len(rows) == readAhead && !flush() {
				return
			}
		}
		flush()
	}
}

func (s *Service) readAll(ctx context.Context, rows []projection.Seen) ([]seenProcess, error) {
	processes := make([]seenProcess, len(rows))
	var reads errgroup.Group
	for i, row := range rows {
		reads.Go(crash.Contain(func() error {
			read, err := s.Repository.Process(ctx, row.Progress.Id, nil)
			if err == nil {
				processes[i] = seenProcess{read.Process, row.Sight}
			}
			return err
		}))
	}
	return processes, reads.Wait()
}
