package projection

import (
	"os"
	"testing"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/aggregatetest"
)

func TestAHostedSeatThatLapsesIsNotAnnounced(t *testing.T) {
	t.Parallel()
	source, err := os.ReadFile("../scenario/testdata/protocols/hosted.yaml")
	if err != nil {
		t.Fatal(err)
	}
	r := aggregatetest.Start(t, aggregatetest.Plan(t, string(source)), &ev.Subject{Id: "s", Title: "S", NoSubmitter: true})
	if err := r.Do("", aggregate.Lease{NodeID: "panel", AssignmentID: "ras_1"}); err != nil {
		t.Fatal(err)
	}
	r.Wait(r.Assignment("ras_1").HoldUntil.AsTime().Sub(r.Now))
	lapse := r.Commits()[len(r.Commits())-1]
	if lapse.Events[len(lapse.Events)-1].GetSeatOpened() == nil {
		t.Fatalf("the last commit is %v", lapse)
	}
	if rows := (&tracked{plan: r.Plan, progress: r.Progress}).announce(lapse); len(rows) > 0 {
		t.Errorf("it announces %v", rows)
	}
}
