package stats

import (
	"fmt"
	"strings"
	"testing"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/aggregatetest"
)

const screening = `
version: tfp.review/v0.1
purpose: acceptance
title: Screening
subject_kind: submission
nodes:
  - id: panel
    type: review
    reviewers: {kind: human, count: 2, independent: true, eligibility: {rule: any_participant}}
    visibility: {prior_nodes: [], stage_evidence: false, hidden: []}
    rubric:
      instructions_md: Judge it.
      response_schema: {type: object, required: [verdict], properties: {verdict: {enum: [pass, fail, uncertain, off topic]}}}
      rationale: optional
      citations: {min_items: 0}
      confidence: optional
  - id: decision
    type: reduce
    inputs: [panel]
    op: k_of_n
    config: {field: verdict, accept: {predicate: {op: eq, value: pass}, k: 2}, reject: {predicate: {op: eq, value: fail}, k: 2}}
output: decision
policy: {assignment_timeout_hours: 72}
`

// screened returns a process in which Ana and Ben have answered. Ben declares a model.
func screened(t *testing.T, plan *aggregate.Plan, ana, ben string) aggregate.Ballot {
	run := aggregatetest.Start(t, plan, &ev.Subject{Id: "s", Title: "S", NoSubmitter: true})
	run.Review("panel", "usr_ben", &ev.Answer{ResponseJson: fmt.Sprintf(`{"verdict":%q}`, ben), Assistance: &ev.Assistance{Provider: "p", Model: "m"}})
	run.Review("panel", "usr_ana", &ev.Answer{ResponseJson: fmt.Sprintf(`{"verdict":%q}`, ana)})
	return run.Ballot()
}

func TestKappa(t *testing.T) {
	plan := aggregatetest.Plan(t, screening)
	for want, counts := range map[string][4]int{
		"35 of 50, 0.400": {20, 5, 10, 15}, // chance is 0.5 * 0.6 + 0.5 * 0.4
		"3 of 10, 0.000":  {3, 7, 0, 0},    // Ana passes everything
		"0 of 4, -1.000":  {0, 2, 2, 0},
		"5 of 5, none":    {5, 0, 0, 0},
	} {
		agreement, verdicts := NewAgreement(plan), []string{"pass", "fail"}
		for cell, count := range counts {
			for range count {
				agreement.Add(screened(t, plan, verdicts[cell/2], verdicts[cell%2]))
			}
		}
		pairs, _ := agreement.Pairs(1, strings.Clone)
		kappa := "none"
		if pairs[0].Kappa != nil {
			kappa = fmt.Sprintf("%.3f", pairs[0].GetKappa())
		}
		if got := fmt.Sprintf("%d of %d, %s", pairs[0].GetAgreed(), pairs[0].GetAnswers(), kappa); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestARaterWhoPassesEverythingDoesNotAlwaysAgree(t *testing.T) {
	plan, tally := aggregatetest.Plan(t, screening), NewTally()
	for _, ben := range []string{"pass", "fail", "fail", "fail"} {
		tally.AddReviewers(screened(t, plan, "pass", ben), true)
	}
	if got := tally.Statistics().Reviewers[0].Agreement; got.Count != 1 || got.Total != 4 {
		t.Errorf("got %v", got)
	}
}

func TestAccuracy(t *testing.T) {
	plan := aggregatetest.Plan(t, screening)
	for _, c := range []struct {
		labels []string
		// want is the answers, correct ones and abstentions of Ben's model, Ana and Ben, and the unknown labels.
		want string
	}{
		{[]string{"pass", "fail", "pass"}, "3 1 1, 3 2 0, 3 1 1, map[]"},
		{[]string{" PASS", "Reject", "yes"}, "3 1 1, 3 2 0, 3 1 1, map[]"},
		{[]string{"pass", "fail", "uncertain"}, "3 2 0, 3 1 0, 3 2 0, map[]"},
		{[]string{"pass", "off topic", ""}, "2 1 0, 2 1 0, 2 1 0, map[]"},
		{[]string{"pass", "0", "0"}, "1 1 0, 1 1 0, 1 1 0, map[0:2]"},
	} {
		gold := NewGold(plan, map[string]string{"Yes": "pass"})
		for i, ben := range []string{"pass", "pass", "uncertain"} {
			gold.Add(screened(t, plan, "pass", ben), c.labels[i])
		}
		raters, unknown := gold.Accuracy(strings.Clone)
		var got string
		for _, of := range raters {
			got += fmt.Sprint(of.GetAnswers(), of.GetCorrect(), of.GetAbstained()) + ", "
		}
		if got += fmt.Sprint(unknown); got != c.want {
			t.Errorf("%q gives %s, want %s", c.labels, got, c.want)
		}
	}
}
