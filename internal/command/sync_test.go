package command_test

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"connectrpc.com/connect/v2"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/run"
	"github.com/assize/assize/internal/server"
	. "github.com/assize/assize/internal/server/servertest"
	"github.com/assize/assize/internal/store/storetest"
)

func synced(externalID string, roles ...string) *v1.SyncUserRequest {
	return &v1.SyncUserRequest{ExternalId: externalID, DisplayName: "Someone", Roles: roles}
}

func withID(id string, request *v1.SyncUserRequest) *v1.SyncUserRequest {
	request.Id = id
	return request
}

func syncAll(t *testing.T, site *Client, requests ...*v1.SyncUserRequest) []*v1.User {
	t.Helper()
	return Must(site.SyncUsers(t.Context(), &v1.SyncUsersRequest{Users: requests}))(t).Users
}

func TestAPlatformTakesARunToItsEndWithOneTokenAndItsOwnIDs(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	site := e.User("Site", "platform", "delegate")
	const expertID, labID, protocolID = "usr_000expert01", "org_0000000lab", "rpt_0000chosen"
	syncAll(t, site, synced("writer", "author"), synced("sam", "submitter"), synced("friend", "reviewer"), synced("ana", "reviewer"), withID(expertID, synced("eve", "reviewer")))
	Must(site.SyncOrganization(ctx, &v1.SyncOrganizationRequest{Id: labID, ExternalId: "lab", Name: "Lab", MemberExternalIds: []string{"ana", "friend"}}))(t)
	Must(site.SyncCampaign(ctx, &v1.SyncCampaignRequest{ExternalId: "spring", Name: "Spring"}))(t)

	writer := e.ActingAs(site, "writer")
	stages := "title: Both\nstages:\n"
	for id, rule := range map[string]string{protocolID + "1": "organization_members, organization_id: " + labID, protocolID + "2": "named_users, user_ids: [" + expertID + "]"} {
		published := Must(writer.PublishProtocol(ctx, &v1.PublishProtocolRequest{Id: id, Slug: "v" + id[len(id)-1:], Source: strings.Replace(PanelOf(1), "any_participant", rule, 1)}))(t)
		if len(published.Warnings) > 0 {
			t.Errorf("publishing warns: %v", published.Warnings)
		}
	}
	for _, n := range []string{"1", "2"} {
		stages += "- {key: stage" + n + ", kind: review, review_protocol_id: " + protocolID + n + "}\n"
	}
	contract := Must(writer.PublishContract(ctx, &v1.PublishContractRequest{Source: stages}))(t).Contract
	start := &v1.StartRunRequest{ContractId: contract.Id, Subject: &v1.Subject{
		Id: "s", Title: "S", SubmitterUserId: "sam", OrganizationId: "lab", CampaignId: "spring", ConflictedUserIds: []string{"friend"},
	}}
	begun := Must(site.StartRun(ctx, start))(t).Run
	if Must(site.StartRun(ctx, start))(t).Created {
		t.Error("the repeat started another run")
	}
	first := begun.Stages[0].ProcessId
	candidates := Must(site.ListCandidates(ctx, &v1.ListCandidatesRequest{ProcessId: first, NodeId: "panel"}))(t).Candidates
	if len(candidates) != 1 || candidates[0].ExternalId != "ana" {
		t.Fatalf("the candidates are %v", candidates)
	}
	e.Review(e.Client(Must(site.CreateToken(ctx, &v1.CreateTokenRequest{UserId: "ana", ReviewOnly: true}))(t).Token), first, "panel", Pass)

	state := func() *v1.Run { return Must(site.GetRun(ctx, &v1.GetRunRequest{RunId: begun.Id}))(t).Run }
	_, header, _ := Fetch(t, http.MethodPost, Must(site.CreateSignInLink(ctx, &v1.CreateSignInLinkRequest{UserId: "eve"}))(t).Url, nil)
	cookie, _, _ := strings.Cut(header.Get("Set-Cookie"), ";")
	var page string
	Await(t, "the expert gets a seat", func() bool {
		_, header, _ = Fetch(t, http.MethodPost, e.URL()+"/reviews/next", nil, "Cookie", cookie)
		page = header.Get("Location")
		return strings.HasPrefix(page, "/reviews/rpr_")
	})
	WantResponse(t, http.MethodPost, e.URL()+page, `action=submit&/response/verdict="pass"`, http.StatusOK, "was recorded", "Cookie", cookie, "Content-Type", "application/x-www-form-urlencoded")
	Await(t, "the run is verified", func() bool { return state().Status == run.Verified })
	if bytes.Contains(bytes.Join(e.StoredCommits(), nil), []byte("friend")) {
		t.Error("an external id is in the log")
	}
	start.Subject.Id, start.Subject.SubmitterUserId = "other", "nobody"
	Refused(site.StartRun(ctx, start))(t, connect.CodeInvalidArgument, "invalid_subject", `"nobody"`)
	e.AuditClean()
}

