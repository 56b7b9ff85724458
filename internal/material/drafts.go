package material

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/store"
)

// Drafts are reviewers' unfinished answers. They are kept outside the log, where they can be erased.
type Drafts struct {
	bucket *store.Bucket
}

// OpenDrafts opens the drafts of a store.
func OpenDrafts(ctx context.Context, st *store.Store) (Drafts, error) {
	bucket, err := st.Bucket(ctx, "drafts")
	return Drafts{bucket}, err
}

// DraftKey names a reviewer's draft for a node, whichever claim they hold on it.
type DraftKey struct {
	UserID, ProcessID, NodeID string
}

func (k DraftKey) String() string { return k.UserID + "." + k.ProcessID + "." + k.NodeID }

func parseDraftKey(name string) (key DraftKey) {
	key.UserID, key.ProcessID, _ = strings.Cut(name, ".")
	key.ProcessID, key.NodeID, _ = strings.Cut(key.ProcessID, ".")
	return key
}

// MaxDraftBytes is enough for an answer that is too long, as typed and as parsed.
const MaxDraftBytes = 768 << 10

// Save replaces a draft. If seen is not nil, it is the revision that the writer last read, and a draft
// that someone else has saved since is not replaced. What a person typed is kept beside an agent's draft.
func (d Drafts) Save(ctx context.Context, key DraftKey, draft *v1.Draft, seen *v1.DraftRevision) error {
	for {
		stored, at, err := d.read(ctx, key)
		if err != nil {
			return err
		}
		if stored != nil && seen != nil && !mayReplace(stored.Revision, seen, draft.Revision) {
			return refusal.DraftChanged.New("another draft was saved after the one that this replaces; read it, then save again with its revision")
		}
		if draft.ReplacedForm = stored.GetReplacedForm(); draft.Form == "" {
			draft.ReplacedForm = cmp.Or(stored.GetForm(), draft.ReplacedForm)
		}
		if draft.ReplacedForm != "" && proto.Size(draft) > MaxDraftBytes {
			if draft.Form == "" && seen == nil {
				return refusal.DraftChanged.New("the reviewer has typed a long draft, which cannot be kept beside this one; shorten this one")
			}
			draft.ReplacedForm = "" // the writer has been shown it
		}
		data, err := proto.Marshal(draft)
		switch {
		case err != nil:
		case stored == nil:
			err = d.bucket.Create(ctx, key.String(), data)
		default:
			err = d.bucket.Update(ctx, key.String(), data, at)
		}
		if !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
}

// mayReplace accepts a writer's own earlier revision as well, so that a lost reply causes no refusal.
func mayReplace(stored, seen, next *v1.DraftRevision) bool {
	if stored.GetWriter() == next.GetWriter() {
		return stored.GetNumber() <= next.GetNumber()
	}
	return stored.GetWriter() == seen.Writer && stored.GetNumber() == seen.Number
}

// Get returns a draft, or nil.
func (d Drafts) Get(ctx context.Context, key DraftKey) (*v1.Draft, error) {
	draft, _, err := d.read(ctx, key)
	return draft, err
}

// read also returns the bucket's revision of the draft.
func (d Drafts) read(ctx context.Context, key DraftKey) (*v1.Draft, uint64, error) {
	data, at, err := d.bucket.Get(ctx, key.String())
	if errors.Is(err, store.ErrNotFound) {
		return nil, 0, nil
	} else if err != nil {
		return nil, 0, err
	}
	draft := new(v1.Draft)
	return draft, at, proto.Unmarshal(data, draft)
}

// Sweep removes from disk the drafts for which spent is true. A draft that cannot be decoded is
// given to spent as an empty one. If spent fails for a draft, the others are still looked at, and
// the first such failure is returned.
func (d Drafts) Sweep(ctx context.Context, spent func(DraftKey, *v1.Draft) (bool, error)) error {
	var first error
	unscrubbed, err := d.bucket.DeleteIf(ctx, func(name string, data []byte) (bool, error) {
		key, draft := parseDraftKey(name), new(v1.Draft)
		if proto.Unmarshal(data, draft) != nil {
			draft.Reset()
		}
		is, err := spent(key, draft)
		if err != nil && !store.Unreachable(err) { // if NATS is, every other draft would wait to fail in the same way
			first = cmp.Or(first, fmt.Errorf("a draft on %s: %w", key.ProcessID, err))
			return false, nil
		}
		return is, err
	})
	if err == nil && unscrubbed {
		err = d.bucket.Scrub(ctx)
	}
	return errors.Join(first, err)
}

// Erase removes from disk every draft that the chosen users have or had.
func (d Drafts) Erase(ctx context.Context, chosen func(userID string) bool) error {
	_, err := d.bucket.DeleteIf(ctx, func(name string, _ []byte) (bool, error) { return chosen(parseDraftKey(name).UserID), nil })
	if err != nil {
		return err
	}
	return d.bucket.Scrub(ctx)
}
