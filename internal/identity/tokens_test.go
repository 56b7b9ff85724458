package identity_test

import (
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
