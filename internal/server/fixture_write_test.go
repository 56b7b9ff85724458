package server_test

import (
	"archive/zip"
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/structpb"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/run"
	"github.com/assize/assize/internal/audit"
	"github.com/assize/assize/internal/audit/publiclog"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/hosted"
	"github.com/assize/assize/internal/server"
	. "github.com/assize/assize/internal/server/servertest"
)

var newFixture = flag.String("write-fixture", "", "write what this version stores to a new folder of testdata, such as format-3")

// failingTwice is a model provider whose first reply is a refusal, and whose second fails the rubric.
func failingTwice(t *testing.T) hosted.Options {
	var calls atomic.Int32
	replies := []http.HandlerFunc{ModelRefuses("cyber"), ModelSays(`{"response":{}}`, "end_turn"), ModelSays(`{"response":`+Pass+`}`, "end_turn")}
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { replies[min(calls.Add(1), 3)-1](w, r) }))
	t.Cleanup(provider.Close)
	return hosted.Options{APIKey: "not-a-key", BaseURL: provider.URL}
}

// fillHistory gives the log a restore, a new origin and key, a recovered admin and a witness.
func fillHistory(t *testing.T, e *Engine, facts *manifest) {
	e.Restore(Must(e.Admin.TakeBackup(t.Context()))(t))
	changed := Must(e.Admin.ChangeOrigin(t.Context(), &v1.ChangeOriginRequest{PreviousOrigin: directory.FirstOrigin(facts.PublicKey), Reason: "Restored."}))(t)
	Must(e.Admin.RotateKey(t.Context(), new(v1.RotateKeyRequest)))(t)
	witness := StartWitness(t, "north")
	witness.Admit(e.Keys().NoteKey)
	policy := "log " + e.Keys().NoteKey + "\n" + witness.Line + "quorum north\n"
	facts.Origin, facts.Policy = changed.Origin, policy
	e.Stop()
	Must(server.RecoverAdmin(t.Context(), e.Options, "", false))(t)
	e.Options.WitnessPolicy = Must(publiclog.ParsePolicy(policy))(t)
	e.Restart()
}

// fillWebhook leaves a webhook with one failed delivery, whose endpoint has since said that it is gone.
func fillWebhook(t *testing.T, e *Engine) {
	var status atomic.Int32
	status.Store(http.StatusInternalServerError)
	endpoint := e.AddAnsweringEndpoint(false, func(http.Header, *http.Request, string) int { return int(status.Load()) })
	e.BeginPanels(0, 1)
	Await(t, "a delivery has failed for good", func() bool { e.Clock.Advance(time.Hour); return len(endpoint.FailedDeliveries()) == 1 })
	status.Store(http.StatusGone)
	e.BeginPanels(1, 2)
	Await(t, "the webhook is gone", func() bool {
		e.Clock.Advance(time.Minute)
		return endpoint.Webhook().State == v1.WebhookState_WEBHOOK_STATE_GONE
	})
}

// fillCorrections retries a process with one answer carried and one dropped, and audits it.
func fillCorrections(t *testing.T, e *Engine, exports map[string]string) {
	ctx, people, protocolID := t.Context(), e.Reviewers(4), e.Publish(PanelOf(3))
	first := e.Begin(protocolID, &v1.Subject{Id: "corrected", Fields: []*ev.Field{{Name: "Abstract", Text: "Short."}}, Metadata: map[string]string{"label": "pass"}})
	e.Review(people[0], first, "panel", Pass)
	e.Review(people[1], first, "panel", Fail)
	retry := &v1.RetryProcessRequest{ProcessId: first, Reason: "A conflict.", ConflictedUserIds: []string{people[1].ID}}
	exports["replaced"], exports["carried"] = first, Must(e.Admin.RetryProcess(ctx, retry))(t).Started.Process.Id
	e.Claim(people[2], exports["carried"], "panel")
	Must(e.Admin.DeactivateUser(ctx, &v1.DeactivateUserRequest{UserId: people[2].ID}))(t)
	Must(e.Admin.ReactivateUser(ctx, &v1.ReactivateUserRequest{UserId: people[2].ID}))(t)
	for _, person := range []*Client{people[3], e.User("Dee")} {
		e.Review(person, exports["carried"], "panel", Pass)
	}
	Must(e.Admin.StartAuditSample(ctx, &v1.StartAuditSampleRequest{
		ProtocolId: e.Publish(strings.Replace(PanelOf(1), "acceptance", "audit", 1)), Filter: &v1.ProcessFilter{SubjectId: "corrected"}, Size: 1, Seed: "spring",
	}))(t)
	Must(e.Admin.EraseFile(ctx, &v1.EraseFileRequest{Sha256: e.Upload("gone.txt", "text/plain", []byte("Erased.")).Sha256}))(t)
}

