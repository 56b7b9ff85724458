package cli_test

import (
	"strings"
	"testing"
	"time"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	. "github.com/assize/assize/internal/server/servertest"
)

// The rest of the command is in testdata/script/retry.txtar, whose clock cannot be moved.
func TestRetryAloneTakesTheCurrentInconclusiveProcesses(t *testing.T) {
	t.Parallel()
	e := Start(t)
	protocolID := e.Publish(PanelOf(3))
	lapse := func(ids ...string) {
		e.Clock.Advance(72 * time.Hour)
		for _, id := range ids {
			Await(t, "the deadline", func() bool { return e.Process(id).Status == aggregate.Inconclusive })
		}
	}
	retry := func(want string) {
		t.Helper()
		if got := mustRun(t, t.TempDir(), "engine retry --data '"+e.Options.DataDir+"'"); !strings.Contains(got, want) {
			t.Fatalf("it printed %q, want %q", got, want)
		}
	}
	late, byHand := e.BeginAndAnswer(protocolID, "late", e.Reviewers(3), Pass, Fail), &v1.Subject{Id: "by hand"}
	lapse(late, e.Begin(protocolID, byHand))
	again := Must(e.Admin.StartProcess(t.Context(), &v1.StartProcessRequest{ProtocolId: protocolID, IdempotencyKey: "again", Subject: byHand}))(t).Process.Id

	retry(aggregate.SuccessorID(late) + "\nRetried 1 process.\n  2 answers carried")
	retry("Retried 0 ")
	lapse(aggregate.SuccessorID(late), again)
	retry("Retried 2 processes.\n  2 answers carried")
	e.AuditClean()
}
