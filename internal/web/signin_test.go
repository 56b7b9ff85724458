package web_test

import (
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
	"github.com/golang-jwt/jwt/v5"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/server"
	. "github.com/assize/assize/internal/server/servertest"
)

func (v *visitor) askForLink(address string) shown {
	return v.post("/reviews/sign-in", url.Values{"email": {address}})
}

// stopAt makes the visitor follow no redirect to an address that holds the text.
func (v *visitor) stopAt(text string) *visitor {
	v.client.CheckRedirect = func(next *http.Request, _ []*http.Request) error {
		if strings.Contains(next.URL.String(), text) {
			return http.ErrUseLastResponse
		}
		return nil
	}
	return v
}

func setAddress(t *testing.T, e *Engine, userID, address string) {
	Must(e.Admin.UpdateUser(t.Context(), &v1.UpdateUserRequest{UserId: userID, Email: &address}))(t)
}

func replayOf(t *testing.T, e *Engine, processID string) (lines []string) {
	for _, step := range Must(e.Admin.ReplayProcess(t.Context(), &v1.ReplayProcessRequest{ProcessId: processID}))(t).Steps {
		lines = append(lines, "("+step.Credential+")")
	}
	return lines
}

func TestPeopleGetInAndComeBackAloneInChromium(t *testing.T) {
	t.Parallel()
	b, post, provider := openBrowser(t), StartMailServer(t), StartOpenID(t)
	e := Start(t, post.Use, provider.Use)
	ana, protocol := e.Person("Ana"), e.Publish(PanelOf(1))
	var processes []string
	review := func() {
		processes = append(processes, e.Begin(protocol, &v1.Subject{Id: fmt.Sprint("paper-", len(processes))}))
		b.shows("Sign out")
		b.do(chromedp.Navigate(e.URL() + "/reviews"))
		b.click("#claim-next")
		b.shows("Submit")
		b.click(`input[type=radio]`)
		b.click(`button[value="submit"]`)
		b.shows("was recorded")
	}
	loseCookies := func() {
		Must(chromedp.Call(b.ctx, network.ClearBrowserCookies, cdp.Empty{}))(t)
		b.do(chromedp.Navigate(e.URL() + "/reviews/history"))
		b.shows("You are signed out")
	}

	e.Invite(ana.ID)
	b.do(chromedp.Navigate(post.Await(1).Link()))
	b.click("#sign-in")
	review()

	loseCookies()
	b.picture("sign-in")
	b.fill("email", "Ana@Example.org")
	b.click("#email-me")
	b.shows("a link is on its way")
	b.do(chromedp.Navigate(post.Await(2).Link()))
	b.click("#sign-in")
	b.until(`location.pathname == "/reviews/history"`)
	review()

	for range 2 {
		loseCookies()
		provider.Next("ana", "ana@example.org")
		b.click("#sso")
		b.shows("Sign out")
		b.until(`location.pathname == "/reviews/history"`)
		review()
	}
	for i, how := range []string{"mail", "mail", "single sign-on", "single sign-on"} {
		WantMentions(t, replayOf(t, e, processes[i]), "(signed in by "+how+")")
	}
	e.AuditClean()
}

