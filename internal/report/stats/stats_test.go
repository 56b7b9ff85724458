package stats

import (
	"testing"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/aggregatetest"
	"github.com/assize/assize/internal/protocol"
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
	tally.AddOutcome(run.Process)
	tally.AddReviewers(run.Process, true)
	if got := tally.Statistics(); len(got.Reviewers)+len(got.Assistance) != 0 || got.Protocols[0].Accepted != 1 || got.Protocols[0].Lapses.Total != 1 {
		t.Errorf("got %v", got)
	}
}

func TestRankingTellsApartValuesThatShareADouble(t *testing.T) {
	ranking := Ranking{Node: new(protocol.Node)}
	for id, value := range map[string]string{"a": "0.3333333333333333", "b": "1/3", "c": "1/3", "d": "-2", "e": ""} {
		ranking.Add(&v1.Process{Status: aggregate.Completed, Subject: &v1.Subject{Id: id}, Nodes: []*v1.Node{{Aggregate: value}}})
	}
	var got []rune
	for _, subject := range ranking.Subjects() {
		got = append(got, '0'+rune(subject.Rank), rune(subject.SubjectId[0]))
	}
	if string(got) != "1b1c3a4d" || ranking.Unranked != 1 {
		t.Errorf("got %s with %d unranked", string(got), ranking.Unranked)
	}
}
