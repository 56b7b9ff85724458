// Package web is the browser's door: pages rendered on the server from the same
// use cases as the API. No rule lives here.
package web

import (
	"context"
	"log/slog"
	"net/http"
	"net/url"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/command"
	"github.com/assize/assize/internal/gate"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/identity/sso"
	"github.com/assize/assize/internal/mail"
	"github.com/assize/assize/internal/query"
	"github.com/assize/assize/internal/report"
)

// maxBodyBytes is enough for the largest draft with every byte percent-encoded.
const maxBodyBytes = 3 << 20

const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; " +
	"connect-src 'self'; frame-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// Options are what the pages are served from.
type Options struct {
	Queries  *query.Service
	Reports  *report.Service
	Commands *command.Service
	Mail     *mail.Service
	// Provider is nil without single sign-on.
	Provider *sso.Provider
	// Contact says whom someone without an account should ask. It may be empty.
	Contact string
	// BehindProxy is set if a proxy passes on each browser's network address.
	BehindProxy bool
	Logger      *slog.Logger
}

type site struct {
	read        *query.Service
	reports     *report.Service
	write       *command.Service
	mail        *mail.Service
	provider    *sso.Provider
	contact     string
	behindProxy bool
	logger      *slog.Logger
	replies     *lru.Cache[formKey, *keptReply]
}

// A handler either writes a response or returns the error to show in its place.
type handler func(http.ResponseWriter, *http.Request) error

