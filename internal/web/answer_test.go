package web_test

import (
	"fmt"
	"html"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	. "github.com/assize/assize/internal/server/servertest"
)

const typed = "line one\nline two"

// claimed returns a signed-in reviewer on the page of a fresh claim.
func claimed(t *testing.T) (*visitor, *Client, shown) {
	t.Parallel()
	e := Start(t)
	ana := e.User("Ana")
	e.Begin(publish(t, e), &v1.Subject{Id: "one", SubmitterUserId: e.User("Hidden Name", "submitter").ID, AttemptNotes: "hidden notes"})
	v := visit(t, e).signIn(ana)
	return v, ana, v.post("/reviews/next", nil).has(200, "Hidden from you").lacks(" checked", " selected", "Hidden Name", "hidden notes")
}

// value returns that of the first control with a name.
func (s shown) value(name string) string {
	s.t.Helper()
	match := regexp.MustCompile(`name="` + name + `" value="([^"]*)"`).FindStringSubmatch(s.body)
	if match == nil {
		s.t.Fatalf("%s has no %s", s.path, name)
	}
	return html.UnescapeString(match[1])
}

// answer returns a review page's form with a valid answer, changed by pairs of a name and a value.
func (s shown) answer(pairs ...string) url.Values {
	values := url.Values{"revision": {s.value("revision")}, "seen": {s.value("seen")}, "/response/verdict": {`"pass"`}, "/rationale_md": {"line one\r\nline two"}}
	for ; len(pairs) > 0; pairs = pairs[2:] {
		values.Set(pairs[0], pairs[1])
	}
	return values
}

func (s shown) ids() (processID, assignmentID string) {
	steps := strings.Split(s.path, "/")
	return steps[2], steps[3]
}

func (s shown) stored(reviewer *Client) *v1.GetAssignmentResponse {
	processID, assignmentID := s.ids()
	return Must(reviewer.GetAssignment(s.t.Context(), &v1.GetAssignmentRequest{ProcessId: processID, AssignmentId: assignmentID}))(s.t)
}

func (v *visitor) claimAgain(page shown) shown {
	processID, _ := page.ids()
	return v.post("/reviews/claim", url.Values{"process": {processID}, "node": {"panel"}, "title": {"one"}})
}

func TestNothingTypedIsLost(t *testing.T) {
	v, ana, page := claimed(t)
	bad := page.answer("action", "submit", "/confidence", "0,8", "/response/verdict", "")
	v.post(page.path, bad).has(422, typed, `value="0,8"`, "has a comma", `Verdict</bdi></a>: needs an answer`, `name="refused"`)
	bad.Del("action")
	bad.Set("add", "/response/findings")
	v.post(page.path, bad).has(200, typed, `name="/response/findings/0/problem"`).lacks("has a comma")
	bad.Set("refused", "")
	v.post(page.path, bad).has(200, "has a comma", "needs an answer")

	v.post("/reviews/sign-out", nil)
	v.post(page.path, page.answer("action", "submit")).has(401, `<input type="hidden" name="/rationale_md" value="`+typed, ">Rationale</dt>", page.value("revision"))
	v.signIn(ana).get(page.path).has(200, typed, `value="0,8"`)

	v.e.Clock.Advance(3 * time.Hour)
	late := page.answer("action", "submit", "/response/effort/hours", "12.50")
	v.post(page.path, late).has(409, "Not submitted", "Claim again", typed, ">Effort › Hours spent</dt>", ">pass</dd>", "kept as a draft").lacks("rationale_md")
	page = v.claimAgain(page).has(200, typed, `value="12.50"`, " checked")

	for range 2 {
		v.post(page.path, page.answer("action", "next")).has(200, "was recorded", page.path+"/receipt")
	}
	for _, action := range []string{"submit", "save", "decline"} { // from a second tab
		late.Set("action", action)
		v.post(page.path, late).has(409, "already submitted", "not recorded", "12.50").lacks("Save it")
	}
	v.get("/reviews/history").has(200, "completed", "lapsed", "Verdict</bdi> <strong><bdi>pass")
	v.get(page.path).has(200, "Submitted").lacks("<textarea")
	own := page.stored(ana).Assignment.Answer
	if got := string(Must(own.Response.MarshalJSON())(t)); own.RationaleMd != typed || strings.ReplaceAll(got, " ", "") != `{"findings":[],"verdict":"pass"}` {
		t.Errorf("recorded %v", own)
	}
}

