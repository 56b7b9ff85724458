package web_test

import (
	"fmt"
	"html"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	. "github.com/assize/assize/internal/server/servertest"
)

// A batch is a campaign part of the way through. Of its subjects, six are decided, two ran out of
// time, and six wait, one of them for more people than it can have.
type batch struct {
	*Engine
	ana, ben, cy         *Client
	protocol, campaign   string
	late, decided, stuck string
	held                 string
}

func midway(t *testing.T) batch {
	e := Start(t)
	b := batch{Engine: e, ana: e.User("Ana"), ben: e.User("Ben"), cy: e.User("Cy"), protocol: e.Publish(strings.Replace(PanelOf(2), "A panel", "Grant screening", 1))}
	b.campaign = e.Campaign(b.ana, b.ben, b.cy)
	begin := func(title string, conflicted ...string) string {
		return e.Begin(b.protocol, &v1.Subject{Id: strings.ToLower(strings.ReplaceAll(title, " ", "-")), Title: title, CampaignId: b.campaign, ConflictedUserIds: conflicted})
	}
	decide := func(after time.Duration, ids ...string) {
		for _, id := range ids {
			e.Clock.Advance(after)
			e.Review(b.ana, id, "panel", Pass)
			e.Review(b.ben, id, "panel", Pass)
		}
	}
	b.late, b.decided = begin("Seed library"), begin("Tool library")
	begin("Night market")
	e.Review(b.ana, b.late, "panel", Pass)
	decide(11*time.Hour, b.decided, begin("River gauges"), begin("School orchard"), begin("Repair café"), begin("Bicycle workshop"))
	e.Clock.Advance(17 * time.Hour)
	Await(t, "the deadlines", func() bool {
		return Must(e.Admin.GetProgress(t.Context(), new(v1.GetProgressRequest)))(t).GetInconclusive() == 2
	})
	b.stuck, b.held = begin("Bat survey", b.ana.ID, b.ben.ID), begin("Choir robes")
	for _, title := range []string{"Footpath signs", "Pond dredging", "Chess club", "Village archive"} {
		begin(title)
	}
	decide(30*time.Hour, begin("Bus shelter"))
	e.Claim(b.ben, b.held, "panel")
	return b
}

// confirm sends the page's form that posts to an address, with its hidden fields.
func (v *visitor) confirm(page shown, action string) shown {
	v.t.Helper()
	values, form := url.Values{}, page.link(`(?s)<form[^>]* method="post" action="`+regexp.QuoteMeta(action)+`">(.*?)</form>`)
	for _, field := range regexp.MustCompile(`type="hidden" name="(\w+)" value="(.*?)">`).FindAllStringSubmatch(form, -1) {
		values.Add(field[1], field[2])
	}
	return v.post(action, values)
}

func TestProgressSaysHowFarWhatIsAtRiskAndWhoIsBehind(t *testing.T) {
	t.Parallel()
	b := midway(t)
	v := visit(t, b.Engine).signIn(b.User("Pat", "platform"))
	page := v.get("/progress?campaign=spring&protocol=test").has(200, "6 of 14 decided", "rose from 0 to 6 of 14", "Campaign: <bdi>Spring</bdi>",
		"1 process has too few eligible people", "needs 1 more person", "4 processes will run out of time", "That pace is 1 decided", "People: 1 behind").lacks("Manage", "style=", "ZgotmplZ")
	page.link(`(?s)(<bdi>Cy</bdi></a>\s*<span class="tag lapsed">behind).*<bdi>Ana</bdi>`)
	v.get("/progress?person=BE").has(200, "<bdi>Ben</bdi>").lacks("<bdi>Ana</bdi>")
	v.get("/progress?campaign=Autumn").has(404, `no campaign &#34;Autumn&#34;`, `value="Autumn"`).lacks("decided")

	// No link leads a platform to a page that refuses it.
	queue, seen := []string{"/reviews"}, map[string]bool{}
	for ; len(queue) > 0; queue = queue[1:] {
		for _, match := range regexp.MustCompile(`href="(/[^"#]*)`).FindAllStringSubmatch(v.get(queue[0]).has(200).body, -1) {
			if address := html.UnescapeString(match[1]); !seen[address] {
				seen[address], queue = true, append(queue, address)
			}
		}
	}
	if !seen["/progress/processes/"+b.decided+"/retry"] || !seen["/progress/processes/"+b.held+"/cancel"] {
		t.Errorf("the links lead only to %v", seen)
	}

	auditor := visit(t, b.Engine).signIn(b.User("Ida", "auditor"))
	auditor.get("/progress").has(200, "/audit/processes/"+b.stuck).lacks("Retry", "Cancel…")
	auditor.get("/audit/processes/"+b.held).has(200).lacks("Retry", "Cancel…", "manage access")
	auditor.post("/progress/processes/"+b.late+"/retry", url.Values{"seen": {"inconclusive"}}).has(403)
	visit(t, b.Engine).signIn(b.ana).get("/progress").has(403)
}

