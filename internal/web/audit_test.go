package web_test

import (
	"fmt"
	"html"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/audit"
	"github.com/assize/assize/internal/audit/publiclog"
	"github.com/assize/assize/internal/query"
	. "github.com/assize/assize/internal/server/servertest"
	"github.com/assize/assize/internal/web"
)

// docket is an engine with finished processes of two protocols.
type docket struct {
	*Engine
	t                       *testing.T
	ana, ben, sam           *Client
	summaries, grants       string
	escalated, straightaway string
}

func (d docket) answer(who *Client, process, node, response, rationale string, assistance *v1.Assistance) {
	claim := d.Claim(who, process, node)
	d.Clock.Advance(17 * time.Minute)
	Must(who.SubmitReview(d.t.Context(), &v1.SubmitReviewRequest{
		ProcessId: process, AssignmentId: claim.Assignment.Id, ResponseJson: response, RationaleMd: rationale, Assistance: assistance,
	}))(d.t)
}

func decided(t *testing.T) docket {
	e := Start(t)
	d := docket{Engine: e, t: t, ana: e.User("Ana"), ben: e.User("Ben"), sam: e.User("Sam", "submitter"), summaries: publish(t, e)}
	d.grants = e.Publish(string(Must(os.ReadFile("testdata/scores.yaml"))(t)))
	for i, title := range []string{"Tool library", "River gauges", "School orchard", "Repair café"} {
		process := e.Begin(d.grants, &v1.Subject{Id: fmt.Sprint("grant-", i), Title: title})
		d.answer(d.ana, process, "panel", fmt.Sprintf(`{"score":%d}`, []int{7, 9, 3, 5}[i]), "", nil)
		d.answer(d.ben, process, "panel", fmt.Sprintf(`{"score":%d}`, []int{6, 8, 4, 8}[i]), "", &v1.Assistance{Provider: "example", Model: "small"})
	}
	d.straightaway = e.Begin(d.summaries, &v1.Subject{Id: "summary-213", Title: "Summary of the library hours survey"})
	d.answer(d.ana, d.straightaway, "panel", `{"verdict":"pass","findings":[]}`, "Faithful.", nil)
	d.escalated = e.Begin(d.summaries, &v1.Subject{
		Id: "summary-214", Title: "Summary of the night bus trial", SubmitterUserId: d.sam.ID, BodyMd: "Late boardings rose by **38% across the week**.",
		Artifacts: []*ev.Artifact{e.Upload("trial-report.md", "text/markdown", []byte(source))},
	})
	d.answer(d.ana, d.escalated, "panel", `{"verdict":"uncertain","findings":[]}`, "I cannot tell which nights the 38% covers.", nil)
	d.answer(d.ben, d.escalated, "expert", `{"verdict":"fail"}`, "The 38% rise is for weekends only. Across the week it is 17%.", nil)
	return d
}

// link returns the address that the first group of pattern matches.
func (s shown) link(pattern string) string {
	s.t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(s.body)
	if match == nil {
		s.t.Fatalf("%s has no %s", s.path, pattern)
	}
	return html.UnescapeString(match[1])
}

func TestTheAuditPagesAreForAuditors(t *testing.T) {
	d := decided(t)
	reviewer, process := visit(t, d.Engine).signIn(d.ana), "/audit/processes/"+d.escalated
	reviewer.get("/reviews").has(200).lacks(`href="/audit"`)
	platform := visit(t, d.Engine).signIn(d.User("Pat", "platform"))
	for _, path := range []string{"/audit", "/audit/statistics", "/audit/ranking", "/audit/agreement", "/audit/export", process, process + "/record"} {
		visit(t, d.Engine).get(path).has(401)
		reviewer.get(path).has(403)
		platform.get(path).has(403)
	}
	for role, want := range map[string]string{"auditor": "/audit", "admin": "/audit", "auditor reviewer": "/reviews"} {
		if got := visit(t, d.Engine).post(link(t, d.Engine, d.User("Ida", strings.Fields(role)...)), nil).has(200, ">Audit</a>").path; got != want {
			t.Errorf("%s lands on %s", role, got)
		}
	}
}

