package aggregate_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/aggregatetest"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/protocol"
	"github.com/assize/assize/internal/store"
)

func reviewNode(id string, count int, independent bool, visibility string) string {
	return fmt.Sprintf(`
  - id: %s
    type: review
    reviewers: {kind: human, count: %d, independent: %t, eligibility: {rule: any_participant}}
    visibility: {%s}
    rubric:
      instructions_md: Judge it.
      response_schema: {type: object, required: [verdict], properties: {verdict: {type: string}}}
      rationale: optional
      citations: {min_items: 0}
      confidence: optional`, id, count, independent, visibility)
}

func reduceNode(id, input string, k int, accepted string) string {
	return fmt.Sprintf(`
  - {id: %s, type: reduce, inputs: [%s], op: k_of_n, config: {field: verdict,
      accept: {predicate: {op: in, value: [%s]}, k: %d}, reject: {predicate: {op: eq, value: fail}, k: %[4]d}}}`, id, input, accepted, k)
}

const (
	header  = "version: tfp.review/v0.1\npurpose: acceptance\ntitle: T\nsubject_kind: submission\noutput: final\npolicy: {assignment_timeout_hours: 72}\nnodes:"
	nothing = "prior_nodes: [], stage_evidence: false, hidden: []"
)

// layered runs first and second, and opens third, whose visibility is given.
func layered(t *testing.T, independent bool, visibility string) *aggregatetest.Run {
	t.Helper()
	plan := aggregatetest.Plan(t, header+reviewNode("first", 1, true, nothing)+
		reviewNode("second", 1, true, "prior_nodes: [first], stage_evidence: true, hidden: []")+reduceNode("result", "second", 1, "VOTE")+
		reviewNode("third", 3, independent, visibility)+reduceNode("last", "third", 2, "pass")+
		"\n  - {id: final, type: reduce, op: coalesce, config: {}, inputs: [last, result]}")
	sum := strings.Repeat("0", 64)
	run := aggregatetest.Start(t, plan, &ev.Subject{
		Id: "s", Title: "TITLE", SubmitterUserId: "SUBMITTER", OrganizationId: "ORGANIZATION", AttemptNotes: "NOTES",
		PriorScoresJson: `["PRIOR"]`, StageEvidenceJson: `"EVIDENCE"`, Artifacts: []*ev.Artifact{
			{Key: "PAPER", MediaType: "text/plain", Sha256: sum}, {Key: "SANDBOX", MediaType: "text/plain", Sha256: sum, StageEvidence: true},
		},
	})
	run.Review("first", "ana", &ev.Answer{ResponseJson: `{"verdict":"TRANSITIVE"}`})
	run.Review("second", "WRITER", &ev.Answer{
		ResponseJson: `{"verdict":"VOTE","depth":7777,"summary":"PROSE"}`, RationaleMd: "RATIONALE", Confidence: proto.Float64(0.8888),
		Assistance: &ev.Assistance{Provider: "HELPER", Model: "HELPER"},
	})
	return run
}

func bundleText(t *testing.T, run *aggregatetest.Run, userID string) string {
	t.Helper()
	if err := run.Claim("third", userID); err != nil {
		t.Fatal(err)
	}
	return run.Bundle(run.Latest("third", userID).Id).String()
}

func TestABundleShowsExactlyWhatItsNodeAllows(t *testing.T) {
	const everything = "prior_nodes: [second, result], stage_evidence: true, hidden: "
	shown := []string{"TITLE", "PAPER", "SUBMITTER", "ORGANIZATION", "NOTES", "PRIOR", "EVIDENCE", "SANDBOX", "VOTE", "7777", "0.8888", "OUTCOME_ACCEPT", "PROSE", "RATIONALE"}
	for visibility, withheld := range map[string]string{
		everything + "[]":                                          "",
		everything + "[submitter_identity]":                        "SUBMITTER",
		everything + "[submitter_organization]":                    "ORGANIZATION",
		everything + "[attempt_notes]":                             "NOTES",
		everything + "[prior_scores]":                              "PRIOR VOTE 7777 0.8888 OUTCOME_ACCEPT",
		"prior_nodes: [second], stage_evidence: false, hidden: []": "EVIDENCE SANDBOX OUTCOME_ACCEPT",
		"prior_nodes: [result], stage_evidence: true, hidden: []":  "VOTE 7777 0.8888 PROSE RATIONALE",
	} {
		text := bundleText(t, layered(t, true, visibility), "ben")
		for _, marker := range shown {
			if want := !strings.Contains(withheld, marker); strings.Contains(text, marker) != want {
				t.Errorf("with {%s}, showing %s should be %v", visibility, marker, want)
			}
		}
		for _, never := range []string{"WRITER", "HELPER", "TRANSITIVE", "ras_"} {
			if strings.Contains(text, never) {
				t.Errorf("with {%s}, the bundle shows %s", visibility, never)
			}
		}
	}
}