func TestAChosenIDBelongsToOneExternalIDForGood(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t, func(o *server.Options) { o.NATSURL = storetest.Server(t) }), t.Context()
	site, local := e.User("Site", "delegate"), e.User("Local")
	const id = "usr_0000000ana"
	for _, request := range []*v1.SyncUserRequest{withID(id, synced("ana", "reviewer")), withID(id, synced("ana", "submitter")), synced("ana", "reviewer")} {
		if got := Must(site.SyncUser(ctx, request))(t).User.Id; got != id {
			t.Errorf("%v gave %s", request, got)
		}
	}
	ben := syncAll(t, site, synced("ben", "reviewer"))[0]
	for _, taken := range []string{id, ben.Id, local.ID} {
		Refused(site.SyncUser(ctx, withID(taken, synced("cy", "reviewer"))))(t, connect.CodeAlreadyExists, "already_exists", "belongs to something else")
	}
	Refused(site.SyncUser(ctx, withID("usr_00000other", synced("ana", "reviewer"))))(t, connect.CodeAlreadyExists, "already_exists", "has the id "+id)
	Refused(site.SyncUser(ctx, withID("ana", synced("cy", "reviewer"))))(t, connect.CodeInvalidArgument, "invalid_request", "must be usr_")
	Refused(site.SyncUser(ctx, synced("cy")))(t, connect.CodeInvalidArgument, "invalid_request", "no role was named")
	// No refusal has used up an id or an external id.
	Must(site.SyncUser(ctx, withID("usr_00000other", synced("cy", "reviewer"))))(t)
	Refused(site.SyncCampaign(ctx, &v1.SyncCampaignRequest{ExternalId: "c", Id: "cmp_00000first"}))(t, connect.CodeInvalidArgument, "invalid_request", "/name")
	Must(site.SyncCampaign(ctx, &v1.SyncCampaignRequest{ExternalId: "c", Id: "cmp_0000second", Name: "C"}))(t)
	Refused(site.SyncCampaign(ctx, &v1.SyncCampaignRequest{ExternalId: "d", Id: "cmp_0000second", Name: "D"}))(t, connect.CodeAlreadyExists, "already_exists")

	Refused(e.Admin.CreateCampaign(ctx, &v1.CreateCampaignRequest{Id: "cmp_0000second", Name: "C"}))(t, connect.CodeAlreadyExists, "already_exists", "a platform keeps")

	var calls sync.WaitGroup
	winners, other := make(chan string, 8), e.Beside().Client(site.Token)
	for i, client := range slices.Repeat([]*Client{site, other}, 4) {
		calls.Go(func() {
			if reply, err := client.SyncUser(ctx, withID("usr_0contested", synced(fmt.Sprint("marked-rival", i), "reviewer"))); err == nil {
				winners <- reply.User.ExternalId
			}
		})
	}
	if calls.Wait(); len(winners) != 1 {
		t.Errorf("%d external ids got one id", len(winners))
	}
	e.AuditClean()
}

