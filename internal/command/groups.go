package command

import (
	"cmp"
	"context"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/identity"
)

func (s *Service) createGroup(ctx context.Context, kind ev.GroupKind, id, name string, members []string) (string, error) {
	created := &ev.GroupCreated{Kind: kind, GroupId: cmp.Or(id, identity.NewID(directory.GroupPrefix(kind), s.now())), Name: name}
	return created.GroupId, s.changeDirectory(ctx, func(dir *directory.State) ([]*ev.Event, error) { return dir.CreateGroup(created, members) })
}

func (s *Service) changeMembers(ctx context.Context, kind ev.GroupKind, id string, add, remove []string) error {
	return s.changeDirectory(ctx, func(dir *directory.State) ([]*ev.Event, error) { return dir.ChangeMembers(kind, id, add, remove) })
}

// CreateOrganization adds an organization with its first members.
func (s *Service) CreateOrganization(ctx context.Context, request *v1.CreateOrganizationRequest) (*v1.CreateOrganizationResponse, error) {
	id, err := s.createGroup(ctx, ev.GroupKind_GROUP_KIND_ORGANIZATION, request.Id, request.Name, request.MemberUserIds)
	if err != nil {
		return nil, err
	}
	found, err := s.queries.GetOrganization(ctx, &v1.GetOrganizationRequest{OrganizationId: id})
	return &v1.CreateOrganizationResponse{Organization: found.GetOrganization()}, err
}

// UpdateOrganizationMembers adds and removes members.
func (s *Service) UpdateOrganizationMembers(ctx context.Context, request *v1.UpdateOrganizationMembersRequest) (*v1.UpdateOrganizationMembersResponse, error) {
	if err := s.changeMembers(ctx, ev.GroupKind_GROUP_KIND_ORGANIZATION, request.OrganizationId, request.AddUserIds, request.RemoveUserIds); err != nil {
		return nil, err
	}
	found, err := s.queries.GetOrganization(ctx, &v1.GetOrganizationRequest{OrganizationId: request.OrganizationId})
	return &v1.UpdateOrganizationMembersResponse{Organization: found.GetOrganization()}, err
}

// CreateCampaign adds a campaign with its first reviewers.
func (s *Service) CreateCampaign(ctx context.Context, request *v1.CreateCampaignRequest) (*v1.CreateCampaignResponse, error) {
	id, err := s.createGroup(ctx, ev.GroupKind_GROUP_KIND_CAMPAIGN, request.Id, request.Name, request.ReviewerUserIds)
	if err != nil {
		return nil, err
	}
	found, err := s.queries.GetCampaign(ctx, &v1.GetCampaignRequest{CampaignId: id})
	return &v1.CreateCampaignResponse{Campaign: found.GetCampaign()}, err
}

// UpdateCampaignReviewers adds and removes reviewers.
func (s *Service) UpdateCampaignReviewers(ctx context.Context, request *v1.UpdateCampaignReviewersRequest) (*v1.UpdateCampaignReviewersResponse, error) {
	if err := s.changeMembers(ctx, ev.GroupKind_GROUP_KIND_CAMPAIGN, request.CampaignId, request.AddUserIds, request.RemoveUserIds); err != nil {
		return nil, err
	}
	found, err := s.queries.GetCampaign(ctx, &v1.GetCampaignRequest{CampaignId: request.CampaignId})
	return &v1.UpdateCampaignReviewersResponse{Campaign: found.GetCampaign()}, err
}
