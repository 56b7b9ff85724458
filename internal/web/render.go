package web

import (
	"bytes"
	"cmp"
	"embed"
	"html/template"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/identity"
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
	"restored": "Nothing that you typed before the reload is lost.",
	"revoked":  "The token no longer works.",
	"mailed":   "If that address has an account here, a link is on its way. It works for 15 minutes. Nothing after a few minutes? Look in your spam folder, and check the spelling.",
	"none":     "There was no seat to claim.",
}

// page is what the layout shows. Its template's "main" gets the whole of it.
type page struct {
	Template, Title string
	// Part names a template to show without the layout. It gets the body.
	Part string
	// Tab names the current entry of the navigation.
	Tab    string
	Status int
	// Alert is a refusal to show above the page.
	Alert string
	Body  any

	// The rest is set by render.
	Notice string
	// After is the review that the reader has just submitted or declined.
	After    *review
	User     string
	Reviewer bool
	Auditor  bool
	// Organizer is set for those who may see the progress page.
	Organizer bool
	// ReviewOnly is set for a session that can make no token, and Mail if the engine sends mail.
	ReviewOnly, Mail bool
	Scope            filter
	Now              time.Time
}

func (s *site) render(w http.ResponseWriter, r *http.Request, p page) error {
	p.Now, p.Scope, p.Mail = s.read.Now(), scopeOf(r), s.mail.Enabled()
	if r.Method == http.MethodGet {
		p.Notice = notices[r.URL.Query().Get("done")]
		// The assignment itself says what happened, so that no link can claim anything else.
		if processID, assignmentID, named := strings.Cut(r.URL.Query().Get("after"), "/"); named {
			if ended, err := s.openReview(r, processID, assignmentID); err == nil {
				p.After = ended
			}
		}
	}
	if caller, err := identity.CallerOf(r.Context()); err == nil {
		name, _ := s.read.Identity.Name(r.Context(), caller.UserID) // a page that reports an outage must still render
		p.User, p.Reviewer, p.ReviewOnly = cmp.Or(name, caller.UserID), caller.Reviews(), caller.ReviewOnly
		p.Auditor, p.Organizer = caller.May(access.AuditPages) == nil, caller.May(access.ProgressPages) == nil
	}
	var html bytes.Buffer
	name, data := "layout.html", any(p)
	if p.Part != "" {
		name, data = p.Part, p.Body
	}
	if err := pages[p.Template].ExecuteTemplate(&html, name, data); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", contentSecurityPolicy)
	w.WriteHeader(cmp.Or(p.Status, http.StatusOK))
	_, _ = html.WriteTo(w) // fails only if the browser has gone
	return nil
}

// scripted reports whether a form was sent by the script, which stays on its page unless it is told to leave.
func scripted(r *http.Request) bool { return r.Header.Get("X-Requested-With") == "fetch" }

func redirect(w http.ResponseWriter, r *http.Request, to string) error {
	status := http.StatusSeeOther
	if scripted(r) {
		status = http.StatusNoContent
	}
	w.Header().Set("Location", to)
	w.WriteHeader(status)
	return nil
}
