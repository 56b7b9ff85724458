package command_test

import (
	"cmp"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"connectrpc.com/connect/v2"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/sample"
	"github.com/assize/assize/internal/events"
	. "github.com/assize/assize/internal/server/servertest"
)

func draw(seed string, ids []string, size uint32) []string {
	return sample.Request{SampleDrawn: &ev.SampleDrawn{Seed: seed, Size: size}}.Draw(ids, 0).ProcessIds
}

func TestAnAuditSampleIsBlindedConflictedAndRepeatable(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	protocolID, people := e.Publish(PanelOf(1)), e.Reviewers(2)
	var ids []string
	for i := range 5 {
		id := e.Begin(protocolID, &v1.Subject{Id: fmt.Sprint(i), Artifacts: []*ev.Artifact{e.Upload("a.txt", "text/plain", []byte("A"))}})
		claim := e.Claim(people[0], id, "panel")
		Must(people[0].SubmitReview(ctx, &v1.SubmitReviewRequest{
			ProcessId: id, AssignmentId: claim.Assignment.Id, ResponseJson: `{"verdict":"pass","amount":1,"grade":"fail"}`,
			RationaleMd: "Sound.", Citations: []*ev.Citation{{Uri: claim.Bundle.Materials[0].Uri}},
		}))(t)
		ids = append(ids, id)
	}
	Must(e.Admin.CancelProcess(ctx, &v1.CancelProcessRequest{ProcessId: e.BeginAndAnswer(protocolID, "cancelled", nil), Reason: "Withdrawn."}))(t)
	Refused(e.Admin.StartAuditSample(ctx, &v1.StartAuditSampleRequest{ProtocolId: protocolID, Size: 1, Seed: "s"}))(t, connect.CodeInvalidArgument, "invalid_request", "must be audit")

	for hidden, shown := range map[string]int{"[]": 1, "[prior_scores]": 0} {
		source := strings.NewReplacer("acceptance", "audit", "verdict", "grade", "hidden: []", "hidden: "+hidden).Replace(PanelOf(1))
		request := &v1.StartAuditSampleRequest{ProtocolId: e.Publish(source), Size: 2, Seed: "spring"}
		for _, started := range Must(e.Admin.StartAuditSample(ctx, request))(t).Started {
			id := started.Process.Id
			Refused(people[0].ClaimReview(ctx, &v1.ClaimReviewRequest{ProcessId: id, NodeId: "panel"}))(t, connect.CodePermissionDenied, "not_eligible")
			claim := e.Claim(people[1], id, "panel")
			bundle, report := claim.Bundle, claim.Bundle.Reports[0]
			if !report.Audited || report.RationaleMd != "Sound." || len(report.Response.GetFields()) != 3*shown || len(bundle.Results) != shown ||
				report.Citations[0].Uri != bundle.Materials[0].Uri || strings.Contains(bundle.String(), people[0].ID) {
				t.Errorf("hiding %s: %v", hidden, bundle)
			}
			e.Review(people[1], id, "panel", `{"grade":"pass"}`)
			if later := Must(people[1].GetAssignment(ctx, &v1.GetAssignmentRequest{ProcessId: id, AssignmentId: claim.Assignment.Id}))(t); !proto.Equal(later.Bundle, bundle) {
				t.Errorf("the bundle became %v", later.Bundle)
			}
		}
		again := Must(e.Admin.StartAuditSample(ctx, request))(t)
		for i, id := range draw("spring", ids, 2) {
			if again.Population != 5 || again.Started[i].Created || again.Started[i].Process.Subject.AuditedProcessId != id {
				t.Errorf("the repeat gave %v", again)
			}
		}
	}
	e.AuditClean()
}

func TestASampleCanLeaveTheAuditedReportsOut(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	people := e.Reviewers(2)
	e.BeginAndAnswer(e.Publish(PanelOf(1)), "s", people, Pass)
	request := &v1.StartAuditSampleRequest{ProtocolId: e.Publish(strings.Replace(PanelOf(1), "acceptance", "audit", 1)), Size: 1, Seed: "s", WithoutReports: true}
	id := Must(e.Admin.StartAuditSample(ctx, request))(t).Started[0].Process.Id
	got := Must(people[1].GetAssignment(ctx, &v1.GetAssignmentRequest{ProcessId: id, AssignmentId: e.Claim(people[1], id, "panel").Assignment.Id}))(t)
	if len(got.Bundle.Reports)+len(got.Bundle.Results) > 0 || len(got.Nodes) != 1 {
		t.Errorf("the auditor gets %v", got)
	}
	e.AuditClean()
}

func TestASampleStartsAllOrNone(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	protocolID, ana, both := e.Publish(PanelOf(1)), e.User("Ana"), e.User("Both", "reviewer", "platform")
	var ids []string
	files := map[string]string{}
	for i := range 4 {
		file := e.Upload("a.txt", "text/plain", fmt.Append(nil, i))
		id := e.Begin(protocolID, &v1.Subject{Id: fmt.Sprint(i), Artifacts: []*ev.Artifact{file}})
		e.Review(ana, id, "panel", Pass)
		ids, files[id] = append(ids, id), file.Sha256
	}
	drawn := draw("s", ids, 4)
	request := &v1.StartAuditSampleRequest{ProtocolId: e.Publish(strings.Replace(PanelOf(1), "acceptance", "audit", 1)), Size: 4, Seed: "s"}
	audits := func() int {
		return len(Must(e.Admin.ListProcesses(ctx, &v1.ListProcessesRequest{Filter: &v1.ProcessFilter{ProtocolId: request.ProtocolId}}))(t).Processes)
	}
	Must(e.Admin.EraseFile(ctx, &v1.EraseFileRequest{Sha256: files[drawn[2]]}))(t)
	if Refused(both.StartAuditSample(ctx, request))(t, connect.CodeInvalidArgument, "invalid_subject", drawn[2], "erased"); audits() != 0 {
		t.Errorf("%d audits were started", audits())
	}

	// Its audits close the sample to a reviewer, and a repeat must not draw others in their place.
	request.Size = 2
	Must(both.StartAuditSample(ctx, request))(t)
	Must(e.Admin.EraseFile(ctx, &v1.EraseFileRequest{Sha256: files[drawn[0]]}))(t)
	if again := Must(both.StartAuditSample(ctx, request))(t); again.Population != 4 || audits() != 2 {
		t.Errorf("the repeat gave %v", again)
	}
	request.Filter = &v1.ProcessFilter{Outcome: ev.Outcome_OUTCOME_ACCEPT}
	Refused(both.StartAuditSample(ctx, request))(t, connect.CodePermissionDenied, "blinded")
}

