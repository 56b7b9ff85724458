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
