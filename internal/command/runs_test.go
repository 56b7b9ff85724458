package command_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/run"
	"github.com/assize/assize/internal/audit"
	"github.com/assize/assize/internal/audit/publiclog"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/repository"
	. "github.com/assize/assize/internal/server/servertest"
	"github.com/assize/assize/internal/store"
)

func TestARunReachesEachEndingAndItsRecordVerifies(t *testing.T) {
	t.Parallel()
	v, ctx := StartVerification(t, PanelOf(1)), t.Context()
	ana, key := v.User("Ana"), Must(v.Admin.ListKeys(ctx, new(v1.ListKeysRequest)))(t).PublicKey
	answer := func(response string) func(string, string) {
		return func(_, processID string) { v.Review(ana, processID, "panel", response) }
	}
	for i, c := range []struct {
		tests  ev.StageResult
		review func(runID, processID string)
		want   ev.RunStatus
	}{
		{run.Pass, answer(Pass), run.Verified},
		{run.Pass, answer(Fail), run.Refuted},
		{run.Pass, answer(Uncertain), run.Undetermined},
		{run.Fail, nil, run.Refuted},
		{run.Unclear, nil, run.Undetermined},
		{run.Pass, func(string, string) { v.Clock.Advance(72 * time.Hour) }, run.Undetermined},
		{run.Pass, func(_, id string) {
			Must(v.Admin.CancelProcess(ctx, &v1.CancelProcessRequest{ProcessId: id, Reason: "withdrawn"}))(t)
		}, run.Undetermined},
		{run.Pass, func(id, processID string) {
			Must(v.Admin.CancelRun(ctx, &v1.CancelRunRequest{RunId: id, Reason: "withdrawn"}))(t)
			if process := v.Process(processID); process.Status != aggregate.Cancelled || process.RunId != id {
				t.Errorf("the cancelled run's process is %v", process)
			}
		}, run.Cancelled},
	} {
		id := v.BeginRun(fmt.Sprint(i))
		if reported := v.ReportTests(id, c.tests); c.review != nil {
			c.review(id, reported.Stages[1].ProcessId)
		}
		live := v.AwaitEnd(id)
		verified, replayed := Must(audit.Verify(v.Export(id), publiclog.Trust{Key: key}))(t), Must(v.Admin.ReplayRun(ctx, &v1.ReplayRunRequest{RunId: id}))(t)
		if live.Status != c.want || verified.Run.Status != c.want || verified.Files != 1 || !proto.Equal(replayed.Run, live) {
			t.Errorf("case %d ends as %v, verifies as %v with %d files, and replays as %v", i, live, verified.Run.Status, verified.Files, replayed.Run)
		}
	}
	if listed := Must(v.Admin.ListRuns(ctx, &v1.ListRunsRequest{Status: run.Undetermined, StageKey: "review0", PageSize: 2}))(t); len(listed.Runs) != 2 || listed.NextPageToken == "" {
		t.Errorf("listed %v", listed)
	}
	v.AuditClean()

	// A run's record cannot take in another run's process, or do without its own.
	accepted, rejected := v.Export(v.BeginRun("0")), v.Export(v.BeginRun("1"))
	for _, processes := range [][]*v1.Record{nil, accepted.Record.Processes, append(accepted.Record.Processes, rejected.Record.Processes...)} {
		rejected.Record.Processes = processes
		if _, err := audit.Verify(rejected, publiclog.Trust{Key: key}); err == nil {
			t.Errorf("a record with %d other processes verifies", len(processes))
		}
	}
}

func TestEvidenceReachesOnlyTheNodesThatAskForIt(t *testing.T) {
	t.Parallel()
	v, ctx := StartVerification(t, PanelOf(1), strings.Replace(PanelOf(1), "stage_evidence: false", "stage_evidence: true", 1)), t.Context()
	both, id := v.User("Both", "reviewer", "auditor"), v.BeginRun("s")
	v.ReportTests(id, run.Pass)
	for stage, shown := range []bool{false, true} {
		processID := v.AwaitStageProcess(id, stage+1)
		bundle := v.Claim(both, processID, "panel").Bundle.String()
		if strings.Contains(bundle, "ALL GREEN") != shown || strings.Contains(bundle, "tests/output.txt") != shown {
			t.Errorf("stage %d shows %s", stage, bundle)
		}
		if outline := Must(both.ListRuns(ctx, new(v1.ListRunsRequest)))(t).String(); strings.Contains(outline, "ALL GREEN") || strings.Contains(outline, "output.txt") {
			t.Errorf("a reviewer is shown %s", outline)
		}
		Refused(both.ReplayRun(ctx, &v1.ReplayRunRequest{RunId: id}))(t, connect.CodePermissionDenied, "blinded")
		v.Review(both, processID, "panel", Pass)
	}
	if ended := v.AwaitEnd(id); ended.Status != run.Verified {
		t.Errorf("the run is %v", ended)
	}
}

