package web_test

import (
	"fmt"
	"html"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"google.golang.org/protobuf/types/known/structpb"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	. "github.com/assize/assize/internal/server/servertest"
)

const (
	mostPageBytes = 5 << 18
	cutNotice     = "Only a part of this is shown"
)

var partLink = regexp.MustCompile(`href="([^"]*/parts/[^"]*)"`)

// crowded starts a process whose reviewers read one another, and returns the pages of
// one more reviewer and of an auditor. Each answer ends its list with "the last item".
func crowded(t *testing.T, answers, numbers int, hidden string) (reviewer, auditor *visitor, review, process shown) {
	e := Start(t)
	source := strings.NewReplacer("independent: true", "independent: false", "hidden: []", "hidden: ["+hidden+"]").Replace(PanelOf(25))
	evidence := Must(structpb.NewValue(strings.Repeat(`"`, numbers) + "the last score"))(t)
	id := e.Begin(e.Publish(source), &v1.Subject{Id: "long", PriorScores: evidence})
	for _, one := range e.Reviewers(answers) {
		e.Review(one, id, "panel", fmt.Sprintf(`{"verdict":"uncertain","zone":"north","data":[%s"the last item"],"amount":7707}`, strings.Repeat("1,", numbers)))
	}
	reviewer, auditor = visit(t, e).signIn(e.User("Last")), visit(t, e).signIn(e.User("Auditor", "auditor"))
	return reviewer, auditor, reviewer.post("/reviews/next", nil).has(200), auditor.get("/audit/processes/" + id).has(200)
}

func TestLongAnswersAreCutOnAPageAndWholeBehindALink(t *testing.T) {
	t.Parallel()
	const answers, numbers = 3, 30_000
	reviewer, auditor, review, process := crowded(t, answers, numbers, "")
	for v, page := range map[*visitor]shown{reviewer: review, auditor: process} {
		if len(page.body) > mostPageBytes {
			t.Fatalf("%s has %d bytes", page.path, len(page.body))
		}
		page.has(200, cutNotice, "north", "Checked against the source.").lacks("the last item", "the last score")
		var whole strings.Builder
		for _, match := range partLink.FindAllStringSubmatch(page.body, -1) {
			whole.WriteString(v.get(html.UnescapeString(match[1])).has(200).lacks(cutNotice).body)
		}
		for text, want := range map[string]int{"the last item": answers, ">1</span>": answers * numbers, "the last score": 1} {
			if got := strings.Count(whole.String(), text); got != want {
				t.Errorf("the links of %s lead to %q %d times, want %d", page.path, text, got, want)
			}
		}
		v.get(page.path + "/parts/report-99").has(404)
	}
	auditor.get(review.path + "/parts/report-1").has(403)
	reviewer.get(process.path + "/parts/report-1").has(403)
	visit(t, reviewer.e).signIn(reviewer.e.User("Other")).get(review.path+"/parts/report-1").has(409, "You have no assignment").lacks("north")
}

func TestAWholePartIsBlindedAsItsPageIs(t *testing.T) {
	t.Parallel()
	reviewer, _, review, process := crowded(t, 1, 3, "prior_scores")
	process.has(200, "the last item", "the last score", "7707").lacks(cutNotice, "/parts/")
	reviewer.get(review.path+"/parts/report-1").has(200, "the last item").lacks("7707", "uncertain")
	reviewer.get(review.path + "/parts/prior-scores").has(404)
}

func TestARationaleAndCitationsAreBoundedToo(t *testing.T) {
	t.Parallel()
	e := Start(t)
	id := e.Begin(e.Publish(PanelOf(25)), &v1.Subject{Id: "long"})
	var own shown
	for _, one := range e.Reviewers(10) {
		request := &v1.SubmitReviewRequest{
			ProcessId: id, AssignmentId: e.Claim(one, id, "panel").Assignment.Id, ResponseJson: Uncertain,
			RationaleMd: strings.Repeat("- é\n", 12_000) + "\nthe last line",
		}
		for range 40 {
			request.Citations = append(request.Citations, &ev.Citation{Uri: "https://example.org/a", Quote: strings.Repeat("<", 1000)})
		}
		Must(one.SubmitReview(t.Context(), request))(t)
		own = visit(t, e).signIn(one).get("/reviews/" + id + "/" + request.AssignmentId)
	}
	own.has(200, "the last line").lacks(cutNotice)
	auditor := visit(t, e).signIn(e.User("Auditor", "auditor"))
	page := auditor.get("/audit/processes/"+id).has(200, cutNotice, "uncertain").lacks("the last line")
	if len(page.body) > mostPageBytes || !utf8.ValidString(page.body) {
		t.Errorf("the page has %d bytes, or half a character", len(page.body))
	}
	if whole := auditor.get(page.path+"/parts/report-10").has(200, "the last line"); strings.Count(whole.body, "<blockquote") != 40 {
		t.Error("the whole report lacks citations")
	}
}

func TestAFormThatIsShortenedSaysSoAndShowsItsSchema(t *testing.T) {
	t.Parallel()
	e := Start(t)
	var properties strings.Builder
	for i := range 9_000 {
		fmt.Fprintf(&properties, "p%d: {}, ", i)
	}
	e.Begin(e.Publish(strings.Replace(PanelOf(1), "amount:", properties.String()+"amount:", 1)), &v1.Subject{Id: "wide"})
	v := visit(t, e).signIn(e.User("Ana"))
	page := v.post("/reviews/next", nil).has(200, "too large for the page", "p8999", "Other properties")
	if len(page.body) > mostPageBytes {
		t.Errorf("the page has %d bytes", len(page.body))
	}
	values := page.answer("action", "submit")
	values.Set("/response~extra", `{"amount": 7707}`)
	v.post(page.path, values).has(200, "was recorded")
	v.get(page.path).has(200, "7707")
}
