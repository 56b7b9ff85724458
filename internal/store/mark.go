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
		markFile + " from the data directory"
)

// mark says how far which log is known to have reached. It is kept outside the
// stream, because NATS recovers from a damaged file by silently shortening it.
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

// check refuses a log that does not continue the marked one.
func (m mark) check(now mark) error {
	if m.LogID != "" && m.LogID != now.LogID {
		return fmt.Errorf("%w: NATS holds log %s, but this data directory belongs to log %s; %s", ErrDamaged, now.LogID, m.LogID, markAdvice)
	}
	if now.Seq < m.Seq {
		return fmt.Errorf("%w: it ends at entry %d, but entry %d was acknowledged; %s", ErrDamaged, now.Seq, m.Seq, markAdvice)
	}
	return nil
}

func (m mark) write(path string) error {
	data, err := json.Marshal(m)
	if err == nil {
		err = WriteFile(path, append(data, '\n'))
	}
	if err != nil {
		return fmt.Errorf("save the log's high-water mark: %w", err)
	}
	return nil
}

// highWater saves the highest acknowledged sequence in the background.
type highWater struct {
	path  string
	saved mark // only the goroutine that saves may touch it
	stop  chan struct{}
	saver sync.WaitGroup

	mu  sync.Mutex
	seq uint64
}

func keepMark(path string, start mark, logger *slog.Logger) (*highWater, error) {
	if err := start.write(path); err != nil {
		return nil, err
	}
	h := &highWater{path: path, saved: start, seq: start.Seq, stop: make(chan struct{})}
	h.saver.Go(func() {
		for ticks := time.Tick(markInterval); ; {
			select {
			case <-h.stop:
				return
			case <-ticks:
				if err := h.save(); err != nil {
					logger.Warn("the high-water mark is falling behind the log", "error", err)
				}
			}
		}
	})
	return h, nil
}

func (h *highWater) raise(seq uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.seq = max(h.seq, seq)
}

func (h *highWater) save() error {
	h.mu.Lock()
	now := mark{LogID: h.saved.LogID, Seq: h.seq}
	h.mu.Unlock()
	if now == h.saved {
		return nil
	}
	if err := now.write(h.path); err != nil {
		return err
	}
	h.saved = now
	return nil
}

func (h *highWater) close() error {
	close(h.stop)
	h.saver.Wait()
	return h.save()
}