func TestTheListIsFilteredAndPaged(t *testing.T) {
	d := decided(t)
	v := visit(t, d.Engine).signIn(d.User("Ida", "auditor"))
	for _, query := range []string{"subject=+summary-214", "submitter=" + d.sam.ID, "outcome=reject&protocol=" + d.summaries, "reviewer=" + d.ben.ID + "&protocol=" + d.summaries} {
		page := v.get("/audit?"+query).has(200, "night bus").lacks("library hours", "School orchard")
		sheet := v.get(page.link(`href="(/audit/export[^"]*)"`)).has(200, "summary-214", "weekends only").lacks("summary-213")
		if got := sheet.header.Get("Content-Disposition"); got != "attachment; filename=results.csv" {
			t.Errorf("got %q", got)
		}
	}
	v.get("/audit?status=running").has(200, "No process matches")
	v.get("/audit?status=done").has(422, "choose one of running")
	v.get("/audit?reviewer=usr_nobody").has(404, `value="usr_nobody"`).lacks("No process matches")
	v.get("/audit/export?table=nothing").has(422, "<html")
	for i := range 49 {
		d.Begin(d.summaries, &v1.Subject{Id: fmt.Sprint("more-", i)})
	}
	first := v.get("/audit?protocol="+d.summaries).has(200, "night bus").lacks("library hours")
	v.get(first.link(`rel="next" href="([^"]+)"`)).has(200, "library hours").lacks("night bus", "Tool library")
}

func TestProcessesAreFoundByNamesAndPartsOfTitles(t *testing.T) {
	t.Parallel()
	d := decided(t)
	campaign := d.Campaign()
	organization := Must(d.Admin.CreateOrganization(t.Context(), &v1.CreateOrganizationRequest{Name: "Transit desk"}))(t).Organization.Id
	process := d.Begin(d.grants, &v1.Subject{Id: "G-100%", Title: "ÜBER  Straßen", CampaignId: campaign, OrganizationId: organization})
	v := visit(t, d.Engine).signIn(d.User("Ida", "auditor"))
	for query, want := range map[string]int{
		"search=LIBRARY": 2, "search=cafe": 1, "search=uber+strassen": 1, "search=%25": 1, "search=grant-": 4, "search=" + process[10:18]: 1, "search=_": 0, "search=%FF": 0,
		"campaign=spring": 1, "protocol=test-v1": 2, "protocol=grant+proposals&reviewer=ben": 4, "submitter=Sam": 1,
	} {
		page := v.get("/audit?"+query).has(200, fmt.Sprint("<strong>", want, " process"))
		rows := strings.Count(v.get("/audit/export?table=processes&"+query).has(200).body, "\n") - 1
		if listed := strings.Count(page.body, `<a class="title"`); listed != want || rows != want {
			t.Errorf("%s lists %d and exports %d, not %d", query, listed, rows, want)
		}
	}
	v.get("/audit?reviewer=Nobody").has(404, `value="Nobody"`)
	d.Campaign()
	v.get("/audit?campaign=Spring").has(422, "More than one campaign")
	v.get("/audit/processes/"+process).has(200, "<bdi>Spring</bdi>", "<bdi>Transit desk</bdi>", "Score it.", "Grant proposals (test)")
	v.get("/audit/ranking?protocol=test&reviewer="+d.ben.ID).has(200, "4 processes match", "Reviewer: <bdi>Ben</bdi>", "/audit/export?")
	v.get("/audit/ranking").has(422, "choose it below")
}

func TestWhatDiffersIsShownToDiffer(t *testing.T) {
	t.Parallel()
	e := Start(t)
	people, text := e.Reviewers(3), strings.NewReplacer("integer", "number", "count: 2", "count: 3").Replace(string(Must(os.ReadFile("testdata/scores.yaml"))(t)))
	old, protocol := e.Publish(strings.Replace(text, "reject_lt: 6", "reject_lt: 1", 1)), e.Publish(text)
	answer := func(protocol, id string, scores ...string) string {
		for i := range scores {
			scores[i] = `{"score":` + scores[i] + `}`
		}
		return e.BeginAndAnswer(protocol, id, people, scores...)
	}
	answer(protocol, "above", "4.0000001", "4.0000001", "4.0000001")
	answer(protocol, "below", "3.9999999", "3.9999999", "3.9999999")
	answer(protocol, "third", "3.9999999", "4", "4")
	unresolved, late := answer(old, "split", "3", "3", "4"), answer(old, "می\u200cخواهم\u3000x\u202e", "3")
	e.Clock.Advance(72 * time.Hour)
	Await(t, "the deadline", func() bool { return e.Process(late).EndedAt != nil })
	v := visit(t, e).signIn(e.User("Ida", "auditor"))
	v.get("/audit/ranking?protocol=test").has(200, ">4.0000001<", ">3.9999999<", ">3.999… (119999999/30000000)<")
	v.get("/audit").has(200, ">inconclusive</span>", ">unresolved</span>", "Grant proposals (test)", "Grant proposals (test-v1)")
	v.get("/audit/processes/"+unresolved).has(200, ">Unresolved</span>").lacks("Inconclusive")
	page := v.get("/audit/processes/"+late).has(200, ">Inconclusive</span>", "Review of &#34;می\u200cخواهم\u3000x\\u202e&#34;", "reached its deadline at <time")
	if bare := regexp.MustCompile(`<time.*?</time>`).ReplaceAllString(page.body, ""); strings.Contains(bare, "UTC") {
		t.Errorf("a time is outside a time element in %s", bare)
	}
}

