package store

import (
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// ReserveBytes is the space that writes leave free on the data directory's disk,
	// for the view and for NATS's own files.
	ReserveBytes  = 64 << 20
	spaceInterval = 100 * time.Millisecond
)

// space refuses writes before the disk is full, because a stream accepts no more
// writes once the disk has refused one. It measures the free space in the background,
// and between measurements subtracts the size of each write.
type space struct {
	spare atomic.Int64 // free bytes beyond the reserve
	stop  func() error
}

// take counts bytes that are about to be written, or returns ErrFull.
func (s *space) take(bytes int) error {
	if s.spare.Add(-int64(bytes)) >= 0 {
		return nil
	}
	s.spare.Add(int64(bytes))
	return fmt.Errorf("%w: the data directory's disk is down to its last %d MiB; writes resume when there is free space", ErrFull, ReserveBytes>>20)
}

// TakeSpace counts bytes that the caller is about to write in the data directory. It
// returns ErrFull if they would leave less than ReserveBytes free.
func (s *Store) TakeSpace(bytes int) error { return s.space.take(bytes) }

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
		return s.failures.repair(s.logger)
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
				s.logger.Warn("could not check or repair the data directory; it will be tried again", "error", err)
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
		logger.Error("the disk is nearly full, so writes are refused until there is free space", "free_bytes", free, "reserve_bytes", ReserveBytes)
	} else {
		logger.Info("the disk has free space again, so writes resume", "free_bytes", free)
	}
}
