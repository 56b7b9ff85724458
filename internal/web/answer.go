package web

import (
	"errors"
	"net/http"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/web/form"
)

// An action is what a posted review asks for, besides saving the draft.
type action string

const (
	submit        action = "submit"
	submitAndNext action = "next"
	decline       action = "decline"
	// restore is what the script posts after a reload, with the text that had not been saved.
	restore action = "restore"
)

func (a action) submits() bool { return a == submit || a == submitAndNext }

// failed starts the message for an action that did not happen.
func (a action) failed() string {
	switch {
	case a.submits():
		return "Not submitted. "
	case a == decline:
		return "Not declined. "
	}
	return ""
}

// answer handles every button of the form, and the script's saves.
func (s *site) answer(w http.ResponseWriter, r *http.Request) error {
	v, err := s.assignment(r)
	if err != nil {
		return err
	}
	switch act := action(r.PostFormValue("action")); {
	case v.Assignment.Answer != nil:
		return s.answerAgain(w, r, v, act)
	case v.Bundle == nil:
		return s.answerLate(w, r, v, act)
	default:
		return s.answerHeld(w, r, v, act)
	}
}

func (s *site) answerHeld(w http.ResponseWriter, r *http.Request, v *review, act action) error {
	v.Form, v.Refused = form.New(v.Bundle, form.Typed(r.PostForm)), r.PostForm.Has("refused") || act.submits()
	edit := form.Edit{Add: r.PostFormValue("add"), Remove: r.PostFormValue("remove"), Undo: r.PostFormValue("undo")}
	editing := edit != form.Edit{}
	if editing {
		values, focus := v.Form.Edited(edit)
		v.Form = form.New(v.Bundle, values)
		v.Form.Focus(focus)
	}
	problems, err := s.save(r, v, v.Form)
	switch {
	case act.submits() && len(v.Form.Problems()) == 0: // what the person sees is submitted, even if it could not be saved
		switch refused := s.submit(r, v, v.Form); {
		case refused == nil:
			return redirect(w, r, s.afterSubmit(r, v, act == submitAndNext))
		case errors.Is(refused, refusal.InvalidResponse):
			problems = refusal.Show(refusal.As(refused).Problems)
		default:
			err = refused
		}
	case act == decline && err == nil:
		request := &v1.DeclineReviewRequest{ProcessId: v.Assignment.ProcessId, AssignmentId: v.Assignment.Id, Reason: r.PostFormValue("reason")}
		if _, err = s.write.DeclineReview(r.Context(), request); err == nil {
			return redirect(w, r, v.after("/reviews"))
		}
	case err == nil && !act.submits() && !editing && !scripted(r):
		return redirect(w, r, v.reopened(act))
	}
	if v.Refused {
		v.Form.Place(problems)
	} else {
		v.Form.ClearProblems()
	}
	status := http.StatusOK
	if act.submits() {
		status = http.StatusUnprocessableEntity
	}
	if err != nil {
		status, v.Alert = s.explainOn(r, v.SubjectTitle, err)
		v.Alert = act.failed() + v.Alert
	}
	if scripted(r) && (editing || act.submits()) {
		return s.render(w, r, page{Template: "review", Part: "changes", Status: status, Body: v})
	}
	return s.reply(w, r, v, status)
}

// answerLate keeps what was typed as a draft, after the claim has lapsed or was declined or closed.
func (s *site) answerLate(w http.ResponseWriter, r *http.Request, v *review, act action) error {
	typed := form.Typed(r.PostForm)
	_, err := s.save(r, v, form.Late(v.schema(), typed))
	switch {
	case err == nil && act == decline && v.Assignment.Status == aggregate.Declined && v.LaterAssignment == nil: // a repeat
		return redirect(w, r, v.after("/reviews"))
	case err == nil && act == restore:
		return redirect(w, r, v.reopened(act))
	case err != nil:
		_, v.Alert = s.explainOn(r, v.SubjectTitle, err)
	}
	v.Alert, v.Typed = act.failed()+v.Alert, form.Readable(v.schema(), typed)
	return s.reply(w, r, v, http.StatusConflict)
}

// answerAgain handles a form for a review that is submitted: a repeat, or the form of another tab.
func (s *site) answerAgain(w http.ResponseWriter, r *http.Request, v *review, act action) error {
	typed := form.Typed(r.PostForm)
	filled := form.New(v.Bundle, typed)
	err := error(refusal.AlreadyCompleted.New("this review is submitted"))
	if len(filled.Problems()) == 0 && act != decline {
		err = s.submit(r, v, filled) // which records nothing, and succeeds only for the recorded answer
	}
	switch {
	case err == nil && act.submits():
		return redirect(w, r, s.afterSubmit(r, v, false))
	case err == nil:
		return redirect(w, r, v.reopened(act))
	case errors.Is(err, refusal.InvalidResponse):
		err = refusal.AlreadyCompleted.New("this review is submitted")
	}
	status, message := s.explainOn(r, v.SubjectTitle, err)
	v.Alert, v.Typed = act.failed()+message, form.Readable(v.schema(), typed)
	return s.reply(w, r, v, status)
}

// reply shows a review after a post. The script gets only the notices, and so keeps the form as it is.
func (s *site) reply(w http.ResponseWriter, r *http.Request, v *review, status int) error {
	if scripted(r) {
		return s.render(w, r, page{Template: "review", Part: "notices", Status: status, Body: v})
	}
	return s.showReview(w, r, v, status)
}

func (s *site) submit(r *http.Request, v *review, filled *form.Form) error {
	draft := filled.Draft()
	_, err := s.write.SubmitReview(r.Context(), &v1.SubmitReviewRequest{
		ProcessId: v.Assignment.ProcessId, AssignmentId: v.Assignment.Id, ResponseJson: draft.ResponseJson,
		RationaleMd: draft.RationaleMd, Citations: draft.Citations, Confidence: draft.Confidence, Assistance: draft.Assistance,
	})
	return err
}

// afterSubmit returns where to go. The answer is recorded whether or not there is a next seat.
func (s *site) afterSubmit(r *http.Request, v *review, next bool) string {
	if next {
		if claimed, err := s.claimInScope(r); err == nil && claimed.Assignment != nil {
			return v.after(reviewURL(claimed.Assignment))
		}
	}
	return v.after("/reviews")
}

// after returns the address of a page that says how this review ended.
func (v *review) after(path string) string {
	return v.Scope.URL(path, "after", v.Assignment.ProcessId+"/"+v.Assignment.Id)
}

// reopened returns the review's address after a post. It tells the script if its copy of the form is no longer needed.
func (v *review) reopened(act action) string {
	if act == restore {
		return v.Scope.URL(reviewURL(v.Assignment), "done", "restored")
	}
	return v.URL()
}
