package query_test

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect/v2"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/server"
	. "github.com/assize/assize/internal/server/servertest"
	"github.com/assize/assize/internal/store/storetest"
)

func TestWhoMayReadAMaterial(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	content := append(bytes.Repeat([]byte("0123456789"), 120_000), "end"...)
	paper, evidence := e.Upload("paper", "text/plain", content), e.Upload("log", "text/plain", []byte("hidden"))
	paper.Size, evidence.StageEvidence = 0, true
	remote := &ev.Artifact{Key: "data", MediaType: "text/csv", Sha256: strings.Repeat("0", 64), Url: "https://example.org/data"}
	protocolID, subject := e.Publish(PanelOf(3)), &v1.Subject{Id: "s", Artifacts: []*ev.Artifact{paper, evidence, remote}}
	id := e.Begin(protocolID, subject)
	e.Begin(protocolID, subject) // a repeat, although the size was filled in
	listed := Must(e.Admin.ListMaterials(ctx, &v1.ListMaterialsRequest{ProcessId: id}))(t).Materials
	uri, hidden := listed[0].Uri, listed[1].Uri
	reads := func(who *Client) {
		t.Helper()
		if got := Must(who.Read(ctx, uri))(t); !bytes.Equal(got, content) || listed[0].Size != uint64(len(got)) {
			t.Fatalf("read %d bytes, listed as %d", len(got), listed[0].Size)
		}
	}
	ana, ben, cy := e.User("ana"), e.User("ben"), e.User("cy", "reviewer", "auditor")
	_, unknown := ana.Read(ctx, "assize://materials/"+id+"/mat_0000000000")
	closed := func(who *Client, uri string) {
		t.Helper()
		Refused(who.Read(ctx, uri))(t, connect.CodeNotFound, "not_found")
		if _, err := who.CreateDownloadLink(ctx, &v1.CreateDownloadLinkRequest{Uri: uri}); err == nil || err.Error() != unknown.Error() {
			t.Fatalf("got %v, want %v", err, unknown)
		}
	}
	reads(e.Admin)
	closed(ana, uri)
	closed(ana, "assize://materials/rpr_0000000000/mat_0000000000")
	closed(cy, uri)
	Refused(cy.ListMaterials(ctx, &v1.ListMaterialsRequest{ProcessId: id}))(t, connect.CodePermissionDenied, "blinded")
	Refused(e.User("site", "platform").Read(ctx, uri))(t, connect.CodePermissionDenied, "wrong_role")
	Refused(ana.Read(ctx, "paper"))(t, connect.CodeInvalidArgument, "invalid_request")

	claim := e.Claim(ana, id, "panel").Assignment
	reads(ana)
	closed(ana, hidden)
	closed(ben, uri)
	Refused(ana.Read(ctx, listed[2].Uri))(t, connect.CodeFailedPrecondition, "stored_elsewhere", remote.Url)
	plain := e.URL() + "/" + strings.TrimPrefix(uri, "assize://")
	WantResponse(t, "GET", plain, "", 401, `"code":"unauthenticated"`)
	WantResponse(t, "GET", plain, "", 206, "89end", "Authorization", "Bearer "+ana.Token, "Range", "bytes=-5")

	link := func() string {
		return Must(ana.CreateDownloadLink(ctx, &v1.CreateDownloadLinkRequest{Uri: uri}))(t).Url
	}
	first := link()
	WantResponse(t, "GET", first, "", 200, "89end")
	e.Clock.Advance(5 * time.Minute)
	WantResponse(t, "GET", first, "", 401, "expired")
	second := link()
	Must(ana.DeclineReview(ctx, &v1.DeclineReviewRequest{ProcessId: id, AssignmentId: claim.Id}))(t)
	WantResponse(t, "GET", second, "", 404, "not_found")

	e.Review(ben, id, "panel", Pass)
	e.Clock.Advance(e.Claim(cy, id, "panel").Assignment.HoldUntil.AsTime().Sub(e.Clock.Now()))
	reads(ben)
	closed(cy, uri)
}

func TestASkillReachesReviewersThroughAProjector(t *testing.T) {
	t.Parallel()
	natsURL := storetest.Server(t)
	e, ctx := Start(t, func(o *server.Options) { o.NATSURL = natsURL }), t.Context()
	const id, text = "skv_0000000000", "Add up each column."
	author, ana := e.User("author", "author"), e.User("ana")
	publish := func(who *Client, id, text string) (*v1.PublishSkillResponse, error) {
		return who.PublishSkill(ctx, &v1.PublishSkillRequest{Id: id, Name: "sums", SkillMd: text})
	}
	Must(publish(author, id, text))(t)
	Must(publish(author, id, text))(t)
	Refused(publish(author, id, "Other."))(t, connect.CodeAlreadyExists, "already_exists")
	Refused(publish(author, "sums", " "))(t, connect.CodeInvalidArgument, "invalid_request", "/id", "/skill_md")
	Refused(publish(ana, "", text))(t, connect.CodePermissionDenied, "wrong_role")
	Refused(e.User("other", "author").YankSkill(ctx, &v1.YankSkillRequest{SkillVersionId: id}))(t, connect.CodePermissionDenied, "wrong_role")
	Must(author.YankSkill(ctx, &v1.YankSkillRequest{SkillVersionId: id}))(t)

	source := strings.Replace(PanelOf(1), "    rubric:", "    skills: [{skill_version_id: "+id+", requirement: required}]\n    rubric:", 1)
	skill := e.Claim(ana, e.Begin(e.Publish(source), &v1.Subject{Id: "s"}), "panel").Bundle.Materials[0]
	options := e.Options
	options.DataDir = t.TempDir()
	projector := Must(server.StartProjector(ctx, options))(t)
	t.Cleanup(func() { Must(0, projector.Close())(t) })
	if got := string(Must(NewClient(projector.URL, ana.Token).Read(ctx, skill.Uri))(t)); got != text || !skill.Required {
		t.Errorf("read %q of %v", got, skill)
	}
	Refused(NewClient(projector.URL, e.Admin.Token).Upload(ctx, []byte("x")))(t, connect.CodeFailedPrecondition, "read_only")
}
