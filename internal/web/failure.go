package web

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/gate"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/web/form"
)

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
		return refusal.TooLarge.New("the form is too long, at over 3 MiB; shorten it")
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

// reviewerWords are for the refusals whose own messages speak of nodes, processes and assignments. Each
// takes the subject's title.
var reviewerWords = map[refusal.Reason]string{
	refusal.NoOpenSeat:       "Someone else took the last seat on %s.",
	refusal.NodeNotOpen:      "%s needs no more reviews of this kind.",
	refusal.ProcessFinished:  "%s takes no more reviews here: it was decided, cancelled or restarted.",
	refusal.NotEligible:      "You cannot review %s: you are not among its reviewers, have a conflict, have read other reviews of it, or have declined it too often.",
	refusal.AlreadyCompleted: "You have already submitted your review of %s, and only an organizer can reopen it.",
	refusal.ClaimLapsed:      "Your hold on %s has ended.",
	refusal.NoClaim:          "You no longer hold a seat on %s.",
	refusal.DraftChanged:     "Another draft for %s was saved since this page read its own.",
}

// explainOn is explain for a reviewer's command on one subject.
func (s *site) explainOn(r *http.Request, title string, err error) (status int, message string) {
	status, message = s.explain(r, err)
	if refused := refusal.As(err); refused != nil && reviewerWords[refused.Reason] != "" && title != "" {
		message = fmt.Sprintf(reviewerWords[refused.Reason], "“\u2068"+title+"\u2069”") // isolated, as in <bdi>
	}
	return status, message
}

// showForm shows a page with a form. If something in it was refused, the form stays, to be corrected.
func (s *site) showForm(w http.ResponseWriter, r *http.Request, p page, refused error) error {
	if refused != nil {
		p.Status, p.Alert = s.explain(r, refused)
	}
	return s.render(w, r, p)
}

// fail shows a failure. If an answer came with the request, the page carries it
// and can send it again.
func (s *site) fail(w http.ResponseWriter, r *http.Request, err error) {
	status, message := s.explain(r, err)
	title := "That did not work"
	switch status {
	case http.StatusUnauthorized:
		title = "Sign in"
	case http.StatusNotFound:
		title = "Not found"
	}
	posted := form.Typed(r.PostForm)
	typed := form.Readable("", posted)
	for _, name := range []string{"revision", "seen"} {
		posted.Set(name, r.PostFormValue(name))
	}
	p := page{Template: "failure", Title: title, Status: status, Body: struct {
		Message string
		Typed   []form.Entry
		// Posted is the form, without the button that was pressed.
		Posted    url.Values
		SignedOut bool
		Ways      waysIn
	}{message, typed, posted, status == http.StatusUnauthorized, s.waysIn(r)}}
	if scripted(r) {
		p.Part = "notices"
	}
	if err := s.render(w, r, p); err != nil {
		s.logger.Error("the failure page failed", "cause", err)
		http.Error(w, message, status)
	}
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
