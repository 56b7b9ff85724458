package server_test

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/types/known/durationpb"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/server"
	. "github.com/assize/assize/internal/server/servertest"
)

// filesHolding returns the files under dir that contain text.
func filesHolding(t *testing.T, dir, text string) (found []string) {
	t.Helper()
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		var content []byte
		if err == nil && entry.Type().IsRegular() {
			content, err = os.ReadFile(path)
		}
		if bytes.Contains(content, []byte(text)) {
			found = append(found, strings.TrimPrefix(path, dir))
		}
		if errors.Is(err, fs.ErrNotExist) { // a serving engine has just removed it
			return nil
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func TestTokensExpireAreRevokedAndAreNeverStored(t *testing.T) {
	e, ctx := Start(t), t.Context()
	lead, ben := e.User("Lead", "reviewer", "platform"), e.User("Ben")
	whoami := new(v1.GetCallerRequest)
	brief := Must(e.Admin.CreateToken(ctx, &v1.CreateTokenRequest{UserId: lead.ID, ExpiresIn: durationpb.New(time.Hour), ReviewOnly: true}))(t)
	limited := e.Client(brief.Token)
	Must(limited.PickReview(ctx, new(v1.PickReviewRequest)))(t)
	Refused(limited.ListProcesses(ctx, new(v1.ListProcessesRequest)))(t, connect.CodePermissionDenied, "wrong_role")
	full := &v1.RevokeTokenRequest{TokenId: Must(lead.GetCaller(ctx, whoami))(t).TokenInfo.Id}
	Refused(limited.RevokeToken(ctx, full))(t, connect.CodePermissionDenied, "wrong_role")
	Refused(ben.RevokeToken(ctx, full))(t, connect.CodePermissionDenied, "wrong_role")
	e.Clock.Advance(time.Hour)
	Refused(limited.GetCaller(ctx, whoami))(t, connect.CodeUnauthenticated, "unauthenticated", "expired")
	Must(lead.RevokeToken(ctx, full))(t)
	Refused(lead.GetCaller(ctx, whoami))(t, connect.CodeUnauthenticated, "unauthenticated", "revoked")

	e.Stop()
	if files := filesHolding(t, e.Options.DataDir, ben.Token[len(ben.Token)-26:]); len(files) > 0 {
		t.Errorf("a secret is in %v", files)
	}
	if files := filesHolding(t, e.Options.DataDir, "Lead"); len(files) == 0 || slices.ContainsFunc(files, func(file string) bool { return !strings.Contains(file, "profiles") }) {
		t.Errorf("a name is in %v, and belongs in the profiles alone", files)
	}
	if mode := Must(os.Stat(filepath.Join(e.Options.DataDir, server.AdminTokenFile)))(t).Mode().Perm(); mode != 0o600 {
		t.Errorf("the admin token has mode %o", mode)
	}
	e.Restart()
	Must(e.Admin.GetCaller(ctx, whoami))(t)
	Refused(lead.GetCaller(ctx, whoami))(t, connect.CodeUnauthenticated, "unauthenticated", "revoked")
}

func TestEligibilityFollowsTheDirectory(t *testing.T) {
	e, ctx := Start(t), t.Context()
	ana, ben := e.User("Ana"), e.User("Ben")
	lab := Must(e.Admin.CreateOrganization(ctx, &v1.CreateOrganizationRequest{Name: "Lab", MemberUserIds: []string{ana.ID}}))(t).Organization.Id
	id := e.Begin(e.Publish(strings.Replace(panelOf(1), "any_participant", "organization_members, organization_id: "+lab, 1)), &v1.Subject{Id: "s"})
	Refused(ben.ClaimReview(ctx, &v1.ClaimReviewRequest{ProcessId: id, NodeId: "panel"}))(t, connect.CodePermissionDenied, "not_eligible")
	submit := &v1.SubmitReviewRequest{ProcessId: id, AssignmentId: e.Claim(ana, id, "panel").Assignment.Id, ResponseJson: pass}

	Must(e.Admin.UpdateOrganizationMembers(ctx, &v1.UpdateOrganizationMembersRequest{OrganizationId: lab, RemoveUserIds: []string{ana.ID}}))(t)
	Refused(ana.SubmitReview(ctx, submit))(t, connect.CodePermissionDenied, "not_eligible")
	Must(e.Admin.UpdateOrganizationMembers(ctx, &v1.UpdateOrganizationMembersRequest{OrganizationId: lab, AddUserIds: []string{ana.ID}}))(t)
	Must(e.Admin.UpdateUser(ctx, &v1.UpdateUserRequest{UserId: ana.ID, RemoveRoles: []string{"reviewer"}}))(t)
	Refused(ana.SubmitReview(ctx, submit))(t, connect.CodePermissionDenied, "not_eligible", "reviewer role")
	Must(e.Admin.UpdateUser(ctx, &v1.UpdateUserRequest{UserId: ana.ID, AddRoles: []string{"reviewer"}}))(t)
	Must(ana.SubmitReview(ctx, submit))(t)
}

func TestUsersKeepTheirIDsAndThereIsAlwaysAnAdmin(t *testing.T) {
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

func TestSlugsMoveOnlyWhenAskedAndYankedProtocolsStillRun(t *testing.T) {
	e, ctx := Start(t), t.Context()
	author, other := e.User("Author", "author"), e.User("Other", "author")
	publish := func(by *Client, source string, move bool) (*v1.PublishProtocolResponse, error) {
		return by.PublishProtocol(ctx, &v1.PublishProtocolRequest{Slug: "panel", Source: source, MoveSlug: move})
	}
	get := func(id string) *v1.GetProtocolResponse {
		return Must(author.GetProtocol(ctx, &v1.GetProtocolRequest{ProtocolId: id}))(t)
	}
	first := Must(publish(author, panelOf(1), false))(t).Protocol
	if again := Must(publish(author, get(first.Id).DocumentJson, false))(t).Protocol; again.Id != first.Id || get(first.Id).Source != panelOf(1) {
		t.Errorf("the same document as JSON gave %v", again)
	}
	Refused(publish(author, panelOf(3), false))(t, connect.CodeAlreadyExists, "slug_taken")
	Must(publish(other, panelOf(3), false))(t)
	second := Must(publish(author, panelOf(3), true))(t).Protocol
	if second.Slug != "panel" || get(first.Id).Protocol.Slug != "panel-v1" {
		t.Errorf("after the move: %v and %v", second, get(first.Id).Protocol)
	}
	if back := Must(publish(author, panelOf(1), true))(t).Protocol; back.Id != first.Id || back.Slug != "panel" || get(second.Id).Protocol.Slug != "panel-v2" {
		t.Errorf("moving back gave %v", back)
	}

	yank := &v1.YankProtocolRequest{ProtocolId: first.Id}
	Refused(other.YankProtocol(ctx, yank))(t, connect.CodePermissionDenied, "wrong_role")
	yankedAt := Must(author.YankProtocol(ctx, yank))(t).Protocol.YankedAt.AsTime()
	e.Clock.Advance(time.Hour)
	if again := Must(author.YankProtocol(ctx, yank))(t).Protocol.YankedAt.AsTime(); !again.Equal(yankedAt) {
		t.Errorf("a second yank moved the time to %v", again)
	}
	if listed := Must(author.ListProtocols(ctx, &v1.ListProtocolsRequest{PublisherUserId: author.ID}))(t).Protocols; len(listed) != 1 || listed[0].Id != second.Id {
		t.Errorf("listed %v", listed)
	}
	started := Must(e.Admin.StartProcess(ctx, &v1.StartProcessRequest{ProtocolId: first.Id, Subject: &v1.Subject{Id: "s", Title: "S", NoSubmitter: true}}))(t)
	if started.Warnings[0].Code != "yanked" {
		t.Errorf("warnings: %v", started.Warnings)
	}

	dangling := strings.Replace(panelOf(1), "any_participant}}", "named_users, user_ids: [usr_0000000000]}}\n    skills: [{skill_version_id: skv_0000000000, requirement: required}]", 1)
	published := Must(publish(author, dangling, true))(t)
	if len(published.Warnings) != 2 || published.Warnings[0].Code != "unknown_user" || published.Warnings[1].Code != "unknown_skill" {
		t.Errorf("warnings: %v", published.Warnings)
	}
	Refused(e.Admin.StartProcess(ctx, &v1.StartProcessRequest{ProtocolId: published.Protocol.Id, Subject: &v1.Subject{Id: "s", Title: "S", NoSubmitter: true}}))(t, connect.CodeFailedPrecondition, "missing_skill")
}