func TestAProcessIsExplainedAndItsRecordVerifies(t *testing.T) {
	d := decided(t)
	v := visit(t, d.Engine).signIn(d.User("Ida", "auditor"))
	page := v.get("/audit/processes/"+d.escalated).has(200, `class="node unresolved"`, `class="node reject decided"`, `<ul class="why"><li>`,
		"<bdi>Ben</bdi>", "<bdi>Sam</bdi>", "weekends only", "Ana answered", "tram closure", "Verified.", "checked its own record").lacks("style=", "ZgotmplZ")
	for address, files := range map[string]int{page.path + "/record": 0, page.path + "/record?materials": 1} {
		parsed := Must(audit.ReadRecord(strings.NewReader(v.get(address).has(200).body)))(t)
		if got := Must(audit.Verify(parsed, publiclog.Trust{Key: page.link(`(ed25519:\w+)`)}))(t); got.Record.ProcessId != d.escalated || got.Files != files {
			t.Errorf("%s has %d files, of %s", address, got.Files, got.Record.ProcessId)
		}
	}
	v.get(page.link(`href="(/reviews/material[^"]+)"`)).has(200, "tram closure")
	v.get("/audit/processes/"+d.straightaway).has(200, `class="node skipped"`, ">skipped</text>")

	const script = `"><script>alert(1)</script>`
	hostile := d.Begin(d.summaries, &v1.Subject{Id: "x", Title: script})
	d.answer(d.User(script), hostile, "panel", `{"verdict":"pass","findings":[]}`, script, &v1.Assistance{Provider: "p", Model: script})
	for _, path := range []string{"/audit", "/audit/statistics", "/audit/processes/" + hostile} {
		v.get(path).has(200, "&lt;script&gt;").lacks("<script>")
	}
}

func TestAChangedRecordFailsThePagesCheck(t *testing.T) {
	d := decided(t)
	record := d.Export(d.escalated).Record
	record.Outcome = ev.Outcome_OUTCOME_ACCEPT
	if got := Must(web.CheckRecord(&query.Export{Record: record}, record.Head.PublicKey))(t); !strings.Contains(got.Failure, "does not match") {
		t.Errorf("got %+v", got)
	}
}

func TestIndependentNodesStandSideBySide(t *testing.T) {
	e := Start(t)
	text := string(Must(os.ReadFile("testdata/scores.yaml"))(t))
	branch := text[strings.Index(text, "  - id: panel"):strings.Index(text, "output:")]
	text = strings.Replace(text, "output:", strings.NewReplacer("panel", "jury", "merit", "other").Replace(branch)+
		"  - {id: both, type: reduce, inputs: [merit, other], op: coalesce, config: {}}\noutput:", 1)
	process := e.Begin(e.Publish(strings.Replace(text, "output: merit", "output: both", 1)), &v1.Subject{Id: "one"})
	page := visit(t, e).signIn(e.User("Ida", "auditor")).get("/audit/processes/"+process).has(200,
		`translate(2 2)"><title>Panel`, `translate(298 2)"><title>Jury`, `translate(150 178)"><title>Both`)
	page.link(`(?s)(<svg class="graph").*class="dossier"`)
}

