package web_test

import (
	"bytes"
	"context"
	"flag"
	"image"
	"image/png"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	. "github.com/assize/assize/internal/server/servertest"
)

var screenshots = flag.String("screenshots", "", "a directory in which the browser test saves pictures of the pages")

type browser struct {
	t   *testing.T
	ctx context.Context
}

func openBrowser(t *testing.T) browser {
	path, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("there is no chromium on PATH; install it to run the browser test")
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	b := browser{t, ctx}
	// A person who is asked whether to leave a page with unsaved text says yes.
	b.do(chromedp.Navigate("about:blank"))
	dialogs := chromedp.Events(ctx, page.JavascriptDialogOpening)
	go func() {
		for range dialogs {
			_, _ = chromedp.Call(ctx, page.HandleJavaScriptDialog, page.HandleJavaScriptDialogParams{Accept: true}) // the page may be gone
		}
	}()
	return b
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

// click centres the element first, so that the sticky buttons do not cover it.
func (b browser) click(selector string) {
	b.t.Helper()
	b.until("document.readyState == 'complete' && (document.querySelector(`" + selector + "`).scrollIntoView({block: 'center'}), true)")
	b.do(chromedp.Click(chromedp.CSS(selector)))
}

func (b browser) fill(name, text string) {
	b.t.Helper()
	b.do(chromedp.SendKeys(chromedp.CSS(`[name="`+name+`"]`), text))
}

// until waits for a condition, across any navigation.
func (b browser) until(condition string) {
	b.t.Helper()
	Await(b.t, condition, func() bool {
		met, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool](condition))
		return err == nil && met
	})
}

func (b browser) shows(text string) {
	b.t.Helper()
	b.until("document.readyState == 'complete' && document.body.innerText.includes(`" + text + "`)")
}

func (b browser) picture(name string) {
	if *screenshots == "" {
		return
	}
	for _, view := range []struct {
		suffix, scheme string
		width, height  int64
	}{{"-phone", "light", 390, 844}, {"-dark", "dark", 1280, 860}, {"", "light", 1280, 860}} {
		Must(chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: view.scheme}},
		}))(b.t)
		b.do(chromedp.EmulateViewport(view.width, view.height))
		picture := Must(chromedp.Run(b.ctx, chromedp.FullScreenshot(100)))(b.t)
		if err := os.WriteFile(filepath.Join(*screenshots, name+view.suffix+".png"), picture, 0o600); err != nil {
			b.t.Fatal(err)
		}
	}
}

const source = `# Night buses on route 12: a six-month trial

Boardings after 23:00 rose on weekends and barely moved on weeknights. Fares covered 41% of the added cost.

| Nights | Before | During | Change |
|---|--:|--:|--:|
| Friday and Saturday | 1,240 | 1,710 | +38% |
| Sunday to Thursday | 1,905 | 1,960 | +3% |

The trial overlapped a tram closure, so some of the rise may not last.`

