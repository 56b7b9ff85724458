package report_test

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect/v2"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	. "github.com/assize/assize/internal/server/servertest"
)

// secondOpinion scores in pairs, and asks one more reviewer where the mean is in doubt.
const secondOpinion = `
version: tfp.review/v0.1
purpose: acceptance
title: Second opinion
subject_kind: submission
nodes:
  - id: pair
    type: review
    reviewers: {kind: human, count: 2, independent: true, eligibility: {rule: any_participant}}
    visibility: &blind {prior_nodes: [], stage_evidence: false, hidden: []}
    rubric: &rubric
      instructions_md: Score it.
      response_schema: {type: object, required: [score], properties: {score: {type: number}}}
      rationale: optional
      citations: {min_items: 0}
      confidence: optional
  - {id: mean, type: reduce, inputs: [pair], op: threshold, config: {field: score, aggregate: mean, accept_gte: 2, reject_lt: 0}}
  - id: third
    type: review
    when: {node: mean, outcome: unresolved}
    reviewers: {kind: human, count: 1, independent: true, eligibility: {rule: any_participant}}
    visibility: *blind
    rubric: *rubric
  - {id: last, type: reduce, inputs: [third], op: threshold, config: {field: score, aggregate: mean, accept_gte: 1, reject_lt: 1}}
  - {id: final, type: reduce, inputs: [mean, last], op: coalesce, config: {}}
output: final
policy: {assignment_timeout_hours: 72}
`

func exportTable(t *testing.T, by *Client, request *v1.ExportTableRequest) (text string, err error) {
	stream := Must(by.ExportTable(t.Context(), request))(t)
	defer stream.Close()
	for {
		message, err := stream.Receive()
		if errors.Is(err, io.EOF) {
			return text, nil
		}
		if err != nil {
			return text, err
		}
		text += string(message.Chunk)
	}
}

// wantColumns compares some columns of a table, with its rows joined by "; ".
func wantColumns(t *testing.T, by *Client, name string, filter *v1.ProcessFilter, columns, want string) {
	t.Helper()
	text := Must(exportTable(t, by, &v1.ExportTableRequest{Table: name, Filter: filter}))(t)
	records := Must(csv.NewReader(strings.NewReader(strings.TrimPrefix(text, "\uFEFF"))).ReadAll())(t)
	var rows []string
	for _, record := range records[1:] {
		var cells []string
		for column := range strings.FieldsSeq(columns) {
			cells = append(cells, record[slices.Index(records[0], column)])
		}
		rows = append(rows, strings.Join(cells, ","))
	}
	if got := strings.Join(rows, "; "); got != want {
		t.Errorf("%s has %s\n got %s\nwant %s", name, columns, got, want)
	}
}