func TestStatisticsAreCharted(t *testing.T) {
	d := decided(t)
	v := visit(t, d.Engine).signIn(d.User("Ida", "auditor"))
	v.get("/audit/statistics?protocol="+d.summaries).has(200, `class="reject" x="50%" width="50%"`, "<dt>Escalated</dt><dd>50%</dd>").lacks("Ranking by")
	for _, address := range []string{"/audit/statistics", "/audit/agreement?protocol=test"} {
		v.get(address).has(200, "<bdi>Ana</bdi> and <bdi>Ben</bdi>", "Kappa 0.00 · agreed on 0 of 4", `>9</th><td>0</td><td>0</td><td class="differs">1</td>`)
	}
	labelled := d.Begin(d.grants, &v1.Subject{Id: "known", Metadata: map[string]string{"label": "7"}})
	d.answer(d.ana, labelled, "panel", `{"score":7}`, "", nil)
	d.answer(d.ben, labelled, "panel", `{"score":6}`, "", nil)
	v.get("/audit/agreement?protocol=test&gold=label").has(200, "<bdi>Ana</bdi>: 100%", "<bdi>Ben</bdi>: 0%", "having no label: 4")
	for _, page := range []shown{
		v.get("/audit/statistics?search=grant").has(200, `class="reject" x="75%" width="25%"`, "Alpha: panel, score", "example small", "<bdi>Ana</bdi>"),
		v.get("/audit/ranking?protocol=" + d.grants).has(200),
	} {
		page.link(`(?s)(River gauges).*>8\.5<.*School orchard.*>3\.5<`)
	}
}

func TestAnAuditorWhoReviewsLearnsNothingOfARunningProcess(t *testing.T) {
	d := decided(t)
	process := d.Begin(d.summaries, &v1.Subject{Id: "live", Title: "Still running", SubmitterUserId: d.sam.ID})
	v, page := visit(t, d.Engine).signIn(d.User("Ida", "auditor", "reviewer")), "/audit/processes/"+process
	look := func() (seen []string) {
		for _, path := range []string{
			"/audit", "/audit?reviewer=" + d.ben.ID, "/audit/statistics", "/audit/statistics?subject=live", "/audit?search=still&status=running", page, page + "/record",
			"/audit/export", "/audit/export?table=processes", "/audit/export?table=assignments",
		} {
			seen = append(seen, v.get(path).body)
		}
		return seen
	}
	before := look()
	d.answer(d.ben, process, "panel", `{"verdict":"uncertain","findings":[]}`, "A private doubt.", nil)
	for i, after := range look() {
		if after != before[i] {
			t.Errorf("an answer changed\n%s\ninto\n%s", before[i], after)
		}
	}
	v.get(page).has(403, "closed to you until it ends").lacks("Sam", d.sam.ID)
	v.get("/audit?submitter=" + d.sam.ID).has(200).lacks("Still running")
	visit(t, d.Engine).signIn(d.User("Joe", "auditor")).get(page).has(200, "A private doubt.", `class="node open"`, "Verified.")
	d.answer(d.ana, process, "expert", `{"verdict":"pass"}`, "Settled.", nil)
	v.get(page).has(200, "A private doubt.")
}

func TestAReviewerDownloadsTheirReceipt(t *testing.T) {
	v, ana, page := claimed(t)
	v.get(page.path+"/receipt").has(404, "has not been submitted")
	v.post(page.path, page.answer("action", "submit")).has(200)
	address := v.get(page.path).link(`href="([^"]+/receipt)"`)
	got, ids := new(v1.Receipt), strings.Split(page.path, "/")
	err := protojson.Unmarshal([]byte(v.get(address).has(200, `"answer_hash"`).body), got)
	if want := Must(ana.GetAssignment(t.Context(), &v1.GetAssignmentRequest{ProcessId: ids[2], AssignmentId: ids[3]}))(t).Receipt; err != nil || !proto.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
	visit(t, v.e).signIn(v.e.User("Ben")).get(address).lacks(got.Signature)
}

