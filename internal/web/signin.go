package web

import (
	"cmp"
	"errors"
	"net/http"
	"net/netip"
	"strings"

	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/identity/sso"
	"github.com/assize/assize/internal/quote"
)

const (
	signInPath       = "/reviews/sign-in"
	singleSignOnPath = "/reviews/sso"
)

// waysIn is what the engine offers to someone who is not signed in.
type waysIn struct {
	Mail, SingleSignOn bool
	// Afresh is set once the provider's account has been refused.
	Afresh bool
	// Contact is whom to ask for an account.
	Contact string
	// Next is the page to go on to, and Address what was typed into the form.
	Next, Address string
}

func (s *site) waysIn(r *http.Request) waysIn {
	ways := waysIn{
		Mail: s.mail.Enabled(), SingleSignOn: s.provider != nil, Contact: s.contact,
		Next: localPage(r.FormValue("next")), Address: r.PostFormValue("email"),
	}
	if ways.Next == "" && r.Method == http.MethodGet {
		ways.Next = localPage(r.URL.RequestURI())
	}
	return ways
}

func (s *site) showSignIn(w http.ResponseWriter, r *http.Request, refused error) error {
	ways := s.waysIn(r)
	ways.Afresh = errors.Is(refused, refusal.WrongRole)
	return s.showForm(w, r, page{Template: "sign-in", Title: "Sign in", Body: ways}, refused)
}

func (s *site) signInPage(w http.ResponseWriter, r *http.Request) error {
	return s.showSignIn(w, r, nil)
}

func (s *site) askForLink(w http.ResponseWriter, r *http.Request) error {
	if err := s.mail.AskForLink(r.PostFormValue("email"), s.networkAddress(r)); err != nil {
		return s.showSignIn(w, r, err)
	}
	s.rememberNext(w, r)
	return redirect(w, r, signInPath+"?done=mailed")
}

// networkAddress returns where a request came from. A proxy adds that to the end of X-Forwarded-For.
func (s *site) networkAddress(r *http.Request) netip.Addr {
	if s.behindProxy {
		hops := strings.Join(r.Header.Values("X-Forwarded-For"), ",")
		if address, err := netip.ParseAddr(strings.TrimSpace(hops[strings.LastIndexByte(hops, ',')+1:])); err == nil {
			return address
		}
	}
	peer, _ := netip.ParseAddrPort(r.RemoteAddr) // always HOST:PORT over TCP
	return peer.Addr()
}

func (s *site) link(r *http.Request) identity.Link {
	return identity.Link{Secret: r.PathValue("secret"), BrowserKey: s.cookieValue(r, keyCookie)}
}

// offerLink shows a link's page without using it up, because mail scanners open links.
func (s *site) offerLink(w http.ResponseWriter, r *http.Request) error {
	peek, err := s.read.Identity.PeekLink(r.Context(), s.link(r))
	if err != nil {
		return s.refuseLink(w, r, err)
	}
	if current, err := s.session(r); err == nil && current.TokenID == peek.TokenID {
		return redirect(w, r, "/reviews")
	}
	name, err := s.read.Identity.Name(r.Context(), peek.UserID)
	if err != nil {
		return err
	}
	s.browserKey(w, r)
	return s.render(w, r, page{Template: "link", Title: "Sign in", Body: name})
}

func (s *site) useLink(w http.ResponseWriter, r *http.Request) error {
	session, err := s.write.SignInWithLink(r.Context(), s.link(r))
	if err != nil {
		return s.refuseLink(w, r, err)
	}
	return s.enter(w, r, session)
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

func errNoProvider() error { return refusal.NotFound.New("this engine has no single sign-on") }

func (s *site) beginSingleSignOn(w http.ResponseWriter, r *http.Request) error {
	if s.provider == nil {
		return errNoProvider()
	}
	address, err := s.provider.Begin(r.Context(), s.browserKey(w, r), r.Form.Has("afresh"))
	if err != nil {
		return s.showSignIn(w, r, err)
	}
	s.rememberNext(w, r)
	return redirect(w, r, address)
}

func (s *site) finishSingleSignOn(w http.ResponseWriter, r *http.Request) error {
	if s.provider == nil {
		return errNoProvider()
	}
	key := s.cookieValue(r, keyCookie)
	if caller, err := s.session(r); err == nil && caller.TokenID == sso.TokenID(key, r.URL.Query()) { // a reload
		return redirect(w, r, "/reviews")
	}
	vouch, err := s.provider.Finish(r.Context(), key, r.URL.Query())
	if err != nil {
		return s.showSignIn(w, r, err)
	}
	session, err := s.write.SignInWithProvider(r.Context(), vouch)
	if err != nil {
		return s.showSignIn(w, r, s.whomToAsk(vouch, err))
	}
	return s.enter(w, r, session)
}

// whomToAsk turns the refusal of someone whom the provider knows into advice. It names no user of the engine.
func (s *site) whomToAsk(vouch identity.Vouch, err error) error {
	refused := refusal.As(err)
	if refused == nil || refused.Reason.Class == refusal.Anonymous || refused.Reason.Class == refusal.TryAgain {
		return err
	}
	why := "your account here is closed, or has no role that single sign-on opens"
	switch address, unverified := vouch.VerifiedAddress(); {
	case errors.Is(err, refusal.NotFound):
		why = quote.Sprintf("no account here has the address %.254q", address)
	case errors.Is(err, refusal.AlreadyExists), errors.Is(err, unverified):
		why = refused.Message
	}
	return refusal.WrongRole.New("%s; ask %s", why, cmp.Or(s.contact, "whoever organizes your reviews, or an admin of this engine"))
}
