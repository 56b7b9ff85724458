package command

import (
	"cmp"
	"context"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/identity"
)

// SyncUser creates or updates the user who has an external id. It writes the
// index, the log and the profile in turn, so a repeat finishes a call that was cut short.
func (s *Service) SyncUser(ctx context.Context, request *v1.SyncUserRequest) (*v1.SyncUserResponse, error) {
	caller, err := identity.Authorize(ctx, access.SyncUser)
	profile := identity.Profile{DisplayName: request.DisplayName, Email: request.Email, ExternalID: request.ExternalId}
	roles, rolesErr := directory.RolesToSync(request.Roles, request.Deactivated)
	if err := cmp.Or(err, rolesErr, profile.Check()); err != nil {
		return nil, err
	}
	id, err := s.Identity.Reserve(ctx, events.UserID, request.ExternalId)
	if err == nil {
		err = s.Repository.Directory.Change(ctx, caller.Actor(), func(dir *directory.State) ([]*ev.Event, error) { return dir.SyncUser(id, roles) })
	}
	if err == nil {
		err = s.Identity.ChangeProfile(ctx, id, func(stored *identity.Profile) error {
			profile.Account = stored.Account
			*stored = profile
			return nil
		})
	}
	if err != nil {
		return nil, err
	}
	user, err := s.Identity.User(ctx, id)
	return &v1.SyncUserResponse{User: user}, err
}

func (s *Service) syncGroup(ctx context.Context, operation *access.Operation, kind ev.GroupKind, externalID, name string, externalMembers []string) (id string, members []string, err error) {
	caller, err := identity.Authorize(ctx, operation)
	if err != nil {
		return "", nil, err
	}
	if len(externalMembers) > directory.MaxMembersPerChange {
		return "", nil, refusal.InvalidRequest.New("%d users were named, and a synced %s has at most %d", len(externalMembers), events.Word(kind), directory.MaxMembersPerChange)
	}
	if members, err = s.Identity.UserIDs(ctx, externalMembers); err != nil {
		return "", nil, err
	}
	if id, err = s.Identity.Reserve(ctx, directory.GroupPrefix(kind), externalID); err != nil {
		return "", nil, err
	}
	return id, members, s.Repository.Directory.Change(ctx, caller.Actor(), func(dir *directory.State) ([]*ev.Event, error) {
		return dir.SyncGroup(kind, id, name, members)
	})
}

// SyncOrganization creates or updates the organization that has an external id.
func (s *Service) SyncOrganization(ctx context.Context, request *v1.SyncOrganizationRequest) (*v1.SyncOrganizationResponse, error) {
	id, members, err := s.syncGroup(ctx, access.SyncOrganization, ev.GroupKind_GROUP_KIND_ORGANIZATION, request.ExternalId, request.Name, request.MemberExternalIds)
	return &v1.SyncOrganizationResponse{OrganizationId: id, MemberUserIds: members}, err
}

// SyncCampaign creates or updates the campaign that has an external id.
func (s *Service) SyncCampaign(ctx context.Context, request *v1.SyncCampaignRequest) (*v1.SyncCampaignResponse, error) {
	id, reviewers, err := s.syncGroup(ctx, access.SyncCampaign, ev.GroupKind_GROUP_KIND_CAMPAIGN, request.ExternalId, request.Name, request.ReviewerExternalIds)
	return &v1.SyncCampaignResponse{CampaignId: id, ReviewerUserIds: reviewers}, err
}