func TestARetryIsRehearsedAndHappensOnce(t *testing.T) {
	t.Parallel()
	b := midway(t)
	v, address := visit(t, b.Engine).signIn(b.User("Pat", "platform")), "/progress/processes/"+b.decided+"/retry"
	v.get(address+"?preview&reason=Oops").has(422, "would change nothing", `value="Oops"`)
	v.get(address+"?preview&reason=Oops&conflicted=Nobody").has(404, ">Nobody</textarea>")
	rehearsal := v.get(address+"?preview&reason=A+%3Cconflict%3E&conflicted=ben").has(200, "This is a dry run", "stops being the subject’s decision",
		"<bdi>Ana</bdi> to panel: <strong>carried", "<bdi>Ben</bdi> to panel: <strong>dropped, because the author is conflicted")
	if b.Process(b.decided).ReplacedByProcessId != "" {
		t.Fatal("the dry run retried it")
	}
	for range 2 {
		if got := v.confirm(rehearsal, address).has(200, "This is the retry of", "A &lt;conflict&gt;").path; got != "/progress/processes/"+aggregate.SuccessorID(b.decided) {
			t.Errorf("it led to %s", got)
		}
	}
	v.get("/progress/processes?subject=tool-library").has(200, "2 processes match", "was accept", "follows an earlier one")

	address = "/progress/processes/" + b.held + "/retry"
	rehearsal = v.get(address+"?preview&reason=R&conflicted=Cy").has(200, "lose the seats that they hold: <bdi>Ben</bdi>")
	b.Review(b.ana, b.held, "panel", Pass)
	b.Review(b.ben, b.held, "panel", Pass)
	v.confirm(rehearsal, address).has(409, "Nothing was retried", "Its outcome, accept")

	rehearsal = v.get("/progress/retry?campaign=Spring").has(200, "Retry 2 processes", "1 answer kept")
	if b.Process(b.late).ReplacedByProcessId != "" {
		t.Fatal("the dry run retried it")
	}
	for range 2 {
		v.confirm(rehearsal, "/progress/retry").has(200, "2 of 2 processes retried")
	}
	v.get("/progress/processes").has(200, "17 processes")
	v.get("/progress/retry").has(200, "nothing to retry")
	v.post("/progress/retry", url.Values{"process": {b.stuck}}).has(200, "0 of 1 process retried", "Reason is required")
	b.AuditClean()
}

func TestCancellingAndManagingPeople(t *testing.T) {
	t.Parallel()
	b := midway(t)
	admin := b.User("Root", "admin")
	v, cancel, ben := visit(t, b.Engine).signIn(admin), "/progress/processes/"+b.stuck+"/cancel", "/progress/people/"+b.ben.ID
	v.header.Set("Sec-Fetch-Site", "cross-site")
	for _, address := range []string{cancel, "/progress/processes/" + b.late + "/retry", "/progress/retry", ben, ben + "/deactivate", ben + "/reactivate"} {
		v.post(address, url.Values{"reason": {"R"}, "seen": {"inconclusive"}, "process": {b.late}}).has(403, "cross-origin")
	}
	v.header.Del("Sec-Fetch-Site")

	v.get("/audit/processes/"+b.held).has(200, `href="`+ben+`"`, b.held+"/cancel", b.held+"/retry")
	v.get(cancel).has(200, "Cancel the review of <bdi>Bat survey</bdi>?")
	v.post(cancel, url.Values{"reason": {" "}}).has(422, "Reason is required")
	for range 2 {
		v.post(cancel, url.Values{"reason": {"Withdrawn"}}).has(200, "<strong>Cancelled.</strong> <bdi>Withdrawn")
	}
	v.post("/progress/processes/"+b.decided+"/cancel", url.Values{"reason": {"Late"}}).has(409, "nothing to cancel")

	page := v.get("/progress/people/Ben").has(200, b.ben.ID)
	link := v.confirm(page, ben).has(200).link(`id="secret">([^<]+)`)
	v.confirm(page, ben).has(200, link)
	browser := visit(t, b.Engine)
	browser.post(link, nil).has(200, "Choir robes")
	page = v.get(ben+"/deactivate").has(200, "The 1 seat that they hold opens again")
	for range 2 {
		v.confirm(page, ben+"/deactivate").has(200, "Deactivated <time").lacks("new sign-in link")
	}
	browser.get("/reviews").has(401)
	v.get("/progress").has(200, ">deactivated<")
	v.post(ben, nil).has(409).lacks(`id="secret"`)
	v.post(ben+"/reactivate", nil).has(200, "Make a new sign-in link")
	visit(t, b.Engine).signIn(b.User("Pat", "platform")).post(ben, nil).has(403)
}