func TestAnUnseenDraftIsNotReplaced(t *testing.T) {
	v, ana, page := claimed(t)
	processID, assignmentID := page.ids()
	Must(ana.SaveDraft(t.Context(), &v1.SaveDraftRequest{ProcessId: processID, AssignmentId: assignmentID, Draft: &v1.Draft{ResponseJson: `{"verdict":"fail","unlisted":7}`}}))(t)
	var refused shown
	for _, button := range [][]string{{"action", "save"}, {"add", "/response/findings"}, {"action", "decline"}} {
		refused = v.post(page.path, page.answer(button...)).has(409, "The draft from your agent", ">fail</dd>", typed, "Not saved")
	}
	other := v.get(page.path).has(200, "Your agent saved this draft", "unlisted", `fail&#34;" checked`)
	v.post(page.path, refused.answer("overwrite", refused.value("overwrite"))).has(200, typed, "Draft saved").lacks("unlisted")
	v.post(page.path, page.answer("/rationale_md", "a late request")).has(409)
	v.post(page.path, other.answer("/rationale_md", "another tab")).has(409, "The draft from another tab")

	page = v.get(page.path)
	v.post(page.path, page.answer("/rationale_md", strings.Repeat("x", 1<<19))).has(422, "too long", "Not saved").lacks("Draft saved")
	v.post(page.path, url.Values{"/rationale_md": {strings.Repeat("x", 4<<20)}}).has(413)
	for range 2 {
		v.post(page.path, page.answer("action", "decline")).has(200, "You gave back your seat", "ones that you declined").lacks("Start the next")
	}
	visit(t, v.e).signIn(v.e.User("Ben")).post(page.path, nil).has(409).lacks("line one")
}

func TestAnAgentsSaveKeepsWhatWasTyped(t *testing.T) {
	v, ana, page := claimed(t)
	processID, assignmentID := page.ids()
	v.post(page.path, page.answer("action", "save")).has(200)
	for range 2 { // it sends back the draft that it read, with one change
		read := page.stored(ana).Draft
		read.RationaleMd = "By the agent"
		Must(ana.SaveDraft(t.Context(), &v1.SaveDraftRequest{ProcessId: processID, AssignmentId: assignmentID, Draft: read, Replaces: read.Revision}))(t)
	}
	v.post(page.path, page.answer("add", "/citations")).has(409, "The draft from your agent")
	v.get(page.path).has(200, "By the agent</textarea>", "before your agent saved a draft", typed)
}

func TestARetryUnderAnotherRubricShowsWhatWasTyped(t *testing.T) {
	v, _, page := claimed(t)
	processID, _ := page.ids()
	v.post(page.path, page.answer("action", "save", "/response/effort/hours", "12.50")).has(200)
	Must(v.e.Admin.RetryProcess(t.Context(), &v1.RetryProcessRequest{ProcessId: processID, ProtocolId: v.e.Publish(PanelOf(1)), Reason: "Simpler"}))(t)
	v.post("/reviews/next?protocol=a+PANEL", nil).has(200, "before the restart", "12.50")
}

func TestACancelledReviewSaysSo(t *testing.T) {
	v, _, page := claimed(t)
	processID, assignmentID := page.ids()
	v.get("/reviews?after="+processID+"/"+assignmentID).has(200).lacks("was recorded", "gave back")
	Must(v.e.Admin.CancelProcess(t.Context(), &v1.CancelProcessRequest{ProcessId: processID, Reason: "Withdrawn"}))(t)
	v.post(page.path, page.answer("action", "next")).has(409, "Not submitted", "was cancelled or decided", typed).lacks("Claim again")
	v.claimAgain(page).has(409, "one\u2069” takes no more reviews")
}

