package aggregate_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/aggregatetest"
	"github.com/assize/assize/internal/audit"
	"github.com/assize/assize/internal/events"
)

const versioned = `
version: tfp.review/v0.1
purpose: acceptance
title: Versions
subject_kind: submission
nodes:
  - id: panel
    type: review
    reviewers: {kind: human, count: 1, independent: true, eligibility: {rule: any_participant}}
    visibility: {prior_nodes: [], stage_evidence: false, hidden: []}
    rubric: &rubric
      instructions_md: Judge it.
      response_schema:
        type: object
        required: [verdict]
        properties: {verdict: {enum: [pass, fail]}, name: {type: string, pattern: '^\S+\s\S+$'}, source: {type: string, format: uri}}
      rationale: optional
      citations: {min_items: 0}
      confidence: optional
  - id: expert
    type: review
    reviewers: {kind: human, count: 1, independent: true, eligibility: {rule: any_participant}}
    visibility: {prior_nodes: [panel], stage_evidence: false, hidden: [prior_scores]}
    rubric: *rubric
  - id: decision
    type: reduce
    inputs: [expert]
    op: k_of_n
    config: {field: verdict, accept: {predicate: {op: eq, value: pass}, k: 1}, reject: {predicate: {op: eq, value: fail}, k: 1}}
output: decision
policy: {assignment_timeout_hours: 72}
`

func startUnder(t *testing.T, version uint32) *aggregatetest.Run {
	t.Helper()
	return aggregatetest.StartUnder(t, version, aggregatetest.Plan(t, versioned), &ev.Subject{Id: "s", Title: "S", NoSubmitter: true})
}

func redecide(r *aggregatetest.Run, commits []*ev.Commit) error {
	again := aggregate.New(r.Plan)
	for _, commit := range commits {
		if err := audit.Redecide(again, commit); err != nil {
			return err
		}
	}
	return nil
}

func TestAProcessIsDecidedAndDecidedAgainByItsOwnVersion(t *testing.T) {
	t.Parallel()
	for response, accepted := range map[string]uint32{`{"verdict":"pass","name":"山田\u3000太郎"}`: 2, `{"verdict":"pass","source":"see: page 3"}`: 1} {
		for version := uint32(1); version <= events.RulesVersion; version++ {
			r := startUnder(t, version)
			err := errors.Join(r.Claim("panel", "ana"), r.Respond("panel", "ana", &ev.Answer{ResponseJson: response}))
			if (err == nil) != (version == accepted) || redecide(r, r.Commits()) != nil {
				t.Errorf("under version %d, %s gives %v, and deciding again %v", version, response, err, redecide(r, r.Commits()))
			}
		}
	}
}

func TestOnlyVersionTwoLimitsDeclinesAndNeitherLimitsLapses(t *testing.T) {
	t.Parallel()
	for version, want := range map[uint32]int{1: 30, 2: 20} {
		r, declines := startUnder(t, version), 0
		for range 25 {
			if err := r.Claim("panel", "ana"); err != nil {
				t.Fatal(err)
			}
			r.Wait(2 * time.Hour)
		}
		for ; declines < 30 && r.Claim("panel", "ana") == nil; declines++ {
			if err := r.Do("ana", aggregate.Decline{AssignmentID: r.Latest("panel", "ana").Id, UserID: "ana"}); err != nil {
				t.Fatal(err)
			}
		}
		if err := redecide(r, r.Commits()); declines != want || err != nil {
			t.Errorf("version %d allows %d declines, and deciding again gives %v", version, declines, err)
		}
	}
}

func TestACommitCannotChooseItsRules(t *testing.T) {
	t.Parallel()
	r := startUnder(t, 2)
	r.Review("panel", "ana", &ev.Answer{ResponseJson: `{"verdict":"pass"}`})
	for at, want := range map[int]string{0: "an engine of version 2 does not", 2: "its process keeps version 2"} {
		commits := r.Commits()
		commits[at].RulesVersion = 1
		if err := redecide(r, commits); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("with commit %d under version 1: %v", at+1, err)
		}
	}
}

func TestACitationIsJudgedTheSameByEveryGoRelease(t *testing.T) {
	t.Parallel()
	r := startUnder(t, 1)
	r.Review("panel", "ana", &ev.Answer{ResponseJson: `{"verdict":"pass"}`, Citations: []*ev.Citation{{Uri: "http://example.org:80:80/paper"}}})
	if err := redecide(r, r.Commits()); err != nil {
		t.Error(err)
	}
}

func TestHiddenScoresLeaveNoNumberAtAnyDepth(t *testing.T) {
	t.Parallel()
	for version := uint32(1); version <= events.RulesVersion; version++ {
		r := startUnder(t, version)
		r.Review("panel", "ana", &ev.Answer{ResponseJson: `{
			"verdict": "pass", "scores": {"clarity": 4}, "marks": [1, [2]], "none": [], "sound": true,
			"parts": [{"verdict": "fail", "note": "Thin.", "weight": 0.5}, 3]}`})
		if err := r.Claim("expert", "ben"); err != nil {
			t.Fatal(err)
		}
		want := aggregate.ValueOf(`{"none": [], "sound": true, "parts": [{"note": "Thin."}]}`).GetStructValue()
		if got := r.Bundle(r.Latest("expert", "ben").Id).Reports[0].Response; !proto.Equal(got, want) {
			t.Errorf("under version %d the expert sees %v", version, got)
		}
	}
}
