package server_test

import (
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/server"
	. "github.com/assize/assize/internal/server/servertest"
)

// BenchmarkHoldsFallingDue moves the clock past 100,000 holds, each in a process
// of its own, and times their lapses while one client goes on starting
// processes. It is here, and not in bench/, because it needs the engine's clock.
func BenchmarkHoldsFallingDue(b *testing.B) {
	const holds, clients = 100_000, 100
	for range b.N {
		b.StopTimer()
		e, ctx := Start(b, func(o *server.Options) { o.MaxClaims, o.Logger = holds, slog.New(slog.DiscardHandler) }), b.Context()
		panel, protocolID := reviewers(e, clients), e.Publish(panelOf(1))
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
