package web

import (
	"net/http"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/mail"
)

// reminders shows the reader's choice of reminders, or changes it.
func (s *site) reminders(w http.ResponseWriter, r *http.Request) error {
	if r.Method == http.MethodPost {
		if err := s.mail.ChooseReminders(r.Context(), r.PostFormValue("reminders") == "on"); err != nil {
			return err
		}
		return redirect(w, r, r.URL.Path)
	}
	chosen, err := s.mail.GetReminders(r.Context())
	if err != nil {
		return err
	}
	return s.render(w, r, page{Template: "reminders", Title: "Reminders", Tab: "reminders", Body: chosen})
}

// unsubscribe stops reminders on a POST, which a mail program sends by itself and must not be redirected.
// A GET only asks, because mail scanners open links.
func (s *site) unsubscribe(w http.ResponseWriter, r *http.Request) error {
	userID, key := r.PathValue("user"), r.PathValue("key")
	if r.Method == http.MethodPost {
		if err := s.mail.Unsubscribe(r.Context(), userID, key); err != nil {
			return err
		}
	}
	subscribed, err := s.mail.Subscribed(r.Context(), userID, key)
	if err != nil {
		return err
	}
	return s.render(w, r, page{Template: "unsubscribe", Title: "Reminders", Body: subscribed})
}

type nudgeView struct {
	*selection
	*mail.Nudgees
	// Chosen is the filter with the choice of people.
	Chosen filter
}

// First returns as many of some people as a page lists.
func (nudgeView) First(people []*v1.PersonProgress) []*v1.PersonProgress {
	return people[:min(shownPeople, len(people))]
}

// nudge says whom a nudge would reach, and sends it when that is confirmed.
func (s *site) nudge(w http.ResponseWriter, r *http.Request) error {
	chosen, err := s.selection(r, "protocol", "campaign", "reviewer")
	if err != nil {
		return err
	}
	if chosen.refused != nil {
		return chosen.refused
	}
	view := nudgeView{selection: chosen, Chosen: filterOf(r, "protocol", "campaign", "reviewer", "behind")}
	nudge := mail.Nudge{
		Scope:  &v1.GetProgressRequest{ProtocolId: chosen.Selected.ProtocolId, CampaignId: chosen.Selected.CampaignId},
		UserID: chosen.Selected.ReviewerUserId, OnlyBehind: view.Chosen["behind"] != "",
	}
	if r.Method == http.MethodPost {
		if err := s.mail.SendNudge(r.Context(), nudge); err != nil {
			return err
		}
		return redirect(w, r, view.Chosen.URL(r.URL.Path))
	}
	if view.Nudgees, err = s.mail.PreviewNudge(r.Context(), nudge); err != nil {
		return err
	}
	return s.render(w, r, page{Template: "nudge", Title: "Nudge reviewers", Tab: "progress", Body: view})
}
