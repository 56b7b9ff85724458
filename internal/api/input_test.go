package api_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"connectrpc.com/connect/v2/connectproto"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	v1 "github.com/assize/assize/gen/assize/v1"
	. "github.com/assize/assize/internal/server/servertest"
)

func TestBadInputNamesItsCauseAndRecordsNothing(t *testing.T) {
	t.Parallel()
	e := Start(t)
	ana, sam, protocolID := e.User("Ana"), e.User("Sam", "submitter"), e.Publish(PanelOf(1))
	id := e.Begin(protocolID, &v1.Subject{Id: "s"})
	admin, assignment := e.Admin.Token, e.Claim(ana, id, "panel").Assignment.Id
	submit := func(rest string) string {
		return fmt.Sprintf(`{"process_id":%q,"assignment_id":%q,%s}`, id, assignment, rest)
	}
	start := func(rest string) string {
		return fmt.Sprintf(`{"protocol_id":%q,"subject":{"id":"t","title":"T",%s}}`, protocolID, rest)
	}
	const submitRPC, startRPC = "ReviewService/SubmitReview", "ProcessService/StartProcess"
	for _, c := range []struct {
		token, procedure, body, code, reason, mention string
	}{
		{"", "ReviewService/PickReview", `{}`, "unauthenticated", "unauthenticated", "Bearer"},
		{ana.Token + "x", "ReviewService/PickReview", `{}`, "unauthenticated", "unauthenticated", "does not know"},
		{"assize-*.>", "ReviewService/PickReview", `{}`, "unauthenticated", "unauthenticated", "does not know"},
		{admin, "ReviewService/PickReview", `{}`, "permission_denied", "wrong_role", "reviewer"},
		{admin, submitRPC, submit(`"response":` + Pass), "permission_denied", "wrong_role", "reviewer"},
		{sam.Token, "ReviewService/ClaimReview", `{"process_id":"` + id + `","node_id":"panel"}`, "permission_denied", "not_eligible", "reviewer role"},
		{ana.Token, "ProcessService/GetProcess", `{"process_id":"` + id + `"}`, "permission_denied", "wrong_role", "platform or auditor"},
		{ana.Token, "DirectoryService/CreateToken", `{"user_id":"` + sam.ID + `"}`, "permission_denied", "wrong_role", "admin"},
		{ana.Token, "ReviewService/ClaimReview", `{"process_id":"rpr_0000000000","node_id":"panel"}`, "not_found", "not_found", "rpr_0000000000"},
		{ana.Token, "ReviewService/ClaimReview", `{"process_id":"*","node_id":"panel"}`, "not_found", "not_found", "process"},
		{ana.Token, "ReviewService/ClaimReview", `{"process_id":"` + id + `","node_id":"decision"}`, "not_found", "not_found", "review node"},
		{ana.Token, "ReviewService/ClaimReview", `{}`, "invalid_argument", "invalid_request", "no process was named"},
		{ana.Token, "ReviewService/PickReview", `{"page_sise":1}`, "invalid_argument", "invalid_request", "page_sise"},
		{ana.Token, "ReviewService/PickReview", `{`, "invalid_argument", "invalid_request", "could not be read"},
		{ana.Token, submitRPC, submit(`"respons":` + Pass), "invalid_argument", "invalid_request", "respons"},
		{ana.Token, submitRPC, submit(`"response":` + Pass + `,"response":` + Fail), "invalid_argument", "invalid_request", "duplicate"},
		{ana.Token, submitRPC, submit(`"rationale_md":"x"`), "invalid_argument", "invalid_response", "/response: is required"},
		{ana.Token, submitRPC, submit(`"response":"pass"`), "invalid_argument", "invalid_response", "object"},
		{ana.Token, submitRPC, submit(`"response":{"verdict":"Pass"},"confidence":2`), "invalid_argument", "invalid_response", "/confidence"},
		{ana.Token, submitRPC, submit(`"response":` + Pass + `,"confidence":"NaN"`), "invalid_argument", "invalid_response", "/confidence"},
		{ana.Token, submitRPC, submit(`"response":{"verdict":"pass","verdict":"fail"}`), "invalid_argument", "invalid_response", "/response/verdict"},
		{ana.Token, submitRPC, submit(`"response":{"verdict":"pass","amount":9007199254740993}`), "invalid_argument", "invalid_response", "/response/amount"},
		{ana.Token, submitRPC, submit(`"response":{"verdict":"pass","amount":1e999999999}`), "invalid_argument", "invalid_response", "/response/amount"},
		{ana.Token, submitRPC, submit(`"response":{"verdict":"pass","a":` + strings.Repeat("[", 5000) + strings.Repeat("]", 5000) + `}`), "invalid_argument", "invalid_response", "deep"},
		{ana.Token, submitRPC, submit(`"response":` + Pass + `,"citations":[{"uri":"assize://materials/x"},{"uri":"page 4"}]`), "invalid_argument", "invalid_response", "/citations/1/uri"},
		{ana.Token, submitRPC, submit(`"response":` + Pass + `,"assistance":{"provider":"p","model":"m","config":{"seed":9007199254740993}}`), "invalid_argument", "invalid_request", "/assistance/config/seed"},
		{ana.Token, submitRPC, submit(`"response":` + Pass + `,"rationale_md":"` + strings.Repeat("x", 200<<10) + `"`), "invalid_argument", "invalid_response", "128 KiB"},
		{ana.Token, submitRPC, submit(`"rationale_md":"` + strings.Repeat("x", 2<<20) + `"`), "resource_exhausted", "too_large", "2 MiB"},
		{admin, startRPC, start(`"body_md":""`), "invalid_argument", "invalid_subject", "no_submitter"},
		{admin, startRPC, start(`"submitter_user_id":"usr_0000000000"`), "invalid_argument", "invalid_subject", "usr_0000000000"},
		{admin, startRPC, start(`"no_submitter":true,"campaign_id":"cmp_0000000000"`), "invalid_argument", "invalid_subject", "/subject/campaign_id"},
		{admin, startRPC, start(`"no_submitter":true,"kind":"problem_proposal"`), "invalid_argument", "invalid_subject", "/subject/kind"},
		{admin, startRPC, start(`"no_submitter":true,"prior_scores":[9007199254740993]`), "invalid_argument", "invalid_request", "/subject/prior_scores/0"},
		{admin, startRPC, start(`"no_submitter":true,"artifacts":[{"key":"a","url":"https://example.org/a"}]`), "invalid_argument", "invalid_subject", "/subject/artifacts/0/sha256"},
		{admin, startRPC, `{"protocol_id":"rpt_0000000000"}`, "not_found", "not_found", "rpt_0000000000"},
		{admin, "ProcessService/CancelProcess", `{"process_id":"` + id + `"}`, "invalid_argument", "invalid_request", "/reason"},
		{admin, "ProcessService/ListProcesses", `{"page_token":"next"}`, "invalid_argument", "invalid_request", "page_token"},
		{admin, "ProcessService/ListProcesses", `{"filter":{"campaign_id":"spring"}}`, "not_found", "not_found", "spring"},
		{admin, "ProtocolService/PublishProtocol", `{"slug":"a","source":"vershun: 1"}`, "invalid_argument", "invalid_protocol", "vershun"},
		{admin, "DirectoryService/CreateUser", `{"display_name":"A","roles":["reviwer"]}`, "invalid_argument", "invalid_request", "reviwer"},
		{admin, "DirectoryService/CreateUser", `{"id":"ana","display_name":"A"}`, "invalid_argument", "invalid_request", "usr_"},
		{admin, "DirectoryService/CreateUser", `{"display_name":" "}`, "invalid_argument", "invalid_request", "/display_name"},
		{admin, "DirectoryService/CreateCampaign", `{"name":"C","reviewer_user_ids":["usr_0000000000"]}`, "not_found", "not_found", "usr_0000000000"},
	} {
		_, reply := PostJSON(t, e.URL(), c.token, c.procedure, c.body)
		if !strings.Contains(reply, `"code":"`+c.code+`"`) || !strings.Contains(reply, `"message":"`+c.reason+": ") || !strings.Contains(reply, c.mention) {
			t.Errorf("%s %.150s\n got %.400s\nwant %s, %s, %s", c.procedure, c.body, reply, c.code, c.reason, c.mention)
		}
	}
	ctx := t.Context()
	processes, users := Must(e.Admin.ListProcesses(ctx, new(v1.ListProcessesRequest)))(t).Processes, Must(e.Admin.ListUsers(ctx, new(v1.ListUsersRequest)))(t).Users
	campaigns := Must(e.Admin.ListCampaigns(ctx, new(v1.ListCampaignsRequest)))(t).Campaigns
	if recorded := e.Commits(id); len(recorded) != 2 || len(processes) != 1 || len(users) != 3 || len(campaigns) != 0 {
		t.Errorf("%d commits, %d processes, %d users, %d campaigns", len(recorded), len(processes), len(users), len(campaigns))
	}

	status, reply := PostJSON(t, e.URL(), ana.Token, submitRPC, submit(`"response":{"amount":0.1,"verdict":"pass"},"confidence":0`))
	if status != http.StatusOK || !strings.Contains(reply, `"node_id"`) || !strings.Contains(reply, "ASSIGNMENT_STATUS_COMPLETED") {
		t.Fatalf("a good answer got %d %s", status, reply)
	}
	if answer := e.Process(id).Assignments[0].Answer; answer.Confidence == nil || answer.Response.Fields["amount"].GetNumberValue() != 0.1 {
		t.Errorf("recorded %v", answer)
	}
}

