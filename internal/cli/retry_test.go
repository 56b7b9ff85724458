package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect/v2"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	. "github.com/assize/assize/internal/server/servertest"
)

func TestRetry(t *testing.T) {
	t.Parallel()
	e, ctx, dir := Start(t), t.Context(), t.TempDir()
	source := string(Must(os.ReadFile("../../schemas/examples/single.yaml"))(t))
	protocol, file := e.Publish(source), e.Upload("a.txt", "text/plain", []byte("A"))
	other := e.Publish(strings.Replace(source, "hours: 48", "hours: 49", 1))
	engine := func(args, want string) {
		t.Helper()
		if got := mustRun(t, dir, "engine "+args+" --data '"+e.Options.DataDir+"'"); !strings.Contains(got, want) {
			t.Fatalf("engine %s printed %q, want %q", args, got, want)
		}
	}
	lapse := func(ids ...string) {
		e.Clock.Advance(50 * time.Hour)
		for _, id := range ids {
			Await(t, "the deadline", func() bool { return e.Process(id).Status == ev.ProcessStatus_PROCESS_STATUS_INCONCLUSIVE })
		}
	}
	retry := func(caller *Client, id string) (*v1.RetryProcessResponse, error) {
		return caller.RetryProcess(ctx, &v1.RetryProcessRequest{ProcessId: id})
	}
	blinded := e.User("ana", "reviewer", "platform")
	first := e.Begin(protocol, &v1.Subject{Id: "a", Title: "A", BodyMd: "Text", SubmitterUserId: blinded.ID, Artifacts: []*ev.Artifact{file}})
	byHand := &v1.Subject{Id: "b", Title: "B", NoSubmitter: true}
	second := e.Begin(protocol, byHand)
	Refused(retry(e.Admin, first))(t, connect.CodeInvalidArgument, "invalid_request", "running")
	lapse(first, second)
	again := Must(e.Admin.StartProcess(ctx, &v1.StartProcessRequest{ProtocolId: protocol, IdempotencyKey: "again", Subject: byHand}))(t).Process.Id

	engine("retry", "Retried 1 ")
	engine("retry", "Retried 0 ")
	next := Must(retry(e.Admin, first))(t).Started.Process.Id
	if subject := e.Process(next).Subject; subject.RetriedProcessId != first || subject.BodyMd != "Text" || subject.Artifacts[0].Sha256 != file.Sha256 {
		t.Errorf("the successor's subject is %v", subject)
	}
	engine("process get "+next, first)
	engine("results -o results.csv", "Saved")
	if rows := readCSV(t, filepath.Join(dir, "results.csv")); len(rows) != 2 || rows[0]["process_id"] != next {
		t.Errorf("the sheet has %v", rows)
	}

	lapse(next, again)
	Refused(retry(e.User("ben", "auditor"), next))(t, connect.CodePermissionDenied, "wrong_role")
	// Its only reviewer submitted it, so anyone else would be warned of a small pool.
	if seen := Must(retry(blinded, next))(t).Started; !seen.Created || len(seen.Warnings)+len(seen.Process.Nodes) > 0 || seen.Process.Subject.SubmitterUserId != "" {
		t.Errorf("a reviewer saw %v", seen)
	}
	engine("retry --under "+other, "Retried 1 ")
	engine("retry", "Retried 0 ")
	byHand.RetriedProcessId = second
	Refused(e.Admin.StartProcess(ctx, &v1.StartProcessRequest{ProtocolId: protocol, Subject: byHand}))(t, connect.CodeInvalidArgument, "invalid_subject", "retried_process_id")
	e.AuditClean()
}
