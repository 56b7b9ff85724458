package repository

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/protobuf/types/known/timestamppb"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/catalog"
	"github.com/assize/assize/internal/aggregate/run"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/protocol"
	"github.com/assize/assize/internal/store"
)

// Document returns the stored document that has this id, or nil.
func (r *Repository) Document(ctx context.Context, id string) (stored *ev.DocumentStored, err error) {
	err = r.Read(ctx, events.Documents.Aggregate(id), new(Position), func(commit *ev.Commit, _ []byte) error {
		if stored != nil || commit.Events[0].GetDocumentStored() == nil {
			return events.Misplaced(commit, commit.Events[0])
		}
		stored = commit.Events[0].GetDocumentStored()
		return nil
	})
	return stored, err
}

// Plan returns a protocol that the catalog lists or a process pins, ready to run.
func (r *Repository) Plan(ctx context.Context, protocolID string) (*aggregate.Plan, error) {
	if plan, ok := r.plans.Get(protocolID); ok {
		return plan, nil
	}
	stored, err := r.Document(ctx, protocolID)
	if err != nil {
		return nil, err
	}
	document, err := protocol.Load([]byte(stored.GetDocumentJson()))
	if err != nil || document.Hash != stored.ContentHash {
		return nil, fmt.Errorf("%w: the document of protocol %s is missing or does not match its hash", store.ErrDamaged, protocolID)
	}
	plan := aggregate.NewPlan(protocolID, document)
	r.plans.Add(protocolID, plan)
	return plan, nil
}

// PlanOf returns the protocol that a process's first commit pins.
func (r *Repository) PlanOf(ctx context.Context, first *ev.Commit) (*aggregate.Plan, error) {
	started := first.Events[0].GetProcessStarted()
	if started == nil {
		return nil, events.Misplaced(first, first.Events[0])
	}
	return r.Plan(ctx, started.ProtocolId)
}

// Contract returns a contract that the catalog lists or a run pins.
func (r *Repository) Contract(ctx context.Context, id string) (*run.Contract, error) {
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

// StoreDocument stores a document, which must come before the catalog lists its
// id. The id derives from the document's hash, so whatever is already stored
// under it is the same document.
func (r *Repository) StoreDocument(ctx context.Context, actor *ev.Actor, id string, stored *ev.DocumentStored) error {
	_, err := r.append(ctx, Position{}, &ev.Commit{Aggregate: events.Documents.Aggregate(id), Time: timestamppb.New(r.now()), Actor: actor, Events: events.Wrap(stored)})
	if errors.Is(err, store.ErrConflict) {
		return nil
	}
	return err
}

// Listed returns a catalog entry, yanked or not, as the API shows it.
func Listed[E catalog.Entry[Shown], Shown any](ctx context.Context, r *Repository, listOf func(*catalog.State) *catalog.List[E], id string) (*Shown, error) {
	return Get(ctx, r.Catalog, func(listed *catalog.State, id string) (*Shown, error) {
		entry, err := listOf(listed).Get(id)
		if err != nil {
			return nil, err
		}
		return entry.Show(), nil
	}, id)
}

// ListedPlan is Plan for an id that a caller gave. It refuses one that the catalog does not list.
func (r *Repository) ListedPlan(ctx context.Context, protocolID string) (*aggregate.Plan, error) {
	if _, err := Listed(ctx, r, (*catalog.State).Protocols, protocolID); err != nil {
		return nil, err
	}
	return r.Plan(ctx, protocolID)
}
