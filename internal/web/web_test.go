package web_test

import (
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/server"
	. "github.com/assize/assize/internal/server/servertest"
)

func publish(t *testing.T, e *Engine) string {
	return e.Publish(string(Must(os.ReadFile("testdata/protocol.yaml"))(t)))
}

func link(t *testing.T, e *Engine, user *Client) string {
	return Must(e.Admin.CreateSignInLink(t.Context(), &v1.CreateSignInLinkRequest{UserId: user.ID}))(t).Url
}

// visitor is a browser without JavaScript.
type visitor struct {
	t      *testing.T
	e      *Engine
	client *http.Client
	header http.Header
}

type shown struct {
	t          *testing.T
	status     int
	header     http.Header
	path, body string
}

func visit(t *testing.T, e *Engine) *visitor {
	return &visitor{t, e, &http.Client{Jar: Must(cookiejar.New(nil))(t)}, http.Header{}}
}

func (v *visitor) signIn(user *Client) *visitor {
	v.post(link(v.t, v.e, user), nil).has(200, "Sign out")
	return v
}

func (v *visitor) do(method, address string, values url.Values) shown {
	if strings.HasPrefix(address, "/") {
		address = v.e.URL() + address
	}
	request := Must(http.NewRequestWithContext(v.t.Context(), method, address, strings.NewReader(values.Encode())))(v.t)
	request.Header = v.header.Clone()
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := v.client.Do(request)
	if err != nil {
		v.t.Fatal(err)
	}
	defer response.Body.Close()
	return shown{v.t, response.StatusCode, response.Header, response.Request.URL.Path, string(Must(io.ReadAll(response.Body))(v.t))}
}

func (v *visitor) get(address string) shown { return v.do(http.MethodGet, address, nil) }

func (v *visitor) post(address string, values url.Values) shown {
	return v.do(http.MethodPost, address, values)
}

func (s shown) has(status int, texts ...string) shown {
	s.t.Helper()
	if s.status != status {
		s.t.Fatalf("%s: status %d, want %d:\n%.3000s", s.path, s.status, status, s.body)
	}
	for _, text := range texts {
		if !strings.Contains(s.body, text) {
			s.t.Errorf("%s lacks %q", s.path, text)
		}
	}
	return s
}

func (s shown) lacks(texts ...string) shown {
	s.t.Helper()
	for _, text := range texts {
		if strings.Contains(s.body, text) {
			s.t.Errorf("%s has %q", s.path, text)
		}
	}
	return s
}

// claimed returns a signed-in reviewer on the page of a fresh claim.
func claimed(t *testing.T) (*visitor, *Client, shown) {
	e := Start(t)
	ana := e.User("Ana")
	e.Begin(publish(t, e), &v1.Subject{Id: "one", SubmitterUserId: e.User("Hidden Name", "submitter").ID, AttemptNotes: "hidden notes"})
	v := visit(t, e).signIn(ana)
	return v, ana, v.post("/reviews/next", nil).has(200, "Hidden from you").lacks(" checked", " selected", "Hidden Name", "hidden notes")
}

func answer(action string) url.Values {
	return url.Values{"action": {action}, "/response/verdict": {`"pass"`}, "/rationale_md": {"line one\r\nline two"}}
}

