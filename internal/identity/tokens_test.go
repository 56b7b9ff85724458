package identity_test

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/feed"
	"github.com/assize/assize/internal/server"
	. "github.com/assize/assize/internal/server/servertest"
)

func TestTokensExpireAreRevokedAndAreNeverStored(t *testing.T) {
	t.Parallel()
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
	if files := FilesHolding(t, e.Options.DataDir, ben.Token[len(ben.Token)-26:]); len(files) > 0 {
		t.Errorf("a secret is in %v", files)
	}
	if files := FilesHolding(t, e.Options.DataDir, "Lead"); len(files) == 0 || slices.ContainsFunc(files, func(file string) bool { return !strings.Contains(file, "profiles") }) {
		t.Errorf("a name is in %v, and belongs in the profiles alone", files)
	}
	if mode := Must(os.Stat(filepath.Join(e.Options.DataDir, server.AdminTokenFile)))(t).Mode().Perm(); mode != 0o600 {
		t.Errorf("the admin token has mode %o", mode)
	}
	e.Restart()
	Must(e.Admin.GetCaller(ctx, whoami))(t)
	Refused(lead.GetCaller(ctx, whoami))(t, connect.CodeUnauthenticated, "unauthenticated", "revoked")
}

func TestReviewersIssueOnlyTheirOwnReviewOnlyTokens(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t, func(o *server.Options) { o.PublicURL = "https://reviews.example.org/" }), t.Context()
	ana, ben := e.User("Ana", "reviewer", "auditor"), e.User("Ben")
	Refused(ana.CreateToken(ctx, &v1.CreateTokenRequest{UserId: ana.ID}))(t, connect.CodePermissionDenied, "wrong_role")
	Refused(ana.CreateToken(ctx, &v1.CreateTokenRequest{UserId: ben.ID, ReviewOnly: true}))(t, connect.CodePermissionDenied, "wrong_role")
	Refused(ana.CreateSignInLink(ctx, &v1.CreateSignInLinkRequest{UserId: ben.ID}))(t, connect.CodePermissionDenied, "wrong_role")

	agent := e.Client(Must(ana.CreateToken(ctx, &v1.CreateTokenRequest{ReviewOnly: true}))(t).Token)
	Refused(agent.CreateToken(ctx, &v1.CreateTokenRequest{ReviewOnly: true}))(t, connect.CodePermissionDenied, "wrong_role")
	Refused(agent.CreateSignInLink(ctx, &v1.CreateSignInLinkRequest{UserId: ana.ID}))(t, connect.CodePermissionDenied, "wrong_role")

	link := Must(ana.CreateSignInLink(ctx, &v1.CreateSignInLinkRequest{UserId: ana.ID}))(t).Url
	secret, ok := strings.CutPrefix(link, "https://reviews.example.org/reviews/sign-in/")
	if !ok {
		t.Fatalf("the link is %s", link)
	}
	Refused(e.Client(secret).GetCaller(ctx, new(v1.GetCallerRequest)))(t, connect.CodeUnauthenticated, "unauthenticated", "browser")
}

func TestNothingOutlivesTheExpiringTokenThatMadeIt(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(e *Engine, makerID string){
		"expired": func(e *Engine, _ string) { e.Clock.Advance(time.Minute) },
		"revoked": func(e *Engine, makerID string) {
			Must(e.Admin.RevokeToken(t.Context(), &v1.RevokeTokenRequest{TokenId: makerID}))(t)
		},
	} {
		e, ctx := Start(t), t.Context()
		ana, boss := e.User("Ana", "reviewer", "platform"), e.User("Boss", "reviewer", "admin")
		brief := func(user *Client) (*Client, string) {
			made := Must(e.Admin.CreateToken(ctx, &v1.CreateTokenRequest{UserId: user.ID, ExpiresIn: durationpb.New(time.Minute)}))(t)
			return e.Client(made.Token), made.TokenInfo.Id
		}
		fromPage := func(cookie string) *Client {
			_, _, page := Fetch(t, http.MethodPost, e.URL()+"/reviews/tokens", nil, "Cookie", cookie)
			return e.Client(regexp.MustCompile(`assize-tok_[\w-]+`).FindString(page))
		}
		maker, makerID := brief(ana)
		until := e.Clock.Now().Add(time.Minute)
		agent := Must(maker.CreateToken(ctx, &v1.CreateTokenRequest{ReviewOnly: true}))(t)
		link := Must(maker.CreateSignInLink(ctx, &v1.CreateSignInLinkRequest{UserId: ana.ID}))(t)
		hook := Must(maker.CreateWebhook(ctx, &v1.CreateWebhookRequest{Url: "https://hooks.invalid/", Filter: &v1.FeedFilter{Types: []string{feed.RunEnded}}}))(t).Webhook
		for _, said := range []*timestamppb.Timestamp{agent.TokenInfo.ExpiresAt, link.ExpiresAt, hook.ExpiresAt} {
			if !said.AsTime().Equal(until) {
				t.Errorf("something is said to end at %v", said)
			}
		}
		_, header, _ := Fetch(t, http.MethodPost, link.Url, nil)
		cookie, _, _ := strings.Cut(header.Get("Set-Cookie"), ";")
		ending := []*Client{e.Client(agent.Token), fromPage(cookie)}
		_, ordinary := e.SignIn(ana)
		admin, adminID := brief(boss)
		lasting := []*Client{fromPage(ordinary), e.Client(Must(admin.CreateToken(ctx, &v1.CreateTokenRequest{ReviewOnly: true}))(t).Token)}
		for _, client := range ending {
			Must(client.GetCaller(ctx, new(v1.GetCallerRequest)))(t)
		}

		end(e, makerID)
		end(e, adminID)
		for _, client := range ending {
			Refused(client.GetCaller(ctx, new(v1.GetCallerRequest)))(t, connect.CodeUnauthenticated, "unauthenticated", name)
		}
		WantResponse(t, http.MethodGet, e.URL()+"/reviews", "", http.StatusUnauthorized, "signed out", "Cookie", cookie)
		if state := Must(e.Admin.ListWebhooks(ctx, new(v1.ListWebhooksRequest)))(t).Webhooks[0].State; state != v1.WebhookState_WEBHOOK_STATE_ENDED {
			t.Errorf("the webhook is %v", state)
		}
		e.Clock.Advance(40 * 24 * time.Hour) // the ordinary session has ended too
		for _, client := range lasting {
			Must(client.GetCaller(ctx, new(v1.GetCallerRequest)))(t)
		}
		e.AuditClean()
	}
}