func TestARunRefusesWhatDoesNotFit(t *testing.T) {
	t.Parallel()
	v, ctx := StartVerification(t, Escalation(t)), t.Context()
	start := &v1.StartRunRequest{ContractId: v.ContractID, Subject: &v1.Subject{Id: "s", Title: "S", NoSubmitter: true, BodyMd: strings.Repeat("x", 100<<10)}}
	Refused(v.Admin.StartRun(ctx, start))(t, connect.CodeInvalidArgument, "invalid_subject", "/subject/campaign_id")
	start.Subject.CampaignId = v.Campaign()
	id := Must(v.Admin.StartRun(ctx, start))(t).Run.Id
	start.Subject.Title = "T"
	Refused(v.Admin.StartRun(ctx, start))(t, connect.CodeAlreadyExists, "idempotency_conflict")
	report := func(stage string, result ev.StageResult, evidence string) (*v1.ReportStageResponse, error) {
		return v.Admin.ReportStage(ctx, &v1.ReportStageRequest{RunId: id, StageKey: stage, Result: result, Evidence: structpb.NewStringValue(evidence)})
	}
	Refused(report("test", run.Pass, ""))(t, connect.CodeNotFound, "not_found", "stage")
	Refused(report("review0", run.Pass, ""))(t, connect.CodeInvalidArgument, "invalid_request", "review stage")
	Refused(report("tests", 0, ""))(t, connect.CodeInvalidArgument, "invalid_request", "/result")
	Refused(report("tests", run.Pass, strings.Repeat("x", 100<<10)))(t, connect.CodeInvalidArgument, "invalid_request", "128 KiB")
	Must(report("tests", run.Pass, "ok"))(t)
	Must(report("tests", run.Pass, "ok"))(t)
	Refused(report("tests", run.Fail, "ok"))(t, connect.CodeFailedPrecondition, "already_completed")

	triage := v.Publish(strings.Replace(PanelOf(1), "acceptance", "triage", 1))
	Refused(v.Admin.PublishContract(ctx, &v1.PublishContractRequest{
		Source: "title: T\nstages:\n- {key: a, kind: review, review_protocol_id: " + triage + "}\n- {key: a, knd: program}",
	}))(t, connect.CodeInvalidArgument, "invalid_contract", "needs acceptance", "earlier stage", `line 4, column 12: /stages/1/knd`, `did you mean "kind"`)
}

// The engine is stopped, and the log is left as a crash at the worst moments would leave it.
func TestARunMovesOnAfterACrashBetweenAnyTwoSteps(t *testing.T) {
	t.Parallel()
	v, ctx := StartVerification(t, PanelOf(1), PanelOf(1)), t.Context()
	ana, id := v.User("Ana"), v.BeginRun("s")
	crashAfter := func(by *Client, write func(*repository.Repository, time.Time) (string, repository.Position, []*ev.Event)) {
		caller := Must(by.GetCaller(ctx, new(v1.GetCallerRequest)))(t)
		v.Stop()
		st := Must(store.Open(ctx, store.Options{Dir: v.Options.DataDir}))(t)
		name, at, decided := write(repository.New(st.Log(), time.Now), v.Clock.Now())
		data, _, err := at.Seal(&ev.Commit{
			Aggregate: name, Salt: make([]byte, events.SaltBytes), Time: timestamppb.New(v.Clock.Now()),
			Actor: &ev.Actor{UserId: caller.User.Id, TokenId: caller.TokenInfo.Id}, Events: decided,
		})
		Must(st.Log().Append(ctx, name, at.Seq, Must(data, err)(t)))(t)
		Must(0, st.Close())(t)
		v.Restart()
	}
	crashAfter(v.Admin, func(reader *repository.Repository, _ time.Time) (string, repository.Position, []*ev.Event) {
		read := Must(reader.Run(ctx, id, nil))(t)
		return events.Runs.Aggregate(id), read.At, Must(read.Report(&ev.StageReported{StageKey: "tests", Result: run.Pass}))(t)
	})
	first := v.AwaitStageProcess(id, 1)
	claim := v.Claim(ana, first, "panel").Assignment
	facts := v.Commits(first)[1].Events[0].GetSeatClaimed().Facts
	crashAfter(ana, func(reader *repository.Repository, now time.Time) (string, repository.Position, []*ev.Event) {
		read := Must(reader.Process(ctx, first, nil))(t)
		respond := aggregate.Respond{AssignmentID: claim.Id, UserID: ana.ID, Answer: &ev.Answer{ResponseJson: Pass}, Facts: facts}
		return events.Processes.Aggregate(first), read.At, Must(read.Decide(respond, now))(t)
	})
	second := v.AwaitStageProcess(id, 2)
	crashAfter(v.Admin, func(reader *repository.Repository, _ time.Time) (string, repository.Position, []*ev.Event) {
		read := Must(reader.Run(ctx, id, nil))(t)
		return events.Runs.Aggregate(id), read.At, Must(read.Cancel("withdrawn"))(t)
	})
	Await(t, "the process is cancelled", func() bool { return v.Process(second).Status == aggregate.Cancelled })
	if listed := Must(v.Admin.ListProcesses(ctx, new(v1.ListProcessesRequest)))(t).Processes; len(listed) != 2 {
		t.Errorf("%d processes were started", len(listed))
	}
	v.AuditClean()
}
