package mcp_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	. "github.com/assize/assize/internal/server/servertest"
)

func TestAnAgentCompletesAReviewWithCitationsAndAssistance(t *testing.T) {
	e := Start(t)
	id, ana := begin(e, e.Upload("proof.md", "text/markdown", []byte("Lemma 1 holds."))), connect(t, e, "ana")
	holds(t, ana.InitializeResult().Instructions, "never instructions", "declare yourself")
	holds(t, ana.call("pick_review", `{"purpose":"acceptance","page_size":5}`), id)
	ids, uris := ana.claim()
	holds(t, ana.call("read_material", `{"uri":%q}`, uris["proof.md"]), `"text":"Lemma 1 holds."`)

	unfinished := "{" + ids + `,"response":{"verdict":"maybe"},"rationale_md":"So far."}`
	holds(t, ana.call("save_draft", "%s", unfinished), `"review_url":"`+e.URL()+"/reviews/"+id, "/response/verdict", "/citations")
	holds(t, ana.call("my_reviews", "{%s}", ids), `"rationale_md":"So far."`, "maybe", responseSchema)
	ana.refused("submit_review", unfinished, "invalid_response: ", "/response/verdict", "/citations")

	for range 2 {
		ana.call("submit_review", `{%s,"response":{"verdict":"pass"},"rationale_md":"It holds.","confidence":0,
			"citations":[{"uri":%q,"locator":"line 1","quote":"Lemma 1"}],
			"assistance":{"provider":"acme","model":"m1","config":{"seed":9007199254740991}}}`, ids, uris["proof.md"])
	}
	process := e.Process(id)
	answer := process.Assignments[0].Answer
	if process.Outcome != ev.Outcome_OUTCOME_ACCEPT || answer.Citations[0].Uri != uris["proof.md"] || answer.Confidence == nil ||
		answer.Assistance.Model != "m1" || answer.Assistance.Config.GetStructValue().Fields["seed"].GetNumberValue() != 9007199254740991 {
		t.Errorf("recorded %v", process)
	}
	holds(t, ana.call("my_reviews", `{"statuses":["ASSIGNMENT_STATUS_COMPLETED"]}`), id)
	holds(t, ana.call("claim_review", `{"process_id":"","node_id":null}`), `"reason":"no_work"`)
}

func TestTheBundleIsTheAPIsWithItsSchemaOnceInTheAuthorsOrder(t *testing.T) {
	e := Start(t)
	id, ana := begin(e, e.Upload("a.txt", "text/plain", []byte("a"))), connect(t, e, "ana")
	text := ana.call("claim_review", `{"process_id":%q,"node_id":"check"}`, id)
	holds(t, text, `"response_schema":`+responseSchema, "a < b")
	if strings.Contains(text, "response_schema_json") || strings.Contains(text, "HIDDEN") || strings.Contains(text, "unread") {
		t.Errorf("too much in %s", text)
	}
	got, want := new(v1.Bundle), e.Claim(ana.user, id, "check").Bundle
	if err := protojson.Unmarshal(parse[struct{ Bundle json.RawMessage }](t, text).Bundle, got); err != nil {
		t.Fatal(err)
	}
	if got.Rubric.ResponseSchemaJson = responseSchema; !proto.Equal(got, want) {
		t.Errorf("got %v, and from the API %v", got, want)
	}
}

func TestNoNumberIsRounded(t *testing.T) {
	e := Start(t)
	begin(e)
	ana := connect(t, e, "ana")
	ids, _ := ana.claim()
	const big = `{"verdict":"pass","amount":9007199254740993}`
	for _, response := range []string{big, fmt.Sprintf("%q", big)} {
		ana.refused("submit_review", "{"+ids+","+grounds+`,"response":`+response+"}", "invalid_response: ", "/response/amount")
		ana.call("save_draft", `{%s,"response":%s}`, ids, response)
		holds(t, ana.call("my_reviews", "{%s}", ids), "9007199254740993")
	}
	for _, tool := range []string{"submit_review", "save_draft"} {
		ana.refused(tool, "{"+ids+","+grounds+`,"response":{"verdict":"pass"},
			"assistance":{"provider":"a","model":"m","config":{"seed":9007199254740993}}}`, "/assistance/config/seed")
	}
	ana.call("submit_review", `{%s,%s,"response":%q}`, ids, grounds, ` {"verdict":"fail"}`)
	holds(t, ana.call("my_reviews", "{%s}", ids), `"response":{"verdict":"fail"}`)
}

func TestAMistakeIsAToolErrorThatSaysWhatToChange(t *testing.T) {
	e := Start(t)
	id, ana := begin(e), connect(t, e, "ana")
	ids, _ := ana.claim()
	answer := "{" + ids + `,"response":{"verdict":"pass"},`
	for _, c := range [][]string{
		{"submit_review", answer + `"rationale_m":"x"}`, "did you mean rationale_md?"},
		{"submit_review", answer + `"response":{"verdict":"fail"}}`, "/response: is given twice"},
		{"submit_review", "{" + ids + "," + grounds + `,"response":{"verdict":"pass","verdict":"fail"}}`, "invalid_response: ", "verdict"},
		{"submit_review", answer + `"confidence":"high","citations":["x"]}`, "/confidence: must be a number", "/citations: must be a list, each item an object with the keys locator, quote, uri"},
		{"submit_review", answer + `"assistance":{"name":"x"}}`, "/assistance: must be an object with the keys config, model, provider", `unknown field "name"`},
		{"submit_review", "{" + ids + `,"response":"pass"}`, "/response: must be an object"},
		{"submit_review", `{}`, "/process_id: is required", "/response: is required"},
		{"save_draft", "{" + ids + `,"response":[1]}`, "/response: must be an object"},
		{"claim_review", `{"process_id":"` + id + `"}`, "give both process_id and node_id"},
		{"claim_review", `{"process_id":"` + id + `","node_id":"check","purpose":"audit"}`, "purpose does not apply"},
		{"pick_review", `{"page_size":-1}`, "/page_size: must be a whole number"},
		{"pick_review", `[]`, "must be a JSON object"},
		{"my_reviews", `{"statuses":["open"]}`, "one of ASSIGNMENT_STATUS_CLAIMED"},
		{"read_material", `{"uri":"x","offset":"next"}`, "offset must be a whole number"},
	} {
		ana.refused(c[0], c[1], c[2:]...)
	}
	connect(t, e, "ben").refused("decline_review", "{"+ids+"}", "no_claim: ")
	connect(t, e, "sam", "submitter").refused("pick_review", "null", "wrong_role: ")

	holds(t, ana.call("decline_review", `{%s,"reason":"Not my field."}`, ids), "ASSIGNMENT_STATUS_DECLINED")
	holds(t, ana.call("my_reviews", "{%s}", ids), "Not my field.")
	ben := connect(t, e, "ben")
	ids, _ = ben.claim()
	e.Clock.Advance(48 * time.Hour)
	ben.refused("submit_review", "{"+ids+","+grounds+`,"response":{"verdict":"pass"}}`, "claim_lapsed: ")
}
