package web

import (
	"net/http"
	"strings"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/identity"
)

// cookie returns the session cookie. It is Lax so that a link to a review, from
// an agent or a mail, opens signed in.
func (s *site) cookie(secret string, seconds int) *http.Cookie {
	cookie := &http.Cookie{Name: "assize_session", Value: secret, Path: "/", MaxAge: seconds, HttpOnly: true, SameSite: http.SameSiteLaxMode}
	if strings.HasPrefix(s.read.PublicURL, "https:") {
		cookie.Name, cookie.Secure = "__Host-"+cookie.Name, true
	}
	return cookie
}

// sessionSecret returns what the request's session cookie holds, or "".
func (s *site) sessionSecret(r *http.Request) string {
	cookie, err := r.Cookie(s.cookie("", 0).Name)
	if err != nil {
		return ""
	}
	return cookie.Value
}

// session returns who is signed in.
func (s *site) session(r *http.Request) (access.Caller, error) {
	return s.read.Identity.Session(r.Context(), s.sessionSecret(r))
}

// offerSignIn shows the sign-in page without using up the link, because mail scanners open links.
func (s *site) offerSignIn(w http.ResponseWriter, r *http.Request) error {
	caller, err := s.read.Identity.PeekLink(r.Context(), r.PathValue("secret"))
	if err != nil {
		return err
	}
	name, err := s.read.Identity.Name(r.Context(), caller.UserID)
	if err != nil {
		return err
	}
	return s.render(w, r, page{Template: "sign-in", Title: "Sign in", Body: name})
}

func (s *site) signIn(w http.ResponseWriter, r *http.Request) error {
	secret, expires, err := s.read.Identity.OpenSession(r.Context(), r.PathValue("secret"))
	if err != nil {
		return err
	}
	http.SetCookie(w, s.cookie(secret, int(expires.Sub(s.read.Now()).Seconds())))
	return redirect(w, r, "/reviews")
}

func (s *site) signOut(w http.ResponseWriter, r *http.Request) error {
	caller, err := identity.CallerOf(r.Context())
	if err != nil {
		return err
	}
	if _, err := s.write.RevokeToken(r.Context(), &v1.RevokeTokenRequest{TokenId: caller.TokenID}); err != nil {
		return err
	}
	http.SetCookie(w, s.cookie("", -1))
	return redirect(w, r, "/reviews")
}