func TestALinkSignsInOnce(t *testing.T) {
	e := Start(t)
	v, address := visit(t, e), link(t, e, e.User("Ana"))
	v.get("/").has(401, "engine user link")
	v.get(address).has(200, "Ana")
	queue := v.post(address, nil).has(200, "All caught up")
	for name, want := range map[string]string{"Cache-Control": "no-store", "Referrer-Policy": "same-origin", "Content-Security-Policy": "default-src 'none'"} {
		if got := queue.header.Get(name); !strings.Contains(got, want) || strings.Contains(got, "unsafe") {
			t.Errorf("%s is %q", name, got)
		}
	}
	visit(t, e).post(address, nil).has(401, "has been used")

	v.header.Set("Sec-Fetch-Site", "cross-site")
	v.post("/reviews/sign-out", nil).has(403)
	v.header.Del("Sec-Fetch-Site")
	copied := visit(t, e)
	copied.header.Set("Cookie", v.client.Jar.Cookies(Must(url.Parse(e.URL()))(t))[0].String())
	copied.get("/reviews").has(200)
	v.post("/reviews/sign-out", nil).has(401)
	copied.get("/reviews").has(401)

	visit(t, e).signIn(e.User("Ben", "submitter")).get("/reviews").has(200, "not as a reviewer")
}

func TestTheCookieIsGuarded(t *testing.T) {
	e := Start(t, func(o *server.Options) { o.PublicURL = "https://reviews.example" })
	v := visit(t, e)
	v.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	set := v.post(strings.TrimPrefix(link(t, e, e.User("Ana")), "https://reviews.example"), nil).has(303).header.Get("Set-Cookie")
	if c := Must(http.ParseSetCookie(set))(t); !c.Secure || !c.HttpOnly || c.SameSite != http.SameSiteLaxMode || !strings.HasPrefix(c.Name, "__Host-") {
		t.Errorf("got %s", set)
	}
}

func TestNothingTypedIsLost(t *testing.T) {
	v, ana, page := claimed(t)
	const typed = "line one\nline two"
	bad := answer("submit")
	bad.Set("/confidence", "0,8")
	bad.Del("/response/verdict")
	v.post(page.path, bad).has(422, typed, `value="0,8"`, "has a comma", `verdict">Verdict</a>: needs an answer`)
	bad.Del("action")
	bad.Set("add", "/response/findings")
	v.post(page.path, bad).has(200, typed, `name="/response/findings/0/problem"`).lacks("has a comma")

	v.post("/reviews/sign-out", nil)
	v.post(page.path, answer("submit")).has(401, `<input type="hidden" name="/rationale_md" value="`+typed, "<dt>Rationale</dt>")
	v.signIn(ana).get(page.path).has(200, typed, `value="0,8"`)

	v.e.Clock.Advance(3 * time.Hour)
	late := answer("submit")
	late.Set("/response/effort/hours", "12.50")
	v.post(page.path, late).has(200, "Claim again", typed, "<dt>Effort › Hours</dt>", "<dt>Rationale</dt>").lacks("rationale_md")
	process := strings.Split(page.path, "/")[2]
	page = v.post("/reviews/claim", url.Values{"process": {process}, "node": {"panel"}}).has(200, typed, `value="12.50"`, " checked")

	for range 2 { // the second is a double click
		v.post(page.path, answer("next")).has(200, "was recorded")
	}
	v.post(page.path, late).has(409, "12.50")
	v.get("/reviews/history").has(200, "completed", "lapsed")
	v.get(page.path).has(200, "Submitted").lacks("<textarea")
	own := Must(ana.GetAssignment(t.Context(), &v1.GetAssignmentRequest{ProcessId: process, AssignmentId: strings.Split(page.path, "/")[3]}))(t).Assignment.Answer
	if got := string(Must(own.Response.MarshalJSON())(t)); own.RationaleMd != typed || strings.ReplaceAll(got, " ", "") != `{"findings":[],"verdict":"pass"}` {
		t.Errorf("recorded %v", own)
	}
}

