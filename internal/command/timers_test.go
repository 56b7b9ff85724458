package command_test

import (
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/server"
	. "github.com/assize/assize/internal/server/servertest"
)

func TestLapsesAndDeadlinesFireByThemselvesAndAfterARestart(t *testing.T) {
	t.Parallel()
	e := Start(t)
	id := e.Begin(e.Publish(PanelOf(1)), &v1.Subject{Id: "s"})
	claim := e.Claim(e.User("Ana"), id, "panel").Assignment
	e.Clock.Advance(3 * time.Hour)
	Await(t, "the hold lapses", func() bool { return e.Process(id).Assignments[0].Status == aggregate.Lapsed })
	lapse := e.Commits(id)[2]
	if lapse.Actor != nil || !proto.Equal(lapse.Events[0].GetClaimLapsed().DueAt, claim.HoldUntil) || !lapse.Time.AsTime().Equal(e.Clock.Now()) {
		t.Errorf("the lapse is %v", lapse)
	}

	e.Claim(e.User("Ben"), id, "panel")
	e.Stop()
	e.Clock.Advance(100 * time.Hour)
	e.Restart()
	Await(t, "the deadline fires", func() bool { return e.Process(id).Status == aggregate.Inconclusive })
	var kinds []string
	for _, event := range e.Commits(id)[4].Events {
		kinds = append(kinds, events.Kind(event))
	}
	if want := []string{"claim_lapsed", "seat_opened", "deadline_reached", "node_closed", "process_ended"}; !slices.Equal(kinds, want) {
		t.Errorf("the last commit holds %v, want %v", kinds, want)
	}
}

// BenchmarkHoldsFallingDue moves the clock past 100,000 holds, each in a process
// of its own, and times their lapses while one client goes on starting
// processes. It is here, and not in bench/, because it needs the engine's clock.
func BenchmarkHoldsFallingDue(b *testing.B) {
	const holds, clients = 100_000, 100
	for range b.N {
		b.StopTimer()
		e, ctx := Start(b, func(o *server.Options) { o.MaxClaims, o.Logger = holds, slog.New(slog.DiscardHandler) }), b.Context()
		panel, protocolID := e.Reviewers(clients), e.Publish(PanelOf(1))
		var load sync.WaitGroup
		for client, reviewer := range panel {
			load.Go(func() {
				for n := range holds / clients {
					e.Claim(reviewer, e.Begin(protocolID, &v1.Subject{Id: fmt.Sprint(client, "-", n)}), "panel")
				}
			})
		}
		load.Wait()
		e.Stop() // so that no process is in memory
		e.Restart()

		b.StartTimer()
		e.Clock.Advance(3 * time.Hour)
		var latencies []time.Duration
		for _, reviewer := range panel {
			held := &v1.ListMyAssignmentsRequest{Statuses: []v1.AssignmentStatus{v1.AssignmentStatus_ASSIGNMENT_STATUS_CLAIMED}, PageSize: 1}
			for len(Must(reviewer.ListMyAssignments(ctx, held))(b).Assignments) > 0 {
				for range 20 {
					began := time.Now()
					e.Begin(protocolID, &v1.Subject{Id: fmt.Sprint(len(latencies))})
					latencies = append(latencies, time.Since(began))
				}
			}
		}
		b.StopTimer()
		slices.Sort(latencies)
		b.ReportMetric(float64(len(latencies)), "commands-served")
		b.ReportMetric(latencies[len(latencies)*99/100].Seconds()*1e3, "command-p99-ms")
	}
}