func TestAThousandUsersAreSyncedInOneCommitOrNotAtAll(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	site := e.User("Site", "delegate")
	var requests []*v1.SyncUserRequest
	for i := range 1001 {
		requests = append(requests, synced(fmt.Sprint("u", i), "reviewer"))
	}
	before := len(e.StoredCommits())
	Refused(site.SyncUsers(ctx, &v1.SyncUsersRequest{Users: requests}))(t, connect.CodeInvalidArgument, "invalid_request", "takes 1000")
	for mention, last := range map[string]*v1.SyncUserRequest{
		"/users/2: no role": synced("x"), "/users/2: an earlier user": synced("u0", "reviewer"), "/users/2/external_id": synced(" x", "reviewer"),
	} {
		Refused(site.SyncUsers(ctx, &v1.SyncUsersRequest{Users: append(requests[:2:2], last)}))(t, connect.CodeInvalidArgument, "invalid_request", mention)
	}
	Refused(site.SyncUsers(ctx, &v1.SyncUsersRequest{Users: append(requests[:2:2], withID(site.ID, synced("x", "reviewer")))}))(t, connect.CodeAlreadyExists, "already_exists", "/users/2")
	for range 2 {
		for i, user := range syncAll(t, site, requests[:1000]...) {
			if user.ExternalId != requests[i].ExternalId || !slices.Equal(user.Roles, []string{"reviewer"}) {
				t.Fatalf("user %d is %v", i, user)
			}
		}
	}
	if added := len(e.StoredCommits()) - before; added != 1 {
		t.Errorf("the syncs added %d commits", added)
	}
	e.AuditClean()
}

