package query

import (
	"cmp"
	"context"
	"slices"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate/catalog"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/identity"
)

// ResolveScope returns the ids of a protocol, given by id, slug or title, and of a campaign, given by id
// or name. Either may be empty. An id is returned unchecked. Any caller may ask, so a refusal
// repeats only what the caller sent.
func (s *Service) ResolveScope(ctx context.Context, protocol, campaign string) (protocolID, campaignID string, err error) {
	if _, err := identity.CallerOf(ctx); err != nil {
		return "", "", err
	}
	if protocolID = protocol; protocol != "" && !events.ProtocolID.Fits(protocol) {
		err = s.Repository.Catalog.Current(ctx, func(listed *catalog.State) (err error) {
			protocolID, err = findProtocol(listed, protocol)
			return err
		})
	}
	if campaignID = campaign; err == nil && campaign != "" && !events.CampaignID.Fits(campaign) {
		err = s.Repository.Directory.Current(ctx, func(dir *directory.State) (err error) {
			campaignID, err = findCampaign(dir, campaign)
			return err
		})
	}
	return protocolID, campaignID, err
}

// findProtocol returns the protocol that has the name as its slug or, failing that, as its title.
func findProtocol(listed *catalog.State, name string) (string, error) {
	var bySlug, byTitle []string
	wanted := identity.NameKey(name)
	for _, entry := range listed.Protocols().All {
		if entry.Slug == wanted {
			bySlug = append(bySlug, entry.ID)
		} else if identity.NameKey(entry.Title) == wanted {
			byTitle = append(byTitle, entry.ID)
		}
	}
	if len(bySlug) > 0 {
		return onlyOne(bySlug, "protocol", name, "id")
	}
	return onlyOne(byTitle, "protocol", name, "slug or id")
}

// findCampaign returns the campaign whose id the command line derives from the name or, failing that,
// the one campaign that has the name.
func findCampaign(dir *directory.State, name string) (string, error) {
	if id := events.CampaignID.OrNamed(name); dir.Has(events.CampaignID, id) {
		return id, nil
	}
	var ids []string
	wanted := identity.NameKey(name)
	for _, group := range dir.Groups {
		if group.Kind == ev.GroupKind_GROUP_KIND_CAMPAIGN && identity.NameKey(group.Name) == wanted {
			ids = append(ids, group.ID)
		}
	}
	return onlyOne(ids, "campaign", name, "id")
}

func onlyOne(ids []string, kind, name, instead string) (string, error) {
	switch len(ids) {
	case 0:
		return "", refusal.Unknown(kind, name)
	case 1:
		return ids[0], nil
	}
	return "", refusal.InvalidRequest.New("more than one %s is called %.80q; give the %s of one", kind, name, instead)
}

// ResolveUser returns the id of a user who is given by id, email address or name, or "" for "".
func (s *Service) ResolveUser(ctx context.Context, user string) (string, error) {
	if user == "" || events.UserID.Fits(user) {
		return user, nil
	}
	found, err := s.FindUser(ctx, &v1.FindUserRequest{NameOrEmail: user})
	return found.GetUserId(), err
}

// GroupNames returns the names of all campaigns and organizations by id, and the campaigns' names in order.
func (s *Service) GroupNames(ctx context.Context) (byID map[string]string, campaigns []string, err error) {
	if _, err := identity.Authorize(ctx, access.ProgressPages); err != nil {
		return nil, nil, err
	}
	byID = map[string]string{}
	err = s.Repository.Directory.Current(ctx, func(dir *directory.State) error {
		for _, group := range dir.Groups {
			if byID[group.ID] = group.Name; group.Kind == ev.GroupKind_GROUP_KIND_CAMPAIGN {
				campaigns = append(campaigns, group.Name)
			}
		}
		return nil
	})
	slices.Sort(campaigns)
	return byID, slices.Compact(campaigns), err
}

// NamesIn returns the names of the reviewers and organizers that a process shows, and of the other
// users given, by id. A user without a name has their id for one.
func (s *Service) NamesIn(ctx context.Context, shown *v1.Process, others ...string) (map[string]string, error) {
	ids := append([]string{shown.Retry.GetUserId(), shown.ReplacingRetry.GetUserId()}, others...)
	for _, assignment := range shown.Assignments {
		ids = append(ids, assignment.UserId)
	}
	for _, answer := range shown.EarlierAnswers {
		ids = append(ids, answer.UserId)
	}
	names := map[string]string{}
	for _, id := range ids {
		if id == "" { // such as that of a hosted seat
			continue
		}
		name, err := s.Identity.Name(ctx, id)
		if err != nil {
			return nil, err
		}
		names[id] = cmp.Or(name, id)
	}
	return names, nil
}