func TestReports(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	ana, ben, zoe, both := e.User("Ana"), e.User("Ben"), e.User("Zoë"), e.User("Both", "reviewer", "auditor")
	submitter, protocolID := e.User("Sam", "submitter"), e.Publish(secondOpinion)
	filter, started := &v1.ProcessFilter{ProtocolId: protocolID}, 0
	run := func(subjectID string, scores ...int) string {
		started++
		id := Must(e.Admin.StartProcess(ctx, &v1.StartProcessRequest{
			ProtocolId: protocolID, IdempotencyKey: fmt.Sprint("key", started), Subject: &v1.Subject{Id: subjectID, Title: "=" + subjectID, SubmitterUserId: submitter.ID},
		}))(t).Process.Id
		for i, score := range scores {
			e.Clock.Advance(time.Minute)
			e.Review([]*Client{ana, ben, zoe}[i], id, []string{"pair", "pair", "third"}[i], fmt.Sprintf(`{"score":%d}`, score))
		}
		return id
	}
	run("redone", 3, 3)
	run("redone", -3, -1)
	withdrawn := run("redone")
	Must(zoe.DeclineReview(ctx, &v1.DeclineReviewRequest{ProcessId: withdrawn, AssignmentId: e.Claim(zoe, withdrawn, "pair").Assignment.Id, Reason: "Busy"}))(t)
	Must(e.Admin.CancelProcess(ctx, &v1.CancelProcessRequest{ProcessId: withdrawn, Reason: "Twice"}))(t)
	run("split", 3, -1, 1)
	run("running", 1, 1)

	t.Run("statistics count finished, current processes", func(t *testing.T) {
		got := Must(both.GetStatistics(ctx, &v1.GetStatisticsRequest{}))(t)
		of := got.Protocols[0]
		share := func(rate *v1.Rate) string { return fmt.Sprint(rate.Count, "/", rate.Total) }
		// The units are (-3, -1) and (3, -1), so alpha is 1 - 3 * 20 / 76.
		if text := fmt.Sprintf("%d %d %d %d %s %s %v %.4f", of.Processes, of.Accepted, of.Rejected, of.Cancelled, share(of.Escalation),
			share(of.Declines), of.MedianTimeToDecide.AsDuration(), of.Reliability[0].GetAlpha()); text != "2 1 1 0 1/2 0/5 2m30s 0.2105" {
			t.Errorf("got %s", text)
		}
		// Agreement is within current processes, and Zoë answered alone. Work done in a replaced process still counts.
		want := map[string]string{"Ana": "0/2 0/3", "Ben": "0/2 0/3", "Zoë": "0/0 1/2"}
		for _, reviewer := range got.Reviewers {
			if text := share(reviewer.Agreement) + " " + share(reviewer.Declines); text != want[reviewer.Name] {
				t.Errorf("%s has %s", reviewer.Name, text)
			}
		}
		if len(got.Reviewers) != len(want) || share(got.Assistance[0].Agreement) != "0/4" || got.LeftOut.Running != 1 || got.LeftOut.Replaced != 2 {
			t.Errorf("got %v", got)
		}
	})
	t.Run("a ranking has each finished subject once", func(t *testing.T) {
		request := &v1.RankSubjectsRequest{Filter: filter, PageSize: 1}
		Refused(both.RankSubjects(ctx, request))(t, connect.CodeInvalidArgument, "invalid_request", "mean, last")
		request.NodeId = "mean"
		for _, want := range []string{"1 split 1 true", "2 redone -2 false"} {
			page := Must(both.RankSubjects(ctx, request))(t)
			if request.PageToken = page.NextPageToken; page.LeftOut.Running != 1 || page.LeftOut.Replaced != 2 {
				t.Errorf("it leaves out %v", page.LeftOut)
			}
			if got := fmt.Sprintf("%d %s %s %t", page.Subjects[0].Rank, page.Subjects[0].SubjectId, page.Subjects[0].Aggregate, page.NextPageToken != ""); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		}
	})
	t.Run("the results sheet has each subject's current process", func(t *testing.T) {
		wantColumns(t, e.Admin, "results", nil, "title status outcome deciding_node value pair_1_reviewer pair_2_vote third_1_reviewer",
			"'=running,running,,,,Ana,1,; '=split,completed,accept,last,1,Ana,-1,Zoë; '=redone,completed,reject,mean,-2,Ana,-1,")
		wantColumns(t, e.Admin, "results", nil, "pair_2_score third_1_score mean_value last_value", "1,,1,; -1,1,1,1; -1,,-2,")
		wantColumns(t, e.Admin, "results", &v1.ProcessFilter{Outcome: ev.Outcome_OUTCOME_ACCEPT}, "subject_id", "split")
		wantColumns(t, e.Admin, "assignments", &v1.ProcessFilter{Status: ev.ProcessStatus_PROCESS_STATUS_CANCELLED}, "reviewer status decline_reason", "Zoë,declined,Busy")
	})
	t.Run("a running process is closed to an auditor who reviews", func(t *testing.T) {
		running := &v1.ProcessFilter{SubjectId: "running"}
		wantColumns(t, e.Admin, "processes", running, "status submitter_id", "running,"+submitter.ID)
		wantColumns(t, both, "processes", running, "status submitter_id", "running,")
		wantColumns(t, both, "results", running, "status submitter_id value pair_1_reviewer pair_1_vote pair_1_rationale", "running,,,,,")
		wantColumns(t, both, "assignments", running, "subject_id", "")
		wantColumns(t, both, "results", &v1.ProcessFilter{ReviewerUserId: ana.ID}, "subject_id", "split; redone")
	})
	t.Run("refusals", func(t *testing.T) {
		Refused(ana.GetStatistics(ctx, &v1.GetStatisticsRequest{}))(t, connect.CodePermissionDenied, "wrong_role")
		Refused(ana.RankSubjects(ctx, &v1.RankSubjectsRequest{Filter: filter}))(t, connect.CodePermissionDenied, "wrong_role")
		Refused(both.RankSubjects(ctx, &v1.RankSubjectsRequest{}))(t, connect.CodeInvalidArgument, "invalid_request", "protocol_id")
		Refused(exportTable(t, ana, &v1.ExportTableRequest{Table: "results"}))(t, connect.CodePermissionDenied, "wrong_role")
		for _, request := range []*v1.ExportTableRequest{
			{Table: "votes"}, {Table: "results", Format: "ods"}, {Table: "processes", Filter: &v1.ProcessFilter{ReviewerUserId: "usr_00000nobody"}},
		} {
			if text, err := exportTable(t, both, request); err == nil || text != "" {
				t.Errorf("%v gave %q and %v", request, text, err)
			}
		}
	})
}