func TestADelegateManagesItsOwnUsersAndNoOthers(t *testing.T) {
	t.Parallel()
	e, ctx, denied := Start(t), t.Context(), connect.CodePermissionDenied
	site, local := e.User("Site", "delegate"), e.User("Local")
	users := syncAll(t, site, withID("usr_0000000ana", synced("marked-ana", "reviewer", "author")), synced("chair", "reviewer"), synced("editor", "reviewer"))
	ana, chair, editor := users[0], users[1], users[2]
	Must(e.Admin.UpdateUser(ctx, &v1.UpdateUserRequest{UserId: chair.Id, AddRoles: []string{"admin"}}))(t)
	Must(e.Admin.UpdateUser(ctx, &v1.UpdateUserRequest{UserId: editor.Id, AddRoles: []string{"author"}}))(t)
	if listed := Must(site.ListUsers(ctx, new(v1.ListUsersRequest)))(t).Users; len(listed) != 3 || Must(site.GetUser(ctx, &v1.GetUserRequest{UserId: "marked-ana"}))(t).User.Id != ana.Id {
		t.Errorf("the delegate lists %v", listed)
	}
	Refused(site.GetUser(ctx, &v1.GetUserRequest{UserId: "nobody"}))(t, connect.CodeNotFound, "not_found")
	Refused(site.GetUser(ctx, &v1.GetUserRequest{UserId: local.ID}))(t, denied, "wrong_role")
	Refused(site.CreateSignInLink(ctx, &v1.CreateSignInLinkRequest{UserId: local.ID}))(t, denied, "wrong_role")
	Refused(site.CreateToken(ctx, &v1.CreateTokenRequest{UserId: local.ID, ReviewOnly: true}))(t, denied, "wrong_role")
	Refused(site.ListTokens(ctx, &v1.ListTokensRequest{UserId: local.ID}))(t, denied, "wrong_role")
	Refused(site.RevokeToken(ctx, &v1.RevokeTokenRequest{TokenId: local.Actor(t).TokenId}))(t, denied, "wrong_role")
	for _, id := range []string{local.ID, chair.Id, editor.Id} {
		Refused(site.EraseUser(ctx, &v1.EraseUserRequest{UserId: id}))(t, denied, "wrong_role")
	}

	// For an admin, it gets their reviewer role and no more.
	whole := Must(e.Admin.CreateToken(ctx, &v1.CreateTokenRequest{UserId: chair.Id}))(t).TokenInfo
	Refused(site.CreateToken(ctx, &v1.CreateTokenRequest{UserId: "chair"}))(t, denied, "wrong_role", "review_only")
	Refused(site.RevokeToken(ctx, &v1.RevokeTokenRequest{TokenId: whole.Id}))(t, denied, "wrong_role")
	_, header, _ := Fetch(t, http.MethodPost, Must(site.CreateSignInLink(ctx, &v1.CreateSignInLinkRequest{UserId: "chair"}))(t).Url, nil)
	cookie, _, _ := strings.Cut(header.Get("Set-Cookie"), ";")
	WantResponse(t, http.MethodGet, e.URL()+"/reviews", "", http.StatusOK, "Queue", "Cookie", cookie)
	WantResponse(t, http.MethodGet, e.URL()+"/audit", "", http.StatusForbidden, "auditor role", "Cookie", cookie)
	tokens := Must(site.ListTokens(ctx, &v1.ListTokensRequest{UserId: "chair"}))(t).Tokens
	if len(tokens) != 1 || tokens[0].Source != "delegate" {
		t.Fatalf("the delegate lists %v", tokens)
	}
	Must(site.RevokeToken(ctx, &v1.RevokeTokenRequest{TokenId: tokens[0].Id}))(t)
	WantResponse(t, http.MethodGet, e.URL()+"/reviews", "", http.StatusUnauthorized, "signed out", "Cookie", cookie)

	// Each author has their own slugs.
	var protocols []*v1.Protocol
	for i, author := range []*v1.User{ana, editor} {
		published := Must(e.ActingAs(site, author.ExternalId).PublishProtocol(ctx, &v1.PublishProtocolRequest{Slug: "mine", Source: PanelOf(i + 1)}))(t).Protocol
		if protocols = append(protocols, published); published.PublisherUserId != author.Id || published.Slug != "mine" {
			t.Errorf("for %s it published %v", author.Id, published)
		}
	}
	Refused(e.ActingAs(site, "editor").YankProtocol(ctx, &v1.YankProtocolRequest{ProtocolId: protocols[0].Id}))(t, denied, "wrong_role")
	Must(e.ActingAs(site, "editor").YankProtocol(ctx, &v1.YankProtocolRequest{ProtocolId: protocols[1].Id}))(t)
	Refused(e.ActingAs(site, "editor").FindUser(ctx, &v1.FindUserRequest{NameOrEmail: "Local"}))(t, denied, "wrong_role")
	users = syncAll(t, site, synced("marked-ana", "reviewer"), synced("editor", "reviewer"))
	if !slices.Equal(users[0].Roles, []string{"reviewer"}) || !slices.Equal(users[1].Roles, []string{"reviewer", "author"}) {
		t.Errorf("a sync must take away the author role that it gave, and no other; it left %v", users)
	}

	Must(site.EraseUser(ctx, &v1.EraseUserRequest{UserId: "marked-ana"}))(t)
	Must(site.EraseUser(ctx, &v1.EraseUserRequest{UserId: ana.Id}))(t)
	if found := FilesHolding(t, e.Options.DataDir, "marked-ana"); len(found) > 0 {
		t.Errorf("the external id is still in %v", found)
	}
	Refused(site.SyncUser(ctx, withID(ana.Id, synced("marked-ana", "reviewer"))))(t, connect.CodeAlreadyExists, "already_exists", "erased")

	issued := e.Client(Must(site.CreateToken(ctx, &v1.CreateTokenRequest{UserId: "chair", ReviewOnly: true}))(t).Token)
	e.SetRoles(site, "platform")
	Refused(issued.GetCaller(ctx, new(v1.GetCallerRequest)))(t, connect.CodeUnauthenticated, "unauthenticated", "revoked")
	e.AuditClean()
}
