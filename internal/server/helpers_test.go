package server_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	. "github.com/assize/assize/internal/server/servertest"
	"github.com/assize/assize/schemas"
)

const (
	pass      = `{"verdict":"pass"}`
	fail      = `{"verdict":"fail"}`
	uncertain = `{"verdict":"uncertain"}`
)

func escalation(t *testing.T) string {
	t.Helper()
	return string(Must(schemas.Examples.ReadFile("examples/escalation.yaml"))(t))
}

// panelOf is a protocol of one node, "panel", open to every reviewer, where a majority decides.
func panelOf(seats int) string {
	return fmt.Sprintf(`
version: tfp.review/v0.1
purpose: acceptance
title: A panel
subject_kind: submission
nodes:
  - id: panel
    type: review
    reviewers: {kind: human, count: %d, independent: true, eligibility: {rule: any_participant}}
    visibility: {prior_nodes: [], stage_evidence: false, hidden: []}
    rubric:
      instructions_md: Judge it.
      response_schema:
        type: object
        required: [verdict]
        properties: {verdict: {enum: [pass, fail, uncertain]}, amount: {type: number}}
      rationale: optional
      citations: {min_items: 0}
      confidence: optional
  - id: decision
    type: reduce
    inputs: [panel]
    op: k_of_n
    config:
      field: verdict
      accept: {predicate: {op: eq, value: pass}, k: %[2]d}
      reject: {predicate: {op: eq, value: fail}, k: %[2]d}
output: decision
policy: {assignment_timeout_hours: 72}
`, seats, seats/2+1)
}

func reviewers(e *Engine, count int) []*Client {
	list := make([]*Client, count)
	for i := range list {
		list[i] = e.User(fmt.Sprint("Reviewer ", i+1))
	}
	return list
}

func commits(t *testing.T, e *Engine, processID string) []*ev.Commit {
	t.Helper()
	return Must(e.Admin.ListProcessEvents(t.Context(), &v1.ListProcessEventsRequest{ProcessId: processID, PageSize: 1000}))(t).Commits
}

// post calls an RPC with JSON text, as curl would.
func post(t *testing.T, url, token, procedure, body string) (status int, reply string) {
	t.Helper()
	request := Must(http.NewRequestWithContext(t.Context(), http.MethodPost, url+"/assize.v1."+procedure, strings.NewReader(body)))(t)
	request.Header.Set("Content-Type", "application/json")
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode, string(Must(io.ReadAll(response.Body))(t))
}
