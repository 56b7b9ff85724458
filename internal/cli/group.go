package cli

import (
	"cmp"
	"context"
	"strings"

	"google.golang.org/protobuf/proto"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/cli/bulk"
	"github.com/assize/assize/internal/cli/console"
	"github.com/assize/assize/internal/cli/remote"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/quote"
)

// group is an organization or a campaign. The two share their commands.
type group struct {
	id, name string
	// formerIDs are the users who were removed, and not added again.
	userIDs, formerIDs []string
}

// groupKind makes the API calls for one kind of group. Each call also returns the raw
// response, which --json prints.
type groupKind interface {
	nouns() (group, member string)
	prefix() events.Prefix
	create(ctx context.Context, api *remote.Client, g group) (proto.Message, group, error)
	get(ctx context.Context, api *remote.Client, id string) (proto.Message, group, error)
	list(ctx context.Context, api *remote.Client, flags paging) (page, []group, error)
	change(ctx context.Context, api *remote.Client, id string, add, remove []string) (proto.Message, group, error)
}

type groupCmd[K groupKind] struct {
	Create groupCreateCmd[K] `cmd:"" help:"Create one, and print its id."`
	Get    groupGetCmd[K]    `cmd:"" help:"Show one, with its ${members}."`
	List   groupListCmd[K]   `cmd:"" help:"List ${group}s."`
	Add    groupAddCmd[K]    `cmd:"" help:"Add ${members}."`
	Remove groupRemoveCmd[K] `cmd:"" help:"Remove ${members}."`
}

type groupCreateCmd[K groupKind] struct {
	Name  string   `arg:"" help:"The ${group}'s name."`
	Users []string `arg:"" optional:"" user:"" name:"user" help:"Its first ${members}."`
	ID    string   `placeholder:"ID" help:"Your own id for it: ${prefix}_ and 10 to 32 of a-z and 0-9. Default: the one that its name stands for."`
}

func (c *groupCreateCmd[K]) Run(ctx context.Context, a *app, api *remote.Client) error {
	var kind K
	res, g, err := kind.create(ctx, api, group{cmp.Or(c.ID, a.groupID(kind.prefix(), c.Name)), c.Name, c.Users, nil})
	return a.show(res, err, func() {
		noun, member := kind.nouns()
		a.created(g.id, "Created the %s %s, with %s.", noun, g.name, quote.Count(len(g.userIDs), member))
	})
}

type groupGetCmd[K groupKind] struct {
	ID string `arg:"" help:"The ${group}'s id or name."`
}

func (c *groupGetCmd[K]) Run(ctx context.Context, a *app, api *remote.Client) error {
	var kind K
	res, g, err := kind.get(ctx, api, a.groupID(kind.prefix(), c.ID))
	return a.show(res, err, func() {
		_, member := kind.nouns()
		a.out.Fields("ID", g.id, "Name", g.name)
		a.out.Heading(quote.Count(len(g.userIDs), member))
		a.out.Block(joinNonEmpty("\n", g.userIDs...))
	})
}

type groupListCmd[K groupKind] struct {
	Page paging `embed:""`
}

func (c *groupListCmd[K]) Run(ctx context.Context, a *app, api *remote.Client) error {
	var kind K
	res, groups, err := kind.list(ctx, api, c.Page)
	return a.showPages(res, err, func() {
		noun, member := kind.nouns()
		table := console.NewTable("ID", "NAME", "SIZE")
		for _, g := range groups {
			table.Add(g.id, title(g.name), quote.Count(len(g.userIDs), member))
		}
		a.list(table, "There are no "+noun+"s.")
	})
}

type groupAddCmd[K groupKind] struct {
	ID    string   `arg:"" help:"The ${group}'s id or name."`
	Users []string `arg:"" user:"" name:"user" help:"The users to add."`
}

func (c *groupAddCmd[K]) Run(ctx context.Context, a *app, api *remote.Client) error {
	return changeGroup[K](ctx, a, api, c.ID, c.Users, nil)
}

type groupRemoveCmd[K groupKind] struct {
	ID    string   `arg:"" help:"The ${group}'s id or name."`
	Users []string `arg:"" user:"" name:"user" help:"The users to remove."`
}

func (c *groupRemoveCmd[K]) Run(ctx context.Context, a *app, api *remote.Client) error {
	return changeGroup[K](ctx, a, api, c.ID, nil, c.Users)
}

func changeGroup[K groupKind](ctx context.Context, a *app, api *remote.Client, id string, add, remove []string) error {
	var kind K
	res, g, err := kind.change(ctx, api, a.groupID(kind.prefix(), id), add, remove)
	return a.show(res, err, func() {
		noun, member := kind.nouns()
		a.out.Linef("The %s %s now has %s.", noun, g.name, quote.Count(len(g.userIDs), member))
	})
}

func groupsOf[M any](messages []M, convert func(M) group) []group {
	groups := make([]group, len(messages))
	for i, message := range messages {
		groups[i] = convert(message)
	}
	return groups
}

// groupID returns the id of a campaign or an organization that was given by id or by name.
func (a *app) groupID(prefix events.Prefix, given string) string {
	named := bulk.GroupOf(prefix, given)
	if named.Name != "" {
		a.groupNames[named.ID] = named.Name
	}
	return named.ID
}

// withNames appends to a server's message the name that the user typed for each group id in it.
func (a *app) withNames(message string) string {
	for id, name := range a.groupNames {
		if strings.Contains(message, id) {
			message += quote.Sprintf(" (that id stands for the name %q)", name)
		}
	}
	return message
}

type organizations struct{}

func fromOrganization(m *assizev1.Organization) group {
	return group{m.GetId(), m.GetName(), m.GetMemberUserIds(), m.GetFormerMemberUserIds()}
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
	res, err := fetchPages(flags, (*assizev1.ListOrganizationsResponse).GetOrganizations,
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

type campaigns struct{}

func fromCampaign(m *assizev1.Campaign) group {
	return group{m.GetId(), m.GetName(), m.GetReviewerUserIds(), m.GetFormerReviewerUserIds()}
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
	res, err := fetchPages(flags, (*assizev1.ListCampaignsResponse).GetCampaigns,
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
