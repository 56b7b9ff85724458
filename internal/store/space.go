package store

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// ReserveBytes is the room that writes leave on the data directory's disk,
	// for the view and for NATS's own files.
	ReserveBytes  = 64 << 20
	spaceInterval = 100 * time.Millisecond
)

// space keeps the reserve, because a stream takes no more writes after one that
// the disk refused. It reads the disk in the background, and counts down in between.
type space struct {
	spare atomic.Int64 // free bytes beyond the reserve
	// overrun is set when the disk filled between two readings and refused the
	// embedded server, until reopen has read its streams again.
	overrun atomic.Bool
	reopen  atomic.Pointer[func() error]
	stop    func() error
}

// noteFailure looks among what the embedded server logs for a write that found no room.
func (s *space) noteFailure(details []any) {
	for _, detail := range details {
		if err, ok := detail.(error); ok && errors.Is(err, errDiskFull) {
			s.overrun.Store(true)
		}
	}
}

// mend opens the streams again if the disk has refused one.
func (s *space) mend() error {
	reopen := s.reopen.Load()
	if reopen == nil || !s.overrun.Load() {
		return nil
	}
	if err := (*reopen)(); err != nil {
		return fmt.Errorf("open the streams again after the disk was full: %w", err)
	}
	s.overrun.Store(false)
	return nil
}

// take counts bytes that are about to be written, or returns ErrFull. A nil
// space has no limit.
func (s *space) take(bytes int) error {
	if s == nil || (s.spare.Add(-int64(bytes)) >= 0 && !s.overrun.Load()) {
		return nil
	}
	s.spare.Add(int64(bytes))
	return fmt.Errorf("%w: the data directory's disk is down to its last %d MiB; writes resume when there is room", ErrFull, ReserveBytes>>20)
}

// TakeRoom counts bytes that the caller is about to write in the data
// directory, or returns ErrFull if they would eat into the reserve.
func (s *Store) TakeRoom(bytes int) error { return s.space.take(bytes) }

func (s *Store) watchSpace(opts Options) error {
	read := opts.FreeBytes
	if read == nil {
		read = func() (uint64, error) { return freeBytes(opts.Dir) }
	}
	s.space = new(space)
	low := false
	measure := func() error {
		free, err := read()
		if err != nil {
			return fmt.Errorf("read the free space of %s: %w", opts.Dir, err)
		}
		s.space.spare.Store(int64(free) - ReserveBytes)
		if now := free <= ReserveBytes; now != low {
			low = now
			logSpace(s.logger, low, free)
		}
		if low {
			return nil
		}
		return s.space.mend()
	}
	if err := measure(); err != nil {
		return err
	}
	stop := make(chan struct{})
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for ticks, warned := time.Tick(spaceInterval), false; ; {
			select {
			case <-stop:
				return
			case <-ticks:
			}
			err := measure()
			if err != nil && !warned {
				s.logger.Warn("watching the disk failed; it will be tried again", "error", err)
			}
			warned = err != nil
		}
	})
	s.space.stop = sync.OnceValue(func() error { close(stop); watcher.Wait(); return nil })
	s.closers = append(s.closers, s.space.stop)
	return nil
}

func logSpace(logger *slog.Logger, low bool, free uint64) {
	if low {
		logger.Error("the disk is nearly full, so writes are refused until there is room", "free_bytes", free, "reserve_bytes", ReserveBytes)
	} else {
		logger.Info("the disk has room again, so writes resume", "free_bytes", free)
	}
}
