package web_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	. "github.com/assize/assize/internal/server/servertest"
)

// A line stands between the browser and the engine, which has another port after a restart.
type line struct {
	url    string
	engine atomic.Pointer[url.URL]
	// losing drops the replies to posts, and deaf the posts themselves. lost counts both.
	losing, deaf atomic.Bool
	lost         atomic.Int32
}

func lineTo(t *testing.T, e *Engine) *line {
	l := new(line)
	l.engine.Store(Must(url.Parse(e.URL()))(t))
	proxy := &httputil.ReverseProxy{
		Rewrite:      func(r *httputil.ProxyRequest) { r.SetURL(l.engine.Load()) },
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch post := r.Method == http.MethodPost; {
		case post && l.deaf.Load():
			l.lost.Add(1)
			panic(http.ErrAbortHandler)
		case post && l.losing.CompareAndSwap(true, false):
			proxy.ServeHTTP(httptest.NewRecorder(), r)
			l.lost.Add(1)
			<-r.Context().Done()
		default:
			proxy.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	l.url = server.URL
	return l
}

// clicker returns a function that clicks where an element is now. Its argument is 2 for the second click of a double click.
func (b browser) clicker(selector string) func(count int64) {
	b.t.Helper()
	b.until("document.readyState == 'complete' && (document.querySelector(`" + selector + "`).scrollIntoView({block: 'center'}), true)")
	at := Must(chromedp.Run(b.ctx, chromedp.Evaluate[[]float64]("(r => [r.x + r.width/2, r.y + r.height/2])(document.querySelector(`"+selector+"`).getBoundingClientRect())")))(b.t)
	return func(count int64) {
		for _, kind := range []input.DispatchMouseEventType{input.DispatchMouseEventTypeMousePressed, input.DispatchMouseEventTypeMouseReleased} {
			Must(chromedp.Call(b.ctx, input.DispatchMouseEvent, input.DispatchMouseEventParams{Type: kind, X: at[0], Y: at[1], Button: input.MouseButtonLeft, ClickCount: count}))(b.t)
		}
	}
}

func (b browser) doubleClick(selector string) {
	b.t.Helper()
	click := b.clicker(selector)
	click(1)
	click(2)
}

func (b browser) holds(name, text string) {
	b.t.Helper()
	b.until(fmt.Sprintf(`document.readyState == 'complete' && !document.body.inert && document.querySelector('[name=%q]').value == %q`, name, text))
}

func (b browser) text(expression string) string {
	b.t.Helper()
	return Must(chromedp.Run(b.ctx, chromedp.Evaluate[string](expression)))(b.t)
}

func TestAnImpatientReviewerInChromium(t *testing.T) {
	t.Parallel()
	b, e, ctx := openBrowser(t), Start(t), t.Context()
	ana, l := e.User("Ana"), lineTo(t, e)
	e.BeginPanels(0, 1) // the most urgent, and outside the filter
	e.Clock.Advance(time.Minute)
	protocolID := publish(t, e)
	for i := range 3 {
		e.Begin(protocolID, &v1.Subject{Id: fmt.Sprint("paper-", i)})
	}
	held := func() (claims []*v1.Assignment) {
		for _, mine := range Must(ana.ListMyAssignments(ctx, &v1.ListMyAssignmentsRequest{Statuses: []v1.AssignmentStatus{aggregate.Held}}))(t).Assignments {
			claims = append(claims, mine.Assignment)
		}
		if len(claims) != 1 {
			t.Fatalf("the reviewer holds %v", claims)
		}
		return claims
	}
	draft := func() *v1.Draft {
		claim := held()[0]
		return Must(ana.GetAssignment(ctx, &v1.GetAssignmentRequest{ProcessId: claim.ProcessId, AssignmentId: claim.Id}))(t).Draft
	}
	row := func(name string, steps func()) {
		t.Log(name)
		steps()
	}

	row("a second click on Sign in, after the first reply was lost", func() {
		b.do(chromedp.EmulateViewport(1280, 860), chromedp.Navigate(l.url+strings.TrimPrefix(link(t, e, ana), e.URL())))
		l.losing.Store(true)
		// The browser answers no command while it waits for a page, so the page itself presses again.
		b.until(`(document.forms[0].requestSubmit(), setInterval(() => document.forms[0].requestSubmit(), 500), true)`)
		b.shows("Waiting for you: 4")
		if l.lost.Load() != 1 {
			t.Error("no reply was lost")
		}
	})
	row("a double click on Create a token", func() {
		b.click(`[href="/reviews/tokens"]`)
		b.fill("label", "laptop")
		b.doubleClick("main button.primary")
		b.shows("Copy your token now")
		b.do(chromedp.Reload())
		b.until(`!document.getElementById("secret") && document.body.innerText.match(/laptop\n/g).length == 1`)
	})
	row("a double click on Start the next review", func() {
		b.do(chromedp.Navigate(l.url + "/reviews?protocol=" + protocolID))
		b.doubleClick("#claim-next")
		b.shows("2 more waiting")
		held()
	})
	row("Add while an agent's unseen draft waits", func() {
		claim := held()[0]
		Must(ana.SaveDraft(ctx, &v1.SaveDraftRequest{ProcessId: claim.ProcessId, AssignmentId: claim.Id, Draft: &v1.Draft{RationaleMd: "By the agent"}}))(t)
		b.click(`[name=add][value="/response/findings"]`)
		b.shows("The draft from your agent")
		b.picture("conflict")
		if got := draft(); got.RationaleMd != "By the agent" {
			t.Errorf("the draft is %v", got)
		}
		b.click("#discard")
		b.holds("/rationale_md", "By the agent")
	})
	row("a double click on Remove", func() {
		for slot, text := range []string{"First", "Second"} {
			b.click(`[name=add][value="/response/findings"]`)
			b.until(fmt.Sprintf(`document.activeElement.name == "/response/findings/%d/problem"`, slot))
			b.do(chromedp.KeyEvent(text))
		}
		click := b.clicker(`[name=remove][value="/response/findings/0"]`)
		click(1)
		b.shows("Removed")
		b.picture("removed")
		click(2)
		b.click("[name=undo]")
		b.until(`document.querySelectorAll(".item").length == 2`)
		b.holds("/response/findings/0/problem", "First")
		b.holds("/response/findings/1/problem", "Second")
	})
	row("a reload before the save", func() {
		l.deaf.Store(true)
		b.fill("/response/effort/hours", "3")
		b.shows("cannot be reached")
		l.deaf.Store(false)
		b.do(chromedp.Evaluate[chromedp.Void](`{const box = document.getElementById("/rationale_md"); box.value = "Pasted"; box.dispatchEvent(new Event("input", {bubbles: true})); location.reload()}`))
		b.shows("Nothing that you typed before the reload is lost")
		b.holds("/rationale_md", "Pasted")
		if got := draft(); got.RationaleMd != "Pasted" || !strings.Contains(got.ResponseJson, `"hours":3`) {
			t.Errorf("the draft is %v", got)
		}
	})
	row("a stopped engine", func() {
		e.Stop()
		b.fill("/confidence", "0.5")
		b.click("[value=save]")
		b.shows("reached. Keep")
		b.click("[value=submit]")
		b.shows("may not be submitted")
		b.holds("/confidence", "0.5")
		b.picture("unreachable")
		e.Restart()
		l.engine.Store(Must(url.Parse(e.URL()))(t))
		b.fill("/confidence", "0")
		b.shows("Your draft is saved, but the review is not submitted")
		b.until(`document.getElementById("saved").textContent == "Draft saved"`)
		if got := draft(); got.GetConfidence() != 0.5 {
			t.Errorf("the draft is %v", got)
		}
	})
	row("Decline from an old tab", func() {
		old := held()[0]
		Must(ana.DeclineReview(ctx, &v1.DeclineReviewRequest{ProcessId: old.ProcessId, AssignmentId: old.Id}))(t)
		tab := visit(t, e).signIn(ana)
		page := tab.post("/reviews/claim", url.Values{"process": {old.ProcessId}, "node": {"panel"}})
		tab.post(page.path, page.answer("action", "save", "/response/verdict", "")).has(200, "Draft saved")
		b.until(`document.getElementById("reason").closest("details").open = true`)
		b.click("[value=decline]")
		b.shows("Not declined")
		b.shows("you have claimed it again")
		b.until(`document.getElementById("saved").textContent == "Not saved"`)
		b.picture("old-tab")
		if got := draft(); got.RationaleMd != typed {
			t.Errorf("the draft is %v", got)
		}
		b.do(chromedp.Navigate(l.url + page.path + "?protocol=" + protocolID))
	})
	row("a reload of a review from a filtered queue, then keys", func() {
		b.do(chromedp.Reload())
		b.shows("Ctrl")
		b.do(chromedp.KeyEvent("2"))
		b.until(`document.querySelector(":checked").value == '"fail"'`)
		b.do(chromedp.KeyEvent("\r", chromedp.KeyModifiers(chromedp.ModifierCtrl)))
		b.shows("This is the next one")
		if title := b.text(`document.querySelector("h1").textContent`); !strings.HasPrefix(title, "paper-") {
			t.Errorf("the next review is of %s", title)
		}
	})
	row("a refusal keeps the place in the form", func() {
		b.do(chromedp.EmulateViewport(1280, 560))
		b.until(`(document.getElementById("/rationale_md").scrollIntoView(), window.place = document.getElementById("/rationale_md").getBoundingClientRect().top, true)`)
		b.do(chromedp.KeyEvent("\r", chromedp.KeyModifiers(chromedp.ModifierCtrl)))
		b.until(`document.activeElement.id == "problems" && Math.abs(document.getElementById("/rationale_md").getBoundingClientRect().top - place) < 30`)
		b.click(`[name=add][value="/citations"]`)
		b.until(`document.querySelector(".item") && document.querySelectorAll("[aria-invalid]").length == 2`)
	})
	row("a reload with more text than the engine reads", func() {
		b.do(chromedp.Evaluate[chromedp.Void](`{const box = document.getElementById("/rationale_md"); box.hidden = true; box.value = "€".repeat(360000);
			box.dispatchEvent(new Event("input", {bubbles: true})); location.reload()}`))
		b.until(`document.querySelector(".rescued").value.includes("€".repeat(360000)) && (document.querySelector("main .danger").click(), true)`)
		b.holds("/rationale_md", "")
	})
}

func TestKeysGiveTheScoreThatWasTypedInChromium(t *testing.T) {
	t.Parallel()
	b, e := openBrowser(t), Start(t)
	protocolID := e.Publish(strings.Replace(PanelOf(1), "properties: {", "properties: {score: {enum: [-1, 0, 1, 2, 10]}, ", 1))
	id := e.Begin(protocolID, &v1.Subject{Id: "s"})
	b.do(chromedp.Navigate(link(t, e, e.User("Ana"))))
	b.click("#sign-in")
	b.shows("Waiting for you")
	b.click("#claim-next")
	b.shows("Ctrl")
	b.click(`[name="/response/verdict"]`)
	b.until(`(document.activeElement.blur(), true)`)
	for _, keys := range []string{"2", "-1", "10"} {
		// The events are made in one go, so that a busy machine cannot put a pause within a number.
		b.until(fmt.Sprintf(`([...%[1]q].forEach((key) => document.activeElement.dispatchEvent(new KeyboardEvent("keydown", {key, bubbles: true}))),
			document.querySelector(":checked").value == %[1]q)`, keys))
	}
	// A key that is meant for the next review comes before this one's request has left.
	b.do(chromedp.Evaluate[chromedp.Void](`for (const key of [{key: "Enter", ctrlKey: true}, {key: "0"}]) document.body.dispatchEvent(new KeyboardEvent("keydown", {...key, bubbles: true}))`))
	b.shows("was recorded")
	if got := e.Process(id).Assignments[0].Answer.Response.Fields["score"].GetNumberValue(); got != 10 {
		t.Errorf("the score is %v", got)
	}
}
