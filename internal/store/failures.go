package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// reopenPause is the least time between two attempts to open the embedded server's streams again.
	reopenPause = time.Second
	// suspectFor is how long a write that failed counts against the store's health, unless a later
	// one to that stream works. It ends because a load balancer may have stopped sending writes.
	suspectFor = time.Minute
)

// writeFailures tracks the streams that have stopped taking writes. After one error from its disk,
// a NATS server stores nothing in that stream, and answers no write, until the stream is opened
// again. The store does that for the embedded server. A replicated stream goes on under another leader.
type writeFailures struct {
	// stopped is set from when the embedded server reports such an error until it is repaired.
	stopped atomic.Bool
	// reopen opens the embedded server's streams again. It is nil for an external server.
	reopen     atomic.Pointer[func() error]
	reopenedAt time.Time

	// failedAt holds, by stream, when its latest write failed.
	failedAt sync.Map
}

// note records how a write to a stream ended. ctx is the caller's, who may just have given up.
func (f *writeFailures) note(ctx context.Context, s stream, err error) {
	switch {
	case err == nil:
		f.failedAt.Delete(s.name)
	case !s.replicated && ctx.Err() == nil && (hasCode(err, codeStoreFailed) || errors.Is(err, context.DeadlineExceeded)):
		f.failedAt.Store(s.name, time.Now())
	}
}

// noteLogged takes an error that the embedded server logs, which is its only way to report these.
func (f *writeFailures) noteLogged(format string, details []any) {
	for _, detail := range details {
		if err, ok := detail.(error); ok && (errors.Is(err, errDiskFull) || strings.Contains(strings.ToLower(format), "critical write error")) {
			f.stopped.Store(true)
		}
	}
}

// repair opens the embedded server's streams again if one has stopped. It is not safe for concurrent use.
func (f *writeFailures) repair(logger *slog.Logger) error {
	reopen := f.reopen.Load()
	if reopen == nil || !f.stopped.Load() || time.Since(f.reopenedAt) < reopenPause {
		return nil
	}
	err := (*reopen)()
	if f.reopenedAt = time.Now(); err != nil {
		return fmt.Errorf("open the streams again after a write failed: %w", err)
	}
	logger.Info("opened the streams again after a write failed")
	f.stopped.Store(false)
	return nil
}

// Health returns an error while a stream takes no writes because of its disk.
func (s *Store) Health() (err error) {
	if s.failures.stopped.Load() {
		return errors.New("NATS cannot write to the data directory; writes resume once it can")
	}
	if s.failures.reopen.Load() != nil {
		return nil
	}
	for name, at := range s.failures.failedAt.Range {
		if time.Since(at.(time.Time)) < suspectFor {
			err = fmt.Errorf("NATS did not store the latest write to %s; check its disk, and restart it", name)
		}
	}
	return err
}
