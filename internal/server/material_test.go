package server_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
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

// wantTransfer makes a plain HTTP request, with headers in pairs, and checks the status and a part of the reply.
func wantTransfer(t *testing.T, method, url, body string, status int, part string, headers ...string) {
	t.Helper()
	request := Must(http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body)))(t)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if reply := string(Must(io.ReadAll(response.Body))(t)); response.StatusCode != status || !strings.Contains(reply, part) {
		t.Fatalf("%s %s: got %d %.200q, want %d with %q", method, url, response.StatusCode, reply, status, part)
	}
}

func TestWhoMayReadAMaterial(t *testing.T) {
	e, ctx := Start(t), t.Context()
	content := append(bytes.Repeat([]byte("0123456789"), 120_000), "end"...)
	paper, evidence := e.Upload("paper", "text/plain", content), e.Upload("log", "text/plain", []byte("hidden"))
	paper.Size, evidence.StageEvidence = 0, true
	remote := &ev.Artifact{Key: "data", MediaType: "text/csv", Sha256: strings.Repeat("0", 64), Url: "https://example.org/data"}
	protocolID, subject := e.Publish(panelOf(3)), &v1.Subject{Id: "s", Artifacts: []*ev.Artifact{paper, evidence, remote}}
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
	wantTransfer(t, "GET", plain, "", 401, `"code":"unauthenticated"`)
	wantTransfer(t, "GET", plain, "", 206, "89end", "Authorization", "Bearer "+ana.Token, "Range", "bytes=-5")

	link := func() string {
		return Must(ana.CreateDownloadLink(ctx, &v1.CreateDownloadLinkRequest{Uri: uri}))(t).Url
	}
	first := link()
	wantTransfer(t, "GET", first, "", 200, "89end")
	e.Clock.Advance(5 * time.Minute)
	wantTransfer(t, "GET", first, "", 401, "expired")
	second := link()
	Must(ana.DeclineReview(ctx, &v1.DeclineReviewRequest{ProcessId: id, AssignmentId: claim.Id}))(t)
	wantTransfer(t, "GET", second, "", 404, "not_found")

	e.Review(ben, id, "panel", pass)
	e.Clock.Advance(e.Claim(cy, id, "panel").Assignment.HoldUntil.AsTime().Sub(e.Clock.Now()))
	reads(ben)
	closed(cy, uri)
}

func TestUploadsAndTheStartsThatNameThem(t *testing.T) {
	e, ctx := Start(t, func(o *server.Options) { o.MaxArtifactBytes = 5 }), t.Context()
	url, bearer, hash := e.URL()+"/artifacts", "Bearer "+e.Admin.Token, fmt.Sprintf("%x", sha256.Sum256([]byte("12345")))
	wantTransfer(t, "POST", url, "12345", 200, `{"sha256":"`+hash+`","size":5}`, "Authorization", bearer)
	wantTransfer(t, "POST", url, "123456", 429, "too_large", "Authorization", bearer)
	wantTransfer(t, "POST", url, "1", 400, "--data-binary", "Authorization", bearer, "Content-Type", "multipart/form-data; boundary=x")
	wantTransfer(t, "POST", url, "1", 403, "wrong_role", "Authorization", "Bearer "+e.User("ana").Token)
	Refused(e.Admin.Upload(ctx, []byte("123456")))(t, connect.CodeResourceExhausted, "too_large")

	protocolID := e.Publish(panelOf(1))
	for mention, artifact := range map[string]*ev.Artifact{
		`hash of "paper"`: {Sha256: strings.Repeat("0", 64)},
		`"paper" has 5`:   {Sha256: hash, Size: 4},
		"0/url":           {Sha256: hash, Url: "JavaScript:alert(1)"},
		"data:":           {Sha256: hash, Url: "data:text/html,x"},
	} {
		artifact.Key, artifact.MediaType = "paper", "text/plain"
		subject := &v1.Subject{Id: "s", Title: "T", NoSubmitter: true, Artifacts: []*ev.Artifact{artifact}}
		Refused(e.Admin.StartProcess(ctx, &v1.StartProcessRequest{ProtocolId: protocolID, Subject: subject}))(t, connect.CodeInvalidArgument, "invalid_subject", mention)
	}

	spool := filepath.Join(e.Options.DataDir, "uploads")
	wantEmpty := func() {
		t.Helper()
		if left := Must(os.ReadDir(spool))(t); len(left) > 0 {
			t.Errorf("left %v", left)
		}
	}
	wantEmpty()
	e.Stop()
	Must(0, os.WriteFile(filepath.Join(spool, "1.assize-upload"), nil, 0o600))(t)
	e.Restart()
	wantEmpty()
}

func TestASkillReachesReviewersThroughAProjector(t *testing.T) {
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

	source := strings.Replace(panelOf(1), "    rubric:", "    skills: [{skill_version_id: "+id+", requirement: required}]\n    rubric:", 1)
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