func TestAFormThatIsSentTwiceActsOnce(t *testing.T) {
	t.Parallel()
	e := Start(t)
	ana := e.User("Ana")
	e.BeginPanels(0, 6)
	v := visit(t, e).signIn(ana)
	together := func(address string, values url.Values) (page shown) {
		var pages [3]shown
		var requests sync.WaitGroup
		for i := range pages {
			requests.Go(func() { pages[i] = v.post(address, values) })
		}
		requests.Wait()
		for _, each := range pages {
			if each.has(http.StatusOK).path != pages[0].path {
				t.Errorf("%s led to both %s and %s", address, each.path, pages[0].path)
			}
		}
		return pages[0]
	}
	page := together("/reviews/next", url.Values{"once": {v.get("/reviews").value("once")}}).has(200, "5 more waiting")
	together(page.path, page.answer("action", "next", "once", page.value("once"))).has(200, "This is the next one", "4 more waiting")
	together("/reviews/tokens", url.Values{"once": {v.get("/reviews/tokens").value("once")}, "label": {"laptop"}})
	if got := strings.Count(v.get("/reviews/tokens").body, ">laptop<"); got != 1 {
		t.Errorf("there are %d tokens", got)
	}
}

func TestAnEmptyQueueSaysWhy(t *testing.T) {
	v, _, page := claimed(t)
	v.get("/reviews").has(200, "Only the claims above").lacks("All caught up")
	ben := visit(t, v.e).signIn(v.e.User("Ben"))
	ben.get("/reviews").has(200, "Every seat is held")
	ben.claimAgain(page).has(409, "Someone else took the last seat on “\u2068one")
	v.e.BeginPanels(0, 2)
	ben.get("/reviews?purpose=audit").has(200, "Waiting outside the filter: 2").lacks("All caught up")
}

func TestReportsAndMaterialsAreShownAsTheyWereWritten(t *testing.T) {
	t.Parallel()
	e := Start(t)
	picture := e.Upload("chart.png", "image/png", []byte("a picture"))
	process := e.Begin(publish(t, e), &v1.Subject{Id: "one", Artifacts: []*ev.Artifact{picture, e.Upload("old.txt", "text/plain", []byte("caf\xe9"))}})
	ana := e.User("Ana")
	Must(ana.SubmitReview(t.Context(), &v1.SubmitReviewRequest{
		ProcessId: process, AssignmentId: e.Claim(ana, process, "panel").Assignment.Id, RationaleMd: "Why",
		ResponseJson: `{"effort":{"recomputed":true,"hours":2},"findings":[],"verdict":"uncertain"}`,
	}))(t)
	v := visit(t, e).signIn(e.User("Ben"))
	page := v.post("/reviews/next", nil).has(200, "First reading, seat 1", "is not UTF-8", "caf\ufffd", "<img src=\"/reviews/material")
	text := strings.Join(strings.Fields(regexp.MustCompile(`<[^>]*>`).ReplaceAllString(page.body, " ")), " ")
	if want := "Verdict uncertain Findings none Effort Hours spent 2 Did you recompute the figures? Yes"; !strings.Contains(text, want) {
		t.Errorf("the page lacks %q:\n%s", want, text)
	}
	Must(e.Admin.CancelProcess(t.Context(), &v1.CancelProcessRequest{ProcessId: process, Reason: "Withdrawn"}))(t)
	Must(e.Admin.EraseFile(t.Context(), &v1.EraseFileRequest{Sha256: picture.Sha256}))(t)
	own := fmt.Sprint("/reviews/", process, "/", e.Process(process).Assignments[0].Id)
	v.signIn(ana).get(own).has(200, "erased").lacks("<img src=\"/reviews/material")
}