// fillPlatform syncs users and a group, and publishes for an author, with chosen ids.
func fillPlatform(t *testing.T, e *Engine, facts *manifest) {
	ctx, site := t.Context(), e.User("Site", "delegate")
	for i, roles := range [][]string{{"reviewer"}, {"reviewer", "author"}} {
		Must(site.SyncUser(ctx, &v1.SyncUserRequest{Id: syncedID, ExternalId: "42", DisplayName: "Ben", Email: fmt.Sprint("ben", i, "@example.org"), Roles: roles}))(t)
		Must(site.SyncOrganization(ctx, &v1.SyncOrganizationRequest{ExternalId: "lab", Name: fmt.Sprint("Lab ", i), MemberExternalIds: []string{"42"}}))(t)
	}
	Must(e.ActingAs(site, "42").PublishProtocol(ctx, &v1.PublishProtocolRequest{Id: chosenProtocolID, Slug: "chosen", Source: PanelOf(2)}))(t)
	facts.DelegateToken, facts.DelegatedToken = site.Token, Must(site.CreateToken(ctx, &v1.CreateTokenRequest{UserId: "42", ReviewOnly: true}))(t).Token
}

// fillSignIn leaves sessions from mail and from the provider, a reminder, an unused link and a queued invitation.
func fillSignIn(t *testing.T, e *Engine, post *MailServer, provider OpenID, facts *manifest) {
	cy, path := e.Person("Cy"), func(address string) string { return strings.TrimPrefix(address, e.URL()) }
	e.Invite(cy.ID)
	_, header, _ := Fetch(t, http.MethodPost, post.Await(1).Link(), nil)
	facts.MailSession, _, _ = strings.Cut(header.Get("Set-Cookie"), ";")
	e.AdvanceAndMail(24 * time.Hour)
	facts.UnsubscribePath = path(strings.Trim(post.Await(2).Header.Get("List-Unsubscribe"), "<>"))
	e.Invite(cy.ID)
	facts.UnusedLinkPath = path(post.Await(3).Link())

	provider.Next("cy", "cy@example.org")
	browser := &http.Client{Jar: Must(cookiejar.New(nil))(t)}
	Must(0, Must(browser.Get(e.URL()+"/reviews/sso"))(t).Body.Close())(t) //nolint:bodyclose // it is closed here
	post.Stop()
	Must(e.Admin.InviteUsers(t.Context(), &v1.InviteUsersRequest{UserIds: []string{e.Person("Waiting").ID}}))(t)
}

