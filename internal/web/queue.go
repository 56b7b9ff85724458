package web

import (
	"net/http"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/projection"
)

const queueLength = 50

// scopeOf returns the queue's filter, which goes with a reviewer from one review to the next.
func scopeOf(r *http.Request) filter { return filterOf(r, "purpose", "protocol", "campaign") }

func (s *site) queue(w http.ResponseWriter, r *http.Request) error { return s.showQueue(w, r, nil) }

// showQueue shows the caller's claims and open seats, under a failure if there is one.
func (s *site) showQueue(w http.ResponseWriter, r *http.Request, failure error) error {
	ctx := r.Context()
	caller, err := identity.CallerOf(ctx)
	if err != nil {
		return err
	}
	if !caller.Reviews() {
		if caller.May(access.AuditPages) == nil {
			return redirect(w, r, "/audit")
		}
		if caller.May(access.GetProgress) == nil {
			return redirect(w, r, "/progress")
		}
		return s.render(w, r, page{Template: "no-role", Title: "Reviews", Body: caller})
	}
	claims, err := s.read.ListMyAssignments(ctx, &v1.ListMyAssignmentsRequest{
		Statuses: []v1.AssignmentStatus{v1.AssignmentStatus_ASSIGNMENT_STATUS_CLAIMED}, PageSize: 1000,
	})
	if err != nil {
		return err
	}
	scope := scopeOf(r)
	picked, err := s.read.PickReview(ctx, &v1.PickReviewRequest{
		PageSize: queueLength + 1, Purpose: scope["purpose"], ProtocolId: scope["protocol"], CampaignId: scope["campaign"],
	})
	if err != nil {
		return err
	}
	p := page{Template: "queue", Title: "Queue", Tab: "queue", Body: struct {
		Claims   []*v1.MyAssignment
		Seats    []*v1.Seat
		More     bool
		NoSeat   *v1.NoSeat
		Purposes []string
	}{claims.Assignments, picked.Seats[:min(queueLength, len(picked.Seats))], len(picked.Seats) > queueLength, picked.NoSeat, projection.Purposes}}
	if failure != nil {
		p.Status, p.Alert = s.explain(r, failure)
	}
	return s.render(w, r, p)
}

func (s *site) claim(w http.ResponseWriter, r *http.Request) error {
	claimed, err := s.write.ClaimReview(r.Context(), &v1.ClaimReviewRequest{ProcessId: r.PostFormValue("process"), NodeId: r.PostFormValue("node")})
	if err != nil {
		return s.showQueue(w, r, err)
	}
	return redirect(w, r, scopeOf(r).URL(reviewURL(claimed.Assignment)))
}

func (s *site) claimInScope(r *http.Request) (*v1.ClaimNextReviewResponse, error) {
	scope := scopeOf(r)
	return s.write.ClaimNextReview(r.Context(), &v1.ClaimNextReviewRequest{Purpose: scope["purpose"], ProtocolId: scope["protocol"], CampaignId: scope["campaign"]})
}

func (s *site) claimNext(w http.ResponseWriter, r *http.Request) error {
	claimed, err := s.claimInScope(r)
	switch {
	case err != nil:
		return s.showQueue(w, r, err)
	case claimed.Assignment == nil:
		return redirect(w, r, scopeOf(r).URL("/reviews", "done", "none"))
	}
	return redirect(w, r, scopeOf(r).URL(reviewURL(claimed.Assignment)))
}

func (s *site) history(w http.ResponseWriter, r *http.Request) error {
	listed, err := s.read.ListMyAssignments(r.Context(), &v1.ListMyAssignmentsRequest{PageToken: r.FormValue("page")})
	if err != nil {
		return err
	}
	return s.render(w, r, page{Template: "history", Title: "History", Tab: "history", Body: listed})
}
