package cli

import (
	"context"

	"google.golang.org/protobuf/proto"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/cli/remote"
	"github.com/assize/assize/internal/events"
)

type organizations struct{}

func fromOrganization(m *assizev1.Organization) group {
	return group{m.GetId(), m.GetName(), m.GetMemberUserIds()}
}

func (organizations) nouns() (string, string) { return "organization", "member" }

func (organizations) prefix() events.Prefix { return events.OrganizationID }

func (organizations) create(ctx context.Context, api *remote.Client, g group) (proto.Message, group, error) {
	res, err := api.Directory.CreateOrganization(ctx, &assizev1.CreateOrganizationRequest{Id: g.id, Name: g.name, MemberUserIds: g.userIDs})
	return res, fromOrganization(res.GetOrganization()), err
}

func (organizations) get(ctx context.Context, api *remote.Client, id string) (proto.Message, group, error) {
	res, err := api.Directory.GetOrganization(ctx, &assizev1.GetOrganizationRequest{OrganizationId: id})
	return res, fromOrganization(res.GetOrganization()), err
}

func (organizations) list(ctx context.Context, api *remote.Client, flags paging) (page, []group, error) {
	res, err := collect(flags, (*assizev1.ListOrganizationsResponse).GetOrganizations,
		func(size uint32, token string) (*assizev1.ListOrganizationsResponse, error) {
			return api.Directory.ListOrganizations(ctx, &assizev1.ListOrganizationsRequest{PageSize: size, PageToken: token})
		})
	return res, groupsOf(res.GetOrganizations(), fromOrganization), err
}

func (organizations) change(ctx context.Context, api *remote.Client, id string, add, remove []string) (proto.Message, group, error) {
	res, err := api.Directory.UpdateOrganizationMembers(ctx, &assizev1.UpdateOrganizationMembersRequest{
		OrganizationId: id, AddUserIds: add, RemoveUserIds: remove,
	})
	return res, fromOrganization(res.GetOrganization()), err
}
