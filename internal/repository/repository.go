// Package repository stands between the aggregates and the log. It reads them
// into memory, checking each one's hash chain, and owns the one loop by which
// anything is written: load, decide, append, and decide again after a conflict.
package repository

import (
	"context"
	"sync/atomic"
	"time"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/catalog"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/run"
	"github.com/assize/assize/internal/cache"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/store"
)

// The most memory that each cache may hold, by the estimates of package cache.
const (
	maxProcessBytes  = 128 << 20
	maxPlanBytes     = 64 << 20
	maxContractBytes = 16 << 20
)

// Position is how far an aggregate has been read.
type Position struct {
	events.Head
	// Seq is the log's sequence of the last commit, which an append must name.
	Seq uint64
}

// A Visitor takes each commit, with its stored bytes and the position after it.
type Visitor func(commit *ev.Commit, data []byte, at Position) error

// Repository reads and writes the aggregates of one log. Code that reads the
// catalog and the directory at once takes Catalog first, and Directory inside it.
type Repository struct {
	Log       *store.Log
	Directory *Live[*directory.State]
	Catalog   *Live[*catalog.State]

	now       func() time.Time
	plans     *documents[aggregate.Plan]
	contracts *documents[run.Contract]
	// processes holds running processes that this engine has written to. They may be behind the log.
	processes *cache.Cache[string, Process]
	changing  locks
	written   atomic.Uint64
}

// New returns a repository that has read nothing yet. now gives the time of its commits.
func New(log *store.Log, now func() time.Time) *Repository {
	r := &Repository{Log: log, now: now, changing: locks{byName: map[string]*sharedLock{}}}
	r.plans, r.contracts = newDocuments[aggregate.Plan](maxPlanBytes), newDocuments[run.Contract](maxContractBytes)
	r.processes = cache.New[string, Process](maxProcessBytes)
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
		next := Position{head, entry.Seq}
		if err := visit(commit, entry.Data, next); err != nil {
			return err
		}
		*at = next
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
