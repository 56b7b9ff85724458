package repository

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"weak"

	"google.golang.org/protobuf/types/known/timestamppb"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/catalog"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/aggregate/run"
	"github.com/assize/assize/internal/cache"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/protocol"
	"github.com/assize/assize/internal/store"
)

// documents caches compiled documents by id. One that was evicted is found again for as long as
// anything else holds it, so processes and the board share one copy of each.
type documents[T any] struct {
	recent *cache.Cache[string, *T]

	mu   sync.Mutex
	held map[string]heldDocument[T]
}

type heldDocument[T any] struct {
	pointer weak.Pointer[T]
	bytes   int
}

func newDocuments[T any](maxBytes int) *documents[T] {
	return &documents[T]{recent: cache.New[string, *T](maxBytes), held: map[string]heldDocument[T]{}}
}

// get returns the document if it is in memory, and otherwise nil.
func (d *documents[T]) get(id string) *T {
	if document, ok := d.recent.Get(id); ok {
		return document
	}
	return d.share(id, nil, 0)
}

// share returns the copy of a document that is in memory. If there is none, loaded becomes that copy.
func (d *documents[T]) share(id string, loaded *T, bytes int) *T {
	d.mu.Lock()
	defer d.mu.Unlock()
	document := d.held[id].pointer.Value()
	if document == nil {
		if loaded == nil {
			return nil
		}
		document, d.held[id] = loaded, heldDocument[T]{weak.Make(loaded), bytes}
		// The cleanup holds d weakly, or the documents in d.recent could never be collected.
		runtime.AddCleanup(loaded, func(owner weak.Pointer[documents[T]]) {
			if d := owner.Value(); d != nil {
				d.forget(id)
			}
		}, weak.Make(d))
	}
	d.recent.Put(id, document, d.held[id].bytes)
	return document
}

func (d *documents[T]) forget(id string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.held[id].pointer.Value() == nil {
		delete(d.held, id)
	}
}

// Document returns the stored document that has this id, or nil.
func (r *Repository) Document(ctx context.Context, id string) (stored *ev.DocumentStored, err error) {
	err = r.Read(ctx, events.Documents.Aggregate(id), new(Position), func(commit *ev.Commit, _ []byte, _ Position) error {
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
	if plan := r.plans.get(protocolID); plan != nil {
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
	return r.plans.share(protocolID, aggregate.NewPlan(protocolID, document), cache.DocumentBytes(document.JSON)), nil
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
	if contract := r.contracts.get(id); contract != nil {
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
	return r.contracts.share(id, contract, cache.DocumentBytes(contract.JSON)), nil
}

// StoreDocument stores a document. Call it before the catalog lists the document's
// id. It refuses an id under which another document is stored.
func (r *Repository) StoreDocument(ctx context.Context, actor *ev.Actor, id string, stored *ev.DocumentStored) error {
	_, err := r.append(ctx, Position{}, &ev.Commit{Aggregate: events.Documents.Aggregate(id), Time: timestamppb.New(r.now()), Actor: actor, Events: events.Wrap(stored)})
	if !errors.Is(err, store.ErrConflict) {
		return err
	}
	earlier, err := r.Document(ctx, id)
	if err == nil && earlier.GetContentHash() != stored.ContentHash {
		return refusal.AlreadyExists.New("another document has just been given the id %s; publish again with another, or none", id)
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