func TestAskingForALinkTellsNothingOfTheAddress(t *testing.T) {
	t.Parallel()
	post := StartMailServer(t)
	e := Start(t, post.Use, func(o *server.Options) { o.PublicURL = "http://reviews.example.org" })
	e.Person("Ana")
	gone := e.Person("Gone")
	Must(e.Admin.DeactivateUser(t.Context(), &v1.DeactivateUserRequest{UserId: gone.ID}))(t)
	for range 2 {
		e.Person("Twin")
	}
	e.Person("Kim")
	publicLog := func() string { return visit(t, e).get("/log/checkpoint").body }
	before, pages := publicLog(), map[string]bool{}
	// The first is kim with a Kelvin sign. Ana is last, so her mail shows that the others have been dealt with.
	for _, address := range []string{"\u212aim@example.org", "nobody@example.org", "gone@example.org", "twin@example.org", " Ana <ANA@example.org> "} {
		v := visit(t, e)
		v.header.Set("X-Forwarded-Host", "elsewhere.example")
		page := v.askForLink(address).has(200, "If that address has an account here")
		pages[regexp.MustCompile(`[A-Z2-7]{26}`).ReplaceAllString(page.body, "")] = true
	}
	got := post.Await(1)
	if got.To != "ana@example.org" || !strings.HasPrefix(got.Link(), "http://reviews.example.org/reviews/sign-in/") || len(pages) != 1 || publicLog() != before {
		t.Errorf("%s got %s; there were %d pages, and the log went from\n%sto\n%s", got.To, got.Link(), len(pages), before, publicLog())
	}
	visit(t, e).askForLink("ana@example.org\r\nBcc: other@example.org").has(422, "not an email address")
	visit(t, Start(t)).askForLink("ana@example.org").has(409, "sends no mail").lacks("Email me a link")
}

func TestLinksAreLimitedForEachAddressAndEachCaller(t *testing.T) {
	t.Parallel()
	post := StartMailServer(t)
	e := Start(t, post.Use, func(o *server.Options) { o.Exposure.BehindProxy, o.PublicURL = true, "http://reviews.example.org" })
	e.Person("Ana")
	e.Person("Ben")
	from := func(hops string) *visitor {
		v := visit(t, e)
		v.header.Set("X-Forwarded-For", hops)
		return v
	}
	for i := range 20 {
		from(fmt.Sprintf("192.0.2.%d, 2001:db8::%d", i, i)).askForLink("ana@example.org").has(200)
		post.Await(min(i+1, 3))
	}
	from("2001:db8::ff").askForLink("ben@example.org").has(429, "Too many links", `value="ben@example.org"`)
	from("2001:db8:1::1").askForLink("ben@example.org").has(200)
	if got := post.Await(4); got.To != "ben@example.org" {
		t.Errorf("a fourth link went to %s", got.To)
	}
	e.Clock.Advance(15 * time.Minute)
	from("2001:db8::ff").askForLink("ana@example.org").has(200)
	post.Await(5)
	for i := range 4 { // a link that is used does not count
		visit(t, e).post(strings.Replace(post.Await(5+i).Link(), e.Options.PublicURL, "", 1), nil).has(200)
		from("192.0.2.1").askForLink("ana@example.org")
	}
	post.Await(9)
}

func TestAMailedLinkWorksOnceAndOnlyWhileItsAddressIsItsUsers(t *testing.T) {
	t.Parallel()
	post, ctx := StartMailServer(t), t.Context()
	e := Start(t, post.Use)
	for name, end := range map[string]func(user *Client, link string){
		"Used":    func(_ *Client, link string) { visit(t, e).post(link, nil).has(200, "Sign out") },
		"Expired": func(*Client, string) { e.Clock.Advance(15 * time.Minute) },
		"Moved":   func(user *Client, _ string) { setAddress(t, e, user.ID, "new@example.org") },
		"Back": func(user *Client, _ string) {
			setAddress(t, e, user.ID, "away@example.org")
			setAddress(t, e, user.ID, "back@example.org")
		},
		"Shared": func(*Client, string) { e.Person("Shared") },
		"Erased": func(user *Client, _ string) { Must(e.Admin.EraseUser(ctx, &v1.EraseUserRequest{UserId: user.ID}))(t) },
		"Returned": func(user *Client, _ string) {
			Must(e.Admin.DeactivateUser(ctx, &v1.DeactivateUserRequest{UserId: user.ID}))(t)
			Must(e.Admin.ReactivateUser(ctx, &v1.ReactivateUserRequest{UserId: user.ID}))(t)
		},
	} {
		user, next := e.Person(name), len(post.Mails())+1
		visit(t, e).askForLink(name + "@example.org")
		link := post.Await(next).Link()
		visit(t, e).get(link).has(200, name)
		visit(t, e).post(link[:len(link)-1], nil).has(401)
		end(user, link)
		visit(t, e).get(link).has(401, "Email me a link").lacks(link[len(link)-20:])
		visit(t, e).post(link, nil).has(401, "has been used, has expired")
	}
	e.AuditClean()
}

