//go:build linux

package faulttest

import (
	"context"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/assize/assize/internal/audit/publiclog"
	"golang.org/x/mod/sumdb/tlog"
)

// A sighting is a checkpoint, and the server that published it.
type sighting struct {
	by string
	*publiclog.Checkpoint
}

// watchCheckpoints keeps each checkpoint that an engine or the projector publishes, until stop is called.
func (d *deployment) watchCheckpoints() (stop func() []sighting) {
	watching, cancel := context.WithCancel(d.sound)
	servers := append([]*process{d.projector}, d.engines...)
	seen := make([][]sighting, len(servers))
	var watchers sync.WaitGroup
	for i, p := range servers {
		watchers.Go(func() {
			for last := ""; watching.Err() == nil; rest(watching, 50*time.Millisecond) {
				if checkpoint := fetchCheckpoint(watching, p); checkpoint != nil && checkpoint.Note != last {
					seen[i], last = append(seen[i], sighting{p.name, checkpoint}), checkpoint.Note
				}
			}
		})
	}
	return func() []sighting {
		cancel()
		watchers.Wait()
		return slices.Concat(seen...)
	}
}

// fetchCheckpoint returns nil if the server gives none, as it may during a fault.
func fetchCheckpoint(ctx context.Context, p *process) *publiclog.Checkpoint {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, p.url()+"/log/checkpoint", nil)
	if err != nil {
		return nil
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body) // what is cut short does not parse
	checkpoint, _ := publiclog.Parse(string(text), nil)
	return checkpoint
}

// checkRoots checks that every checkpoint that was published has the root that the log's commits
// give at its size, and that each server reaches the log's end.
func (d *deployment) checkRoots(roots []tlog.Hash, seen []sighting) {
	for _, p := range append([]*process{d.projector}, d.engines...) {
		d.await(p.name+" publishes the whole log", func() bool {
			checkpoint := fetchCheckpoint(d.sound, p)
			if checkpoint == nil || checkpoint.N < int64(len(roots)) {
				return false
			}
			seen = append(seen, sighting{p.name, checkpoint})
			return true
		})
	}
	checked := map[string]int{}
	for _, s := range seen {
		if s.N > int64(len(roots)) {
			continue
		}
		if checked[s.by]++; s.Hash != roots[s.N-1] || s.Origin != seen[0].Origin {
			d.t.Errorf("%s published\n%s\nand the log's root at that size is %v", s.by, s.Note, roots[s.N-1])
		}
	}
	if d.t.Logf("checkpoints with the log's root: %v", checked); len(checked) != 3 {
		d.t.Error("a server published no checkpoint")
	}
}
