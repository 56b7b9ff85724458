package repository_test

import (
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"

	v1 "github.com/assize/assize/gen/assize/v1"
	. "github.com/assize/assize/internal/server/servertest"
)

func TestOfAHundredSimultaneousClaimsOnThreeSeatsThreeWin(t *testing.T) {
	t.Parallel()
	e := Start(t)
	id := e.Begin(e.Publish(PanelOf(3)), &v1.Subject{Id: "s"})
	var won, lost atomic.Int32
	var racers sync.WaitGroup
	gate := make(chan struct{})
	for _, reviewer := range e.Reviewers(100) {
		racers.Go(func() {
			<-gate
			if _, err := reviewer.ClaimReview(t.Context(), &v1.ClaimReviewRequest{ProcessId: id, NodeId: "panel"}); err == nil {
				won.Add(1)
			} else if strings.Contains(err.Error(), "no_open_seat: ") {
				lost.Add(1)
			}
		})
	}
	close(gate)
	racers.Wait()
	if recorded := len(e.Process(id).Assignments); won.Load() != 3 || lost.Load() != 97 || recorded != 3 {
		t.Errorf("%d won, %d lost, %d recorded", won.Load(), lost.Load(), recorded)
	}
}

func TestRepeatsRecordNothingTwice(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	ana, protocolID := e.User("Ana"), e.Publish(PanelOf(1))
	start := &v1.StartProcessRequest{ProtocolId: protocolID, Subject: &v1.Subject{Id: "s", Title: "S", NoSubmitter: true}}
	var created atomic.Int32
	var starters sync.WaitGroup
	for range 8 {
		starters.Go(func() {
			if response, err := e.Admin.StartProcess(ctx, start); err != nil {
				t.Error(err)
			} else if response.Created {
				created.Add(1)
			}
		})
	}
	starters.Wait()
	id := Must(e.Admin.StartProcess(ctx, start))(t).Process.Id
	first := e.Claim(ana, id, "panel").Assignment
	e.Clock.Advance(time.Hour)
	if again := e.Claim(ana, id, "panel").Assignment; !proto.Equal(first, again) {
		t.Errorf("claiming again gave %v, not %v", again, first)
	}
	submit := &v1.SubmitReviewRequest{ProcessId: id, AssignmentId: first.Id, ResponseJson: `{"verdict":"pass","amount":4}`}
	Must(ana.SubmitReview(ctx, submit))(t)
	e.Stop()
	e.Restart()
	submit.ResponseJson = `{ "amount": 4.0, "verdict": "pass" }`
	Must(ana.SubmitReview(ctx, submit))(t)
	Must(e.Admin.StartProcess(ctx, start))(t)
	if count := len(e.Commits(id)); count != 3 || created.Load() != 1 {
		t.Errorf("%d commits, %d starts said created", count, created.Load())
	}

	submit.RationaleMd = "On second thoughts."
	Refused(ana.SubmitReview(ctx, submit))(t, connect.CodeFailedPrecondition, "already_completed")
	start.Subject.BodyMd = "Changed."
	Refused(e.Admin.StartProcess(ctx, start))(t, connect.CodeAlreadyExists, "idempotency_conflict", id)
	start.IdempotencyKey = "second"
	if second := Must(e.Admin.StartProcess(ctx, start))(t); second.Process.Id == id || !second.Created {
		t.Errorf("a new key gave %v", second)
	}
	start.ProtocolId = e.Publish(PanelOf(3))
	Refused(e.Admin.StartProcess(ctx, start))(t, connect.CodeAlreadyExists, "idempotency_conflict")
}
