package projection

import (
	"cmp"
	"slices"
	"sync"
	"time"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/protocol"
)

// Board holds every open node, in one queue for each pool of reviewers, so that
// eligibility is judged once for a queue and not once for a seat.
type Board struct {
	mu        sync.RWMutex
	queues    map[aggregate.Pool]*queue
	byProcess map[uint64][]*Opening
	// users gives each user id a small number, starting at 1, for use in entry.barred.
	users map[string]uint32
}

type queue struct {
	plan    *aggregate.Plan
	entries []entry // by urgency
}

// An entry is an opening in a queue. It holds a copy of the facts that most often rule the opening
// out, so that a search can skip 100,000 entries without following a pointer.
type entry struct {
	*Opening
	// barred holds the numbers (see Board.users) of the opening's excluded users and holders, as many as fit.
	barred [6]uint32
	// fullUntil is HeldUntil in Unix nanoseconds if no seat is free and barred lists everyone, or else 0.
	fullUntil int64
}

func (q *queue) find(opening *Opening) int {
	at, _ := slices.BinarySearchFunc(q.entries, opening, func(e entry, wanted *Opening) int { return byUrgency(e.Opening, wanted) })
	return at
}

// refresh rebuilds an opening's entry after the opening has changed.
func (b *Board) refresh(opening *Opening) {
	fresh, barred := entry{Opening: opening}, slices.Concat(opening.Excluded, opening.Holders)
	for i, id := range barred[:min(len(barred), len(fresh.barred))] {
		if b.users[id] == 0 {
			b.users[id] = uint32(len(b.users) + 1)
		}
		fresh.barred[i] = b.users[id]
	}
	if opening.Free == 0 && opening.Held > 0 && len(barred) <= len(fresh.barred) {
		fresh.fullUntil = opening.HeldUntil.UnixNano()
	}
	q := b.queues[opening.Pool]
	q.entries[q.find(opening)] = fresh
}

// Opening is an open node.
type Opening struct {
	ProcessID, SubjectTitle string
	Plan                    *aggregate.Plan
	Node                    *protocol.Node
	Pool                    aggregate.Pool
	Deadline                time.Time
	// Free and Held count seats. The rest are completed.
	Free, Held int
	// HeldUntil is when the first hold ends, if there is one.
	HeldUntil time.Time
	// Excluded have completed a seat, or are barred from the node, such as by a conflict.
	Excluded, Holders, Decliners []string

	process uint64
	// leaseAt is when a hosted node next has a seat to lease, or zero.
	leaseAt  time.Time
	reserved int // free seats that callers of Reserve are about to claim
}

func byUrgency(a, b *Opening) int {
	return cmp.Or(a.Deadline.Compare(b.Deadline), cmp.Compare(a.process, b.process), cmp.Compare(a.Node.Index, b.Node.Index))
}

func newBoard() *Board {
	return &Board{users: map[string]uint32{}, queues: map[aggregate.Pool]*queue{}, byProcess: map[uint64][]*Opening{}}
}

// update makes the board show a process as it is now.
func (b *Board) update(process uint64, progress *v1.Process, plan *aggregate.Plan) {
	b.mu.Lock()
	defer b.mu.Unlock()
	openings := slices.DeleteFunc(b.byProcess[process], func(opening *Opening) bool {
		ended := progress.Nodes[opening.Node.Index].Status != aggregate.NodeOpen
		if ended {
			b.remove(opening)
		}
		return ended
	})
	for index, node := range progress.Nodes {
		if node.Status != aggregate.NodeOpen {
			continue
		}
		at := slices.IndexFunc(openings, func(opening *Opening) bool { return opening.Node.Index == index })
		if at < 0 {
			planned := plan.Nodes[index]
			at, openings = len(openings), append(openings, &Opening{
				ProcessID: progress.Id, SubjectTitle: progress.Subject.Title, Plan: plan, Node: planned,
				Pool: aggregate.PoolOf(planned.Review, progress.Subject), Deadline: node.Deadline.AsTime(), process: process,
			})
			b.insert(openings[at])
		}
		openings[at].count(progress, node)
		b.refresh(openings[at])
	}
	if len(openings) == 0 {
		delete(b.byProcess, process)
	} else {
		b.byProcess[process] = openings
	}
}

// count fills in who has which seats. The lists are made anew, because copies
// of the opening that were handed out share the old ones.
func (o *Opening) count(progress *v1.Process, node *v1.Node) {
	o.Free, o.HeldUntil = int(node.Seats), time.Time{}
	o.Excluded, o.Holders, o.Decliners = aggregate.Barred(progress, o.Node.Review, node), nil, nil
	for _, assignment := range progress.Assignments {
		switch {
		case assignment.NodeId != node.Id:
		case assignment.Status == aggregate.Answered || assignment.Status == aggregate.Reserved:
			o.Free, o.Excluded = o.Free-1, append(o.Excluded, assignment.UserId)
		case assignment.Status == aggregate.Held:
			o.Free, o.Holders = o.Free-1, append(o.Holders, assignment.UserId)
			o.HeldUntil = events.Earliest(o.HeldUntil, assignment.HoldUntil.AsTime())
		case assignment.Status == aggregate.Declined && !slices.Contains(o.Decliners, assignment.UserId):
			o.Decliners = append(o.Decliners, assignment.UserId)
		}
	}
	if o.Held = len(o.Holders); aggregate.AwaitsCarried(progress, o.Node) {
		o.Free = 0
	}
	o.leaseAt = aggregate.NextLease(progress, o.Plan, o.Node)
}

func (b *Board) insert(opening *Opening) {
	q := b.queues[opening.Pool]
	if q == nil {
		q = &queue{plan: opening.Plan}
		b.queues[opening.Pool] = q
	}
	q.entries = slices.Insert(q.entries, q.find(opening), entry{Opening: opening})
}

func (b *Board) remove(opening *Opening) {
	q := b.queues[opening.Pool]
	at := q.find(opening)
	switch {
	case len(q.entries) == 1:
		delete(b.queues, opening.Pool)
	case at < len(q.entries)/2: // the urgent end finishes first, so move the shorter side
		copy(q.entries[1:], q.entries[:at])
		q.entries[0], q.entries = entry{}, q.entries[1:]
	default:
		q.entries = slices.Delete(q.entries, at, at+1)
	}
}
