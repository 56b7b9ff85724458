package cli

import (
	"context"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/cli/console"
	"github.com/assize/assize/internal/cli/remote"
	"github.com/assize/assize/internal/quote"
)

type userCmd struct {
	Create     userCreateCmd     `cmd:"" help:"Create a user, and print the id."`
	Get        userGetCmd        `cmd:"" help:"Show a user."`
	List       userListCmd       `cmd:"" help:"List users."`
	Update     userUpdateCmd     `cmd:"" help:"Change a user's name, email or roles."`
	Deactivate userDeactivateCmd `cmd:"" help:"End a user's access and free their seats. Their name and answers stay."`
	Reactivate userReactivateCmd `cmd:"" help:"Give a deactivated user their roles back."`
	Erase      userEraseCmd      `cmd:"" help:"Erase a user's personal details, for good."`
	Link       userLinkCmd       `cmd:"" help:"Print a link that signs a user's browser in, once."`
	Invite     userInviteCmd     `cmd:"" help:"Mail users a link that signs their browser in."`
}

type userCreateCmd struct {
	Name  string   `arg:"" help:"The name to display."`
	ID    string   `placeholder:"ID" help:"Your own id for the user: usr_ and 10 to 32 of a-z and 0-9."`
	Email string   `placeholder:"ADDRESS" help:"An email address."`
	Roles []string `name:"role" placeholder:"ROLE" help:"Of submitter, reviewer, author, platform, delegate, auditor and admin. Default: reviewer."`
}

func (c *userCreateCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	res, err := api.Directory.CreateUser(ctx, &assizev1.CreateUserRequest{Id: c.ID, DisplayName: c.Name, Email: c.Email, Roles: c.Roles})
	return a.show(res, err, func() {
		user := res.GetUser()
		a.created(user.GetId(), "Created the user %s (%s).", user.GetDisplayName(), roles(user))
		a.hint("Give them a token", "token", "create", user.GetId())
		a.hint("Or a link to sign in", "user", "link", user.GetId())
		if c.Email != "" {
			a.hint("Or, if the engine sends mail, an invitation", "user", "invite", user.GetId())
			a.warnIfShared(ctx, api, c.Email)
		}
	})
}

type userGetCmd struct {
	User string `arg:"" user:"" name:"user" help:"The user."`
}

func (c *userGetCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	res, err := api.Directory.GetUser(ctx, &assizev1.GetUserRequest{UserId: c.User})
	return a.show(res, err, func() { printUser(a.out, res.GetUser()) })
}

type userListCmd struct {
	Page paging `embed:""`
}

func (c *userListCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	res, err := listUsers(ctx, api, c.Page)
	return a.showPages(res, err, func() {
		table := console.NewTable("ID", "NAME", "ROLES", "EMAIL")
		for _, user := range res.GetUsers() {
			table.Add(user.GetId(), title(user.GetDisplayName()), roles(user)+textIf(user.GetDeactivatedAt() != nil, " (deactivated)"), user.GetEmail())
		}
		a.list(table, "There are no users.")
	})
}

func listUsers(ctx context.Context, api *remote.Client, flags paging) (*assizev1.ListUsersResponse, error) {
	return fetchPages(flags, (*assizev1.ListUsersResponse).GetUsers, func(size uint32, token string) (*assizev1.ListUsersResponse, error) {
		return api.Directory.ListUsers(ctx, &assizev1.ListUsersRequest{PageSize: size, PageToken: token})
	})
}

type userUpdateCmd struct {
	User        string   `arg:"" user:"" name:"user" help:"The user."`
	Name        *string  `placeholder:"NAME" help:"The new name to display."`
	Email       *string  `placeholder:"ADDRESS" help:"The new email address. An empty one removes it."`
	AddRoles    []string `name:"add-role" placeholder:"ROLE" help:"Roles to give."`
	RemoveRoles []string `name:"remove-role" placeholder:"ROLE" help:"Roles to take away."`
	ForgetSSO   bool     `name:"forget-sso" help:"Untie them from their account at the OpenID provider, so that their next single sign-on goes by their address."`
}

func (c *userUpdateCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	if c.Name == nil && c.Email == nil && len(c.AddRoles)+len(c.RemoveRoles) == 0 && !c.ForgetSSO {
		return usageErrorf("nothing to change: pass --name, --email, --add-role, --remove-role or --forget-sso")
	}
	res, err := api.Directory.UpdateUser(ctx, &assizev1.UpdateUserRequest{
		UserId: c.User, DisplayName: c.Name, Email: c.Email, AddRoles: c.AddRoles, RemoveRoles: c.RemoveRoles, ForgetProviderAccount: c.ForgetSSO,
	})
	return a.show(res, err, func() {
		if printUser(a.out, res.GetUser()); c.Email == nil {
			return
		}
		a.warnIfShared(ctx, api, *c.Email)
		if res.GetUser().GetHasProviderAccount() {
			a.hint("Their account at the provider still signs them in. If it came from a wrong address", "user", "update", c.User, "--forget-sso")
		}
	})
}

