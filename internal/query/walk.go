package query

import (
	"context"
	"iter"

	"golang.org/x/sync/errgroup"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/gate"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/projection"
)

// readAhead is how many processes are read from the log at once.
const readAhead = 8

// walk yields, newest first and with their answers, the processes that a filter
// selects and that wanted accepts. It holds only a few in memory at a time.
// wanted sees the view's progress, which can be behind that of the process yielded.
func (s *Service) walk(ctx context.Context, caller identity.Caller, filter *v1.ProcessFilter, wanted func(*v1.Process) bool) iter.Seq2[*aggregate.Process, error] {
	return func(yield func(*aggregate.Process, error) bool) {
		var rows []projection.Row
		flush := func() bool {
			processes, err := s.readAll(ctx, rows)
			if rows = rows[:0]; err != nil {
				yield(nil, err)
				return false
			}
			for _, process := range processes {
				if !yield(process, nil) {
					return false
				}
			}
			return true
		}
		for row, err := range s.matching(ctx, caller, filter, 0) {
			if err != nil {
				yield(nil, err)
				return
			}
			if wanted(row.Progress) {
				rows = append(rows, row)
			}
			if len(rows) == readAhead && !flush() {
				return
			}
		}
		flush()
	}
}

func (s *Service) readAll(ctx context.Context, rows []projection.Row) ([]*aggregate.Process, error) {
	processes := make([]*aggregate.Process, len(rows))
	var reads errgroup.Group
	for i, row := range rows {
		reads.Go(gate.Contain(func() error {
			read, err := s.Reader.Process(ctx, row.Progress.Id, nil)
			if err == nil {
				processes[i] = read.Process
			}
			return err
		}))
	}
	return processes, reads.Wait()
}

func finished(progress *v1.Process) bool { return progress.Status != aggregate.Running }
