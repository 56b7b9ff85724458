package cli

import (
	"context"

	"google.golang.org/protobuf/proto"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/cli/remote"
	"github.com/assize/assize/internal/events"
)

type campaigns struct{}

func fromCampaign(m *assizev1.Campaign) group {
	return group{m.GetId(), m.GetName(), m.GetReviewerUserIds()}
}

func (campaigns) nouns() (string, string) { return "campaign", "reviewer" }

func (campaigns) prefix() events.Prefix { return events.CampaignID }

func (campaigns) create(ctx context.Context, api *remote.Client, g group) (proto.Message, group, error) {
	res, err := api.Directory.CreateCampaign(ctx, &assizev1.CreateCampaignRequest{Id: g.id, Name: g.name, ReviewerUserIds: g.userIDs})
	return res, fromCampaign(res.GetCampaign()), err
}

func (campaigns) get(ctx context.Context, api *remote.Client, id string) (proto.Message, group, error) {
	res, err := api.Directory.GetCampaign(ctx, &assizev1.GetCampaignRequest{CampaignId: id})
	return res, fromCampaign(res.GetCampaign()), err
}

func (campaigns) list(ctx context.Context, api *remote.Client, flags paging) (page, []group, error) {
	res, err := collect(flags, (*assizev1.ListCampaignsResponse).GetCampaigns,
		func(size uint32, token string) (*assizev1.ListCampaignsResponse, error) {
			return api.Directory.ListCampaigns(ctx, &assizev1.ListCampaignsRequest{PageSize: size, PageToken: token})
		})
	return res, groupsOf(res.GetCampaigns(), fromCampaign), err
}

func (campaigns) change(ctx context.Context, api *remote.Client, id string, add, remove []string) (proto.Message, group, error) {
	res, err := api.Directory.UpdateCampaignReviewers(ctx, &assizev1.UpdateCampaignReviewersRequest{
		CampaignId: id, AddUserIds: add, RemoveUserIds: remove,
	})
	return res, fromCampaign(res.GetCampaign()), err
}
