// Package fold reads aggregates from the log into memory, checking each one's
// hash chain on the way.
package fold

import (
	"context"
	"fmt"

	lru "github.com/hashicorp/golang-lru/v2"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/catalog"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/aggregate/run"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/protocol"
	"github.com/assize/assize/internal/store"
)

const cachedPlans = 1024

// Position is how far an aggregate has been read.
type Position struct {
	events.Head
	// Seq is the log's sequence of the last commit, which an append must name.
	Seq uint64
}

// A Visitor takes each commit, with its stored bytes.
type Visitor func(commit *ev.Commit, data []byte) error

// Reader folds the aggregates of one log. Code that reads both singletons at
// once takes Catalog first and Directory inside it.
type Reader struct {
	Log       *store.Log
	Directory *Live[*directory.State]
	Catalog   *Live[*catalog.State]

	plans     *lru.Cache[string, *aggregate.Plan]
	contracts *lru.Cache[string, *run.Contract]
}

// NewReader returns a reader that has read nothing yet.
func NewReader(log *store.Log) *Reader {
	plans, _ := lru.New[string, *aggregate.Plan](cachedPlans) // fails only for a size below 1
	contracts, _ := lru.New[string, *run.Contract](cachedPlans)
	return &Reader{
		Log: log, plans: plans, contracts: contracts,
		Directory: newLive(log, events.Directory, directory.New()),
		Catalog:   newLive(log, events.Catalog, catalog.New()),
	}
}

// Read visits an aggregate's commits after a position, and moves the position
// past each one that visit accepts.
func (r *Reader) Read(ctx context.Context, name string, at *Position, visit Visitor) error {
	entries, err := r.Log.Load(ctx, name, at.Seq)
	if err != nil {
		return err
	}
	return at.advance(entries, visit)
}

func (at *Position) advance(entries []store.Entry, visit Visitor) error {
	for _, entry := range entries {
		commit, head, err := at.Open(entry.Aggregate, entry.Data)
		if err != nil {
			return err
		}
		if err := visit(commit, entry.Data); err != nil {
			return err
		}
		*at = Position{head, entry.Seq}
	}
	return nil
}

// Document returns the stored document that has this id, or nil.
func (r *Reader) Document(ctx context.Context, id string) (stored *ev.DocumentStored, err error) {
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
func (r *Reader) Plan(ctx context.Context, protocolID string) (*aggregate.Plan, error) {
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
func (r *Reader) PlanOf(ctx context.Context, first *ev.Commit) (*aggregate.Plan, error) {
	started := first.Events[0].GetProcessStarted()
	if started == nil {
		return nil, events.Misplaced(first, first.Events[0])
	}
	return r.Plan(ctx, started.ProtocolId)
}

// Process is a process and how far it has been read. The zero value has read
// nothing, and its aggregate is nil until a first commit is found.
type Process struct {
	*aggregate.Process
	At Position
}

// CatchUp applies a process's commits that p has not seen, and shows each to
// visit unless that is nil.
func (r *Reader) CatchUp(ctx context.Context, id string, p *Process, visit Visitor) error {
	if !events.ProcessID.Fits(id) {
		return nil
	}
	return r.Read(ctx, events.Processes.Aggregate(id), &p.At, func(commit *ev.Commit, data []byte) error {
		process := p.Process
		if process == nil {
			plan, err := r.PlanOf(ctx, commit)
			if err != nil {
				return err
			}
			process = aggregate.New(plan)
		}
		if err := process.Apply(commit); err != nil {
			return err
		}
		p.Process = process
		if visit == nil {
			return nil
		}
		return visit(commit, data)
	})
}

// Process reads a whole process as it is now, or refuses the id.
func (r *Reader) Process(ctx context.Context, id string, visit Visitor) (*Process, error) {
	p := new(Process)
	if err := r.CatchUp(ctx, id, p, visit); err != nil {
		return nil, err
	}
	if p.Process == nil {
		return nil, refusal.Unknown("process", id)
	}
	return p, nil
}
