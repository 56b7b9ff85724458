package projection

import "time"

// Census counts the open nodes and their seats.
type Census struct {
	Nodes, Urgent, Free, Held int64
}

// Census counts the board. A node is urgent if its deadline is not after soon.
func (b *Board) Census(soon time.Time) (census Census) {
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