func TestTheQueueKeepsItsFilter(t *testing.T) {
	d := decided(t)
	d.Begin(d.summaries, &v1.Subject{Id: "urgent", Title: "Most urgent"})
	campaign := d.Campaign()
	for _, id := range []string{"First grant", "Second grant"} {
		d.Clock.Advance(time.Minute)
		d.Begin(d.grants, &v1.Subject{Id: id, Title: id, CampaignId: campaign})
	}
	for name, value := range map[string]string{"purpose": "ranking", "protocol": d.grants} {
		v, kept := visit(t, d.Engine).signIn(d.User("Ida")), fmt.Sprintf(`<input type="hidden" name=%q value=%q>`, name, value)
		v.get("/reviews?"+name+"="+value).has(200, "First grant", kept).lacks("Most urgent")
		kept = "?" + name + "=" + value + `" autocomplete` // in the address of the review's form
		page := v.post("/reviews/next", url.Values{name: {value}}).has(200, "First grant", kept)
		next := url.Values{name: {value}, "action": {"save"}, "/response/score": {"5"}}
		v.post(page.path, next).has(200, kept)
		next.Set("action", "next")
		page = v.post(page.path, next).has(200, "Second grant", kept)
		v.post(page.path, next).has(200, "was recorded").lacks("Most urgent")
	}
	v := visit(t, d.Engine).signIn(d.ana)
	v.get("/reviews?purpose=fun").has(422, "the purposes are")
	d.Begin(d.grants, &v1.Subject{Id: "third", Title: "Third grant", CampaignId: campaign})
	v.get("/reviews?campaign="+campaign).has(200, "Third grant", "Show every campaign").lacks("Most urgent")
	v.post("/reviews/next", url.Values{"campaign": {campaign}}).has(200, "Third grant")
}

// fits checks that a page needs no scrolling sideways on a phone.
func (b browser) fits(name string) {
	b.t.Helper()
	b.do(chromedp.EmulateViewport(390, 844))
	b.until(`document.documentElement.scrollWidth <= 390`)
	b.picture(name)
}

func TestAnAuditInChromium(t *testing.T) {
	b := openBrowser(t)
	d := decided(t)
	d.Begin(d.grants, &v1.Subject{Id: "grant-4", Title: "Bicycle workshop"})
	b.do(chromedp.Navigate(link(t, d.Engine, d.User("Ida", "auditor"))))
	b.click("#sign-in")
	b.shows("School orchard")
	b.fits("processes")
	b.click(`[href="/audit/statistics"]`)
	b.shows("Ranking by merit")
	b.fits("statistics")
	for _, name := range []string{"ranking", "agreement"} {
		b.do(chromedp.Navigate(d.URL() + "/audit/" + name + "?protocol=Grant+proposals"))
		b.shows("5 processes match")
		b.fits(name)
	}
	b.do(chromedp.Navigate(d.URL() + "/audit/processes/" + d.escalated))
	b.shows("Verified.")
	b.until(`[...document.querySelectorAll(".node")].every((node, i, all) => !i || node.getBoundingClientRect().top > all[i-1].getBoundingClientRect().bottom)`)
	b.fits("process")

	long := strings.Replace(string(Must(os.ReadFile("testdata/scores.yaml"))(t)), "type: review", "type: review\n    title: "+strings.Repeat("審査W", 20), 1)
	b.do(chromedp.Navigate(d.URL() + "/audit/processes/" + d.Begin(d.Publish(long), &v1.Subject{Id: "long"})))
	b.until(`((name, state) => name.scrollWidth > name.clientWidth && name.getBoundingClientRect().right < state.getBoundingClientRect().left)(
		document.querySelector(".node .name"), document.querySelector(".node .state"))`)
	b.fits("long-title")
}

func TestThePagesSayWhatARetryReplacedAndKept(t *testing.T) {
	d := decided(t)
	request := &v1.RetryProcessRequest{ProcessId: d.escalated, Reason: "A <wrong> click", DropUserIds: []string{d.ben.ID}}
	next := Must(d.Admin.RetryProcess(t.Context(), request))(t).Started.Process.Id
	auditor := visit(t, d.Engine).signIn(d.User("Auditor", "auditor"))
	auditor.get("/audit").has(200, ">replaced</a>", "was reject", "It leaves out the 1 replaced", d.escalated+`">follows an earlier one`)
	auditor.get("/audit?current=only").has(200, "6 processes match").lacks("was reject")
	auditor.get("/audit/processes/"+d.escalated).has(200, "This is not the current decision", next, "A &lt;wrong&gt; click")
	auditor.get("/audit/processes/"+next).has(200, "This is the retry of", "<bdi>Ana</bdi> to panel: carried", "<bdi>Ben</bdi> to expert: dropped")
	auditor.get("/audit/statistics").has(200, "1 running, and 1 replaced")
	again := d.Claim(d.ben, next, "expert").Assignment
	visit(t, d.Engine).signIn(d.ben).get("/reviews/"+next+"/"+again.Id).has(200, "An organizer reopened this review", "The 38% rise is for weekends only.")
}
