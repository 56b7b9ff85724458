package projection_test

import (
	"fmt"
	"strings"
	"testing"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/projection"
	. "github.com/assize/assize/internal/server/servertest"
)

func TestALongRankingIsOrderedAsAShortOneIs(t *testing.T) {
	e := Start(t)
	head, _, _ := strings.Cut(PanelOf(1), "    op: k_of_n")
	protocolID := e.Publish(strings.Replace(head, "[verdict]", "[amount]", 1) +
		"    op: threshold\n    config: {field: amount, aggregate: mean, accept_gte: 2, reject_lt: 2}\noutput: decision\npolicy: {assignment_timeout_hours: 72}\n")
	people := e.Reviewers(1)
	for i, amount := range []int{1, 3, -2, 3, 2} {
		e.BeginAndAnswer(protocolID, fmt.Sprint("s", i), people, fmt.Sprintf(`{"amount":%d}`, amount))
	}
	e.Begin(protocolID, &v1.Subject{Id: "running"})
	for _, plan := range []string{"sorted", "by index"} {
		if plan == "by index" {
			projection.RankByIndex(t)
		}
		var got []string
		request := &v1.RankSubjectsRequest{Filter: &v1.ProcessFilter{ProtocolId: protocolID}, PageSize: 2}
		for more := true; more; more = request.PageToken != "" {
			page := Must(e.Admin.RankSubjects(t.Context(), request))(t)
			for _, subject := range page.Subjects {
				got = append(got, fmt.Sprint(subject.Rank, ":", subject.SubjectId))
			}
			request.PageToken = page.NextPageToken
		}
		if want := "1:s1 1:s3 3:s4 4:s0 5:s2"; strings.Join(got, " ") != want {
			t.Errorf("%s: got %v, want %s", plan, got, want)
		}
	}
}
