package web

import (
	"cmp"
	"crypto/rand"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/command"
	"github.com/assize/assize/internal/identity"
)

const (
	// sessionCookie starts the name of the session's cookie. The engine's realm follows, because a browser
	// sends a host's cookies to all of its ports. The cookie of a format 1 session has this name alone.
	sessionCookie = "assize_session"
	// keyCookie holds the browser's key while it signs in, and nextCookie the page that it was on.
	keyCookie, nextCookie = "assize_sign_in", "assize_next"
	signInLife            = time.Hour
)

// cookie is Lax so that a link to a review, from an agent or a mail, opens signed in.
func (s *site) cookie(name, value string, life time.Duration) *http.Cookie {
	cookie := &http.Cookie{Name: name, Value: value, Path: "/", MaxAge: int(life.Seconds()), HttpOnly: true, SameSite: http.SameSiteLaxMode}
	if strings.HasPrefix(s.read.PublicURL, "https:") {
		cookie.Name, cookie.Secure = "__Host-"+name, true
	}
	return cookie
}

// cookieValue returns what one of the request's cookies holds, or "".
func (s *site) cookieValue(r *http.Request, name string) string {
	cookie, err := r.Cookie(s.cookie(name, "", 0).Name)
	if err != nil {
		return ""
	}
	return cookie.Value
}

func (s *site) sessionCookieName(r *http.Request) (string, error) {
	realm, err := s.read.Identity.Realm(r.Context())
	return sessionCookie + "_" + realm, err
}

// session returns who is signed in.
func (s *site) session(r *http.Request) (access.Caller, error) {
	name, err := s.sessionCookieName(r)
	if err != nil {
		return access.Caller{}, err
	}
	return s.read.Identity.Session(r.Context(), cmp.Or(s.cookieValue(r, name), s.cookieValue(r, sessionCookie)))
}

// browserKey returns the browser's key, and gives it one if it has none.
func (s *site) browserKey(w http.ResponseWriter, r *http.Request) string {
	key := s.cookieValue(r, keyCookie)
	if len(key) < identity.MinBrowserKey {
		key = rand.Text()
	}
	http.SetCookie(w, s.cookie(keyCookie, key, signInLife))
	return key
}

// maxNextBytes keeps a page's address, encoded, within the size of a cookie.
const maxNextBytes = 1024

// pageAddress allows nothing that a browser could read as another site's address, such as //host or /\host.
var pageAddress = regexp.MustCompile(`^/(reviews|progress|audit)(/[\w-]+)*(\?[\w%&=+.~-]*)?$`)

// localPage returns an address if it is a page of this site to go on to after signing in, and otherwise "".
func localPage(address string) string {
	if len(address) > maxNextBytes || !pageAddress.MatchString(address) || strings.HasPrefix(address, signInPath) || strings.HasPrefix(address, singleSignOnPath) {
		return ""
	}
	return address
}

// rememberNext keeps the page to which the sign-in that begins now will lead.
func (s *site) rememberNext(w http.ResponseWriter, r *http.Request) {
	if next := localPage(r.FormValue("next")); next != "" {
		http.SetCookie(w, s.cookie(nextCookie, url.QueryEscape(next), signInLife))
	}
}

// enter gives the browser its session, and sends it on.
func (s *site) enter(w http.ResponseWriter, r *http.Request, session command.Session) error {
	name, err := s.sessionCookieName(r)
	if err != nil {
		return err
	}
	http.SetCookie(w, s.cookie(name, session.Secret, session.Expires.Sub(s.read.Now())))
	next, _ := url.QueryUnescape(s.cookieValue(r, nextCookie)) // one that is malformed gives ""
	if next != "" {
		http.SetCookie(w, s.cookie(nextCookie, "", -time.Second))
	}
	return redirect(w, r, cmp.Or(localPage(next), "/reviews"))
}

func (s *site) signOut(w http.ResponseWriter, r *http.Request) error {
	caller, err := identity.CallerOf(r.Context())
	if err != nil {
		return err
	}
	name, err := s.sessionCookieName(r)
	if err != nil {
		return err
	}
	if _, err := s.write.RevokeToken(r.Context(), &v1.RevokeTokenRequest{TokenId: caller.TokenID}); err != nil {
		return err
	}
	// The cookie is not deleted, so that a session of format 1 does not take its place.
	http.SetCookie(w, s.cookie(name, "none", identity.SessionLength))
	return redirect(w, r, "/reviews")
}
