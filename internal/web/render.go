package web

import (
	"bytes"
	"cmp"
	"embed"
	"errors"
	"html/template"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/gate"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/web/form"
)

//go:embed templates assets
var files embed.FS

// pages holds each templates/NAME.html, which defines "main", joined with the
// layout and the parts in templates/shared.
var pages = func() map[string]*template.Template {
	shared := template.Must(template.New("layout.html").Funcs(functions).ParseFS(files, "templates/shared/*.html"))
	names, _ := fs.Glob(files, "templates/*.html") // the pattern is well formed
	parsed := map[string]*template.Template{}
	for _, name := range names {
		parsed[strings.TrimSuffix(path.Base(name), ".html")] = template.Must(template.Must(shared.Clone()).ParseFS(files, name))
	}
	return parsed
}()

func serveAsset(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "max-age=300")
	http.ServeFileFS(w, r, files, "assets/"+r.PathValue("file"))
}

// notices are the only messages that ?done= can select, so that a crafted link cannot put its own
// text on a page.
var notices = map[string]string{
	"submitted": "Your review was recorded.",
	"next":      "Your review was recorded. This is the next one.",
	"declined":  "You gave the seat back.",
	"revoked":   "The token no longer works.",
	"none":      "There was no seat to claim.",
}

// page is what the layout shows. Its template's "main" gets the whole of it.
type page struct {
	Template, Title string
	// Tab names the current entry of the navigation.
	Tab    string
	Status int
	// Alert is a refusal to show above the page.
	Alert string
	Body  any

	// The rest is set by render.
	Notice   string
	User     string
	Reviewer bool
	Auditor  bool
	// Organizer is set for those who may see the progress page.
	Organizer bool
	Scope     filter
	Now       time.Time
}

func (s *site) render(w http.ResponseWriter, r *http.Request, p page) error {
	p.Now, p.Scope = s.read.Now(), scopeOf(r)
	if r.Method == http.MethodGet {
		p.Notice = notices[r.URL.Query().Get("done")]
	}
	if caller, err := identity.CallerOf(r.Context()); err == nil {
		name, _ := s.read.Identity.Name(r.Context(), caller.UserID) // a page that reports an outage must still render
		p.User, p.Reviewer = cmp.Or(name, caller.UserID), caller.Reviews()
		p.Auditor, p.Organizer = caller.May(access.AuditPages) == nil, caller.May(access.GetProgress) == nil
	}
	var html bytes.Buffer
	if err := pages[p.Template].Execute(&html, p); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", contentSecurityPolicy)
	w.WriteHeader(cmp.Or(p.Status, http.StatusOK))
	_, _ = html.WriteTo(w) // fails only if the browser has gone
	return nil
}

var statuses = map[refusal.Class]int{
	refusal.BadInput: http.StatusUnprocessableEntity, refusal.Anonymous: http.StatusUnauthorized,
	refusal.Forbidden: http.StatusForbidden, refusal.Missing: http.StatusNotFound,
	refusal.Duplicate: http.StatusConflict, refusal.WrongState: http.StatusConflict,
	refusal.Exhausted: http.StatusTooManyRequests, refusal.TryAgain: http.StatusServiceUnavailable,
	refusal.Broken: http.StatusInternalServerError,
}

func unreadable(err error) error {
	if refusal.As(err) != nil {
		return err
	}
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return refusal.TooLarge.New("the form is over 3 MiB; go back and shorten it")
	}
	return refusal.InvalidRequest.New("the form could not be read: %v", err)
}

// explain returns the status and the sentence for a failure, and logs one that is the engine's own.
func (s *site) explain(r *http.Request, err error) (status int, message string) {
	refused := gate.Explain(r.Context(), s.logger, r.Pattern, err) // not the path, which may hold a secret
	if refused == nil {
		return http.StatusInternalServerError, "The engine failed. Try again, and tell the operator if it fails again."
	}
	message = sentence(refused.Message)
	for _, problem := range refused.Problems {
		message += " " + sentence(strings.TrimPrefix(problem.Path, "/")+" "+problem.Message)
	}
	if refused.Reason == refusal.TooLarge {
		return http.StatusRequestEntityTooLarge, message
	}
	return statuses[refused.Reason.Class], message
}

// fail shows a failure. If an answer came with the request, the page carries it
// and can send it again.
func (s *site) fail(w http.ResponseWriter, r *http.Request, err error) {
	status, message := s.explain(r, err)
	if r.Header.Get("Accept") == "text/plain" {
		http.Error(w, message, status)
		return
	}
	title := "That did not work"
	switch status {
	case http.StatusUnauthorized:
		title = "Sign in with a link"
	case http.StatusNotFound:
		title = "Not found"
	}
	typed := form.Typed(r.PostForm)
	if err := s.render(w, r, page{Template: "failure", Title: title, Status: status, Body: struct {
		Message string
		Typed   url.Values
	}{message, typed}}); err != nil {
		s.logger.Error("the failure page failed", "cause", err)
		http.Error(w, message, status)
	}
}

func redirect(w http.ResponseWriter, r *http.Request, to string) error {
	http.Redirect(w, r, to, http.StatusSeeOther)
	return nil
}

// orNotFound serves mux, and shows a page to a browser that opens an address which mux lacks.
func (s *site) orNotFound(mux *http.ServeMux) http.Handler {
	missing := s.serve(func(w http.ResponseWriter, r *http.Request) error {
		if caller, err := s.session(r); err == nil {
			r = r.WithContext(identity.WithCaller(r.Context(), caller))
		}
		s.fail(w, r, refusal.NotFound.New("there is no page at this address; check that it was copied whole"))
		return nil
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet && strings.Contains(r.Header.Get("Accept"), "text/html") {
			if _, pattern := mux.Handler(r); pattern == "" {
				missing(w, r)
				return
			}
		}
		mux.ServeHTTP(w, r)
	})
}