// Two engines differ only in what is hidden from an organizer who reviews: whether a running process
// went to its second round, and when a process ended whose audit still runs.
func TestProgressHidesRoundsAndTimesFromAReviewer(t *testing.T) {
	t.Parallel()
	var pages [2][2]string
	for world := range pages {
		e := Start(t)
		ana := e.Client(Must(e.Admin.CreateToken(t.Context(), &v1.CreateTokenRequest{
			UserId: Must(e.Admin.CreateUser(t.Context(), &v1.CreateUserRequest{Id: "usr_0000000ana", DisplayName: "Ana"}))(t).User.Id,
		}))(t).Token)
		protocol := publish(t, e)
		audited, open, plain := e.Begin(protocol, &v1.Subject{Id: "audited"}), e.Begin(protocol, &v1.Subject{Id: "open"}), e.Begin(protocol, &v1.Subject{Id: "plain"})
		other := e.Begin(protocol, &v1.Subject{Id: "other"})
		e.Clock.Advance(time.Duration(1+world) * 10 * time.Hour)
		e.Review(ana, audited, "panel", `{"verdict":"pass","findings":[]}`)
		e.Review(ana, []string{open, other}[world], "panel", `{"verdict":"uncertain","findings":[]}`)
		e.Clock.Advance(time.Duration(2-world) * 10 * time.Hour)
		audit := Must(e.Admin.PublishProtocol(t.Context(), &v1.PublishProtocolRequest{Slug: "audit", Source: strings.Replace(PanelOf(1), "acceptance", "audit", 1)}))(t).Protocol.Id
		Must(e.Admin.StartAuditSample(t.Context(), &v1.StartAuditSampleRequest{ProtocolId: audit, Size: 1, Seed: "s"}))(t)
		e.Review(ana, plain, "panel", `{"verdict":"pass","findings":[]}`)
		for i, roles := range [][]string{{"platform", "auditor", "reviewer"}, {"platform"}} {
			v := visit(t, e).signIn(e.User(fmt.Sprint("Reader ", i), roles...))
			for _, address := range []string{"/progress", "/progress/processes?status=completed", "/progress/processes?status=running&search=a", "/progress/processes/" + open + "/cancel"} {
				pages[world][i] += regexp.MustCompile(`\b(usr|rpt|rpr)_\w{20,}`).ReplaceAllString(v.get(address).has(200).body, "")
			}
		}
	}
	if pages[0][0] != pages[1][0] || !strings.Contains(pages[0][0], "The chart leaves out 1 decision") || !strings.Contains(pages[0][0], "deadlines are closed to you") {
		t.Errorf("a reviewer is shown\n%s\nand\n%s", pages[0][0], pages[1][0])
	}
	if pages[0][1] == pages[1][1] {
		t.Error("the engines look alike even to someone who does not review")
	}
}

func TestProgressLeavesOutAPartysDeadlines(t *testing.T) {
	t.Parallel()
	b := midway(t)
	b.SetRoles(b.ana, "platform")
	v := visit(t, b.Engine).signIn(b.ana)
	v.get("/progress").has(200, "This leaves out any process", "The counts leave out 1 process").lacks("Bat survey", "too few")
	v.get("/progress/processes/"+b.stuck).has(200, "closed to you until it ends").lacks("answered")
}

func TestOrganizingInChromium(t *testing.T) {
	t.Parallel()
	b, m := openBrowser(t), midway(t)
	b.do(chromedp.Navigate(link(t, m.Engine, m.User("Pat", "admin"))))
	b.click("#sign-in")
	b.click(`nav [href="/progress"]`)
	b.shows("6 of 14 decided")
	b.fits("progress")
	b.click(`[href="/progress/processes/` + m.late + `/retry?preview"]`)
	b.shows("This is a dry run")
	b.fits("dry-run")
	b.click(".confirm button.primary")
	b.shows("This is the retry of")
	for name, address := range map[string]string{
		"retry": "processes/" + m.decided + "/retry", "cancel": "processes/" + m.held + "/cancel", "retry-batch": "retry",
		"person": "people/Ben", "deactivate": "people/Ben/deactivate", "replaced": "processes/" + m.late,
	} {
		b.do(chromedp.Navigate(m.URL() + "/progress/" + address))
		b.fits(name)
	}
}

func TestTheChartOfAnOddBatchNamesItsTrueSize(t *testing.T) {
	t.Parallel()
	e := Start(t)
	e.BeginAndAnswer(e.Publish(PanelOf(1)), "done", e.Reviewers(1), Pass)
	e.BeginPanels(0, 2)
	visit(t, e).signIn(e.User("Pat", "platform")).get("/progress").has(200, "rose from 0 to 1 of 3", "<span>4</span><span>2</span>")
}
