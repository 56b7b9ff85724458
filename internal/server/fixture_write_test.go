package server_test

import (
	"archive/zip"
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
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
	"github.com/assize/assize/internal/aggregate/run"
	"github.com/assize/assize/internal/audit"
	"github.com/assize/assize/internal/audit/publiclog"
	"github.com/assize/assize/internal/hosted"
	"github.com/assize/assize/internal/server"
	. "github.com/assize/assize/internal/server/servertest"
)

var newFixture = flag.String("write-fixture", "", "write what this version stores to a new folder of testdata, such as format-2")

// wrongThenRight is a model provider whose first reply fails the rubric.
func wrongThenRight(t *testing.T) hosted.Options {
	var calls atomic.Int32
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		reply := `{"response":` + Pass + `}`
		if calls.Add(1) == 1 {
			reply = `{"response":{}}`
		}
		w.Header().Set("Content-Type", "text/event-stream")
		for _, event := range [][2]string{
			{"message_start", `,"message":{"id":"m","type":"message","role":"assistant","content":[],"usage":{"input_tokens":9,"output_tokens":1}}`},
			{"content_block_start", `,"index":0,"content_block":{"type":"text","text":""}`},
			{"content_block_delta", fmt.Sprintf(`,"index":0,"delta":{"type":"text_delta","text":%q}`, reply)},
			{"content_block_stop", `,"index":0`},
			{"message_delta", `,"delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":5}`},
			{"message_stop", ""},
		} {
			fmt.Fprintf(w, "event: %s\ndata: {\"type\":%[1]q%s}\n\n", event[0], event[1])
		}
	}))
	t.Cleanup(provider.Close)
	return hosted.Options{APIKey: "not-a-key", BaseURL: provider.URL}
}

// fillFixture gives an engine a little of everything that it stores, and returns what to export.
func fillFixture(t *testing.T, e *Engine, facts *manifest) (exports map[string]string) {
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
	Must(e.Admin.RotateKey(ctx, new(v1.RotateKeyRequest)))(t)

	scored, _, _ := strings.Cut(strings.Replace(PanelOf(3), "[verdict]", "[amount]", 1), "    op: k_of_n")
	exports["mean"] = e.Begin(e.Publish(scored+"    op: threshold\n    config: {field: amount, aggregate: mean, accept_gte: 4, reject_lt: 2}\noutput: decision\npolicy: {assignment_timeout_hours: 72}"), &v1.Subject{Id: "mean"})
	for i, amount := range []string{"4", "4", "5"} {
		e.Review(panel[i], exports["mean"], "panel", `{"amount":`+amount+`}`)
	}

	model := strings.NewReplacer("kind: human", "kind: agent", "eligibility: {rule: any_participant}", "allowed: [{provider: anthropic, model: m, config: {}}]").Replace(PanelOf(1))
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

	facts.Running = e.Begin(single, &v1.Subject{Id: "running", Artifacts: files(), PriorScores: structpb.NewNumberValue(0.1)})
	e.Claim(panel[2], facts.Running, "panel")
	Must(e.Admin.EraseUser(ctx, &v1.EraseUserRequest{UserId: panel[2].ID}))(t)
	held := e.Claim(ana, facts.Running, "panel").Assignment.Id
	Must(ana.SaveDraft(ctx, &v1.SaveDraftRequest{ProcessId: facts.Running, AssignmentId: held, Draft: &v1.Draft{RationaleMd: "Half done."}}))(t)
	exports["running"], facts.ReviewerToken = facts.Running, ana.Token

	Must(e.Admin.SyncUser(ctx, &v1.SyncUserRequest{ExternalId: "42", DisplayName: "Ben", Roles: []string{"reviewer"}}))(t)
	Must(e.Admin.RevokeToken(ctx, &v1.RevokeTokenRequest{TokenId: Must(panel[1].GetCaller(ctx, new(v1.GetCallerRequest)))(t).TokenInfo.Id}))(t)
	Must(e.Admin.YankProtocol(ctx, &v1.YankProtocolRequest{ProtocolId: single}))(t)
	// No run ends after this, so nothing is ever sent to it.
	Must(e.Admin.CreateWebhook(ctx, &v1.CreateWebhookRequest{Url: "https://hooks.invalid/", Filter: &v1.FeedFilter{Types: []string{"assize.run.ended"}}}))(t)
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
	e := Start(t, func(o *server.Options) { o.Hosted = wrongThenRight(t) })
	facts := manifest{PublicKey: Must(e.Admin.ListKeys(t.Context(), new(v1.ListKeysRequest)))(t).PublicKey}
	for name, id := range fillFixture(t, e, &facts) {
		Must(create("records/" + name + ".json").Write(e.ExportText(id)))(t)
		Must(audit.Verify(e.Export(id), publiclog.Trust{Key: facts.PublicKey}))(t)
	}
	Must(create("assize.backup").Write(Must(e.Admin.TakeBackup(t.Context()))(t)))(t)
	e.Stop()
	archive := zip.NewWriter(create("data.zip"))
	Must(0, archive.AddFS(os.DirFS(e.Options.DataDir)))(t)
	Must(0, archive.Close())(t)
	facts.Elapsed = e.Clock.Now().Sub(new(Clock).Now())
	Must(create("manifest.json").Write(append(Must(json.MarshalIndent(facts, "", "  "))(t), '\n')))(t)
}
