package web

import (
	"cmp"
	"crypto/rand"
	"errors"
	"net/http"
	"strings"
	"time"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/identity"
)

const (
	// sessionCookie is followed by the engine's realm, because a browser sends a host's cookies to all
	// of its ports. Sessions of format 1 have no realm.
	sessionCookie = "assize_session"
	// keyCookie holds the browser's key for sign-in links.
	keyCookie = "assize_sign_in"
	keyLife   = time.Hour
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

func (s *site) sessionCookie(r *http.Request) (string, error) {
	realm, err := s.read.Identity.Realm(r.Context())
	return sessionCookie + "_" + realm, err
}

// session returns who is signed in.
func (s *site) session(r *http.Request) (access.Caller, error) {
	name, err := s.sessionCookie(r)
	if err != nil {
		return access.Caller{}, err
	}
	return s.read.Identity.Session(r.Context(), cmp.Or(s.cookieValue(r, name), s.cookieValue(r, sessionCookie)))
}

func (s *site) link(r *http.Request) identity.Link {
	return identity.Link{Secret: r.PathValue("secret"), BrowserKey: s.cookieValue(r, keyCookie)}
}

// offerSignIn shows the sign-in page without using up the link, because mail scanners open links.
func (s *site) offerSignIn(w http.ResponseWriter, r *http.Request) error {
	link := s.link(r)
	caller, err := s.read.Identity.PeekLink(r.Context(), link)
	if err != nil {
		return s.refuseLink(w, r, err)
	}
	if current, err := s.session(r); err == nil && current.TokenID == caller.TokenID {
		return redirect(w, r, "/reviews")
	}
	name, err := s.read.Identity.Name(r.Context(), caller.UserID)
	if err != nil {
		return err
	}
	http.SetCookie(w, s.cookie(keyCookie, cmp.Or(link.BrowserKey, rand.Text()), keyLife))
	return s.render(w, r, page{Template: "sign-in", Title: "Sign in", Body: name})
}

func (s *site) signIn(w http.ResponseWriter, r *http.Request) error {
	name, err := s.sessionCookie(r)
	if err != nil {
		return err
	}
	secret, expires, err := s.read.Identity.OpenSession(r.Context(), s.link(r))
	if err != nil {
		return s.refuseLink(w, r, err)
	}
	http.SetCookie(w, s.cookie(name, secret, expires.Sub(s.read.Now())))
	return redirect(w, r, "/reviews")
}

// refuseLink opens the queue if a link that no longer works is that of whoever is signed in.
func (s *site) refuseLink(w http.ResponseWriter, r *http.Request, refused error) error {
	if caller, err := s.session(r); err == nil && errors.Is(refused, refusal.Unauthenticated) {
		if own, _ := s.read.Identity.IsLinkOf(r.Context(), s.link(r), caller.UserID); own { // if that fails, the refusal stands
			return redirect(w, r, "/reviews")
		}
	}
	return refused
}

func (s *site) signOut(w http.ResponseWriter, r *http.Request) error {
	caller, err := identity.CallerOf(r.Context())
	if err != nil {
		return err
	}
	name, err := s.sessionCookie(r)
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
