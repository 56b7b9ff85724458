// Package repository stands between the aggregates and the log. It reads them
// into memory, checking each one's hash chain, and owns the one loop by which
// anything is written: load, decide, append, and decide again after a conflict.
package repository

import (
	"context"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/catalog"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/run"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/store"
)

const (
	cachedPlans     = 1024
	cachedProcesses = 16384
)

// Position is how far an aggregate has been read.
type Position struct {
	events.Head
	// Seq is the log's sequence of the last commit, which an append must name.
	Seq uint64
}

// A Visitor takes each commit, with its stored bytes.
type Visitor func(commit *ev.Commit, data []byte) error

// Repository reads and writes the aggregates of one log. Code that reads the
// catalog and the directory at once takes Catalog first, and Directory inside it.
type Repository struct {
	Log       *store.Log
	Directory *Live[*directory.State]
	Catalog   *Live[*catalog.State]

	now       func() time.Time
	plans     *lru.Cache[string, *aggregate.Plan]
	contracts *lru.Cache[string, *run.Contract]
	processes *lru.Cache[string, *cachedProcess]
	written   atomic.Uint64
}

// New returns a repository that has read nothing yet. now gives the time of its commits.
func New(log *store.Log, now func() time.Time) *Repository {
	r := &Repository{Log: log, now: now}
	r.plans, _ = lru.New[string, *aggregate.Plan](cachedPlans) // fails only for a size below 1
	r.contracts, _ = lru.New[string, *run.Contract](cachedPlans)
	r.processes, _ = lru.New[string, *cachedProcess](cachedProcesses)
	r.Directory = &Live[*directory.State]{repository: r, name: events.Directory, state: directory.New()}
	r.Catalog = &Live[*catalog.State]{repository: r, name: events.Catalog, state: catalog.New()}
	return r
}

// Read visits an aggregate's commits after a position, and moves the position
// past each one that visit accepts.
func (r *Repository) Read(ctx context.Context, name string, at *Position, visit Visitor) error {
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

// CheckNamed refuses a filter that names something unknown, so that a typing
// mistake does not pass for an empty list. Empty ids are not filters.
func (r *Repository) CheckNamed(ctx context.Context, protocolID, campaignID string, userIDs ...string) error {
	if protocolID != "" {
		if err := r.Catalog.Read(ctx, func(listed *catalog.State) error {
			_, err := listed.Protocols().Get(protocolID)
			return err
		}); err != nil {
			return err
		}
	}
	return r.Directory.Read(ctx, func(dir *directory.State) (err error) {
		if campaignID != "" {
			_, err = dir.Group(ev.GroupKind_GROUP_KIND_CAMPAIGN, campaignID)
		}
		for _, id := range userIDs {
			if id != "" && err == nil {
				_, err = dir.User(id)
			}
		}
		return err
	})
}
