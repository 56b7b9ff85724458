package web

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/web/form"
)

type reviewView struct {
	*v1.GetAssignmentResponse
	Materials           []preview
	Background, Reports []*part
	// Own is the caller's answer once it is recorded; until then there is a Form.
	Own  *part
	Form *form.Form
	// AgentDraft identifies the stored draft, if another client saved it.
	AgentDraft string
	Scope      filter
}

func agentDraft(draft *v1.Draft) string {
	if _, typed := form.Stored(draft); draft == nil || typed {
		return ""
	}
	return fmt.Sprintf("%x", sha256.Sum256([]byte(form.Spread(nil, draft).Encode())))
}

func (s *site) assignment(r *http.Request) (*v1.GetAssignmentResponse, error) {
	return s.read.GetAssignment(r.Context(), &v1.GetAssignmentRequest{ProcessId: r.PathValue("process"), AssignmentId: r.PathValue("assignment")})
}

func (s *site) review(w http.ResponseWriter, r *http.Request) error {
	got, err := s.assignment(r)
	if err != nil {
		return err
	}
	if got.Bundle == nil {
		return s.showEnded(w, r, got)
	}
	restored := form.Restore(got.Bundle, got.Draft)
	restored.Hush()
	return s.showReview(w, r, got, restored, page{})
}

// showEnded shows a claim that lapsed, was declined or was closed, with its draft.
func (s *site) showEnded(w http.ResponseWriter, r *http.Request, got *v1.GetAssignmentResponse) error {
	values, typed := form.Stored(got.Draft)
	if !typed {
		values = form.Spread(nil, got.Draft)
	}
	return s.render(w, r, page{Template: "ended", Title: got.SubjectTitle, Body: struct {
		*v1.GetAssignmentResponse
		Typed url.Values
	}{got, values}})
}

func (s *site) showReview(w http.ResponseWriter, r *http.Request, got *v1.GetAssignmentResponse, filled *form.Form, p page) error {
	view, long := viewOfReview(got)
	long.layOut()
	view.Materials, view.AgentDraft, view.Scope = s.previews(r, got.Bundle.Materials), agentDraft(got.Draft), scopeOf(r)
	if view.Own == nil {
		view.Form = filled
	}
	p.Template, p.Title, p.Body = "review", got.SubjectTitle, view
	return s.render(w, r, p)
}

// viewOfReview returns the view of an assignment that has a bundle, with only its parts filled in.
func viewOfReview(got *v1.GetAssignmentResponse) (*reviewView, *parts) {
	bundle := got.Bundle
	long := &parts{page: reviewURL(got.Assignment), materials: bundle.Materials}
	view := &reviewView{GetAssignmentResponse: got, Background: long.addBackground(bundle.Subject.PriorScores, bundle.Subject.StageEvidence)}
	shape := form.ShapeOf(bundle.Rubric.ResponseSchemaJson)
	for i, other := range bundle.Reports {
		var labels *form.Shape
		if other.NodeId == bundle.NodeId && !other.Audited {
			labels = shape
		}
		title := fmt.Sprintf("%s, seat %d", form.Humanize(other.NodeId), other.Seat)
		if other.Audited {
			title += " (under audit)"
		}
		answer := &v1.Answer{Response: other.Response, RationaleMd: other.RationaleMd, Citations: other.Citations, Confidence: other.Confidence}
		view.Reports = append(view.Reports, long.addAnswer(fmt.Sprint("report-", i+1), title, answer, labels))
	}
	if own := got.Assignment.Answer; own != nil {
		view.Own = long.addAnswer("own", "Your review", own, shape)
	}
	return view, long
}

func (s *site) reviewPart(w http.ResponseWriter, r *http.Request) error {
	got, err := s.assignment(r)
	if err != nil {
		return err
	}
	if got.Bundle == nil {
		return s.showEnded(w, r, got)
	}
	_, long := viewOfReview(got)
	return s.showPart(w, r, long, page{Title: got.SubjectTitle})
}

