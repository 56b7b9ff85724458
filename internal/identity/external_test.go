package identity_test

import (
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect/v2"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/repository"
	. "github.com/assize/assize/internal/server/servertest"
	"github.com/assize/assize/internal/store"
)

// reserveOnly leaves what a sync does that stops before its commit, and returns what Reserve did.
func reserveOnly(t *testing.T, e *Engine, externalID, wanted string) (string, error) {
	t.Helper()
	e.Stop()
	st := Must(store.Open(t.Context(), store.Options{Dir: e.Options.DataDir}))(t)
	id, err := Must(identity.Open(t.Context(), st, repository.New(st.Log(), time.Now), time.Now))(t).Reserve(t.Context(), events.UserID, externalID, wanted)
	Must(0, st.Close())(t)
	e.Restart()
	return id, err
}

func errorOf[T any](_ T, err error) error { return err }

// A platform that learned such an id could choose it for a second external id.
func TestAnIDThatIsOnlyReservedIsToldToNobody(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	token, protocolID := e.User("Site", "delegate", "platform").Token, e.Publish(PanelOf(1))
	id, site := Must(reserveOnly(t, e, "ben", ""))(t), e.Client(token)
	for call, err := range map[string]error{
		"GetUser":      errorOf(site.GetUser(ctx, &v1.GetUserRequest{UserId: "ben"})),
		"CreateToken":  errorOf(site.CreateToken(ctx, &v1.CreateTokenRequest{UserId: "ben", ReviewOnly: true})),
		"GetCaller":    errorOf(site.GetCaller(actingAs(t, "ben"), new(v1.GetCallerRequest))),
		"SyncCampaign": errorOf(site.SyncCampaign(ctx, &v1.SyncCampaignRequest{ExternalId: "c", Name: "C", ReviewerExternalIds: []string{"ben"}})),
		"SyncUser":     errorOf(site.SyncUser(ctx, &v1.SyncUserRequest{ExternalId: "ben", Id: "usr_00000other", DisplayName: "Ben", Roles: []string{"reviewer"}})),
		"StartProcess": errorOf(site.StartProcess(ctx, &v1.StartProcessRequest{ProtocolId: protocolID, Subject: &v1.Subject{Id: "s", Title: "S", SubmitterUserId: "ben"}})),
	} {
		if err == nil || strings.Contains(err.Error(), id) {
			t.Errorf("%s gave %v", call, err)
		}
	}
	if got := syncUser(t, site, "ben"); got != id {
		t.Errorf("the repeat gave %s, and %s was reserved", got, id)
	}
	Refused(site.SyncUser(ctx, &v1.SyncUserRequest{ExternalId: "cy", Id: id, DisplayName: "Cy", Roles: []string{"reviewer"}}))(t, connect.CodeAlreadyExists, "already_exists")
}

func TestAnErasureRemovesAChoiceOfIDThatCameTooLate(t *testing.T) {
	t.Parallel()
	e := Start(t)
	id := syncUser(t, e.Admin, "marked-ana")
	if _, err := reserveOnly(t, e, "marked-ana", "usr_000toolate"); err == nil {
		t.Fatal("an external id got a second id")
	}
	Must(e.Admin.EraseUser(t.Context(), &v1.EraseUserRequest{UserId: id}))(t)
	if found := FilesHolding(t, e.Options.DataDir, "marked-ana"); len(found) > 0 {
		t.Errorf("the external id is still in %v", found)
	}
}
