package projection

import (
	"context"
	"fmt"
	"sync"
)

// A watermark is a log sequence that only rises, and that can be waited for.
type watermark struct {
	mu     sync.Mutex
	seq    uint64
	raised chan struct{} // made by the first waiter, closed by the next raise
}

func (w *watermark) load() uint64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.seq
}

func (w *watermark) raise(seq uint64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.seq = seq
	if w.raised != nil {
		close(w.raised)
		w.raised = nil
	}
}

// next returns the sequence, and a channel that is closed when it next rises.
func (w *watermark) next() (uint64, <-chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.raised == nil {
		w.raised = make(chan struct{})
	}
	return w.seq, w.raised
}

func (w *watermark) await(ctx context.Context, seq uint64) error {
	for {
		reached, raised := w.next()
		if reached >= seq {
			return nil
		}
		select {
		case <-raised:
		case <-ctx.Done():
			return fmt.Errorf("the view has not reached sequence %d of the log: %w", seq, ctx.Err())
		}
	}
}
