package identity_test

import (
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/server"
	. "github.com/assize/assize/internal/server/servertest"
	"github.com/assize/assize/internal/store"
	"github.com/assize/assize/internal/store/storetest"
)

func actingAs(t *testing.T, names ...string) context.Context {
	ctx, call := connect.NewClientContext(t.Context())
	call.RequestHeader().SetValues(identity.ActAsHeader, names)
	return ctx
}

func syncUser(t *testing.T, by *Client, externalID string) string {
	t.Helper()
	return Must(by.SyncUser(t.Context(), &v1.SyncUserRequest{ExternalId: externalID, DisplayName: "Someone", Roles: []string{"reviewer"}}))(t).User.Id
}

func TestASyncRecordsOnlyItsOwnChangesAndNoExternalID(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	site, local := e.User("Site", "delegate"), e.User("Local")
	ana, ben := syncUser(t, site, "ana@example.org"), syncUser(t, e.Admin, "ben@example.org")
	lab := &v1.SyncOrganizationRequest{ExternalId: "lab@example.org", Name: "Lab", MemberExternalIds: []string{"ana@example.org"}}
	labID := Must(site.SyncOrganization(ctx, lab))(t).OrganizationId
	Must(e.Admin.UpdateOrganizationMembers(ctx, &v1.UpdateOrganizationMembersRequest{OrganizationId: labID, AddUserIds: []string{local.ID}}))(t)
	Must(e.Admin.UpdateUser(ctx, &v1.UpdateUserRequest{UserId: ana, AddRoles: []string{"auditor"}}))(t)
	lab.Name, lab.MemberExternalIds = "New lab", []string{"ben@example.org", "ben@example.org"}
	for range 3 {
		Must(site.SyncOrganization(ctx, lab))(t)
		user := Must(site.SyncUser(ctx, &v1.SyncUserRequest{ExternalId: "ana@example.org", DisplayName: "Ana", Deactivated: true}))(t).User
		if user.Id != ana || user.DisplayName != "Ana" || user.ExternalId != "ana@example.org" || !slices.Equal(user.Roles, []string{"auditor"}) {
			t.Errorf("deactivated, she is %v", user)
		}
		if gone := Must(site.SyncUser(ctx, &v1.SyncUserRequest{ExternalId: "cy", DisplayName: "Cy", Deactivated: true}))(t).User; len(gone.Roles) > 0 {
			t.Errorf("created deactivated, he is %v", gone)
		}
	}
	want := &v1.Organization{Id: labID, Name: "New lab", MemberUserIds: slices.Sorted(slices.Values([]string{ben, local.ID})), FormerMemberUserIds: []string{ana}}
	if got := Must(e.Admin.GetOrganization(ctx, &v1.GetOrganizationRequest{OrganizationId: labID}))(t).Organization; !proto.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}

	for _, id := range []string{"", " ana", "a\nb", local.ID, strings.Repeat("x", 256)} {
		Refused(site.SyncUser(ctx, &v1.SyncUserRequest{ExternalId: id, DisplayName: "X", Roles: []string{"reviewer"}}))(t, connect.CodeInvalidArgument, "invalid_request", "/external_id")
	}
	Refused(site.SyncUser(ctx, &v1.SyncUserRequest{ExternalId: "x", DisplayName: "X", Roles: []string{"admin"}}))(t, connect.CodePermissionDenied, "wrong_role")
	Refused(local.SyncUser(ctx, &v1.SyncUserRequest{ExternalId: "x", DisplayName: "X", Roles: []string{"reviewer"}}))(t, connect.CodePermissionDenied, "wrong_role")
	Refused(local.SyncOrganization(ctx, lab))(t, connect.CodePermissionDenied, "wrong_role")
	Refused(site.SyncCampaign(ctx, &v1.SyncCampaignRequest{ExternalId: "c", Name: "C", ReviewerExternalIds: []string{"x"}}))(t, connect.CodeNotFound, "not_found", `"x"`)
	Refused(site.CreateToken(ctx, &v1.CreateTokenRequest{UserId: ben}))(t, connect.CodePermissionDenied, "wrong_role")
	e.AuditClean()

	e.Stop()
	st := Must(store.Open(ctx, store.Options{Dir: e.Options.DataDir}))(t)
	defer func() { Must(0, st.Close())(t) }()
	bySite := 0
	for _, entry := range Must(st.Log().Load(ctx, events.Directory, 0))(t) {
		commit := new(ev.Commit)
		Must(0, proto.Unmarshal(entry.Data, commit))(t)
		if commit.Actor.GetUserId() == site.ID {
			bySite++
		}
		if strings.Contains(string(entry.Data), "example.org") {
			t.Errorf("an external id is in %v", commit)
		}
	}
	if bySite != 5 {
		t.Errorf("the delegate made %d commits for 5 changes", bySite)
	}
}

