package report_test

import (
	"slices"
	"strings"
	"testing"

	"connectrpc.com/connect/v2"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	. "github.com/assize/assize/internal/server/servertest"
)

func TestWhatIfNeverGuesses(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	id := e.BeginAndAnswer(e.Publish(PanelOf(3)), "s", e.Reviewers(3), Fail, Pass, Pass)
	for _, c := range []struct {
		source, says string
		nodeMap      map[string]string
		want         ev.Outcome
	}{
		{source: PanelOf(3), says: "2 to accept", want: ev.Outcome_OUTCOME_ACCEPT},
		{source: strings.ReplaceAll(PanelOf(3), "panel", "jury"), says: "2 to accept", want: ev.Outcome_OUTCOME_ACCEPT},
		{source: PanelOf(1), says: "the earliest 1 of the 3", want: ev.Outcome_OUTCOME_REJECT},
		{source: PanelOf(5), says: "panel needs 5 answers, and panel has 3"},
		{source: strings.Replace(PanelOf(3), "required: [verdict]", "required: [verdict, amount]", 1), says: "cannot take the answer of panel seat 1"},
		{source: PanelOf(3), nodeMap: map[string]string{"panel": "jury"}, says: `the answers of "jury"`},
		{source: Escalation(t), nodeMap: map[string]string{"panel": "panel"}, says: "expert was skipped", want: ev.Outcome_OUTCOME_ACCEPT},
	} {
		got := Must(e.Admin.WhatIf(ctx, &v1.WhatIfRequest{ProcessId: id, UnderSource: c.source, NodeMap: c.nodeMap}))(t).Results[0]
		if got.WouldBe != c.want || (len(got.Missing) > 0) != (c.want == 0) {
			t.Errorf("want %v: %v", c.want, got)
		}
		WantMentions(t, slices.Concat(got.Missing, got.Reasons), c.says)
	}
}

func TestWhatIfCountsFinishedProcessesOnly(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	protocolID, people, both := e.Publish(PanelOf(3)), e.Reviewers(3), e.User("Both", "auditor", "reviewer")
	e.BeginAndAnswer(protocolID, "a", people, Fail, Pass, Pass)
	e.BeginAndAnswer(protocolID, "b", people, Fail, Pass, Pass)
	e.BeginAndAnswer(protocolID, "c", people, Pass, Pass, Pass)
	running := e.BeginAndAnswer(protocolID, "d", people, Fail)
	got := Must(both.WhatIf(ctx, &v1.WhatIfRequest{Filter: new(v1.ProcessFilter), UnderSource: PanelOf(1), MaxResults: 1}))(t)
	if got.Processes != 3 || got.Changed != 2 || got.Unchanged != 1 || len(got.Results) != 1 || got.ResultsOmitted != 1 || got.Transitions[1].Count != 2 {
		t.Error(got)
	}
	Refused(both.WhatIf(ctx, &v1.WhatIfRequest{ProcessId: running, UnderProtocolId: protocolID}))(t, connect.CodePermissionDenied, "blinded")
}
