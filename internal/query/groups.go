package query

import (
	"context"
	"slices"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/identity"
)

// groupKind says how the API shows organizations or campaigns.
type groupKind[Shown any] struct {
	kind ev.GroupKind
	show func(id, name string, members []string) *Shown
}

var (
	organizations = groupKind[v1.Organization]{ev.GroupKind_GROUP_KIND_ORGANIZATION, func(id, name string, members []string) *v1.Organization {
		return &v1.Organization{Id: id, Name: name, MemberUserIds: members}
	}}
	campaigns = groupKind[v1.Campaign]{ev.GroupKind_GROUP_KIND_CAMPAIGN, func(id, name string, members []string) *v1.Campaign {
		return &v1.Campaign{Id: id, Name: name, ReviewerUserIds: members}
	}}
)

func (k groupKind[Shown]) of(dir *directory.State, group *directory.Group) *Shown {
	if group.Kind != k.kind {
		return nil
	}
	return k.show(group.ID, group.Name, slices.Sorted(dir.Members(group.ID)))
}

func (s *Service) readGroups(ctx context.Context, read func(*directory.State) error) error {
	if _, err := identity.Require(ctx, directory.Admin); err != nil {
		return err
	}
	return s.currentDirectory(ctx, read)
}

func (k groupKind[Shown]) get(ctx context.Context, s *Service, id string) (shown *Shown, err error) {
	err = s.readGroups(ctx, func(dir *directory.State) error {
		group, err := dir.Group(k.kind, id)
		if err == nil {
			shown = k.of(dir, group)
		}
		return err
	})
	return shown, err
}

func (k groupKind[Shown]) list(ctx context.Context, s *Service, request pageRequest) (page []*Shown, next string, err error) {
	err = s.readGroups(ctx, func(dir *directory.State) (err error) {
		page, next, err = PageOf(dir.Groups, request, func(group *directory.Group) *Shown { return k.of(dir, group) })
		return err
	})
	return page, next, err
}

// GetOrganization returns an organization with its members.
func (s *Service) GetOrganization(ctx context.Context, request *v1.GetOrganizationRequest) (*v1.GetOrganizationResponse, error) {
	organization, err := organizations.get(ctx, s, request.OrganizationId)
	return &v1.GetOrganizationResponse{Organization: organization}, err
}

// ListOrganizations lists organizations in the order created.
func (s *Service) ListOrganizations(ctx context.Context, request *v1.ListOrganizationsRequest) (*v1.ListOrganizationsResponse, error) {
	page, next, err := organizations.list(ctx, s, request)
	return &v1.ListOrganizationsResponse{Organizations: page, NextPageToken: next}, err
}

// GetCampaign returns a campaign with its reviewers.
func (s *Service) GetCampaign(ctx context.Context, request *v1.GetCampaignRequest) (*v1.GetCampaignResponse, error) {
	campaign, err := campaigns.get(ctx, s, request.CampaignId)
	return &v1.GetCampaignResponse{Campaign: campaign}, err
}

// ListCampaigns lists campaigns in the order created.
func (s *Service) ListCampaigns(ctx context.Context, request *v1.ListCampaignsRequest) (*v1.ListCampaignsResponse, error) {
	page, next, err := campaigns.list(ctx, s, request)
	return &v1.ListCampaignsResponse{Campaigns: page, NextPageToken: next}, err
}