func TestReportsOfTheSameNodeAreThoseThatStoodAtTheClaim(t *testing.T) {
	for _, independent := range []bool{true, false} {
		run := layered(t, independent, nothing)
		run.Review("third", "ben", &ev.Answer{ResponseJson: `{"verdict":"EARLIER"}`})
		atTheClaim := bundleText(t, run, "cy")
		run.Review("third", "dee", &ev.Answer{ResponseJson: `{"verdict":"LATER"}`})
		if text := bundleText(t, run, "cy"); text != atTheClaim || strings.Contains(text, "EARLIER") == independent {
			t.Errorf("independent=%v gives %s", independent, text)
		}
	}
}

func TestOnlyTheBundlesOwnMaterialsCanBeCited(t *testing.T) {
	run := layered(t, true, nothing)
	materials := run.Bundle(run.Latest("second", "WRITER").Id).Materials
	cite := func(uri string) *ev.Answer {
		return &ev.Answer{ResponseJson: `{"verdict":"pass"}`, Citations: []*ev.Citation{{Uri: uri}}}
	}
	run.Review("third", "ben", cite(materials[0].Uri))
	bundleText(t, run, "cy")
	for _, uri := range []string{materials[1].Uri, strings.ToUpper(materials[1].Uri), "", "paper.pdf"} {
		if err := run.Respond("third", "cy", cite(uri)); !errors.Is(err, refusal.InvalidResponse) {
			t.Errorf("citing %q gave %v", uri, err)
		}
	}
}

func TestTheLargestCommitsFitInOneMessage(t *testing.T) {
	// Each 1e20 is 21 digits in canonical form, so the config grows as far as it can.
	for _, padding := range []int{2000, 47000} {
		source, inputs := header+strings.Replace(reviewNode("panel", 25, true, nothing), "{type: string}", "{type: [string, number]}", 1), ""
		for i := range 14 {
			source, inputs = source+reduceNode(fmt.Sprint("d", i), "panel", 13, "pass"+strings.Repeat(",1e20", padding/14)), inputs+fmt.Sprint("d", i, ",")
		}
		source += "\n  - {id: final, type: reduce, op: coalesce, config: {}, inputs: [" + inputs + "]}"
		if document, _ := protocol.Validate([]byte(source)); document == nil && padding > 2000 {
			continue // refused as too large
		}
		subject := &ev.Subject{Id: "s", Title: strings.Repeat("𝄞", 500), NoSubmitter: true, BodyMd: strings.Repeat("x", aggregate.MaxSubjectBytes)}
		for i := range aggregate.MaxArtifacts {
			subject.Artifacts = append(subject.Artifacts, &ev.Artifact{
				Key: fmt.Sprint(i, strings.Repeat("𝄞", 250)), MediaType: "text/plain", Sha256: strings.Repeat("0", 64), Url: "https://example.org/" + strings.Repeat("x", 2000),
			})
		}
		run := aggregatetest.Start(t, aggregatetest.Plan(t, source), subject)
		for i := range 25 {
			run.Review("panel", fmt.Sprint("reviewer", i), &ev.Answer{ResponseJson: `{"verdict":"` + strings.Repeat("x", aggregate.MaxAnswerBytes-100) + `"}`})
		}
		for i, data := range run.Stored {
			if len(data) > store.MaxEntryBytes {
				t.Errorf("with %d values, commit %d is %d bytes", padding, i+1, len(data))
			}
		}
	}
}
