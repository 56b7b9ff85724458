package projection

import (
	"slices"
	"time"

	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/directory"
)

// NearDeadline is how close a deadline must be for its node to count as urgent.
const NearDeadline = 24 * time.Hour

// Census counts the open nodes and their seats.
type Census struct {
	Nodes, Urgent, Free, Held int64
}

// Census counts the board.
func (b *Board) Census(now time.Time) (census Census) {
	soon := now.Add(NearDeadline)
	b.mu.RLock()
	defer b.mu.RUnlock()
	for _, q := range b.queues {
		for _, opening := range q.entries {
			census.Nodes++
			census.Free += int64(opening.Free)
			census.Held += int64(opening.Held)
			if !opening.Deadline.After(soon) {
				census.Urgent++
			}
		}
	}
	return census
}

// A Backlog is the work that waits in a scope.
type Backlog struct {
	// Urgent counts the processes that have an open node whose deadline is near.
	Urgent uint32
	// Held counts each person's seats.
	Held map[string]uint32
	// free counts the nodes of each pool that have a free seat, and barred those of them that one
	// person would not be offered, although they are in the pool.
	free   map[aggregate.Pool]uint32
	barred map[aggregate.Pool]map[string]uint32
}

// Backlog counts the open nodes in scope. It leaves out the closed processes, and of the unseen ones
// it counts only the seats that are held.
func (b *Board) Backlog(scope Scope, closed, unseen map[string]bool, now time.Time) *Backlog {
	soon := now.Add(NearDeadline)
	b.mu.RLock()
	defer b.mu.RUnlock()
	backlog := &Backlog{Held: map[string]uint32{}, free: map[aggregate.Pool]uint32{}, barred: map[aggregate.Pool]map[string]uint32{}}
	var urgent []uint64
	var people []string
	for pool, q := range b.queues {
		if !scope.covers(pool, q.plan) {
			continue
		}
		free, barred := uint32(0), map[string]uint32{}
		for _, e := range q.entries {
			seen := len(unseen) == 0 || !unseen[e.ProcessID]
			if seen && !e.Deadline.After(soon) {
				urgent = append(urgent, e.process)
			}
			if pool.Review.Hosted || (len(closed) > 0 && closed[e.ProcessID]) {
				continue
			}
			for _, userID := range e.Holders {
				backlog.Held[userID]++
			}
			if seen && e.Free > 0 && e.Deadline.After(now) {
				free, people = free+1, append(append(append(people[:0], e.Excluded...), e.Holders...), e.Decliners...)
				slices.Sort(people)
				for _, userID := range slices.Compact(people) {
					barred[userID]++
				}
			}
		}
		backlog.free[pool], backlog.barred[pool] = free, barred
	}
	slices.Sort(urgent)
	backlog.Urgent = uint32(len(slices.Compact(urgent)))
	return backlog
}

// LeftToTake counts the nodes that a person's queue offers, apart from those that they have declined.
func (b *Backlog) LeftToTake(dir *directory.State, userID string) (count uint32) {
	for pool, free := range b.free {
		if free > 0 && pool.Admits(userID, pool.Facts(dir, userID)) {
			count += free - b.barred[pool][userID]
		}
	}
	return count
}
