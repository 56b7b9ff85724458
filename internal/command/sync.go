package command

import (
	"cmp"
	"context"
	"fmt"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/parallel"
)

// maxSyncedUsers is how many users one call may sync.
const maxSyncedUsers = 1000

// A syncedUser is one user of a sync. Their id is "" until it is known.
type syncedUser struct {
	*v1.SyncUserRequest
	id    string
	roles directory.Roles
	// changesAddress is set if the sync replaces or removes their email address.
	changesAddress bool
}

func (u syncedUser) profile() identity.Profile {
	return identity.Profile{DisplayName: u.DisplayName, Email: u.Email, ExternalID: u.ExternalId}
}

// SyncUser creates or updates the user who has an external id.
func (s *Service) SyncUser(ctx context.Context, request *v1.SyncUserRequest) (*v1.SyncUserResponse, error) {
	users, err := s.syncUsers(ctx, access.SyncUser, []*v1.SyncUserRequest{request}, func(_ int, err error) error { return err })
	if err != nil {
		return nil, err
	}
	return &v1.SyncUserResponse{User: users[0]}, nil
}

// SyncUsers is SyncUser for many users, in one commit.
func (s *Service) SyncUsers(ctx context.Context, request *v1.SyncUsersRequest) (*v1.SyncUsersResponse, error) {
	users, err := s.syncUsers(ctx, access.SyncUsers, request.Users, func(i int, err error) error { return refusal.At(fmt.Sprint("/users/", i), err) })
	return &v1.SyncUsersResponse{Users: users}, err
}

