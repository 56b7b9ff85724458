package command

import (
	"cmp"
	"context"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/repository"
)

// CreateOrganization adds an organization with its first members.
func (s *Service) CreateOrganization(ctx context.Context, request *v1.CreateOrganizationRequest) (*v1.CreateOrganizationResponse, error) {
	id, err := s.createGroup(ctx, access.CreateOrganization, ev.GroupKind_GROUP_KIND_ORGANIZATION, request.Id, request.Name, request.MemberUserIds)
	response := new(v1.CreateOrganizationResponse)
	if err == nil {
		response.Organization, err = repository.Get(ctx, s.Repository.Directory, (*directory.State).Organization, id)
	}
	return response, adviseID(err, request.Id, id)
}

// UpdateOrganizationMembers adds and removes members.
func (s *Service) UpdateOrganizationMembers(ctx context.Context, request *v1.UpdateOrganizationMembersRequest) (*v1.UpdateOrganizationMembersResponse, error) {
	err := s.changeDirectory(ctx, access.UpdateOrganizationMembers, func(dir *directory.State) ([]*ev.Event, error) {
		return dir.ChangeMembers(ev.GroupKind_GROUP_KIND_ORGANIZATION, request.OrganizationId, request.AddUserIds, request.RemoveUserIds)
	})
	if err != nil {
		return nil, err
	}
	organization, err := repository.Get(ctx, s.Repository.Directory, (*directory.State).Organization, request.OrganizationId)
	return &v1.UpdateOrganizationMembersResponse{Organization: organization}, err
}

// CreateCampaign adds a campaign with its first reviewers.
func (s *Service) CreateCampaign(ctx context.Context, request *v1.CreateCampaignRequest) (*v1.CreateCampaignResponse, error) {
	id, err := s.createGroup(ctx, access.CreateCampaign, ev.GroupKind_GROUP_KIND_CAMPAIGN, request.Id, request.Name, request.ReviewerUserIds)
	response := new(v1.CreateCampaignResponse)
	if err == nil {
		response.Campaign, err = repository.Get(ctx, s.Repository.Directory, (*directory.State).Campaign, id)
	}
	return response, adviseID(err, request.Id, id)
}

// UpdateCampaignReviewers adds and removes reviewers.
func (s *Service) UpdateCampaignReviewers(ctx context.Context, request *v1.UpdateCampaignReviewersRequest) (*v1.UpdateCampaignReviewersResponse, error) {
	err := s.changeDirectory(ctx, access.UpdateCampaignReviewers, func(dir *directory.State) ([]*ev.Event, error) {
		return dir.ChangeMembers(ev.GroupKind_GROUP_KIND_CAMPAIGN, request.CampaignId, request.AddUserIds, request.RemoveUserIds)
	})
	if err != nil {
		return nil, err
	}
	campaign, err := repository.Get(ctx, s.Repository.Directory, (*directory.State).Campaign, request.CampaignId)
	return &v1.UpdateCampaignReviewersResponse{Campaign: campaign}, err
}

func (s *Service) createGroup(ctx context.Context, operation *access.Operation, kind ev.GroupKind, id, name string, members []string) (string, error) {
	created := &ev.GroupCreated{Kind: kind, GroupId: cmp.Or(id, identity.NewID(directory.GroupPrefix(kind), s.Now())), Name: name}
	return created.GroupId, s.changeDirectory(ctx, operation, func(dir *directory.State) ([]*ev.Event, error) { return dir.CreateGroup(created, members) })
}