func TestTheEngineStartsTheAuditsOfASampleThatACrashLeft(t *testing.T) {
	t.Parallel()
	e := Start(t)
	protocolID, ana := e.Publish(PanelOf(1)), e.User("Ana")
	var ids []string
	for i := range 3 {
		ids = append(ids, e.Begin(protocolID, &v1.Subject{Id: fmt.Sprint(i)}))
		e.Review(ana, ids[i], "panel", Pass)
	}
	request := &ev.SampleDrawn{ProtocolId: e.Publish(strings.Replace(PanelOf(1), "acceptance", "audit", 1)), Size: 2, Seed: "s"}
	drawn := sample.Request{SampleDrawn: request}.Draw(ids, Must(e.Admin.GetLag(t.Context(), new(v1.GetLagRequest)))(t).LogSequence)
	e.StopAndAppend(events.Samples.Aggregate(sample.IDOf(drawn)), e.Admin.Actor(t), events.Wrap(drawn))
	e.Restart()
	Await(t, "the sample is finished", func() bool {
		stored := e.StoredCommits()
		return Must(events.Decode(stored[len(stored)-1]))(t).Events[0].GetSampleFinished() != nil
	})
	for _, id := range drawn.ProcessIds {
		if audit := e.Process(aggregate.AuditID(request.ProtocolId, id)); audit.Subject.AuditedProcessId != id {
			t.Errorf("the audit of %s is %v", id, audit)
		}
	}
	before := len(e.StoredCommits())
	again := Must(e.Admin.StartAuditSample(t.Context(), &v1.StartAuditSampleRequest{ProtocolId: request.ProtocolId, Size: 2, Seed: "s"}))(t)
	if again.SampleId != sample.IDOf(drawn) || again.Started[0].Created || len(e.StoredCommits()) != before {
		t.Errorf("the repeat gave %v", again)
	}
	e.AuditClean()
}

func TestASampleIsDrawnAgainExactlyThoughProcessesEndedAndWereReplacedMeanwhile(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	protocolID, people := e.Publish(PanelOf(1)), e.Reviewers(2)
	auditID := Must(e.Admin.PublishProtocol(ctx, &v1.PublishProtocolRequest{Slug: "audit", Source: strings.Replace(PanelOf(1), "acceptance", "audit", 1)}))(t).Protocol.Id
	var deciding errgroup.Group
	var done atomic.Bool
	deciding.Go(func() error {
		defer done.Store(true)
		for i := range 60 {
			started, err := e.Admin.StartProcess(ctx, &v1.StartProcessRequest{ProtocolId: protocolID, IdempotencyKey: fmt.Sprint(i), Subject: &v1.Subject{Id: fmt.Sprint(i % 20), Title: "S", NoSubmitter: true}})
			if err != nil {
				return err
			}
			id, reviewer := started.Process.Id, people[i%2]
			claimed, err := reviewer.ClaimReview(ctx, &v1.ClaimReviewRequest{ProcessId: id, NodeId: "panel"})
			if err == nil && i%7 == 0 {
				_, err = e.Admin.CancelProcess(ctx, &v1.CancelProcessRequest{ProcessId: id, Reason: "Withdrawn."})
			} else if err == nil {
				_, err = reviewer.SubmitReview(ctx, &v1.SubmitReviewRequest{ProcessId: id, AssignmentId: claimed.Assignment.Id, ResponseJson: []string{Pass, Fail, Pass}[i%3]})
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	filters := []*v1.ProcessFilter{nil, {Outcome: ev.Outcome_OUTCOME_REJECT}, {ReviewerUserId: people[0].ID}}
	for i := 0; i < len(filters) || !done.Load(); i++ {
		Must(e.Admin.StartAuditSample(ctx, &v1.StartAuditSampleRequest{ProtocolId: auditID, Size: 2, Seed: fmt.Sprint(i), Filter: filters[i%len(filters)]}))(t)
	}
	Must(0, deciding.Wait())(t)
	for _, filter := range filters {
		listed := proto.CloneOf(cmp.Or(filter, new(v1.ProcessFilter)))
		listed.ProtocolId, listed.Status, listed.CurrentOnly = protocolID, aggregate.Completed, true
		want := len(Must(e.Admin.ListProcesses(ctx, &v1.ListProcessesRequest{Filter: listed}))(t).Processes)
		if got := Must(e.Admin.StartAuditSample(ctx, &v1.StartAuditSampleRequest{ProtocolId: auditID, Size: 1, Seed: "last", Filter: filter}))(t).Population; int(got) != want || want == 0 {
			t.Errorf("{%v} draws from %d, and lists %d", filter, got, want)
		}
	}
	e.AuditClean()
}
