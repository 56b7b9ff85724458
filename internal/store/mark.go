package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"
)

const (
	markInterval = time.Second
	markAdvice   = "check the NATS URL, or restore the log from a backup; to accept the log as it is, delete " +
		markFile + " and view.db from the data directory"
)

// mark is the high-water mark: a log's identity, and the highest sequence that it is
// known to have reached. It is kept outside the stream, because NATS recovers from a
// damaged file by shortening it without reporting an error.
type mark struct {
	LogID string `json:"log_id"`
	Seq   uint64 `json:"seq"`
}

// readMark returns the zero mark for a directory that has none.
func readMark(path string) (mark, error) {
	var m mark
	data, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		return m, nil
	}
	if err != nil {
		return m, fmt.Errorf("read the log's high-water mark: %w", err)
	}
	if err := json.Unmarshal(data, &m); err != nil {
		return m, fmt.Errorf("%w: %s is unreadable (%w); delete it to accept the log as it is", ErrDamaged, path, err)
	}
	return m, nil
}

// checkID returns ErrDamaged if the log is not the one that the mark names.
func (m mark) checkID(logID string) error {
	if m.LogID != "" && m.LogID != logID {
		return fmt.Errorf("%w: NATS holds log %s, but this data directory belongs to log %s; %s", ErrDamaged, logID, m.LogID, markAdvice)
	}
	return nil
}

// checkSeq returns ErrDamaged if the log is shorter than the mark says.
func (m mark) checkSeq(head uint64) error {
	if head < m.Seq {
		return fmt.Errorf("%w: it ends at entry %d, but entry %d was acknowledged; %s", ErrDamaged, head, m.Seq, markAdvice)
	}
	return nil
}

func (m mark) text() []byte { return fmt.Appendf(nil, "{\"log_id\":%q,\"seq\":%d}\n", m.LogID, m.Seq) }

func (m mark) write(path string) error {
	if err := WriteFile(path, m.text()); err != nil {
		return fmt.Errorf("save the log's high-water mark: %w", err)
	}
	return nil
}

// highWater keeps the mark's file up to date. It writes before each append is
// acknowledged, so that the mark survives a killed process. It overwrites the file in
// place, which needs no new disk space, and syncs it in the background.
type highWater struct {
	file   *os.File
	stop   chan struct{}
	syncer sync.WaitGroup

	mu       sync.Mutex
	now      mark
	unsynced bool
	failure  error // of the latest write
}

func keepMark(path string, start mark, logger *slog.Logger) (*highWater, error) {
	if err := start.write(path); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return nil, err
	}
	h := &highWater{file: file, now: start, stop: make(chan struct{})}
	h.syncer.Go(func() {
		for ticks := time.Tick(markInterval); ; {
			select {
			case <-h.stop:
				return
			case <-ticks:
				if err := h.sync(); err != nil {
					logger.Warn("the high-water mark is falling behind the log", "error", err)
				}
			}
		}
	})
	return h, nil
}

// raise records that the log has reached seq. Overwriting the file in place is safe
// because the text never gets shorter, and fits in one disk sector.
func (h *highWater) raise(seq uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if seq > h.now.Seq {
		h.now.Seq, h.unsynced = seq, true
		_, h.failure = h.file.WriteAt(h.now.text(), 0)
	}
}

func (h *highWater) seq() uint64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.now.Seq
}

func (h *highWater) sync() error {
	h.mu.Lock()
	unsynced, failure := h.unsynced, h.failure
	h.unsynced = false
	h.mu.Unlock()
	if !unsynced {
		return nil
	}
	return errors.Join(failure, h.file.Sync())
}

func (h *highWater) close() error {
	close(h.stop)
	h.syncer.Wait()
	return errors.Join(h.sync(), h.file.Close())
}
