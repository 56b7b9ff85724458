package query_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	. "github.com/assize/assize/internal/server/servertest"
)

func TestReplayStopsAtAnyEventOrInstant(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	began, auditor := e.Clock.Now(), e.User("Both", "auditor", "reviewer")
	id := e.BeginAndAnswer(e.Publish(PanelOf(3)), "s", e.Reviewers(3), Pass, Fail, Pass)
	whole := Must(auditor.ReplayProcess(ctx, &v1.ReplayProcessRequest{ProcessId: id}))(t)
	WantMentions(t, whole.Why, `Reviewer 2 answered panel seat 2: verdict = "fail"`, "2 to accept (needs 2)", "completed: accept, by decision")
	var answers, seen int
	var evaluated bool
	for _, step := range whole.Steps {
		part := Must(auditor.ReplayProcess(ctx, &v1.ReplayProcessRequest{ProcessId: id, UntilEvent: step.Event}))(t)
		if evaluated = evaluated || step.Kind == "reducer_evaluated"; step.Kind == "response_submitted" {
			answers++
		}
		seen = len(slices.DeleteFunc(part.Process.Assignments, func(a *v1.Assignment) bool { return a.Answer == nil }))
		if len(part.Steps) != int(step.Event) || seen != answers || (part.Process.Nodes[1].Outcome != 0) != evaluated ||
			(part.Process.Status == aggregate.Running) == (step.Kind == "process_ended") {
			t.Fatalf("after %v: %v", step, part)
		}
	}
	part := Must(auditor.ReplayProcess(ctx, &v1.ReplayProcessRequest{ProcessId: id, UntilTime: timestamppb.New(began.Add(2 * time.Minute))}))(t)
	WantMentions(t, part.Why, "panel is open, with 2 of 3 answers")
	Refused(auditor.ReplayProcess(ctx, &v1.ReplayProcessRequest{ProcessId: id, UntilEvent: 99}))(t, connect.CodeInvalidArgument, "invalid_request", fmt.Sprint("has ", len(whole.Steps)))
	Refused(auditor.ReplayProcess(ctx, &v1.ReplayProcessRequest{ProcessId: id, UntilTime: timestamppb.New(began.Add(-1))}))(t, connect.CodeInvalidArgument, "invalid_request", "before")
}

func TestReplayCountsALapseFromWhenItWasDue(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	id := e.Begin(e.Publish(PanelOf(1)), &v1.Subject{Id: "s"})
	due := e.Claim(e.User("Ana"), id, "panel").Assignment.HoldUntil.AsTime()
	e.Clock.Advance(100 * time.Hour)
	Await(t, "the deadline", func() bool { return e.Process(id).Status == aggregate.Inconclusive })
	for at, want := range map[time.Time]v1.AssignmentStatus{due.Add(-1): aggregate.Held, due: aggregate.Lapsed} {
		got := Must(e.Admin.ReplayProcess(ctx, &v1.ReplayProcessRequest{ProcessId: id, UntilTime: timestamppb.New(at)}))(t).Process
		if got.Status != aggregate.Running || got.Assignments[0].Status != want {
			t.Errorf("at %v: %v", at, got)
		}
	}
}

func TestTheSubmittersReplayNamesNoReviewer(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	ana, ben, cy, platform := e.User("secret Ana"), e.User("secret Ben"), e.User("secret Cy"), e.User("Platform", "platform")
	id := e.Begin(e.Publish(PanelOf(1)), &v1.Subject{Id: "s", ConflictedUserIds: []string{cy.ID}})
	Must(ben.DeclineReview(ctx, &v1.DeclineReviewRequest{ProcessId: id, AssignmentId: e.Claim(ben, id, "panel").Assignment.Id, Reason: "secret"}))(t)
	request := &v1.ReplayProcessRequest{ProcessId: id, ForSubmitter: true}
	Refused(platform.ReplayProcess(ctx, request))(t, connect.CodePermissionDenied, "blinded")
	Must(ana.SubmitReview(ctx, &v1.SubmitReviewRequest{
		ProcessId: id, AssignmentId: e.Claim(ana, id, "panel").Assignment.Id, ResponseJson: Pass, RationaleMd: "Sound.",
		Assistance: &v1.Assistance{Provider: "secret", Model: "secret"},
	}))(t)
	text := Must(platform.ReplayProcess(ctx, request))(t).String()
	if strings.Contains(text, "secret") || strings.Contains(text, "usr_") {
		t.Error(text)
	}
	WantMentions(t, []string{text}, "Sound.", "A reviewer declined")
	Refused(platform.ReplayProcess(ctx, &v1.ReplayProcessRequest{ProcessId: id}))(t, connect.CodePermissionDenied, "wrong_role")
}