// syncUsers checks every user, and then writes the index, the log and the profiles in turn, so a repeat
// finishes a call that was cut short. place adds to an error which user of the request it is about.
func (s *Service) syncUsers(ctx context.Context, operation *access.Operation, requests []*v1.SyncUserRequest, place func(i int, err error) error) ([]*v1.User, error) {
	caller, err := identity.Authorize(ctx, operation)
	if err != nil {
		return nil, err
	}
	users, err := checkSyncs(requests, place)
	if err != nil {
		return nil, err
	}
	each := func(work func(ctx context.Context, i int, user *syncedUser) error) error {
		return parallel.Each(ctx, len(users), func(ctx context.Context, i int) error { return place(i, work(ctx, i, &users[i])) })
	}
	// Every id is checked before any is reserved, so that a refused call uses none up.
	if err = s.Repository.Directory.Refresh(ctx); err == nil {
		err = each(func(ctx context.Context, _ int, user *syncedUser) (err error) {
			if user.id, err = s.Identity.Reserved(ctx, events.UserID, user.ExternalId, user.Id); user.id == "" || err != nil {
				return err
			}
			before, err := s.Identity.Profile(ctx, user.id)
			user.changesAddress = before.Email != "" && !identity.SameAddress(before.Email, user.Email)
			return err
		})
	}
	if err == nil {
		err = each(func(ctx context.Context, _ int, user *syncedUser) (err error) {
			if user.id == "" {
				user.id, err = s.Identity.Reserve(ctx, events.UserID, user.ExternalId, user.Id)
			}
			return err
		})
	}
	if err != nil {
		return nil, err
	}
	err = s.Repository.Directory.Change(ctx, caller.Actor(), func(dir *directory.State) (all []*ev.Event, _ error) {
		for i, user := range users {
			decided, err := dir.SyncUser(user.id, user.roles)
			all = append(all, decided...)
			if err == nil && user.changesAddress {
				decided, err = dir.ChangeSignIn(&ev.SignInChanged{UserId: user.id, Synced: true})
				all = append(all, decided...)
			}
			if err != nil {
				return nil, place(i, err)
			}
		}
		return all, nil
	})
	if err != nil {
		return nil, err
	}
	shown := make([]*v1.User, len(users))
	err = s.Repository.Directory.Read(ctx, func(dir *directory.State) error {
		for i, synced := range users {
			user, err := dir.User(synced.id)
			if err != nil {
				return err
			}
			shown[i] = user.Show()
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return shown, each(func(ctx context.Context, i int, user *syncedUser) error {
		return s.Identity.ChangeProfile(ctx, user.id, func(stored *identity.Profile) error {
			profile := user.profile()
			profile.Account = stored.Account
			*stored = profile
			profile.AddTo(shown[i])
			return nil
		})
	})
}

// checkSyncs refuses the first request that is wrong whatever the engine holds.
func checkSyncs(requests []*v1.SyncUserRequest, place func(i int, err error) error) ([]syncedUser, error) {
	if len(requests) > maxSyncedUsers {
		return nil, refusal.InvalidRequest.New("%d users were sent, and one call takes %d; split them", len(requests), maxSyncedUsers)
	}
	users, seen := make([]syncedUser, len(requests)), map[string]bool{}
	for i, request := range requests {
		roles, err := directory.RolesToSync(request.Roles, request.Deactivated)
		users[i] = syncedUser{SyncUserRequest: request, roles: roles}
		err = cmp.Or(identity.CheckExternalID(request.ExternalId), users[i].profile().Check(), err)
		if err == nil && (seen[request.ExternalId] || seen[request.Id]) { // no external id has the form of an id
			err = refusal.InvalidRequest.New("an earlier user in this call has the same external id or id")
		}
		if err != nil {
			return nil, place(i, err)
		}
		seen[request.ExternalId], seen[request.Id] = true, request.Id != ""
	}
	return users, nil
}

// groupSync is what the requests to sync an organization and a campaign share.
type groupSync interface {
	GetExternalId() string
	GetId() string
	GetName() string
}

func (s *Service) syncGroup(ctx context.Context, operation *access.Operation, kind ev.GroupKind, request groupSync, externalMembers []string) (id string, members []string, err error) {
	caller, err := identity.Authorize(ctx, operation)
	if err != nil {
		return "", nil, err
	}
	if len(externalMembers) > directory.MaxMembersPerChange {
		return "", nil, refusal.InvalidRequest.New("%d users were named, and a synced %s has at most %d", len(externalMembers), events.Word(kind), directory.MaxMembersPerChange)
	}
	if err := cmp.Or(directory.CheckGroupName(request.GetName(), "nothing was synced"), s.Repository.Directory.Refresh(ctx)); err != nil {
		return "", nil, err
	}
	if members, err = s.Identity.UserIDs(ctx, externalMembers); err != nil {
		return "", nil, err
	}
	prefix := directory.GroupPrefix(kind)
	if id, err = s.Identity.Reserved(ctx, prefix, request.GetExternalId(), request.GetId()); err == nil && id == "" {
		id, err = s.Identity.Reserve(ctx, prefix, request.GetExternalId(), request.GetId())
	}
	if err != nil {
		return "", nil, err
	}
	return id, members, s.Repository.Directory.Change(ctx, caller.Actor(), func(dir *directory.State) ([]*ev.Event, error) {
		return dir.SyncGroup(kind, id, request.GetName(), members)
	})
}

// SyncOrganization creates or updates the organization that has an external id.
func (s *Service) SyncOrganization(ctx context.Context, request *v1.SyncOrganizationRequest) (*v1.SyncOrganizationResponse, error) {
	id, members, err := s.syncGroup(ctx, access.SyncOrganization, ev.GroupKind_GROUP_KIND_ORGANIZATION, request, request.MemberExternalIds)
	return &v1.SyncOrganizationResponse{OrganizationId: id, MemberUserIds: members}, err
}

// SyncCampaign creates or updates the campaign that has an external id.
func (s *Service) SyncCampaign(ctx context.Context, request *v1.SyncCampaignRequest) (*v1.SyncCampaignResponse, error) {
	id, reviewers, err := s.syncGroup(ctx, access.SyncCampaign, ev.GroupKind_GROUP_KIND_CAMPAIGN, request, request.ReviewerExternalIds)
	return &v1.SyncCampaignResponse{CampaignId: id, ReviewerUserIds: reviewers}, err
}
