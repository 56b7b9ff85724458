package mail

import (
	"sync"
	"time"
)

// A queue holds the ids of the users who may be owed one kind of mail, each once. It is only a hint:
// their mailboxes decide.
type queue struct {
	// added has a value after a user was added.
	added chan struct{}

	mu      sync.Mutex
	waiting []string
	has     map[string]bool
	// deferred holds those whose mail the server put off, with the time of the next attempt.
	deferred map[string]time.Time
	// busy is 1 while the user who was last taken is being dealt with.
	busy int
	// problem says why the server takes no mail, or is "".
	problem string
}

func newQueue() *queue {
	return &queue{added: make(chan struct{}, 1), has: map[string]bool{}, deferred: map[string]time.Time{}}
}

func (q *queue) add(userID string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.push(userID) {
		select {
		case q.added <- struct{}{}:
		default:
		}
	}
}

// push reports whether the user is new to the queue. The caller holds mu.
func (q *queue) push(userID string) bool {
	if q.has[userID] {
		return false
	}
	q.waiting, q.has[userID] = append(q.waiting, userID), true
	return true
}

// addAt adds a user once the engine's clock reaches a time.
func (q *queue) addAt(userID string, at time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.deferred[userID] = at
}

// take removes the user who has waited longest.
func (q *queue) take(now time.Time) (userID string, found bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) == 0 {
		for userID, at := range q.deferred {
			if !now.Before(at) {
				delete(q.deferred, userID)
				q.push(userID)
			}
		}
	}
	if len(q.waiting) == 0 {
		q.busy = 0
		return "", false
	}
	userID, q.waiting, q.busy = q.waiting[0], q.waiting[1:], 1
	delete(q.has, userID)
	return userID, true
}

// putBack returns the user who was last taken to the end of the queue.
func (q *queue) putBack(userID string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.push(userID)
	q.busy = 0
}

func (q *queue) length() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.waiting) + len(q.deferred) + q.busy
}

func (q *queue) setProblem(problem string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.problem = problem
}

func (q *queue) serverProblem() string {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.problem
}