func TestSingleSignOnRefusesWhatItCannotTrust(t *testing.T) {
	t.Parallel()
	provider := StartOpenID(t)
	e := Start(t, provider.Use)
	ana := e.Person("Ana")
	for _, c := range []struct {
		claim  string
		value  any
		status int
		says   string
	}{
		{"iss", "https://elsewhere.example", 401, "could not be trusted"},
		{"aud", "another-client", 401, "could not be trusted"},
		{"azp", "another-client", 401, "could not be trusted"},
		{"nonce", "another", 401, "could not be trusted"},
		{"nonce", nil, 401, "could not be trusted"},
		{"sub", "", 401, "could not be trusted"},
		{"exp", e.Clock.Now().Unix() - 1, 401, "could not be trusted"},
		{"email_verified", false, 403, "no verified email address"},
		{"email_verified", "false", 403, "no verified email address"},
	} {
		provider.Next("ana", "ana@example.org", func(claims jwt.MapClaims) { claims[c.claim] = c.value })
		v := visit(t, e)
		v.get("/reviews/sso").has(c.status, c.says)
		v.get("/reviews").has(401)
	}

	begin := func(v *visitor) string {
		provider.Next("ana", "ana@example.org")
		return v.stopAt("/sso/callback?").get("/reviews/sso").header.Get("Location")
	}
	mine, other := visit(t, e), visit(t, e)
	callback, othersCallback := begin(mine), begin(other)
	for _, wrong := range []string{othersCallback, strings.Replace(callback, "state=", "state=A", 1), strings.Replace(callback, "state=", "x=", 1)} {
		mine.get(wrong).has(401, "did not begin in this browser")
	}
	visit(t, e).get(callback).has(401, "did not begin in this browser")
	// With PKCE, a code is of no use with another attempt's state.
	stolen := Must(url.Parse(othersCallback))(t).Query().Get("code")
	mine.get(strings.Replace(callback, "code=", "code="+url.QueryEscape(stolen)+"&x=", 1)).has(401, "start again")
	mine.get(callback+"&error=access_denied").has(401, "cancelled")
	if Must(e.Admin.GetUser(t.Context(), &v1.GetUserRequest{UserId: ana.ID}))(t).User.HasProviderAccount {
		t.Fatal("a refused sign-in tied an account")
	}

	mine.get(callback).has(200, "Sign out")
	mine.get(callback).has(200, "Sign out") // a reload
	mine.post("/reviews/sign-out", nil)
	mine.get(callback).has(401, "has been used")
	provider.SessionStore.Store[Must(url.Parse(callback))(t).Query().Get("code")].Granted = false // as if the provider took a code twice
	mine.get(callback).has(401, "has been used")
}

func TestSigningInLeadsOnlyToThisSite(t *testing.T) {
	t.Parallel()
	provider, post := StartOpenID(t), StartMailServer(t)
	e := Start(t, provider.Use, post.Use)
	e.Person("Ana")
	const wanted = "/reviews?campaign=Spring+2&purpose=triage"
	for _, next := range []string{wanted, "https://elsewhere.example/reviews", "//elsewhere.example", `/\elsewhere.example`, "/\t/elsewhere.example",
		"/reviews/..//elsewhere.example", "/reviews/sso", "/reviews/sign-in/secret", "/reviews\r\nSet-Cookie: a=b", "javascript:alert(1)"} {
		provider.Next("ana", "ana@example.org")
		v := visit(t, e).stopAt("/sso/callback?")
		callback := v.get("/reviews/sso?next=" + url.QueryEscape(next)).header.Get("Location")
		byProvider := v.stopAt("").get(callback).header.Get("Location")

		e.Clock.Advance(5 * time.Minute)
		v, count := visit(t, e).stopAt(""), len(post.Mails())
		v.post("/reviews/sign-in", url.Values{"email": {"ana@example.org"}, "next": {next}})
		byMail := v.post(post.Await(count+1).Link(), nil).header.Get("Location")
		if want := map[bool]string{true: wanted, false: "/reviews"}[next == wanted]; byProvider != want || byMail != want {
			t.Errorf("%q led to %q and %q", next, byProvider, byMail)
		}
	}
}