// fillFixture gives an engine a little of everything that it stores, and returns what to export.
func fillFixture(t *testing.T, e *Engine, post *MailServer, provider OpenID, facts *manifest) (exports map[string]string) {
	fillHistory(t, e, facts)
	fillWebhook(t, e)
	ctx, panel, ana, sam := t.Context(), e.Reviewers(3), e.User("Ana"), e.User("Sam", "submitter")
	skill := Must(e.Admin.PublishSkill(ctx, &v1.PublishSkillRequest{Name: "method", SkillMd: "# Read twice"}))(t).Skill.Id
	single := e.Publish(strings.Replace(PanelOf(1), "    visibility:", "    skills: [{skill_version_id: "+skill+", requirement: required}]\n    visibility:", 1))
	files := func() []*ev.Artifact { return []*ev.Artifact{e.Upload("paper.txt", "text/plain", []byte("A paper."))} }
	exports = map[string]string{"deadline": e.Begin(single, &v1.Subject{Id: "deadline"})}
	e.Claim(ana, exports["deadline"], "panel")
	e.Clock.Advance(72 * time.Hour)
	Await(t, "the deadline fires", func() bool { return e.Process(exports["deadline"]).Status == aggregate.Inconclusive })
	exports["retry"] = Must(e.Admin.RetryProcess(ctx, &v1.RetryProcessRequest{ProcessId: exports["deadline"]}))(t).Started.Process.Id
	e.Claim(panel[0], exports["retry"], "panel")
	Must(e.Admin.CancelProcess(ctx, &v1.CancelProcessRequest{ProcessId: exports["retry"], Reason: "withdrawn"}))(t)

	split := e.Begin(e.Publish(Escalation(t)), &v1.Subject{Id: "split", SubmitterUserId: sam.ID, CampaignId: e.Campaign(panel...), Artifacts: files()})
	Must(panel[0].DeclineReview(ctx, &v1.DeclineReviewRequest{ProcessId: split, AssignmentId: e.Claim(panel[0], split, "panel").Assignment.Id, Reason: "later"}))(t)
	for i, response := range []string{Pass, Fail, Uncertain} {
		e.Review(panel[i], split, "panel", response)
	}
	exports["split"], facts.Receipt = split, Must(protojson.MarshalOptions{UseProtoNames: true}.Marshal(e.Review(ana, split, "expert", Fail).Receipt))(t)

	exports["agreed"] = e.Begin(e.Publish(Escalation(t)), &v1.Subject{Id: "agreed", CampaignId: e.Campaign(panel...)})
	for _, person := range panel {
		e.Review(person, exports["agreed"], "panel", Pass)
	}

	scored, _, _ := strings.Cut(strings.Replace(PanelOf(3), "[verdict]", "[amount]", 1), "    op: k_of_n")
	exports["mean"] = e.Begin(e.Publish(scored+"    op: threshold\n    config: {field: amount, aggregate: mean, accept_gte: 4, reject_lt: 2}\noutput: decision\npolicy: {assignment_timeout_hours: 72}"), &v1.Subject{Id: "mean"})
	for i, amount := range []string{"4", "4", "5"} {
		e.Review(panel[i], exports["mean"], "panel", `{"amount":`+amount+`}`)
	}

	model := strings.NewReplacer("kind: human", "kind: agent", "eligibility: {rule: any_participant}", "allowed: [{provider: anthropic, model: m, config: {}}, {provider: anthropic, model: n, config: {effort: max}}]").Replace(PanelOf(1))
	exports["hosted"] = e.Begin(e.Publish(model), &v1.Subject{Id: "hosted"})
	Await(t, "the model has answered", func() bool {
		e.Clock.Advance(100 * time.Millisecond)
		return e.Process(exports["hosted"]).Status == aggregate.Completed
	})

	contract := "{title: Twice, stages: [{key: tests, kind: program}, {key: read, kind: review, review_protocol_id: " + single + "}]}"
	v := Verification{Engine: e, ContractID: Must(e.Admin.PublishContract(ctx, &v1.PublishContractRequest{Source: contract}))(t).Contract.Id}
	exports["run"] = v.BeginRun("run")
	e.Review(ana, v.ReportTests(exports["run"], run.Pass).Stages[1].ProcessId, "panel", Pass)
	v.AwaitEnd(exports["run"])

	Must(e.Admin.YankContract(ctx, &v1.YankContractRequest{ContractId: v.ContractID}))(t)
	Must(e.Admin.YankSkill(ctx, &v1.YankSkillRequest{SkillVersionId: skill}))(t)
	fillCorrections(t, e, exports)
	fillPlatform(t, e, facts)
	fillSignIn(t, e, post, provider, facts)

	facts.Running = e.Begin(single, &v1.Subject{Id: "running", Artifacts: files(), PriorScores: structpb.NewNumberValue(0.1)})
	e.Claim(panel[2], facts.Running, "panel")
	Must(e.Admin.EraseUser(ctx, &v1.EraseUserRequest{UserId: panel[2].ID}))(t)
	held := e.Claim(ana, facts.Running, "panel").Assignment.Id
	Must(ana.SaveDraft(ctx, &v1.SaveDraftRequest{ProcessId: facts.Running, AssignmentId: held, Draft: &v1.Draft{RationaleMd: "Half done.", Revision: &v1.DraftRevision{Writer: "tab", Number: 3}}, Replaces: new(v1.DraftRevision)}))(t)
	exports["running"], facts.ReviewerToken = facts.Running, ana.Token

	Must(e.Admin.RevokeToken(ctx, &v1.RevokeTokenRequest{TokenId: Must(panel[1].GetCaller(ctx, new(v1.GetCallerRequest)))(t).TokenInfo.Id}))(t)
	Must(e.Admin.YankProtocol(ctx, &v1.YankProtocolRequest{ProtocolId: single}))(t)
	return exports
}