func TestSimultaneousSyncsOnTwoEnginesMakeOneUserAndOneCampaign(t *testing.T) {
	t.Parallel()
	natsURL, ctx := storetest.Server(t), t.Context()
	e := Start(t, func(o *server.Options) { o.NATSURL = natsURL })
	second := e.Beside()
	site := e.User("Site", "delegate")
	var calls sync.WaitGroup
	for _, client := range slices.Repeat([]*Client{site, second.Client(site.Token)}, 6) {
		calls.Go(func() {
			_, err := client.SyncUser(ctx, &v1.SyncUserRequest{ExternalId: "ana", DisplayName: "Ana", Roles: []string{"reviewer"}})
			if err == nil {
				_, err = client.SyncCampaign(ctx, &v1.SyncCampaignRequest{ExternalId: "ana", Name: "Spring", ReviewerExternalIds: []string{"ana"}})
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	calls.Wait()
	users, campaigns := Must(e.Admin.ListUsers(ctx, new(v1.ListUsersRequest)))(t).Users, Must(e.Admin.ListCampaigns(ctx, new(v1.ListCampaignsRequest)))(t).Campaigns
	if len(users) != 3 || len(campaigns) != 1 || !slices.Equal(campaigns[0].ReviewerUserIds, []string{users[2].Id}) {
		t.Errorf("got %v and %v", users, campaigns)
	}
	e.AuditClean()
}

func TestADelegateGetsWhatTheReviewerWouldAndNoMore(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	site, local := e.User("Site", "delegate", "admin"), e.User("Local")
	anaID, benID := syncUser(t, site, "ana"), syncUser(t, site, "ben")
	own := Must(e.Admin.CreateToken(ctx, &v1.CreateTokenRequest{UserId: anaID, ReviewOnly: true}))(t)
	ana, asAna := e.Client(own.Token), actingAs(t, "ana")
	id := e.Begin(e.Publish(PanelOf(1)), &v1.Subject{Id: "s", Artifacts: []*ev.Artifact{e.Upload("a.txt", "text/plain", []byte("The paper"))}})

	if got, want := Must(site.PickReview(asAna, new(v1.PickReviewRequest)))(t), Must(ana.PickReview(ctx, new(v1.PickReviewRequest)))(t); len(got.Seats) != 1 || !proto.Equal(got, want) {
		t.Errorf("got the picks %v, want %v", got, want)
	}
	claim := Must(site.ClaimReview(actingAs(t, anaID), &v1.ClaimReviewRequest{ProcessId: id, NodeId: "panel"}))(t)
	if want := e.Claim(ana, id, "panel"); !proto.Equal(claim, want) {
		t.Errorf("got the claim %v, want %v", claim, want)
	}
	uri := claim.Bundle.Materials[0].Uri
	link := Must(site.CreateDownloadLink(asAna, &v1.CreateDownloadLinkRequest{Uri: uri}))(t).Url
	expect := func(by *Client, as, url, body string, status int, text string) {
		t.Helper()
		request := Must(http.NewRequestWithContext(ctx, map[bool]string{true: "GET", false: "POST"}[body == ""], url, strings.NewReader(body)))(t)
		request.Header = http.Header{
			"Authorization": {"Bearer " + by.Token}, identity.ActAsHeader: {as},
			"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"},
		}
		response, err := http.DefaultClient.Do(request)
		Must(0, err)(t)
		defer response.Body.Close()
		if got := string(Must(io.ReadAll(response.Body))(t)); response.StatusCode != status || !strings.Contains(got, text) {
			t.Errorf("%s as %q gives %d %s, want %d %s", url, as, response.StatusCode, got, status, text)
		}
	}
	read := `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"read_material","arguments":{"uri":"` + uri + `"}}}`
	for url, body := range map[string]string{e.URL() + strings.TrimPrefix(uri, "assize:/"): "", e.URL() + "/mcp": read} {
		expect(site, "ana", url, body, 200, "The paper")
		expect(site, "", url, body, 400, "invalid_request")
		expect(e.Admin, "ana", url, body, 403, "wrong_role")
	}
	expect(new(Client), "", link, "", 200, "The paper")
	Refused(site.Read(actingAs(t, "ben"), uri))(t, connect.CodeNotFound, "not_found")

	denied, who := connect.CodePermissionDenied, new(v1.GetCallerRequest)
	Refused(site.GetProcess(asAna, &v1.GetProcessRequest{ProcessId: id}))(t, denied, "wrong_role")
	Refused(site.SyncUser(asAna, &v1.SyncUserRequest{ExternalId: "x", DisplayName: "X", Roles: []string{"reviewer"}}))(t, denied, "wrong_role")
	Refused(site.CreateToken(asAna, &v1.CreateTokenRequest{ReviewOnly: true}))(t, denied, "wrong_role")
	Refused(site.CreateSignInLink(asAna, &v1.CreateSignInLinkRequest{UserId: anaID}))(t, denied, "wrong_role")
	Refused(site.ListTokens(asAna, new(v1.ListTokensRequest)))(t, denied, "wrong_role")
	Refused(site.RevokeToken(asAna, &v1.RevokeTokenRequest{TokenId: own.TokenInfo.Id}))(t, denied, "wrong_role")
	Refused(e.Admin.GetCaller(asAna, who))(t, denied, "wrong_role", "delegate")
	Refused(site.GetCaller(actingAs(t, local.ID), who))(t, denied, "wrong_role", "not made by a sync")
	Refused(site.GetCaller(actingAs(t, "nobody"), who))(t, connect.CodeNotFound, "not_found")
	Refused(site.GetCaller(actingAs(t, ""), who))(t, connect.CodeInvalidArgument, "invalid_request")
	Refused(site.GetCaller(actingAs(t, "ana", "ben"), who))(t, connect.CodeInvalidArgument, "invalid_request")
	Must(e.Admin.UpdateUser(ctx, &v1.UpdateUserRequest{UserId: benID, AddRoles: []string{"admin"}}))(t)
	if roles := Must(site.GetCaller(actingAs(t, "ben"), who))(t).User.Roles; !slices.Equal(roles, []string{"reviewer"}) {
		t.Errorf("for an admin who reviews, the call has the roles %v", roles)
	}
	Refused(site.GetProcess(actingAs(t, "ben"), &v1.GetProcessRequest{ProcessId: id}))(t, denied, "wrong_role")
	Refused(site.ListProtocols(actingAs(t, "ben"), new(v1.ListProtocolsRequest)))(t, denied, "wrong_role")

	Must(site.SubmitReview(asAna, &v1.SubmitReviewRequest{ProcessId: id, AssignmentId: claim.Assignment.Id, ResponseJson: Pass}))(t)
	both := &ev.Actor{UserId: anaID, DelegateUserId: site.ID, TokenId: Must(site.GetCaller(ctx, who))(t).TokenInfo.Id}
	if list := e.Commits(id); len(list) != 3 || !proto.Equal(list[1].Actor, both) || !proto.Equal(list[2].Actor, both) {
		t.Errorf("want a claim and an answer by %v, got %v", both, list)
	}
	Must(e.Admin.UpdateUser(ctx, &v1.UpdateUserRequest{UserId: site.ID, RemoveRoles: []string{"delegate"}}))(t)
	expect(new(Client), "", link, "", 403, "wrong_role")
	e.AuditClean()
}