func TestAnAccountIsMatchedOnceByItsAddressAndThenByItsSubject(t *testing.T) {
	t.Parallel()
	provider, ctx := StartOpenID(t), t.Context()
	e := Start(t, provider.Use, func(o *server.Options) { o.Contact = "chair@example.org" })
	as := func(subject, address string, change ...func(jwt.MapClaims)) shown {
		provider.Next(subject, address, change...)
		return visit(t, e).get("/reviews/sso")
	}
	ana, ben := e.Person("Ana"), e.Person("Ben")
	e.Person("Twin")
	e.Person("twin")
	as("stranger", "who@example.org").has(403, "No account here has the address", "who@example.org", "ask chair@example.org", "/reviews/sso?afresh")
	WantMentions(t, []string{visit(t, e).stopAt("").get("/reviews/sso?afresh").header.Get("Location")}, "prompt=login", "code_challenge_method=S256")
	as("twin", "twin@example.org").has(403, "Several users have this address")
	if users := Must(e.Admin.ListUsers(ctx, new(v1.ListUsersRequest)))(t).Users; len(users) != 5 {
		t.Errorf("there are %d users", len(users))
	}

	as("a1", "ANA@example.org", func(claims jwt.MapClaims) { claims["email_verified"] = "true" }).has(200, "<bdi>Ana</bdi>")
	as("a1", "ben@example.org").has(200, "<bdi>Ana</bdi>")
	as("a2", "ana@example.org").has(403, "signs in with another account")
	Must(e.Admin.UpdateUser(ctx, &v1.UpdateUserRequest{UserId: ana.ID, ForgetProviderAccount: true}))(t)
	as("a2", "ana@example.org").has(200, "<bdi>Ana</bdi>")
	as("a1", "ana@example.org").has(403)

	as("secretsubject", "ben@example.org", func(claims jwt.MapClaims) { delete(claims, "email") }).has(200, "<bdi>Ben</bdi>") // from the user info
	Must(e.Admin.DeactivateUser(ctx, &v1.DeactivateUserRequest{UserId: ben.ID}))(t)
	as("secretsubject", "ben@example.org").has(403, "is closed").lacks(ben.ID)
	if len(FilesHolding(t, e.Options.DataDir, "secretsubject")) == 0 {
		t.Fatal("the search finds nothing even before the erasure")
	}
	Must(e.Admin.EraseUser(ctx, &v1.EraseUserRequest{UserId: ben.ID}))(t)
	as("secretsubject", "ben@example.org").has(403, "No account here")
	if found := FilesHolding(t, e.Options.DataDir, "secretsubject"); len(found) > 0 {
		t.Errorf("the subject is still in %v", found)
	}
	e.AuditClean()
}

func TestWhileTheProviderIsDownLinksStillWork(t *testing.T) {
	t.Parallel()
	provider, post := StartOpenID(t), StartMailServer(t)
	e := Start(t, provider.Use, post.Use)
	ana, v := e.Person("Ana"), visit(t, e).stopAt("/sso/callback?")
	callback := v.get("/reviews/sso").header.Get("Location")
	Must(0, provider.Server.Close())(t)
	v.get(callback).has(503, "provider could not be reached", "Email me a link")
	e.Stop()
	e.Restart()
	v.get("/reviews/sso").has(503, "provider could not be reached", "Email me a link")
	v.askForLink("ana@example.org")
	v.post(post.Await(1).Link(), nil).has(200, "Sign out")
	visit(t, e).signIn(ana)
}

