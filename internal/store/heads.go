package store

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"sync"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	headsStream  = "ASSIZE_HEADS"
	headsSubject = "assize.heads"
	// maxHeadsReports is how many reports the stream keeps. An exchange needs far fewer, because each
	// report includes the ones that its writer had read.
	maxHeadsReports = 16384
)

// heads keeps the reads of a cluster from being stale. A replica can lag, and a deposed leader
// goes on answering until it learns of its successor. The one thing that neither can do is to
// have a write accepted by a majority.
//
// So an engine writes a report to a stream of its own, both before it acknowledges a write and
// before it reads. A report holds the highest sequence that the engine knows of for each stream.
// The engine then reads the reports before its own, which tell it every acknowledged sequence,
// and accepts an answer only from a server that has got that far. No clock is involved.
//
// Concurrent callers share a report. A single server needs none, and has a nil heads.
type heads struct {
	stream
	logID string

	mu sync.Mutex
	// reported holds sequences that are in a stored report, and wanted those for the next one.
	reported, wanted map[string]uint64
	// waiting is the exchange that starts after the one in progress, if anyone waits for it.
	waiting *exchange
	busy    bool

	// readThrough is the last report that reported includes. Only the exchange in progress uses it.
	readThrough uint64
}

type headsReport struct {
	// LogID keeps the reports about a log that was deleted from applying to its successor.
	LogID string            `json:"log_id"`
	Heads map[string]uint64 `json:"heads"`
	// ReadThrough says that Heads includes every report up to that one.
	ReadThrough uint64 `json:"read_through"`
}

// An exchange is one report written, and those before it read.
type exchange struct {
	done chan struct{}
	err  error
}

// openHeads sets s.heads if the log is replicated.
func (s *Store) openHeads(ctx context.Context, log jetstream.StreamConfig) error {
	if log.Replicas <= 1 {
		return nil
	}
	want := jetstream.StreamConfig{Name: headsStream, Subjects: []string{headsSubject}, Storage: jetstream.FileStorage, MaxMsgs: maxHeadsReports, AllowDirect: true}
	found, err := openStream(ctx, s.js, want, missingStreamError(s.readOnly))
	if err != nil {
		return fmt.Errorf("open %s: %w", headsStream, err)
	}
	s.heads = &heads{stream: s.streamOf(found.CachedInfo(), false), logID: log.Metadata[logIDKey], reported: map[string]uint64{}, wanted: map[string]uint64{}}
	return nil
}

// include puts a stored sequence in the next report, and reports whether one is needed for it.
func (h *heads) include(stream string, seq uint64) (needed bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.wanted[stream] = max(h.wanted[stream], seq)
	return seq > h.reported[stream]
}

// raise returns once latest, on any engine, gives at least seq for the stream.
func (h *heads) raise(ctx context.Context, stream string, seq uint64) error {
	if h == nil || !h.include(stream, seq) {
		return nil
	}
	return h.await(ctx)
}

// latest returns a sequence of the stream that is at or above every one raised before the call.
func (h *heads) latest(ctx context.Context, stream string) (uint64, error) {
	if h == nil {
		return 0, nil
	}
	err := h.await(ctx)
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.reported[stream], err
}

// await waits for an exchange that begins after the call.
func (h *heads) await(ctx context.Context) error {
	h.mu.Lock()
	if h.waiting == nil {
		h.waiting = &exchange{done: make(chan struct{})}
	}
	awaited := h.waiting
	if !h.busy {
		h.busy = true
		go h.exchangeAll()
	}
	h.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	select {
	case <-awaited.done:
		return awaited.err
	case <-ctx.Done():
		return fmt.Errorf("wait for a majority of the NATS cluster: %w", ctx.Err())
	}
}

// exchangeAll makes exchanges until nobody waits. It uses a context of its own, because an
// exchange serves many callers and one of them must not cancel it.
func (h *heads) exchangeAll() {
	for {
		h.mu.Lock()
		next, known := h.waiting, maps.Clone(h.wanted)
		h.waiting, h.busy = nil, next != nil
		h.mu.Unlock()
		if next == nil {
			return
		}
		if next.err = h.exchange(context.Background(), known); next.err == nil {
			h.mu.Lock()
			h.reported = known
			raiseAll(h.wanted, known)
			h.mu.Unlock()
		}
		close(next.done)
	}
}

// exchange reports known, and then adds to it what the earlier reports hold.
func (h *heads) exchange(ctx context.Context, known map[string]uint64) error {
	data, err := json.Marshal(headsReport{h.logID, known, h.readThrough})
	if err != nil {
		return err
	}
	own, err := retryRead(ctx, func(ctx context.Context) (reply, error) { // a report that is stored twice does no harm
		r, err := h.request(ctx, &nats.Msg{Subject: headsSubject, Data: data})
		h.stalls.note(ctx, h.stream, err)
		return r, err
	})
	if err != nil {
		return fmt.Errorf("write %s: %w", headsStream, err)
	}
	for seq, covered := own.Seq-1, h.readThrough; seq > covered; seq-- {
		msg, err := h.next(ctx, headsSubject, seq-1)
		if err != nil {
			return err
		}
		var earlier headsReport
		if err := json.Unmarshal(msg.Data, &earlier); err != nil {
			return fmt.Errorf("read report %d of %s: %w", msg.Seq, headsStream, err)
		}
		if msg.Seq != seq || earlier.LogID != h.logID {
			break // the stream, or this log's part of it, starts after seq
		}
		raiseAll(known, earlier.Heads)
		covered = max(covered, earlier.ReadThrough)
	}
	h.readThrough = own.Seq
	return nil
}

func raiseAll(heads, to map[string]uint64) {
	for stream, seq := range to {
		heads[stream] = max(heads[stream], seq)
	}
}
