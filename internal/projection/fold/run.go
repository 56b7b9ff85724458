package fold

import (
	"context"
	"fmt"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/aggregate/run"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/store"
)

// Contract returns a contract that the catalog lists or a run pins.
func (r *Reader) Contract(ctx context.Context, id string) (*run.Contract, error) {
	if contract, ok := r.contracts.Get(id); ok {
		return contract, nil
	}
	stored, err := r.Document(ctx, id)
	if err != nil {
		return nil, err
	}
	contract, err := run.LoadContract([]byte(stored.GetDocumentJson()))
	if err != nil || contract.Hash != stored.ContentHash {
		return nil, fmt.Errorf("%w: the document of contract %s is missing or does not match its hash", store.ErrDamaged, id)
	}
	r.contracts.Add(id, contract)
	return contract, nil
}

// Run is a verification run and how far it has been read.
type Run struct {
	*run.Run
	At Position
}

// Run reads a whole run as it is now, or refuses the id. It shows each commit
// to visit unless that is nil.
func (r *Reader) Run(ctx context.Context, id string, visit Visitor) (*Run, error) {
	if !events.RunID.Fits(id) {
		return nil, refusal.Unknown("run", id)
	}
	read := new(Run)
	err := r.Read(ctx, events.Runs.Aggregate(id), &read.At, func(commit *ev.Commit, data []byte) error {
		if read.Run == nil {
			contractID := commit.Events[0].GetRunStarted().GetContractId()
			contract, err := r.Contract(ctx, contractID)
			if err != nil {
				return err
			}
			read.Run = run.New(id, contractID, contract)
		}
		if err := read.Apply(commit); err != nil || visit == nil {
			return err
		}
		return visit(commit, data)
	})
	if err == nil && read.Run == nil {
		err = refusal.Unknown("run", id)
	}
	return read, err
}