// save stores a form as the caller's draft, and returns the problems that would keep it from being submitted.
func (s *site) save(r *http.Request, got *v1.GetAssignmentResponse, filled *form.Form) ([]*v1.Problem, error) {
	draft := filled.Draft()
	if got.Bundle == nil { // an ended claim shows no schema by which to read the response
		draft.ResponseJson = got.Draft.GetResponseJson()
	}
	saved, err := s.write.SaveDraft(r.Context(), &v1.SaveDraftRequest{ProcessId: got.Assignment.ProcessId, AssignmentId: got.Assignment.Id, Draft: draft})
	if err != nil {
		return nil, err
	}
	got.Draft = draft
	draft.SavedAt = saved.SavedAt
	return saved.Problems, nil
}

// autosave saves the form as a draft in the background. It never replaces an agent's draft that
// the page has not shown.
func (s *site) autosave(w http.ResponseWriter, r *http.Request) error {
	got, err := s.assignment(r)
	if err != nil {
		return err
	}
	if stored := agentDraft(got.Draft); stored != "" && stored != r.PostFormValue("agent_draft") {
		return refusal.AlreadyExists.New("your agent saved another draft; reload to see it, or press Save draft to replace it with this one")
	}
	if _, err := s.save(r, got, form.New(got.Bundle, form.Typed(r.PostForm))); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

// answer handles every button of the form. Each saves the draft first.
func (s *site) answer(w http.ResponseWriter, r *http.Request) error {
	got, err := s.assignment(r)
	if err != nil {
		return err
	}
	action, here := r.PostFormValue("action"), scopeOf(r).URL(reviewURL(got.Assignment))
	filled := form.New(got.Bundle, form.Typed(r.PostForm))
	editing := r.PostForm.Has("add") || r.PostForm.Has("remove")
	if editing && got.Bundle != nil {
		values, focus := filled.Edit(r.PostFormValue("add"), r.PostFormValue("remove"))
		filled = form.New(got.Bundle, values)
		filled.Focus(focus)
	}
	lacking, err := s.save(r, got, filled)
	switch submitting := action == "submit" || action == "next"; {
	case got.Bundle == nil && err == nil:
		return redirect(w, r, here)
	case got.Bundle == nil:
		return err
	case submitting && len(filled.Problems()) > 0 && err == nil:
		filled.Place(lacking)
		return s.showReview(w, r, got, filled, page{Status: http.StatusUnprocessableEntity})
	case submitting && len(filled.Problems()) == 0: // even if the draft was refused: this may be a repeat
		if err = s.submit(r, got.Assignment, filled.Draft()); err == nil {
			return redirect(w, r, s.afterSubmit(r, action == "next" && got.Assignment.Answer == nil))
		}
		if errors.Is(err, refusal.InvalidResponse) {
			filled.Place(refusal.Show(refusal.As(err).Problems))
			return s.showReview(w, r, got, filled, page{Status: http.StatusUnprocessableEntity})
		}
	case action == "decline" && err == nil:
		request := &v1.DeclineReviewRequest{ProcessId: got.Assignment.ProcessId, AssignmentId: got.Assignment.Id, Reason: r.PostFormValue("reason")}
		if _, err = s.write.DeclineReview(r.Context(), request); err == nil {
			return redirect(w, r, scopeOf(r).URL("/reviews", "done", "declined"))
		}
	case !editing && err == nil:
		return redirect(w, r, here)
	}
	var p page
	if err != nil {
		if got.Assignment.Answer != nil {
			return err
		}
		p.Status, p.Alert = s.explain(r, err)
	}
	filled.Hush()
	return s.showReview(w, r, got, filled, p)
}

func (s *site) submit(r *http.Request, assignment *v1.Assignment, draft *v1.Draft) error {
	_, err := s.write.SubmitReview(r.Context(), &v1.SubmitReviewRequest{
		ProcessId: assignment.ProcessId, AssignmentId: assignment.Id, ResponseJson: draft.ResponseJson,
		RationaleMd: draft.RationaleMd, Citations: draft.Citations, Confidence: draft.Confidence, Assistance: draft.Assistance,
	})
	return err
}

// afterSubmit returns where to go. The answer is recorded whether or not there is a next seat.
func (s *site) afterSubmit(r *http.Request, next bool) string {
	if next {
		if claimed, err := s.claimInScope(r); err == nil && claimed.Assignment != nil {
			return scopeOf(r).URL(reviewURL(claimed.Assignment), "done", "next")
		}
	}
	return scopeOf(r).URL("/reviews", "done", "submitted")
}
