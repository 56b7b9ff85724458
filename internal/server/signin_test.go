package server_test

import (
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect/v2"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/server"
	. "github.com/assize/assize/internal/server/servertest"
)

func TestReviewersIssueOnlyTheirOwnReviewOnlyTokens(t *testing.T) {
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

func TestADraftIsPrivateOutlivesALapseAndIsErasedOnceSubmitted(t *testing.T) {
	e, ctx := Start(t), t.Context()
	ana, ben := e.User("Ana"), e.User("Ben")
	id := e.Begin(e.Publish(panelOf(3)), &v1.Subject{Id: "s"})
	draftOf := func(reviewer *Client) string {
		request := &v1.GetAssignmentRequest{ProcessId: id, AssignmentId: e.Claim(reviewer, id, "panel").Assignment.Id}
		return Must(reviewer.GetAssignment(ctx, request))(t).Draft.GetRationaleMd()
	}
	save := &v1.SaveDraftRequest{ProcessId: id, AssignmentId: e.Claim(ana, id, "panel").Assignment.Id, Draft: &v1.Draft{ResponseJson: `{}`, RationaleMd: "HALF A THOUGHT"}}
	Refused(ben.SaveDraft(ctx, save))(t, connect.CodeFailedPrecondition, "no_claim")
	e.Clock.Advance(3 * time.Hour)
	if saved := Must(ana.SaveDraft(ctx, save))(t); len(saved.Problems) != 1 || saved.Problems[0].Path != "/response/verdict" {
		t.Errorf("the draft's problems are %v", saved.Problems)
	}
	if mine, theirs := draftOf(ana), draftOf(ben); mine != "HALF A THOUGHT" || theirs != "" {
		t.Errorf("Ana's draft is %q and Ben's %q", mine, theirs)
	}

	e.Review(ana, id, "panel", pass)
	Refused(ana.SaveDraft(ctx, save))(t, connect.CodeFailedPrecondition, "already_completed")
	e.Stop()
	if len(filesHolding(t, e.Options.DataDir, "HALF A THOUGHT")) == 0 {
		t.Fatal("the search does not find the draft while it is there")
	}
	e.Restart()
	Await(t, "the draft is erased", func() bool { return len(filesHolding(t, e.Options.DataDir, "HALF A THOUGHT")) == 0 })
}
