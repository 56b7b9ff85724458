package web

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/web/form"
)

type reviewView struct {
	*v1.GetAssignmentResponse
	Materials []preview
	Reports   []answerView
	// Own is the caller's answer once it is recorded; until then there is a Form.
	Own  *answerView
	Form *form.Form
	// AgentDraft identifies the stored draft, if another client saved it.
	AgentDraft string
	Scope      filter
}

// answerView is an answer laid out for reading.
type answerView struct {
	Title, RationaleMd string
	Response           *outline
	Citations          []citation
	Confidence         *float64
	Assistance         *v1.Assistance
}

func reportOf(answer *v1.Answer, shape *form.Shape, materials []*v1.Material) *answerView {
	return &answerView{
		Response: outlineOf(shape, answer.Response), RationaleMd: answer.RationaleMd,
		Citations: citationsOf(materials, answer.Citations), Confidence: answer.Confidence, Assistance: answer.Assistance,
	}
}

type citation struct {
	*ev.Citation
	// Key is that of the cited material, if it is in the reader's bundle.
	Key string
}

func citationsOf(materials []*v1.Material, cited []*ev.Citation) []citation {
	keys := map[string]string{}
	for _, m := range materials {
		keys[m.Uri] = m.Key
	}
	shown := make([]citation, len(cited))
	for i, one := range cited {
		shown[i] = citation{one, keys[one.Uri]}
	}
	return shown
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
	bundle := got.Bundle
	view := reviewView{GetAssignmentResponse: got, Materials: s.previews(r, bundle.Materials), Form: filled, AgentDraft: agentDraft(got.Draft), Scope: scopeOf(r)}
	shape := form.ShapeOf(bundle.Rubric.ResponseSchemaJson)
	for _, other := range bundle.Reports {
		var labels *form.Shape
		if other.NodeId == bundle.NodeId && !other.Audited {
			labels = shape
		}
		title := fmt.Sprintf("%s, seat %d", form.Humanize(other.NodeId), other.Seat)
		if other.Audited {
			title += " (under audit)"
		}
		view.Reports = append(view.Reports, answerView{
			Title: title, Response: outlineOf(labels, other.Response),
			RationaleMd: other.RationaleMd, Citations: citationsOf(bundle.Materials, other.Citations), Confidence: other.Confidence,
		})
	}
	if own := got.Assignment.Answer; own != nil {
		view.Form, view.Own = nil, reportOf(own, shape, bundle.Materials)
	}
	p.Template, p.Title, p.Body = "review", got.SubjectTitle, view
	return s.render(w, r, p)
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
