package command

import (
	"context"

	"google.golang.org/protobuf/proto"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/repository"
)

// carryAll carries answers into a process until none of its seats is reserved, and returns its progress
// after that. The progress that it is given may be out of date, because carrying an answer twice records nothing.
func (s *Service) carryAll(ctx context.Context, progress *v1.Process, from sources) (*v1.Process, error) {
	for next := aggregate.NextToCarry(progress); next != nil; next = aggregate.NextToCarry(progress) {
		carry, err := from.carry(ctx, s.Repository, next)
		if err != nil {
			return nil, err
		}
		err = s.Repository.ChangeProcess(ctx, repository.ProcessChange{
			ProcessID: progress.Id, Decide: just(carry),
			Done: func(process *repository.Process, _ *ev.Commit) { progress = proto.CloneOf(process.Progress) },
		})
		if err != nil {
			return nil, err
		}
	}
	return progress, nil
}

// sources holds the ended processes that answers are being carried from, by id.
type sources map[string]*repository.Process

// carry returns the command that fills a reserved seat. It reads each source only once.
func (s sources) carry(ctx context.Context, repo *repository.Repository, reserved *v1.Assignment) (aggregate.Carry, error) {
	id := reserved.CarriedFromProcessId
	if s[id] == nil {
		source, err := repo.Process(ctx, id, nil)
		if err != nil {
			return aggregate.Carry{}, err
		}
		s[id] = source
	}
	return s[id].CarryOf(reserved.Id, s[id].At.Head)
}
