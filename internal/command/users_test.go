package command_test

import (
	"slices"
	"testing"

	"connectrpc.com/connect/v2"

	v1 "github.com/assize/assize/gen/assize/v1"
	. "github.com/assize/assize/internal/server/servertest"
)

func TestUsersKeepTheirIDsAndThereIsAlwaysAnAdmin(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	create := &v1.CreateUserRequest{Id: "usr_0000000ana", DisplayName: "Ana"}
	Must(e.Admin.CreateUser(ctx, create))(t)
	if user := Must(e.Admin.CreateUser(ctx, create))(t).User; user.Id != create.Id || !slices.Equal(user.Roles, []string{"reviewer"}) {
		t.Errorf("a repeat gave %v", user)
	}
	create.DisplayName = "Ben"
	Refused(e.Admin.CreateUser(ctx, create))(t, connect.CodeAlreadyExists, "already_exists")
	self := Must(e.Admin.GetCaller(ctx, new(v1.GetCallerRequest)))(t).User.Id
	Refused(e.Admin.UpdateUser(ctx, &v1.UpdateUserRequest{UserId: self, RemoveRoles: []string{"admin"}}))(t, connect.CodeFailedPrecondition, "last_admin")
}

func TestDeactivationFreesSeatsAndKeepsTheName(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	ana, ben, protocolID := e.User("Ana"), e.User("Ben"), e.Publish(PanelOf(1))
	answered, held := e.BeginAndAnswer(protocolID, "answered", []*Client{ana}, Pass), e.Begin(protocolID, &v1.Subject{Id: "held"})
	e.Claim(ana, held, "panel")
	for _, released := range []uint32{1, 0} {
		if got := Must(e.Admin.DeactivateUser(ctx, &v1.DeactivateUserRequest{UserId: ana.ID}))(t); got.ClaimsReleased != released || got.User.DeactivatedAt == nil {
			t.Errorf("got %v, want %d claims released", got, released)
		}
	}
	e.Claim(ben, held, "panel")
	Refused(e.Admin.CreateSignInLink(ctx, &v1.CreateSignInLinkRequest{UserId: ana.ID}))(t, connect.CodeFailedPrecondition, "deactivated")
	Refused(e.Admin.DeactivateUser(ctx, &v1.DeactivateUserRequest{UserId: e.Admin.Actor(t).UserId}))(t, connect.CodeFailedPrecondition, "last_admin")
	WantMentions(t, Must(e.Admin.ReplayProcess(ctx, &v1.ReplayProcessRequest{ProcessId: answered}))(t).Why, "Ana answered")

	Must(e.Admin.ReactivateUser(ctx, &v1.ReactivateUserRequest{UserId: ana.ID}))(t)
	Refused(ana.PickReview(ctx, new(v1.PickReviewRequest)))(t, connect.CodeUnauthenticated, "unauthenticated")
	back := e.Client(Must(e.Admin.CreateToken(ctx, &v1.CreateTokenRequest{UserId: ana.ID}))(t).Token)
	e.BeginAndAnswer(protocolID, "later", []*Client{back}, Pass)
	e.AuditClean()
}

func TestAUserIsFoundByAnAddressOrANameThatFitsOne(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	create := func(name, email string) string {
		return Must(e.Admin.CreateUser(ctx, &v1.CreateUserRequest{DisplayName: name, Email: email}))(t).User.Id
	}
	zoe, sam := create("Zoë Adams", ""), create("Sam", "sam@example.org")
	create("sam", "")
	create("sam@example.org", "")
	find := func(text string) (*v1.FindUserResponse, error) {
		return e.Admin.FindUser(ctx, &v1.FindUserRequest{NameOrEmail: text})
	}
	for want, text := range map[string]string{zoe: " zoe\u0308  ADAMS", sam: "Sam@Example.org"} {
		if got := Must(find(text))(t).UserId; got != want {
			t.Errorf("%q found %s, want %s", text, got, want)
		}
	}
	Refused(find("Sam"))(t, connect.CodeInvalidArgument, "invalid_request", "fits 2 users")
	Refused(find("Zoë"))(t, connect.CodeNotFound, "not_found")
	Refused(find(" "))(t, connect.CodeInvalidArgument, "invalid_request")
}