func TestARefusalCarriesItsProblemsOverGRPCWeb(t *testing.T) {
	t.Parallel()
	e := Start(t)
	ana := e.User("Ana")
	id := e.Begin(e.Publish(PanelOf(1)), &v1.Subject{Id: "s"})
	_, err := NewClient(e.URL, ana.Token, connecthttp.WithGRPCWeb()).SubmitReview(t.Context(), &v1.SubmitReviewRequest{
		ProcessId: id, AssignmentId: e.Claim(ana, id, "panel").Assignment.Id, ResponseJson: `{"amount":"much"}`,
	})
	Refused(0, err)(t, connect.CodeInvalidArgument, "invalid_response")
	refused, _ := errors.AsType[*connect.Error](err)
	detail := Must(connectproto.UnmarshalErrorDetail(refused.Details()[0]))(t).(*v1.Refusal)
	if detail.Reason != "invalid_response" || len(detail.Problems) != 2 || detail.Problems[0].Path != "/response/amount" || detail.Problems[1].Path != "/response/verdict" {
		t.Errorf("the detail is %v", detail)
	}
}

func TestABundleInJSONKeepsTheAuthorsOrder(t *testing.T) {
	t.Parallel()
	e := Start(t)
	ana, id := e.User("Ana"), e.Begin(e.Publish(PanelOf(1)), &v1.Subject{Id: "s"})
	want := e.Claim(ana, id, "panel")
	for range 2 { // the second comes from the cache
		_, reply := PostJSON(t, e.URL(), ana.Token, "ReviewService/ClaimReview", `{"process_id":"`+id+`","node_id":"panel"}`)
		got := new(v1.ClaimReviewResponse)
		if err := protojson.Unmarshal([]byte(reply), got); err != nil || !proto.Equal(got, want) {
			t.Errorf("JSON gives %s, %v; protobuf gives %v", reply, err, want)
		}
		if !strings.Contains(reply, `"response_schema":{"type":"object","required":["verdict"],"properties":{"verdict":`) {
			t.Errorf("the schema is out of order in %s", reply)
		}
	}
}
