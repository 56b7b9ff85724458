package stats

import (
	"testing"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate/aggregatetest"
	"github.com/assize/assize/schemas"
)

func TestAnAssignmentWithNoUserIsNoReviewer(t *testing.T) {
	source, err := schemas.Examples.ReadFile("examples/single.yaml")
	if err != nil {
		t.Fatal(err)
	}
	plan := aggregatetest.Plan(t, string(source))
	run := aggregatetest.Start(t, plan, &ev.Subject{Id: "s", Title: "S", Kind: plan.SubjectKind, NoSubmitter: true})
	run.Review("tester", "usr_ana", &ev.Answer{ResponseJson: `{"worked":true}`, RationaleMd: "It did."})
	run.Progress.Assignments[0].UserId = ""
	tally := NewTally()
	tally.AddOutcome(run.Ballot())
	tally.AddReviewers(run.Ballot(), true)
	if got := tally.Statistics(); len(got.Reviewers)+len(got.Assistance) != 0 || got.Protocols[0].Accepted != 1 || got.Protocols[0].Lapses.Total != 1 {
		t.Errorf("got %v", got)
	}
}
