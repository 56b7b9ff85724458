package web

import (
	"cmp"
	"net/http"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/identity"
)

// personView is the page on which an admin helps one person in, or ends their access.
type personView struct {
	*v1.User
	// Self is set if the reader is that person.
	Self bool
	// Link is one that this request made.
	Link *v1.CreateSignInLinkResponse
	// Invitation is nil if the engine sends no mail. ServerProblem says why a queued one cannot be sent.
	Invitation    *v1.Invitation
	ServerProblem string
	// Held counts their seats, on the page that confirms a deactivation.
	Held uint32
}

func (s *site) personOf(r *http.Request) (*personView, error) {
	caller, err := identity.CallerOf(r.Context())
	if err != nil {
		return nil, err
	}
	id, err := s.read.ResolveUser(r.Context(), r.PathValue("user"))
	if err != nil {
		return nil, err
	}
	got, err := s.read.GetUser(r.Context(), &v1.GetUserRequest{UserId: id})
	view := &personView{User: got.GetUser(), Self: id == caller.UserID}
	if err != nil || !s.mail.Enabled() {
		return view, err
	}
	listed, err := s.mail.ListInvitations(r.Context(), &v1.ListInvitationsRequest{UserIds: []string{id}})
	if err != nil {
		return nil, err
	}
	view.Invitation, view.ServerProblem = listed.Invitations[0], listed.ServerProblem
	return view, nil
}

func (v *personView) page(template string) page {
	return page{Template: template, Title: cmp.Or(v.DisplayName, v.Id), Tab: "progress", Body: v}
}

// person shows a person and, if its form was sent, a new sign-in link for them.
func (s *site) person(w http.ResponseWriter, r *http.Request) error {
	view, err := s.personOf(r)
	if err != nil {
		return err
	}
	if r.Method == http.MethodPost {
		view.Link, err = s.write.CreateSignInLink(r.Context(), &v1.CreateSignInLinkRequest{UserId: view.Id})
	}
	return s.showForm(w, r, view.page("person"), err)
}

func (s *site) invite(w http.ResponseWriter, r *http.Request) error {
	id, err := s.read.ResolveUser(r.Context(), r.PathValue("user"))
	if err == nil {
		_, err = s.mail.InviteUsers(r.Context(), &v1.InviteUsersRequest{UserIds: []string{id}})
	}
	if err != nil {
		return err
	}
	return redirect(w, r, "/progress/people/"+id)
}

// deactivate says what a deactivation would do, and does it when that is confirmed.
func (s *site) deactivate(w http.ResponseWriter, r *http.Request) error {
	view, err := s.personOf(r)
	if err != nil {
		return err
	}
	var refused error
	if r.Method == http.MethodPost {
		if _, refused = s.write.DeactivateUser(r.Context(), &v1.DeactivateUserRequest{UserId: view.Id}); refused == nil {
			return redirect(w, r, "/progress/people/"+view.Id)
		}
	}
	progress, err := s.reports.GetProgress(r.Context(), new(v1.GetProgressRequest))
	if err != nil {
		return cmp.Or(refused, err)
	}
	for _, person := range progress.People {
		if person.UserId == view.Id {
			view.Held = person.GetHeld()
		}
	}
	return s.showForm(w, r, view.page("deactivate"), refused)
}

func (s *site) reactivate(w http.ResponseWriter, r *http.Request) error {
	view, err := s.personOf(r)
	if err != nil {
		return err
	}
	if _, err := s.write.ReactivateUser(r.Context(), &v1.ReactivateUserRequest{UserId: view.Id}); err != nil {
		return s.showForm(w, r, view.page("person"), err)
	}
	return redirect(w, r, "/progress/people/"+view.Id)
}
