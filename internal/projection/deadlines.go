package projection

import (
	"cmp"
	"slices"
	"time"

	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/directory"
)

// A Wait is an open node, with what bears on whether it can meet its deadline.
type Wait struct {
	// The board goes on changing the opening, so read only its process, title, plan, node and deadline.
	*Opening
	// Missing counts the seats without an answer, and Taken those of them that are held.
	Missing, Taken int
	// Lacking is how many more eligible people it would take to fill them.
	Lacking int

	due int64
}

// Opened returns when the node opened.
func (w Wait) Opened() time.Time { return w.Deadline.Add(-w.Plan.Deadline) }

// Waits returns the open nodes in scope, nearest deadline first, except those of the closed processes.
func (b *Board) Waits(scope Scope, closed map[string]bool, dir *directory.State) []Wait {
	waits := b.waits(scope, closed, dir)
	slices.SortFunc(waits, func(a, b Wait) int {
		if a.due != b.due { // this nearly always settles it, without following a pointer
			return cmp.Compare(a.due, b.due)
		}
		return byUrgency(a.Opening, b.Opening)
	})
	return waits
}

func (b *Board) waits(scope Scope, closed map[string]bool, dir *directory.State) (waits []Wait) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	for pool, q := range b.queues {
		if !scope.covers(pool, q.plan) {
			continue
		}
		size := q.poolSize(pool, dir)
		waits = slices.Grow(waits, len(q.entries))
		for _, e := range q.entries {
			if len(closed) > 0 && closed[e.ProcessID] {
				continue
			}
			wait := Wait{Opening: e.Opening, Missing: e.Free + e.Held, Taken: e.Held, due: e.Deadline.UnixNano()}
			if !pool.Review.Hosted && size-len(e.Excluded) < wait.Missing {
				wait.Lacking = max(0, wait.Missing-e.Candidates(dir, size))
			}
			waits = append(waits, wait)
		}
	}
	return waits
}

// poolSize counts a pool's members, and stops once there are enough for every opening of its queue.
func (q *queue) poolSize(pool aggregate.Pool, dir *directory.State) (size int) {
	enough := 0
	for _, e := range q.entries {
		enough = max(enough, pool.Review.Count+len(e.Excluded))
	}
	for range pool.Members(dir) {
		if size++; size == enough {
			break
		}
	}
	return size
}

// Candidates counts the people who could fill a seat, holders included, given the size of the pool.
func (o *Opening) Candidates(dir *directory.State, poolSize int) int {
	for _, id := range o.Excluded {
		if o.Pool.Admits(id, o.Pool.Facts(dir, id)) {
			poolSize--
		}
	}
	return poolSize
}
