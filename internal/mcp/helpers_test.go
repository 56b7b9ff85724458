package mcp_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	. "github.com/assize/assize/internal/server/servertest"
)

const responseSchema = `{"type":"object","required":["verdict"],"properties":{"verdict":{"enum":["pass","fail"]},"amount":{"type":"number"}}}`

const protocol = `
version: tfp.review/v0.1
purpose: acceptance
title: One check
subject_kind: submission
nodes:
  - id: check
    type: review
    reviewers: {kind: human, count: 1, independent: true, eligibility: {rule: any_participant}}
    visibility: {prior_nodes: [], stage_evidence: false, hidden: [attempt_notes]}
    rubric:
      instructions_md: Judge it.
      response_schema: ` + responseSchema + `
      rationale: required
      citations: {min_items: 1}
      confidence: optional
  - id: decision
    type: reduce
    inputs: [check]
    op: k_of_n
    config:
      field: verdict
      accept: {predicate: {op: eq, value: pass}, k: 1}
      reject: {predicate: {op: eq, value: fail}, k: 1}
output: decision
policy: {assignment_timeout_hours: 72}
`

const grounds = `"rationale_md":"It holds.","citations":[{"uri":"https://example.org/a"}]`

// agent is the official Go client, acting for a reviewer.
type agent struct {
	*sdk.ClientSession
	t    *testing.T
	user *Client
}

// wire sends a token, and checks the size of every reply that holds no image or binary file.
type wire struct {
	t     *testing.T
	token string
}

func (w wire) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("Authorization", "Bearer "+w.token)
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if len(body) >= 32<<10 && !bytes.Contains(body, []byte(`{"type":"image",`)) && !bytes.Contains(body, []byte(`,"blob":"`)) {
		w.t.Errorf("a reply has %d bytes: %.300s", len(body), body)
	}
	whole := *response
	whole.Body = io.NopCloser(bytes.NewReader(body))
	return &whole, err
}

func connect(t *testing.T, e *Engine, name string, roles ...string) agent {
	t.Helper()
	user := e.User(name, roles...)
	transport := &sdk.StreamableClientTransport{Endpoint: e.URL() + "/mcp", HTTPClient: &http.Client{Transport: wire{t, user.Token}}}
	session := Must(sdk.NewClient(&sdk.Implementation{Name: "test", Version: "1"}, nil).Connect(t.Context(), transport, nil))(t)
	t.Cleanup(func() { _ = session.Close() })
	return agent{session, t, user}
}

func begin(e *Engine, artifacts ...*ev.Artifact) string {
	return e.Begin(e.Publish(protocol), &v1.Subject{Id: "s", BodyMd: "a < b", AttemptNotes: "HIDDEN", Artifacts: artifacts})
}

func (a agent) try(tool, arguments string) (*sdk.CallToolResult, string) {
	a.t.Helper()
	result := Must(a.CallTool(a.t.Context(), &sdk.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)}))(a.t)
	text := result.Content[0].(*sdk.TextContent).Text
	if len(text) > 11<<10 {
		a.t.Errorf("%s shows a model %d bytes", tool, len(text))
	}
	return result, text
}

// call returns the text of a result that must be a success.
func (a agent) call(tool, format string, args ...any) string {
	a.t.Helper()
	result, text := a.try(tool, fmt.Sprintf(format, args...))
	if result.IsError {
		a.t.Fatalf("%s: %s", tool, text)
	}
	if structured := string(Must(json.Marshal(result.StructuredContent))(a.t)); structured != string(Must(json.Marshal(parse[any](a.t, text)))(a.t)) {
		a.t.Errorf("the text %.2000s differs from the structured content %.2000s", text, structured)
	}
	return text
}

func (a agent) refused(tool, arguments string, mentions ...string) {
	a.t.Helper()
	result, text := a.try(tool, arguments)
	if !result.IsError {
		a.t.Fatalf("%s accepted %s", tool, arguments)
	}
	holds(a.t, text, mentions...)
}

// claim takes the next seat, and returns the arguments that name it and its materials' URIs by key.
func (a agent) claim() (ids string, uris map[string]string) {
	a.t.Helper()
	claimed := parse[struct {
		Assignment struct {
			ID        string
			ProcessID string `json:"process_id"`
		}
		Bundle struct{ Materials []struct{ Key, URI string } }
	}](a.t, a.call("claim_review", "{}"))
	uris = map[string]string{}
	for _, material := range claimed.Bundle.Materials {
		uris[material.Key] = material.URI
	}
	return fmt.Sprintf(`"process_id":%q,"assignment_id":%q`, claimed.Assignment.ProcessID, claimed.Assignment.ID), uris
}

func parse[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func holds(t *testing.T, text string, mentions ...string) {
	t.Helper()
	for _, mention := range mentions {
		if !strings.Contains(text, mention) {
			t.Errorf("%.2000s\nlacks %s", text, mention)
		}
	}
}
