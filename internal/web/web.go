// Package web is the browser's door: pages rendered on the server from the same
// use cases as the API. No rule lives here.
package web

import (
	"log/slog"
	"net/http"
	"net/url"

	"github.com/assize/assize/internal/command"
	"github.com/assize/assize/internal/gate"
	"github.com/assize/assize/internal/query"
)

// maxBodyBytes has room for the largest draft with every byte percent-encoded.
const maxBodyBytes = 3 << 20

const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; " +
	"connect-src 'self'; frame-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

type site struct {
	read   *query.Service
	write  *command.Service
	logger *slog.Logger
}

// A handler either writes a response or returns the error to show in its place.
type handler func(http.ResponseWriter, *http.Request) error

// Mount adds the pages to mux.
func Mount(mux *http.ServeMux, read *query.Service, write *command.Service, logger *slog.Logger) {
	s := &site{read, write, logger}
	origins := http.NewCrossOriginProtection()
	if public, err := url.Parse(read.PublicURL); err == nil {
		// A proxy may change the Host header. An unusable address trusts nothing more.
		_ = origins.AddTrustedOrigin(public.Scheme + "://" + public.Host)
	}
	for pattern, handle := range map[string]handler{
		"GET /reviews/sign-in/{secret}":               s.offerSignIn,
		"POST /reviews/sign-in/{secret}":              s.signIn,
		"POST /reviews/sign-out":                      s.signedIn(s.signOut),
		"GET /reviews":                                s.signedIn(s.queue),
		"POST /reviews/claim":                         s.signedIn(s.claim),
		"POST /reviews/next":                          s.signedIn(s.claimNext),
		"GET /reviews/history":                        s.signedIn(s.history),
		"GET /reviews/tokens":                         s.signedIn(s.tokens),
		"POST /reviews/tokens":                        s.signedIn(s.createToken),
		"POST /reviews/tokens/revoke":                 s.signedIn(s.revokeToken),
		"GET /reviews/material":                       s.signedIn(s.material),
		"GET /reviews/{process}/{assignment}":         s.signedIn(s.review),
		"POST /reviews/{process}/{assignment}":        s.signedIn(s.answer),
		"POST /reviews/{process}/{assignment}/draft":  s.signedIn(s.autosave),
		"GET /reviews/{process}/{assignment}/receipt": s.signedIn(s.receipt),
		"GET /audit":                                  s.auditing(s.processes),
		"GET /audit/export":                           s.auditing(s.exportTable),
		"GET /audit/statistics":                       s.auditing(s.statistics),
		"GET /audit/ranking":                          s.auditing(s.ranking),
		"GET /audit/processes/{process}":              s.auditing(s.process),
		"GET /audit/processes/{process}/record":       s.auditing(s.record),
	} {
		mux.Handle(pattern, origins.Handler(s.serve(handle)))
	}
	mux.HandleFunc("GET /assets/{file}", serveAsset)
	mux.Handle("GET /{$}", http.RedirectHandler("/reviews", http.StatusFound))
	mux.Handle("GET /audit/{$}", http.RedirectHandler("/audit", http.StatusFound))
	mux.Handle("GET /reviews/{$}", http.RedirectHandler("/reviews", http.StatusFound))
}

func (s *site) serve(handle handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		// Under no-referrer a browser would send "Origin: null" with our own forms.
		w.Header().Set("Referrer-Policy", "same-origin")
		r.Body = http.MaxBytesReader(w, r.Body, maxBodyBytes)
		if err := gate.Admit(r.Context(), gate.Anonymous, ""); err != nil {
			s.fail(w, r, err)
		} else if err := r.ParseForm(); err != nil {
			s.fail(w, r, unreadable(err))
		} else if err := handle(w, r); err != nil {
			s.fail(w, r, err)
		}
	}
}

func redirect(w http.ResponseWriter, r *http.Request, to string) error {
	http.Redirect(w, r, to, http.StatusSeeOther)
	return nil
}