// warnIfShared warns of an address that another user has too. It says nothing if it cannot tell.
func (a *app) warnIfShared(ctx context.Context, api *remote.Client, address string) {
	if _, err := findUser(ctx, api, address); address != "" && refusalOf(err).GetReason() == "invalid_request" {
		a.notes.Linef("warning: a shared address gets no mail and signs nobody in: %s", strings.Split(refusalText(err), ";")[0])
	}
}

type userDeactivateCmd struct {
	User nonEmpty `arg:"" user:"" name:"user" help:"The user."`
}

func (*userDeactivateCmd) Help() string {
	return "Their tokens, links and sessions end, with any that they issued as a delegate. Their webhooks pause, and the seats that they hold open again. " +
		"Their memberships stay. Repeat the command if it was interrupted."
}

func (c *userDeactivateCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	res, err := api.Directory.DeactivateUser(ctx, &assizev1.DeactivateUserRequest{UserId: string(c.User)})
	return a.show(res, err, func() {
		a.out.Linef("Deactivated %s, and released %s.", res.GetUser().GetDisplayName(), quote.Count(res.GetClaimsReleased(), "claim"))
		a.hint("To undo it", "user", "reactivate", string(c.User))
	})
}

type userReactivateCmd struct {
	User nonEmpty `arg:"" user:"" name:"user" help:"The user."`
}

func (c *userReactivateCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	res, err := api.Directory.ReactivateUser(ctx, &assizev1.ReactivateUserRequest{UserId: string(c.User)})
	return a.show(res, err, func() {
		a.out.Linef("Reactivated %s (%s).", res.GetUser().GetDisplayName(), roles(res.GetUser()))
		a.hint("They need a new link to sign in", "user", "link", string(c.User))
	})
}

type userEraseCmd struct {
	User nonEmpty `arg:"" user:"" name:"user" help:"The user."`
	Yes  bool     `help:"Confirm. An erasure cannot be undone."`
}

func (*userEraseCmd) Help() string {
	return "Their name, address, external id, single sign-on, tokens, sessions, drafts, roles and memberships go, and the seats that they hold open again. " +
		"Their id and their answers stay in the log. Repeat the command if it was interrupted."
}

func (c *userEraseCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	if !c.Yes {
		res, err := api.Directory.GetUser(ctx, &assizev1.GetUserRequest{UserId: string(c.User)})
		if err != nil {
			return err
		}
		return usageErrorf("erasing %s (%q) cannot be undone; pass --yes to do it", c.User, res.GetUser().GetDisplayName())
	}
	res, err := api.Directory.EraseUser(ctx, &assizev1.EraseUserRequest{UserId: string(c.User)})
	return a.show(res, err, func() {
		a.out.Linef("Erased %s, and released %s.", c.User, quote.Count(res.GetClaimsReleased(), "claim"))
		a.notes.Block(res.GetCaveat())
	})
}

type userLinkCmd struct {
	User      string         `arg:"" user:"" name:"user" help:"The user."`
	ExpiresIn *time.Duration `placeholder:"DURATION" help:"Such as 1h. Default: 7 days, and at most 30."`
}

func (c *userLinkCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	req := &assizev1.CreateSignInLinkRequest{UserId: c.User}
	if c.ExpiresIn != nil {
		req.ExpiresIn = durationpb.New(*c.ExpiresIn)
	}
	res, err := api.Directory.CreateSignInLink(ctx, req)
	return a.show(res, err, func() {
		a.created(res.GetUrl(), "Whoever opens it first is signed in as that user. It works until %s.", formatTime(res.GetExpiresAt()))
	})
}

type whoamiCmd struct{}

func (*whoamiCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	res, err := api.Directory.GetCaller(ctx, &assizev1.GetCallerRequest{})
	return a.show(res, err, func() {
		user, token := res.GetUser(), res.GetTokenInfo()
		a.out.Fields(
			"Server", a.target.URL, "Data", a.target.Data,
			"User", user.GetId(), "Name", user.GetDisplayName(), "Roles", roles(user),
			"Token", joinNonEmpty(", ", token.GetId(), token.GetLabel(), textIf(token.GetReviewOnly(), "review only")),
			"Expires", formatTime(token.GetExpiresAt()))
	})
}

func printUser(out *console.Console, user *assizev1.User) {
	out.Fields("User", user.GetId(), "Name", user.GetDisplayName(), "Email", user.GetEmail(),
		"Single sign-on", textIf(user.GetHasProviderAccount(), "tied to an account at the provider"),
		"Roles", roles(user), "Created", formatTime(user.GetCreatedAt()),
		"Deactivated", formatTime(user.GetDeactivatedAt()), "Erased", formatTime(user.GetErasedAt()))
}

func roles(user *assizev1.User) string { return strings.Join(user.GetRoles(), ", ") }