func TestADelegateGainsNoRoleBySettingAnAddress(t *testing.T) {
	t.Parallel()
	provider, post, ctx := StartOpenID(t), StartMailServer(t), t.Context()
	e := Start(t, provider.Use, post.Use)
	delegate := e.User("Platform", "delegate")
	sync := func(roles ...string) string {
		return Must(delegate.SyncUser(ctx, &v1.SyncUserRequest{ExternalId: "chair", DisplayName: "Chair", Email: "delegate@example.org", Roles: roles}))(t).User.Id
	}
	id := sync("reviewer")
	Must(e.Admin.UpdateUser(ctx, &v1.UpdateUserRequest{UserId: id, AddRoles: []string{"admin"}}))(t)

	invited, asked, vouched := visit(t, e), visit(t, e), visit(t, e)
	e.Invite(id)
	invited.post(post.Await(1).Link(), nil)
	asked.askForLink("delegate@example.org")
	asked.post(post.Await(2).Link(), nil)
	provider.Next("delegate", "delegate@example.org")
	vouched.get("/reviews/sso")
	sync("reviewer") // a sync keeps the account
	for _, v := range []*visitor{invited, asked, vouched} {
		v.get("/reviews").has(200, "Chair").lacks("/audit", "Agent tokens")
		v.get("/audit").has(403)
		v.post("/progress/people/"+id, nil).has(403)
		v.post("/reviews/tokens", nil).has(403)
	}
	sync("submitter")
	provider.Next("delegate", "other@example.org")
	visit(t, e).get("/reviews/sso").has(403, "has no role that single sign-on opens")
	WantMentions(t, []string{e.Invite(id)[0].Problem}, "opens only the reviewer role")
	e.AuditClean()
}

func TestChangingAnAddressEndsWhatTheOldOneOpened(t *testing.T) {
	t.Parallel()
	provider, post, ctx := StartOpenID(t), StartMailServer(t), t.Context()
	e := Start(t, provider.Use, post.Use)
	ana, site := e.Person("Ana"), e.User("Site", "delegate")
	sync := func(address string) string {
		return Must(site.SyncUser(ctx, &v1.SyncUserRequest{ExternalId: "ben", DisplayName: "Ben", Email: address, Roles: []string{"reviewer"}}))(t).User.Id
	}
	mailed, vouched, linked, synced, delegated := visit(t, e), visit(t, e), visit(t, e).signIn(ana), visit(t, e), visit(t, e)
	e.Invite(ana.ID, sync("ben@example.org"))
	for _, got := range post.Mails() {
		map[string]*visitor{"ana@example.org": mailed, "ben@example.org": synced}[got.To].post(got.Link(), nil).has(200)
	}
	provider.Next("stranger", "ana@example.org")
	vouched.get("/reviews/sso").has(200)
	agent := e.Client(regexp.MustCompile(`assize-tok_[\w-]+`).FindString(mailed.post("/reviews/tokens", nil).body))
	delegated.post(Must(site.CreateSignInLink(ctx, &v1.CreateSignInLinkRequest{UserId: "ben"}))(t).Url, nil)
	setAddress(t, e, ana.ID, "ANA@example.org")
	sync("ben@example.org")
	agent.Actor(t)
	synced.get("/reviews").has(200)

	setAddress(t, e, ana.ID, "right@example.org")
	sync("other@example.org")
	for v, status := range map[*visitor]int{mailed: 401, vouched: 401, synced: 401, linked: 200, delegated: 200} {
		v.get("/reviews").has(status)
	}
	Refused(agent.GetCaller(ctx, new(v1.GetCallerRequest)))(t, connect.CodeUnauthenticated, "unauthenticated", "revoked")
	Must(e.Admin.DeactivateUser(ctx, &v1.DeactivateUserRequest{UserId: site.ID}))(t)
	delegated.get("/reviews").has(401)
	e.AuditClean()
}
