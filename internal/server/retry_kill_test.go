package server_test

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"connectrpc.com/connect/v2"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	. "github.com/assize/assize/internal/server/servertest"
)

var retryKills = flag.Int("retry-kills", 3, "how often to kill the engine during a retry of 200 processes")

// Two organizers retry the same processes, while a reviewer tries to get into each successor at once.
func TestARetryLosesAndDoublesNothingWhereverAKillLands(t *testing.T) {
	t.Parallel()
	const processes, workers = 200, 4
	e, ctx := Start(t), t.Context()
	people, organizers := e.Reviewers(4), []*Client{e.User("One", "platform"), e.User("Two", "platform")}
	protocolID, ids := e.Publish(PanelOf(3)), make([]string, processes)
	for i := range ids {
		ids[i] = e.Begin(protocolID, &v1.Subject{Id: fmt.Sprint(i)})
		e.Review(people[0], ids[i], "panel", Pass)
		e.Review(people[1], ids[i], "panel", Fail)
	}
	longer := e.Publish(strings.Replace(PanelOf(3), "hours: 72", "hours: 144", 1))
	e.Stop()

	// retryAll calls progress after each retry that is new, and stops at the first failure.
	retryAll := func(url string, progress func()) (failed bool) {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		var organizing, claiming sync.WaitGroup
		var latest atomic.Int64
		for n := range workers * len(organizers) {
			organizer := NewClient(func() string { return url }, organizers[n/workers].Token)
			organizing.Go(func() {
				for i := n % workers; i < processes && ctx.Err() == nil; i += workers {
					latest.Store(int64(i))
					res, err := organizer.RetryProcess(ctx, &v1.RetryProcessRequest{ProcessId: ids[i], ProtocolId: longer, Reason: "More time"})
					switch code := connect.CodeOf(err); {
					case err == nil && res.Started.Created:
						progress()
					case err == nil:
					case code == connect.CodeUnavailable || code == connect.CodeCanceled:
						stop()
					default:
						t.Error(err)
					}
				}
			})
		}
		for _, person := range people[2:] {
			eager := NewClient(func() string { return url }, person.Token)
			claiming.Go(func() {
				for ctx.Err() == nil {
					id := aggregate.SuccessorID(ids[latest.Load()])
					if claim, err := eager.ClaimReview(ctx, &v1.ClaimReviewRequest{ProcessId: id, NodeId: "panel"}); err == nil {
						_, _ = eager.SubmitReview(ctx, &v1.SubmitReviewRequest{ProcessId: id, AssignmentId: claim.Assignment.Id, ResponseJson: Pass}) // the kill may come first
					}
				}
			})
		}
		organizing.Wait()
		failed = ctx.Err() != nil
		stop()
		claiming.Wait()
		return failed
	}
	// successors waits until the engine has caught up, and counts them.
	successors := func() int {
		list := func(filter *v1.ProcessFilter) []*v1.Process {
			return Must(e.Admin.ListProcesses(ctx, &v1.ListProcessesRequest{Filter: filter, PageSize: 1000}))(t).Processes
		}
		var started []*v1.Process
		Await(t, "each cancelled process has a successor with its answers", func() bool {
			started = list(&v1.ProcessFilter{ProtocolId: longer})
			return len(started) == len(list(&v1.ProcessFilter{Status: aggregate.Cancelled})) &&
				!slices.ContainsFunc(started, func(p *v1.Process) bool { return aggregate.NextToCarry(p) != nil })
		})
		return len(started)
	}
	for kill := range *retryKills {
		child, url := startChild(t, e.Options.DataDir)
		var retried atomic.Int64
		failed := retryAll(url, func() {
			if retried.Add(1) == int64(1+kill%7) {
				_ = child.Process.Kill() // Wait says how it ended
			}
		})
		if _ = child.Process.Kill(); child.Wait() == nil || !failed {
			t.Fatalf("kill %d did not interrupt the retry", kill+1)
		}
		e.Restart()
		t.Logf("%d successors after kill %d", successors(), kill+1)
		e.Stop()
	}
	e.Restart()
	if retryAll(e.URL(), func() {}) || successors() != processes {
		t.Fatal("the retry could not be finished")
	}
	for _, id := range ids {
		before, after := e.Process(id), e.Process(aggregate.SuccessorID(id))
		for i, given := range before.Assignments {
			if carried := after.Assignments[i]; carried.Id != given.Id || carried.Status != aggregate.Answered || carried.Answer.String() != given.Answer.String() {
				t.Fatalf("%v was carried as %v", given, carried)
			}
		}
		if others := after.Assignments[2:]; len(others) > 1 || (len(others) == 1 && others[0].Seat != 3) {
			t.Fatalf("the successor has %v", after.Assignments)
		}
	}
	e.AuditClean()
}