func TestAnAgentsDraftIsShownBeforeItIsReplaced(t *testing.T) {
	v, ana, page := claimed(t)
	ids := strings.Split(page.path, "/")
	Must(ana.SaveDraft(t.Context(), &v1.SaveDraftRequest{ProcessId: ids[2], AssignmentId: ids[3], Draft: &v1.Draft{ResponseJson: `{"verdict":"fail","unlisted":7}`}}))(t)
	typed := answer("")
	v.post(page.path+"/draft", typed).has(409, "Your agent saved another draft")
	page = v.get(page.path).has(200, "Your agent saved this draft", "unlisted", `fail&#34;" checked`)
	typed.Set("agent_draft", regexp.MustCompile(`name="agent_draft" value="(\w+)"`).FindStringSubmatch(page.body)[1])
	v.post(page.path+"/draft", typed).has(204)

	v.post(page.path, url.Values{"/rationale_md": {strings.Repeat("x", 4<<20)}}).has(413)
	v.post(page.path, answer("decline")).has(200, "gave the seat back", "you declined")
	visit(t, v.e).signIn(v.e.User("Ben")).post(page.path, nil).has(409).lacks("line one")
}

func TestTokens(t *testing.T) {
	e := Start(t)
	v := visit(t, e).signIn(e.User("Ana"))
	page := v.post("/reviews/tokens", url.Values{"label": {"laptop"}, "life": {"24h"}}).has(200, "laptop", e.URL()+"/mcp")
	agent := e.Client(regexp.MustCompile(`id="secret">([^<]+)`).FindStringSubmatch(page.body)[1])
	info := Must(agent.GetCaller(t.Context(), new(v1.GetCallerRequest)))(t).TokenInfo
	if !info.ReviewOnly || info.ExpiresAt == nil {
		t.Errorf("got %v", info)
	}
	v.post("/reviews/tokens/revoke", url.Values{"token": {info.Id}}).has(200).lacks(info.Id, agent.Token)
	if _, err := agent.GetCaller(t.Context(), new(v1.GetCallerRequest)); err == nil {
		t.Error("a revoked token works")
	}
}

func TestScriptStaysTextOrADownload(t *testing.T) {
	const script = `"><script>alert(1)</script>`
	e := Start(t)
	ana, ben := e.User("Ana"), e.User(script)
	process := e.Begin(publish(t, e), &v1.Subject{Id: "one", Title: script, BodyMd: script, AttemptNotes: script, Artifacts: []*ev.Artifact{
		e.Upload(script+".html", "text/html", []byte(script)),
		e.Upload("a.svg", "image/svg+xml", []byte(script)),
		e.Upload("a.md", "text/markdown", []byte(script+" [a](javascript:alert(1))")),
		e.Upload("long.txt", "text/plain", []byte("\ufeff"+strings.Repeat("é", 100_000)+"the end")),
	}})
	Must(ana.SubmitReview(t.Context(), &v1.SubmitReviewRequest{
		ProcessId: process, AssignmentId: e.Claim(ana, process, "panel").Assignment.Id, RationaleMd: "Because " + script,
		ResponseJson: `{"verdict":"uncertain","findings":[],"<script>":"<script>"}`,
		Citations:    []*ev.Citation{{Uri: "javascript:alert(1)", Locator: script, Quote: script}},
	}))(t)
	v := visit(t, e).signIn(ben)
	queue := v.get("/reviews")
	page := v.post("/reviews/next", nil).has(200, "Because &quot;&gt;&lt;script&gt;", "<code>javascript:alert(1)</code>", "unresolved", "Only the start").lacks("the end", "\ufeff", "\ufffd")
	for _, each := range []shown{queue, page, v.get("/reviews/history")} {
		each.has(200, "&lt;script&gt;alert(1)").lacks("<script>", `href="javascript:`, "ZgotmplZ")
	}
	links := regexp.MustCompile(`href="(/reviews/material[^"]+)&amp;download"`).FindAllStringSubmatch(page.body, -1)
	if len(links) != 4 {
		t.Fatalf("found %d download links", len(links))
	}
	for _, match := range links {
		address := html.UnescapeString(match[1])
		if file := v.get(address).has(200); file.body == script && !strings.HasPrefix(file.header.Get("Content-Disposition"), "attachment") {
			t.Errorf("%s is served in place", address)
		}
		visit(t, e).get(address).has(401)
	}
}
