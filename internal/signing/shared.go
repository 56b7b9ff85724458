package signing

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/assize/assize/internal/audit/publiclog"
	"github.com/assize/assize/internal/projection"
	"github.com/assize/assize/internal/store"
)

// The keys of the bucket of checkpoints.
const (
	// latestKey holds what an engine last published.
	latestKey = "latest"
	// witnessedKey holds the last one that met an engine's policy.
	witnessedKey = "witnessed"
)

// sharedCheckpoints is the bucket through which a projector gets checkpoints that it could not sign
// or have cosigned. Losing it loses nothing.
type sharedCheckpoints struct {
	bucket  *store.Bucket
	signing *Service
	view    *projection.View

	mu sync.Mutex // held during a request, so that many readers share one
	// known holds the best checkpoint that was read under each key, and when the key was last read.
	known map[string]dated
	// texts holds what was last read or written under each key.
	texts map[string]string
}

// put stores a checkpoint, unless it is nil or stored already.
func (s *sharedCheckpoints) put(ctx context.Context, key string, checkpoint *publiclog.Checkpoint) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if checkpoint == nil || s.texts[key] == checkpoint.Note {
		return nil
	}
	err := s.bucket.Put(ctx, key, []byte(checkpoint.Note))
	if err == nil {
		s.texts[key] = checkpoint.Note
	}
	return err
}

// get returns the largest checkpoint of this server's own tree that has been read under a key, or nil.
// It returns that together with any error.
func (s *sharedCheckpoints) get(ctx context.Context, key string) (*publiclog.Checkpoint, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	known := s.known[key]
	if time.Since(known.at) < tickInterval {
		return known.Checkpoint, nil
	}
	text, _, err := s.bucket.Get(ctx, key)
	if errors.Is(err, store.ErrNotFound) {
		err = nil
	} else if err == nil && string(text) != s.texts[key] {
		var stored *publiclog.Checkpoint
		if stored, err = s.ofOwnTree(ctx, string(text)); err == nil {
			s.texts[key] = string(text)
		}
		if stored != nil && (known.Checkpoint == nil || stored.N >= known.N) {
			known.Checkpoint = stored
		}
	}
	s.known[key] = dated{known.Checkpoint, time.Now()}
	return known.Checkpoint, err
}

// ofOwnTree returns a stored checkpoint, or nil if this server's tree does not begin with it. After a
// restore, the bucket can hold a checkpoint of commits that were lost.
func (s *sharedCheckpoints) ofOwnTree(ctx context.Context, text string) (*publiclog.Checkpoint, error) {
	keys, err := s.signing.Keys(ctx)
	if err == nil {
		err = s.view.SyncBoard(ctx)
	}
	if err != nil {
		return nil, err
	}
	own := publiclog.Checkpoint{Checkpoint: s.view.Tree.Head()}
	stored, _ := publiclog.Parse(text, keys)
	if stored == nil || stored.SignedBy == "" || stored.Origin != own.Origin {
		return nil, nil
	}
	if extends, err := own.Extends(stored.Tree, s.view.Tree.Tiles(ctx)); !extends {
		return nil, err
	}
	return stored, nil
}
