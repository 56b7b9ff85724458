package identity

import (
	"cmp"
	"context"
	"slices"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
)

// lookUp returns the id of each external id, or "" for one whose sync is not in the log.
func (s *Service) lookUp(ctx context.Context, kind events.Prefix, externalIDs []string) ([]string, error) {
	ids, read := make([]string, len(externalIDs)), map[string]shard{}
	for i, externalID := range externalIDs {
		key := shardKey(kind, externalID)
		var err error
		if read[key] == nil {
			read[key], _, err = s.shard(ctx, key)
		}
		if id := read[key][externalID]; err == nil && id != "" {
			var recorded bool
			if recorded, err = s.recorded(ctx, id); recorded {
				ids[i] = id
			}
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

// Resolve replaces each name that is an external id with the engine's id. It leaves any other name as it
// is, for the use case to refuse if it is unknown. If a name is both one group's id and another group's
// external id, it means the first.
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