func TestAReviewInChromium(t *testing.T) {
	t.Parallel()
	b := openBrowser(t)
	e := Start(t)
	ana, protocol := e.User("Ana"), publish(t, e)
	process := e.Begin(protocol, &v1.Subject{
		Id: "summary-214", Title: "Summary of the night bus trial",
		BodyMd: "Running route 12 through the night raised late boardings by **38% across the week**. Fares paid for about two fifths of the added cost, and the report notes that a tram closure may have helped.",
		Artifacts: []*ev.Artifact{
			e.Upload("trial-report.md", "text/markdown", []byte(source)),
			e.Upload("boardings.json", "application/json", []byte(`{"route":12,"weekend":{"before":1240,"during":1710},"weeknight":{"before":1905,"during":1960}}`)),
		},
	})
	e.Clock.Advance(time.Hour)
	var chart bytes.Buffer
	if err := png.Encode(&chart, image.NewGray(image.Rect(0, 0, 40, 20))); err != nil {
		t.Fatal(err)
	}
	e.Begin(protocol, &v1.Subject{Id: "summary-215", Title: "Summary of the library hours survey", Artifacts: []*ev.Artifact{
		e.Upload("chart.png", "image/png", chart.Bytes()),
		e.Upload("survey.pdf", "application/pdf", Must(chromedp.Run(b.ctx, chromedp.PrintToPDF()))(t)),
	}})

	b.do(chromedp.EmulateViewport(1280, 860), chromedp.Navigate(link(t, e, ana)))
	b.picture("sign-in")
	b.click("#sign-in")
	b.shows("library hours")
	b.picture("queue")
	b.click(`[aria-label="Claim Summary of the night bus trial"]`)
	b.shows("tram closure, so")

	b.click(`[name="/response/verdict"][value*=fail]`)
	for _, slot := range []string{"0", "1"} {
		b.click(`[name=add][value="/response/findings"]`)
		b.until(`document.activeElement.name == "/response/findings/` + slot + `/problem"`)
	}
	const problem = "The 38% rise is for weekends only. Across the week it is 17%."
	b.fill("/response/findings/0/problem", "A false start")
	b.fill("/response/findings/1/problem", problem)
	b.click(`[name="/response/findings/1/severity"][value="3"]`)
	b.click(`[name=remove][value="/response/findings/0"]`)
	b.until(`document.querySelectorAll(".item").length == 1`)
	b.until(`(document.querySelector(".scroll").scrollTop = 0, document.activeElement.blur(), true)`)
	b.picture("review")

	b.fill("/response/effort/hours", "50\r") // Enter neither submits nor removes
	b.click(`[name=add][value="/citations"]`)
	b.fill("/citations/0/material", "trial")
	b.fill("/rationale_md", "The headline figure is overstated.")
	b.shows("Draft saved")
	b.do(chromedp.Reload())
	b.click(`[value=next]`)
	b.until(`document.activeElement.id == "problems" && document.querySelector("[aria-invalid]").name == "/response/effort/hours"`)
	b.picture("refused")
	b.click("#problems a")
	b.until(`document.activeElement.name == "/response/effort/hours" && (document.activeElement.select(), true)`)
	b.do(chromedp.KeyEvent("0.5"))
	b.click(`[value=next]`)
	b.shows("This is the next one")
	b.until(`document.querySelector(".material img").naturalWidth == 40`)
	b.until(`document.querySelector("iframe").contentDocument.contentType == "application/pdf"`)
	b.picture("next")

	if decided := e.Process(process); decided.Outcome != ev.Outcome_OUTCOME_REJECT {
		t.Errorf("the process is %v", decided)
	}
	done := Must(ana.ListMyAssignments(t.Context(), new(v1.ListMyAssignmentsRequest)))(t).Assignments[1].Assignment
	got := Must(ana.GetAssignment(t.Context(), &v1.GetAssignmentRequest{ProcessId: process, AssignmentId: done.Id}))(t)
	answer := got.Assignment.Answer
	want := `{"effort":{"hours":0.5},"findings":[{"problem":"` + problem + `","severity":3}],"verdict":"fail"}`
	if response := string(Must(answer.Response.MarshalJSON())(t)); strings.ReplaceAll(response, " ", "") != strings.ReplaceAll(want, " ", "") ||
		answer.RationaleMd != "The headline figure is overstated." || len(answer.Citations) != 1 || !strings.HasPrefix(answer.Citations[0].Uri, "assize:") {
		t.Errorf("recorded %v", answer)
	}

	e.Clock.Advance(31 * 24 * time.Hour)
	b.fill("/rationale_md", "Typed after the session ended.")
	b.shows("Not saved. You are signed out")
	b.click(`[value=submit]`)
	b.shows("Keep this page open")
	b.picture("signed-out")
	b.do(chromedp.Reload())
	b.shows("This page holds what you wrote")
	b.shows("Typed after the session ended.")
	b.do(chromedp.Navigate(link(t, e, ana)))
	b.click("#sign-in")
	b.shows("All caught up")
	b.picture("empty")
	b.click(`[href="/reviews/history"]`)
	b.shows("Verdict")
	b.picture("history")
	b.click(`[href="/reviews/tokens"]`)
	b.shows("this browser")
	b.picture("tokens")
}