// Mount adds the pages to mux. The handler that it returns is mux, with a page for a mistyped address.
func Mount(mux *http.ServeMux, o Options) http.Handler {
	replies, _ := lru.New[formKey, *keptReply](maxKeptReplies) // the size is above zero
	s := &site{o.Queries, o.Reports, o.Commands, o.Mail, o.Provider, o.Contact, o.BehindProxy, o.Logger, replies}
	origins := http.NewCrossOriginProtection()
	if public, err := url.Parse(s.read.PublicURL); err == nil {
		// The public origin is trusted because a proxy may change the Host header. If it is
		// malformed, no extra origin is trusted.
		_ = origins.AddTrustedOrigin(public.Scheme + "://" + public.Host)
	}
	// A mail program sends this form from its own origin, and the key in its address is all that it acts on.
	origins.AddInsecureBypassPattern("POST /unsubscribe/{user}/{key}")
	for pattern, handle := range map[string]handler{
		"GET /reviews/sign-in":                             s.signInPage,
		"POST /reviews/sign-in":                            s.once(s.askForLink),
		"GET /reviews/sso":                                 s.beginSingleSignOn,
		"GET " + sso.CallbackPath:                          s.finishSingleSignOn,
		"GET /unsubscribe/{user}/{key}":                    s.unsubscribe,
		"POST /unsubscribe/{user}/{key}":                   s.unsubscribe,
		"GET /reviews/reminders":                           s.reminders,
		"POST /reviews/reminders":                          s.reminders,
		"GET /progress/nudge":                              s.nudge,
		"POST /progress/nudge":                             s.nudge,
		"POST /progress/people/{user}/invite":              s.once(s.invite),
		"GET /reviews/sign-in/{secret}":                    s.offerLink,
		"POST /reviews/sign-in/{secret}":                   s.useLink,
		"POST /reviews/sign-out":                           s.signOut,
		"GET /reviews":                                     s.queue,
		"POST /reviews/claim":                              s.claim,
		"POST /reviews/next":                               s.once(s.claimNext),
		"GET /reviews/history":                             s.history,
		"GET /reviews/tokens":                              s.tokens,
		"POST /reviews/tokens":                             s.once(s.createToken),
		"POST /reviews/tokens/revoke":                      s.revokeToken,
		"GET /reviews/material":                            s.material,
		"GET /reviews/{process}/{assignment}":              s.review,
		"POST /reviews/{process}/{assignment}":             s.once(s.answer),
		"GET /reviews/{process}/{assignment}/receipt":      s.receipt,
		"GET /reviews/{process}/{assignment}/parts/{part}": s.reviewPart,
		"GET /audit":                                       s.processes,
		"GET /audit/export":                                s.exportTable,
		"GET /audit/statistics":                            s.statistics,
		"GET /audit/ranking":                               s.ranking,
		"GET /audit/agreement":                             s.agreement,
		"GET /audit/processes/{process}":                   s.process,
		"GET /audit/processes/{process}/record":            s.record,
		"GET /audit/processes/{process}/parts/{part}":      s.process,
		"GET /progress":                                    s.progress,
		"GET /progress/processes":                          s.processes,
		"GET /progress/processes/{process}":                s.process,
		"GET /progress/processes/{process}/parts/{part}":   s.process,
		"GET /progress/processes/{process}/retry":          s.retry,
		"POST /progress/processes/{process}/retry":         s.retry,
		"GET /progress/processes/{process}/cancel":         s.cancel,
		"POST /progress/processes/{process}/cancel":        s.cancel,
		"GET /progress/retry":                              s.retryBatch,
		"POST /progress/retry":                             s.retryBatch,
		"GET /progress/people/{user}":                      s.person,
		"POST /progress/people/{user}":                     s.once(s.person),
		"GET /progress/people/{user}/deactivate":           s.deactivate,
		"POST /progress/people/{user}/deactivate":          s.deactivate,
		"POST /progress/people/{user}/reactivate":          s.reactivate,
	} {
		gate.Handle(mux, pattern, origins.Handler(s.serve(s.admit(access.Row(access.Route, pattern), handle))))
	}
	gate.Handle(mux, "GET /assets/{file}", http.HandlerFunc(serveAsset))
	gate.Handle(mux, "GET /{$}", http.RedirectHandler("/reviews", http.StatusFound))
	gate.Handle(mux, "GET /audit/{$}", http.RedirectHandler("/audit", http.StatusFound))
	gate.Handle(mux, "GET /progress/{$}", http.RedirectHandler("/progress", http.StatusFound))
	gate.Handle(mux, "GET /reviews/{$}", http.RedirectHandler("/reviews", http.StatusFound))
	return s.orNotFound(mux)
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

// classes are the routes that are not ordinary calls.
var classes = map[string]gate.Class{
	"GET /reviews/material":                 gate.Transfer,
	"GET /audit/processes/{process}/record": gate.Transfer,
	"GET /audit/export":                     gate.Report,
	"GET /audit/statistics":                 gate.Report,
	"GET /audit/ranking":                    gate.Report,
	"GET /audit/agreement":                  gate.Report,
	"GET /progress/nudge":                   gate.Report,
	"POST /progress/nudge":                  gate.Report,
	"GET /progress/retry":                   gate.Report,
	"POST /progress/retry":                  gate.Report,
}

// admit wraps a page's handler. It authenticates the session, applies the gate's limits, and
// checks the page's row in the access table.
func (s *site) admit(row *access.Operation, handle handler) handler {
	if row.Needs == access.Public {
		return handle
	}
	return func(w http.ResponseWriter, r *http.Request) error {
		ctx := r.Context()
		class, long := classes[row.Name]
		if !long {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, gate.CallTimeout)
			defer cancel()
			class = gate.Call
		}
		ctx, err := gate.Enter(ctx, class, func(ctx context.Context) (access.Caller, error) {
			return s.session(r.WithContext(ctx))
		})
		if r = r.WithContext(ctx); err == nil {
			_, err = identity.Authorize(ctx, row)
		}
		if err == nil && long {
			err = gate.Follow(ctx, s.read.Identity, row, func(ctx context.Context) error { return handle(w, r.WithContext(ctx)) })
		} else if err == nil {
			err = handle(w, r)
		}
		if err != nil {
			s.fail(w, r, err) // here, so that the page knows who is signed in
		}
		return nil
	}
}
