package identity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/store"
)

const (
	// ActAsHeader names the user for whom a delegate calls.
	ActAsHeader = "Assize-Act-As"

	maxExternalIDLength = 255
)

// A shard is one part of the index from external ids to the engine's ids. A bucket's keys cannot
// be erased, so a shard's key holds only 12 bits of the external id's hash, and the id itself is
// in the value.
type shard map[string]string

func shardKey(kind events.Prefix, externalID string) string {
	return string(kind) + fmt.Sprintf("%x", digest(externalID))[:3]
}

func (s *Service) shard(ctx context.Context, key string) (shard, uint64, error) {
	entries, revision, err := s.external.get(ctx, key)
	if errors.Is(err, store.ErrNotFound) {
		return shard{}, 0, nil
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
// the platform chose, or "". Reserved refuses one that the external id cannot have. It writes nothing.
func (s *Service) Reserved(ctx context.Context, kind events.Prefix, externalID, wanted string) (string, error) {
	if err := CheckExternalID(externalID); err != nil {
		return "", err
	}
	var taken bool
	if wanted != "" { // before the index is read, which a sync writes before the log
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
	return id, checkSameID(externalID, id, wanted)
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

func checkSameID(externalID, id, wanted string) error {
	if id == "" || wanted == "" || id == wanted {
		return nil
	}
	return refusal.AlreadyExists.New("the external id %.80q has the id %s, which cannot change; send that id, or none", externalID, id)
}

// Reserve gives an external id the wanted id, or a new one, and returns it. Concurrent callers get
// the same id, even on different engines, and no two external ids do. Call Reserved first.
func (s *Service) Reserve(ctx context.Context, kind events.Prefix, externalID, wanted string) (string, error) {
	if wanted != "" {
		// A shard under the id itself holds the one external id that chose it.
		err := s.external.change(ctx, "chosen."+wanted, func(chooser *shard) error {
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
			return id, cmp.Or(err, checkSameID(externalID, id, wanted))
		}
		entries[externalID] = cmp.Or(wanted, NewID(kind, s.now()))
		if err := s.external.put(ctx, key, entries, revision); !errors.Is(err, store.ErrConflict) {
			return entries[externalID], err
		}
	}
}

// lookUp returns the id of each external id, or "" for one that has none.
func (s *Service) lookUp(ctx context.Context, kind events.Prefix, externalIDs []string) ([]string, error) {
	ids, read := make([]string, len(externalIDs)), map[string]shard{}
	for i, externalID := range externalIDs {
		key := shardKey(kind, externalID)
		var err error
		if read[key] == nil {
			read[key], _, err = s.shard(ctx, key)
		}
		if err == nil {
			ids[i], err = s.usable(ctx, kind, read[key][externalID])
		}
		if err != nil {
			return nil, err
		}
	}
	return ids, nil
}

// UserIDs returns the user id of each external id, or refuses the first that has none.
func (s *Service) UserIDs(ctx context.Context, externalIDs []string) ([]string, error) {
	ids, err := s.lookUp(ctx, events.UserID, externalIDs)
	if i := slices.Index(ids, ""); i >= 0 {
		return nil, refusal.NotFound.New("no user has the external id %.80q; call SyncUser first", externalIDs[i])
	}
	return ids, err
}

// Resolve replaces each name that is an external id with the engine's id. It leaves any other as it is,
// for the use case to refuse. A group's own id counts before another group's external id.
func (s *Service) Resolve(ctx context.Context, kind events.Prefix, names ...*string) error {
	names = slices.DeleteFunc(slices.Clone(names), func(name *string) bool { return *name == "" || events.UserID.Fits(*name) })
	if len(names) == 0 {
		return nil
	}
	var external []string
	err := s.repository.Directory.Read(ctx, func(dir *directory.State) error {
		names = slices.DeleteFunc(names, func(name *string) bool { return dir.Has(kind, *name) })
		return nil
	})
	if err != nil {
		return err
	}
	for _, name := range names {
		external = append(external, *name)
	}
	ids, err := s.lookUp(ctx, kind, external)
	for i, id := range ids {
		*names[i] = cmp.Or(id, *names[i])
	}
	return err
}

// ResolveUsers is Resolve for lists of users, which it changes in place.
func (s *Service) ResolveUsers(ctx context.Context, lists ...[]string) error {
	var names []*string
	for _, list := range lists {
		for i := range list {
			names = append(names, &list[i])
		}
	}
	return s.Resolve(ctx, events.UserID, names...)
}

// ResolveParties is Resolve for the people and the groups that a subject names.
func (s *Service) ResolveParties(ctx context.Context, subject *ev.Subject) error {
	return cmp.Or(
		s.Resolve(ctx, events.UserID, &subject.SubmitterUserId), s.ResolveUsers(ctx, subject.ConflictedUserIds),
		s.Resolve(ctx, events.OrganizationID, &subject.OrganizationId), s.Resolve(ctx, events.CampaignID, &subject.CampaignId),
	)
}

// actAs returns the caller that a delegate becomes by naming a user.
func (s *Service) actAs(ctx context.Context, delegate access.Caller, named []string) (caller access.Caller, err error) {
	// The roles are read again, because they may have been given a moment ago through another engine.
	err = s.repository.Directory.Read(ctx, func(dir *directory.State) error { return delegate.MayActForOthers(dir.RolesOf(delegate.UserID)) })
	if err != nil {
		return access.Caller{}, err
	}
	if len(named) != 1 || named[0] == "" {
		return access.Caller{}, refusal.InvalidRequest.New("%s must be sent once, with a user id or an external id; leave it out to call as yourself", ActAsHeader)
	}
	if !events.UserID.Fits(named[0]) {
		if named, err = s.UserIDs(ctx, named); err != nil {
			return access.Caller{}, err
		}
	}
	err = s.repository.Directory.Read(ctx, func(dir *directory.State) error {
		roles, err := dir.ActFor(named[0])
		if err == nil {
			caller = access.Caller{UserID: named[0], TokenID: delegate.TokenID, DelegateID: delegate.UserID, Roles: roles, Until: delegate.Until}
		}
		return err
	})
	return caller, err
}