func TestTheSubmittersVersionHoldsOnlyReducersFieldsAndThoseNamed(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	ana, sam, platform := e.User("Ana"), e.User("Sam", "auditor"), e.User("Platform", "platform")
	id := e.Begin(e.Publish(PanelOf(1)), &v1.Subject{Id: "s", SubmitterUserId: sam.ID})
	Must(ana.SubmitReview(ctx, &v1.SubmitReviewRequest{
		ProcessId: id, AssignmentId: e.Claim(ana, id, "panel").Assignment.Id, RationaleMd: "Sound.", Confidence: new(0.5),
		ResponseJson: `{"verdict":"pass","to_chairs":"A weak author.","to_author":"Shorten it."}`, Citations: []*ev.Citation{{Uri: "https://example.org/mine"}},
	}))(t)
	for _, c := range []struct {
		by      *Client
		request *v1.ReplayProcessRequest
		want    string
	}{
		{platform, &v1.ReplayProcessRequest{ProcessId: id, ForSubmitter: true}, `{"verdict":"pass"}`},
		{platform, &v1.ReplayProcessRequest{ProcessId: id, ForSubmitter: true, Fields: []string{"to_author"}}, `{"verdict":"pass","to_author":"Shorten it."}`},
		{sam, &v1.ReplayProcessRequest{ProcessId: id}, `{"verdict":"pass"}`},
	} {
		got := Must(c.by.ReplayProcess(ctx, c.request))(t)
		want := &v1.Answer{Response: aggregate.ValueOf(c.want).GetStructValue(), RationaleMd: "Sound."}
		if !proto.Equal(got.Process.Assignments[0].Answer, want) || strings.Contains(got.String(), "weak") {
			t.Errorf("{%v} gives %v", c.request, got)
		}
	}
	Refused(sam.ReplayProcess(ctx, &v1.ReplayProcessRequest{ProcessId: id, ForSubmitter: true, Fields: []string{"to_chairs"}}))(t, connect.CodePermissionDenied, "blinded")
}

func TestReplaySaysHowEachAnswersSessionBegan(t *testing.T) {
	t.Parallel()
	post, ctx := StartMailServer(t), t.Context()
	e := Start(t, post.Use)
	id := e.Begin(e.Publish(PanelOf(6)), &v1.Subject{Id: "s"})
	inBrowser := func(user *Client, link string) {
		_, header, _ := Fetch(t, http.MethodPost, link, nil)
		cookie, _, _ := strings.Cut(header.Get("Set-Cookie"), ";")
		page := e.URL() + "/reviews/" + id + "/" + e.Claim(user, id, "panel").Assignment.Id
		WantResponse(t, http.MethodPost, page, `action=submit&/response/verdict="pass"`, http.StatusOK, "was recorded", "Cookie", cookie, "Content-Type", "application/x-www-form-urlencoded")
	}
	ana, ben, cy := e.User("Ana"), e.User("Ben"), e.Person("Cy")
	e.Review(e.User("Dee"), id, "panel", Pass)
	e.Review(e.Client(Must(ana.CreateToken(ctx, &v1.CreateTokenRequest{ReviewOnly: true}))(t).Token), id, "panel", Pass)
	inBrowser(ben, Must(e.Admin.CreateSignInLink(ctx, &v1.CreateSignInLinkRequest{UserId: ben.ID}))(t).Url)
	Must(e.Admin.UpdateUser(ctx, &v1.UpdateUserRequest{UserId: cy.ID, Email: new("other@example.org")}))(t)
	e.Invite(cy.ID)
	inBrowser(cy, post.Await(1).Link())
	site := e.User("Site", "delegate")
	Must(site.SyncUser(ctx, &v1.SyncUserRequest{ExternalId: "eve", DisplayName: "Eve", Roles: []string{"reviewer"}}))(t)
	e.Review(e.ActingAs(site, "eve"), id, "panel", Pass)

	successor := Must(e.Admin.RetryProcess(ctx, &v1.RetryProcessRequest{ProcessId: id, Reason: "A conflict", ConflictedUserIds: []string{e.User("Gus").ID}}))(t).Started.Process.Id
	story := func(request *v1.ReplayProcessRequest) (lines []string) {
		for _, step := range Must(e.Admin.ReplayProcess(ctx, request))(t).Steps {
			lines = append(lines, "("+step.Credential+")")
		}
		return lines
	}
	for _, process := range []string{id, successor} {
		WantMentions(t, story(&v1.ReplayProcessRequest{ProcessId: process}), "(with an API token from an admin, Admin)", "(with an API token of their own making)",
			"(signed in with a link from an admin, Admin)", "(signed in by mail; an admin changed their address or account at 2026-03-02 09:00:00 UTC)", "(through the delegate Site)")
	}
	e.Review(e.User("Fay"), successor, "panel", Pass)
	if told := strings.Join(story(&v1.ReplayProcessRequest{ProcessId: successor, ForSubmitter: true}), "\n"); strings.Contains(told, "signed in") || strings.Contains(told, "token") {
		t.Errorf("the submitter is told:\n%s", told)
	}
	e.AuditClean()
}
