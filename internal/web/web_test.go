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

	"connectrpc.com/connect/v2"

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
	copied.header.Set("Cookie", "assize_session="+v.client.Jar.Cookies(Must(url.Parse(e.URL()))(t))[1].Value) // as format 1 named it
	copied.get("/reviews").has(200)
	v.get(address).has(200, "All caught up")
	v.post("/reviews/sign-out", nil).has(401)
	v.post(address, nil).has(401, "has been used")
	copied.get("/reviews").has(401)

	visit(t, e).signIn(e.User("Ben", "submitter")).get("/reviews").has(200, "not as a reviewer")
}

func TestALostReplyDoesNotLockOut(t *testing.T) {
	t.Parallel()
	e := Start(t)
	v, address := visit(t, e), link(t, e, e.User("Ana"))
	v.get(address).has(200)
	jar := v.client.Jar
	v.client.Jar = nil // so the reply's cookie is lost
	v.header.Set("Cookie", jar.Cookies(Must(url.Parse(e.URL()))(t))[0].String())
	v.post(address, nil).has(401, "signed out")
	v.client.Jar, v.header = jar, http.Header{}
	v.get(address).has(200, "Welcome")
	v.post(address, nil).has(200, "All caught up")

	other := visit(t, e)
	other.get(link(t, e, e.User("Ben"))).has(200)
	other.post(address, nil).has(401, "has been used")
}

func TestTwoEnginesOnOneHostKeepTheirSessions(t *testing.T) {
	t.Parallel()
	first, second := Start(t), Start(t)
	v := visit(t, first).signIn(first.User("Ana"))
	v.post(link(t, second, second.User("Ben")), nil).has(200, "Ben")
	v.get("/reviews").has(200, "Ana")
	v.header.Set("Accept", "text/html")
	v.get("/review").has(404, "There is no page at this address", "Ana")
}

func TestSessionsAndTheirTokensExpire(t *testing.T) {
	t.Parallel()
	e := Start(t)
	ana := e.User("Ana")
	v := visit(t, e).signIn(ana)
	link(t, e, ana)
	page := v.post("/reviews/tokens", url.Values{"life": {"24h"}}).has(200, "Signed-in browser", "Sign-in link, not used yet")
	agent := e.Client(regexp.MustCompile(`id="secret">([^<]+)`).FindStringSubmatch(page.body)[1])
	e.Clock.Advance(24*time.Hour - time.Minute)
	Must(agent.GetCaller(t.Context(), new(v1.GetCallerRequest)))(t)
	e.Clock.Advance(time.Minute)
	Refused(agent.GetCaller(t.Context(), new(v1.GetCallerRequest)))(t, connect.CodeUnauthenticated, "unauthenticated", "expired")
	e.Clock.Advance(29*24*time.Hour - time.Minute)
	v.get("/reviews").has(200)
	e.Clock.Advance(time.Minute)
	v.get("/reviews").has(401, "signed out")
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

func TestAReviewersPagesLoadTheStylesThatTheyUse(t *testing.T) {
	t.Parallel()
	e := Start(t, StartMailServer(t).Use)
	e.Begin(publish(t, e), &v1.Subject{Id: "one"})
	v := visit(t, e).signIn(e.Person("Ana"))
	organizers := v.get("/assets/audit.css").has(200).body
	for _, page := range []shown{v.get("/reviews"), v.post("/reviews/next", nil), v.get("/reviews/history"), v.get("/reviews/tokens"), v.get("/reviews/reminders")} {
		var loaded string
		for _, sheet := range regexp.MustCompile(`"stylesheet" href="([^"]+)"`).FindAllStringSubmatch(page.has(200).body, -1) {
			loaded += v.get(sheet[1]).has(200).body
		}
		for _, attribute := range regexp.MustCompile(`class="([^"]+)"`).FindAllStringSubmatch(page.body, -1) {
			for class := range strings.FieldsSeq(attribute[1]) {
				if rule := regexp.MustCompile(`\.` + class + `\b`); rule.MatchString(organizers) && !rule.MatchString(loaded) {
					t.Errorf("%s uses .%s, and does not load its style", page.path, class)
				}
			}
		}
	}
}