func TestWriteFixture(t *testing.T) {
	if *newFixture == "" {
		t.Skip("it only writes a fixture, when -write-fixture names one")
	}
	folder := filepath.Join(fixtures, *newFixture)
	Must(0, os.Mkdir(folder, 0o755))(t)
	Must(0, os.Mkdir(filepath.Join(folder, "records"), 0o755))(t)
	create := func(name string) *os.File {
		file := Must(os.Create(filepath.Join(folder, name)))(t)
		t.Cleanup(func() { Must(0, file.Close())(t) })
		return file
	}
	post, provider := StartMailServer(t), StartOpenID(t)
	for _, earlier := range earlierFixtures(t, folder) {
		upgraded, _ := openFixture(t, earlier, StartMailServer(t), unzipped(t, earlier))
		Must(create(upgradeOf(earlier)).Write(Must(upgraded.Admin.TakeBackup(t.Context()))(t)))(t)
		upgraded.Stop()
	}
	e := Start(t, AllowLoopbackWebhooks, post.Use, provider.Use, func(o *server.Options) { o.Hosted = failingTwice(t) })
	facts := manifest{PublicKey: Must(e.Admin.ListKeys(t.Context(), new(v1.ListKeysRequest)))(t).PublicKey}
	for name, id := range fillFixture(t, e, post, provider, &facts) {
		Must(create("records/" + name + ".json").Write(e.ExportText(id)))(t)
		Must(audit.Verify(e.Export(id), publiclog.Trust{Key: facts.PublicKey}))(t)
	}
	Must(create("log.jsonl").Write(e.ExportedLog()))(t)
	t.Log("the fixture has no", missingEvents(t, e))
	Must(create("assize.backup").Write(Must(e.Admin.TakeBackup(t.Context()))(t)))(t)
	e.Stop()
	archive := zip.NewWriter(create("data.zip"))
	Must(0, archive.AddFS(os.DirFS(e.Options.DataDir)))(t)
	Must(0, archive.Close())(t)
	facts.Elapsed = e.Clock.Now().Sub(new(Clock).Now())
	Must(create("manifest.json").Write(append(Must(json.MarshalIndent(facts, "", "  "))(t), '\n')))(t)
}

// missingEvents returns the kinds of event that an engine's log lacks.
func missingEvents(t *testing.T, e *Engine) (missing []string) {
	has := map[string]bool{}
	for _, stored := range e.StoredCommits() {
		for _, event := range Must(events.Decode(stored))(t).Events {
			has[events.Kind(event)] = true
		}
	}
	kinds := new(ev.Event).ProtoReflect().Descriptor().Fields()
	for i := range kinds.Len() {
		if name := string(kinds.Get(i).Name()); !has[name] {
			missing = append(missing, name)
		}
	}
	return missing
}
