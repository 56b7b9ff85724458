package identity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/store"
)

const (
	maxExternalIDLength = 255
	// choicePrefix and an id make the key of a shard that holds the one external id which chose that id.
	choicePrefix = "chosen."
)

// A shard is one part of the index from external ids to the engine's ids. A bucket's keys cannot
// be erased, so a shard's key holds only 12 bits of the external id's hash, and the id itself is
// in the value.
type shard map[string]string

func shardKey(kind events.Prefix, externalID string) string {
	return string(kind) + fmt.Sprintf("%x", digest(externalID))[:3]
}

func (s *Service) shard(ctx context.Context, key string) (shard, uint64, error) {
	entries, revision, err := s.external.find(ctx, key)
	if entries == nil {
		entries = shard{}
	}
	return entries, revision, err
}

// CheckExternalID refuses an external id that cannot be sent in ActAsHeader, or that could be
// mistaken for a user id.
func CheckExternalID(id string) error {
	var problems refusal.Problems
	problems.RequiredText("/external_id", id, maxExternalIDLength)
	if id != strings.TrimSpace(id) || strings.ContainsFunc(id, unicode.IsControl) {
		problems.Add("invalid", "/external_id", "must have no control character, and no space at either end")
	}
	if events.UserID.Fits(id) {
		problems.Add("invalid", "/external_id", "has the form of the engine's own user ids; put a prefix such as app: before it, and to give the user that id, pass it as id")
	}
	return problems.Refuse(refusal.InvalidRequest, "nothing was synced")
}

// Reserved returns the engine's id for an external id, or "" if it has none yet. wanted is the id that
// the platform chose, or "". Reserved refuses a wanted id that is taken, or that differs from the id
// which the external id has already. It writes nothing.
func (s *Service) Reserved(ctx context.Context, kind events.Prefix, externalID, wanted string) (string, error) {
	if err := CheckExternalID(externalID); err != nil {
		return "", err
	}
	var taken bool
	// A sync writes the index and then the log. Reading them in the other order keeps a concurrent sync of
	// the same external id from making its id look taken.
	if wanted != "" {
		err := s.repository.Directory.Read(ctx, func(dir *directory.State) error {
			taken = dir.Has(kind, wanted)
			return directory.CheckID(kind, wanted)
		})
		if err != nil {
			return "", err
		}
	}
	entries, _, err := s.shard(ctx, shardKey(kind, externalID))
	if err != nil {
		return "", err
	}
	id, err := s.usable(ctx, kind, entries[externalID])
	switch {
	case err != nil:
		return "", err
	case id == "" && taken:
		return "", errIDTaken(wanted)
	}
	return id, s.checkSameID(ctx, externalID, id, wanted)
}

// usable returns an id from the index, or "" if a Create method took it before its sync was recorded.
func (s *Service) usable(ctx context.Context, kind events.Prefix, id string) (usable string, err error) {
	if id == "" {
		return "", nil
	}
	err = s.repository.Directory.Read(ctx, func(dir *directory.State) error {
		if dir.IsSynced(id) || !dir.Has(kind, id) {
			usable = id
		}
		return nil
	})
	return usable, err
}

func errIDTaken(id string) error {
	return refusal.AlreadyExists.New("the id %s belongs to something else, or did until it was erased; choose another, or none", id)
}

// recorded reports whether the log has the sync that reserved an id. Until it has, the id must be told
// to nobody: the directory would call it free, and a platform could choose it for a second external id.
func (s *Service) recorded(ctx context.Context, id string) (bool, error) {
	err := s.repository.Directory.Read(ctx, func(dir *directory.State) error {
		if !dir.IsSynced(id) {
			return directory.ErrNotSynced(id) // so that Read checks for a sync through another engine
		}
		return nil
	})
	if errors.Is(err, refusal.WrongRole) {
		return false, nil
	}
	return err == nil, err
}

// checkSameID refuses a wanted id that differs from the id which the external id has in the index.
func (s *Service) checkSameID(ctx context.Context, externalID, id, wanted string) error {
	if id == "" || wanted == "" || id == wanted {
		return nil
	}
	switch recorded, err := s.recorded(ctx, id); {
	case err != nil:
		return err
	case !recorded:
		return refusal.AlreadyExists.New("an unfinished sync gave the external id %.80q another id, which cannot change; repeat that sync, or send no id", externalID)
	}
	return refusal.AlreadyExists.New("the external id %.80q has the id %s, which cannot change; send that id, or none", externalID, id)
}

// Reserve gives an external id the wanted id, or a new one, and returns it. Concurrent callers get
// the same id, even on different engines, and no two external ids do. Call Reserved first.
func (s *Service) Reserve(ctx context.Context, kind events.Prefix, externalID, wanted string) (string, error) {
	if wanted != "" {
		err := s.external.change(ctx, choicePrefix+wanted, func(chooser *shard) error {
			if len(*chooser) > 0 && (*chooser)[externalID] == "" {
				return errIDTaken(wanted)
			}
			*chooser = shard{externalID: wanted}
			return nil
		})
		if err != nil {
			return "", err
		}
	}
	for key := shardKey(kind, externalID); ; {
		entries, revision, err := s.shard(ctx, key)
		if err != nil {
			return "", err
		}
		if id, err := s.usable(ctx, kind, entries[externalID]); id != "" || err != nil {
			return id, cmp.Or(err, s.checkSameID(ctx, externalID, id, wanted))
		}
		entries[externalID] = cmp.Or(wanted, NewID(kind, s.now()))
		if err := s.external.put(ctx, key, entries, revision); !errors.Is(err, store.ErrConflict) {
			return entries[externalID], err
		}
	}
}
