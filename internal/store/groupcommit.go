package store

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

// maxRemembered limits the number of subjects whose latest sequence is kept.
const maxRemembered = 1 << 14

// groupCommit lets concurrent appends share a disk sync, which a stream with one
// replica does not do by itself. Appends are sent in rounds. Those that arrive during
// one round make up the next, so no append ever waits for a timer.
type groupCommit struct {
	stream
	mark *highWater

	mu      sync.Mutex
	busy    bool // a round is in progress
	waiting []*write
	// latest holds the last acknowledged sequence of recent subjects. An append that
	// expects an older one is refused here, because it would make the server reject
	// its whole batch.
	latest map[string]uint64

	// Only whoever is sending a round uses these. writers is the size of the latest round.
	costs   appendCosts
	writers int
}

// write is an append that waits for its round.
type write struct {
	subject   string
	expected  uint64
	data      []byte
	abandoned <-chan struct{}

	done chan struct{} // closed once seq and err are set
	seq  uint64
	err  error
}

func (g *groupCommit) append(ctx context.Context, subject string, expected uint64, data []byte) (uint64, error) {
	g.mu.Lock()
	// An append is sent at once if no round is in progress, unless the last round was large enough for a batch.
	// The other writers of that round are about to append again, so this one opens a batch for them.
	if !g.busy && !g.costs.batchIsCheaper(g.writers) {
		g.busy = true
		g.mu.Unlock()
		began := time.Now()
		seq, err := g.publish(ctx, guarded(subject, expected, data))
		g.costs.noteSingles(1, time.Since(began))
		g.remember(subject, seq)
		if round := g.nextRound(); round != nil {
			go g.drain(round)
		}
		return seq, err
	}
	// The data is copied because the caller may give up while it is being sent.
	ctx, cancel := context.WithTimeout(ctx, 2*requestTimeout)
	defer cancel()
	w := &write{subject: subject, expected: expected, data: bytes.Clone(data), abandoned: ctx.Done(), done: make(chan struct{})}
	if g.busy {
		g.waiting = append(g.waiting, w)
	} else {
		g.busy = true
		go g.drain([]*write{w})
	}
	g.mu.Unlock()
	select {
	case <-w.done:
		return w.seq, w.err
	case <-ctx.Done():
		return 0, unknownOutcome(ctx.Err())
	}
}

func (g *groupCommit) remember(subject string, seq uint64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.latest) >= maxRemembered {
		clear(g.latest)
	}
	g.latest[subject] = max(g.latest[subject], seq)
}

// nextRound makes a round of the waiting writes. If there are none it returns nil, and
// the caller is no longer responsible for sending.
func (g *groupCommit) nextRound() []*write { return g.extend(nil) }

// extend adds waiting writes to a round. A round has at most one write for each
// subject.
func (g *groupCommit) extend(round []*write) []*write {
	g.mu.Lock()
	defer g.mu.Unlock()
	var later []*write
	taken := make(map[string]bool, len(round)+len(g.waiting))
	size := 0
	for _, w := range round {
		taken[w.subject], size = true, size+len(w.data)
	}
	for _, w := range g.waiting {
		select {
		case <-w.abandoned:
			continue
		default:
		}
		switch {
		case w.expected < g.latest[w.subject]:
			w.err = ErrConflict
			close(w.done)
		case taken[w.subject] || len(round) == maxBatchEntries || size >= maxBatchBytes:
			later = append(later, w)
		default:
			taken[w.subject] = true
			size += len(w.data)
			round = append(round, w)
		}
	}
	g.waiting, g.busy = later, round != nil
	return round
}

// drain sends rounds until no write is waiting. It uses a context of its own, because
// a round serves many callers and one of them must not cancel it.
func (g *groupCommit) drain(round []*write) {
	ctx := context.Background()
	for ; round != nil; round = g.nextRound() {
		// The writers of the last round count too, because they are likely to append again in time to join a batch.
		began := time.Now()
		if g.costs.batchIsCheaper(max(len(round), g.writers)) {
			round = g.sendTogether(ctx, round)
			g.costs.noteBatch(time.Since(began))
		} else {
			g.sendSingly(ctx, round)
			g.costs.noteSingles(len(round), time.Since(began))
		}
		g.writers = len(round)
	}
}

func (g *groupCommit) finish(w *write, seq uint64, err error) {
	g.remember(w.subject, seq)
	w.seq, w.err = seq, err
	close(w.done)
}

func (g *groupCommit) sendSingly(ctx context.Context, round []*write) {
	var sends sync.WaitGroup
	for _, w := range round {
		sends.Go(func() {
			seq, err := g.publish(ctx, w.message())
			g.finish(w, seq, err)
		})
	}
	sends.Wait()
}

// sendTogether sends a round as one batch. Opening a batch is half of the server's
// work on it, so writes that arrive during that time join this round. It returns the
// round with those writes added.
func (g *groupCommit) sendTogether(ctx context.Context, round []*write) []*write {
	open, err := g.openBatch(ctx, round[0].message())
	if err != nil {
		g.sendSingly(ctx, round) // a batch that is never committed stores nothing
		return round
	}
	round = g.extend(round)
	var rest []*nats.Msg
	for _, w := range round[1:] {
		rest = append(rest, w.message())
	}
	last, err := open.commit(ctx, rest)
	switch {
	case err == nil:
		g.mark.raise(last) // one write of the mark serves the whole batch
		seq := last - uint64(len(round))
		for _, w := range round {
			seq++
			g.finish(w, seq, nil)
		}
	case errors.Is(err, nats.ErrNoResponders), hasCode(err, codeWrongSequence, codeSubjectBusy,
		codeBatchDisabled, codeBatchIncomplete, codeBatchTooLarge, codeTooManyBatches):
		g.sendSingly(ctx, round)
	case hasCode(err, codeServerFull, codeAccountFull):
		// The server can reach its limit part of the way through storing a batch.
		var unwritten []*write
		for _, w := range round {
			if stored, readErr := g.last(ctx, w.subject); readErr == nil && stored.Seq == w.expected {
				unwritten = append(unwritten, w)
			} else {
				g.finish(w, 0, unknownOutcome(err))
			}
		}
		g.sendSingly(ctx, unwritten)
	default:
		for _, w := range round {
			g.finish(w, 0, unknownOutcome(err))
		}
	}
	return round
}

func (w *write) message() *nats.Msg { return guarded(w.subject, w.expected, w.data) }
