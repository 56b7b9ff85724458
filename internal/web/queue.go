package web

import (
	"cmp"
	"net/http"
	"slices"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/paging"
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
		if caller.May(access.ProgressPages) == nil {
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
	view := queueView{Claims: claims.Assignments, Purposes: projection.Purposes}
	picked, err := s.pick(r, scopeOf(r))
	if err != nil {
		return err
	}
	view.Seats, view.NoSeat, view.Waiting = picked.Seats[:min(queueLength, len(picked.Seats))], picked.NoSeat, waiting(picked)
	view.More = len(picked.Seats) > queueLength
	if view.Waiting == "" && len(scopeOf(r)) > 0 {
		if picked, err = s.pick(r, nil); err != nil {
			return err
		}
		view.Elsewhere = waiting(picked)
	}
	p := page{Template: "queue", Title: "Queue", Tab: "queue", Body: view}
	if failure != nil {
		p.Status, p.Alert = s.explainOn(r, r.PostFormValue("title"), failure)
	}
	return s.render(w, r, p)
}

type queueView struct {
	Claims []*v1.MyAssignment
	Seats  []*v1.Seat
	More   bool
	NoSeat *v1.NoSeat
	// Waiting counts the seats that the caller has not declined, and Elsewhere those that the filter hides.
	Waiting, Elsewhere string
	Purposes           []string
}

func (s *site) pick(r *http.Request, scope filter) (*v1.PickReviewResponse, error) {
	protocolID, campaignID, err := s.read.ResolveScope(r.Context(), scope["protocol"], scope["campaign"])
	if err != nil {
		return nil, err
	}
	return s.read.PickReview(r.Context(), &v1.PickReviewRequest{PageSize: paging.MaxSize, Purpose: scope["purpose"], ProtocolId: protocolID, CampaignId: campaignID})
}

// waiting says how many of the seats the caller has not declined, or nothing if there is none.
func waiting(picked *v1.PickReviewResponse) string {
	n := len(picked.GetSeats())
	if first := slices.IndexFunc(picked.GetSeats(), (*v1.Seat).GetDeclined); first >= 0 {
		n = first
	}
	switch n {
	case 0:
		return ""
	case paging.MaxSize:
		return "at least " + count(uint64(n))
	}
	return count(uint64(n))
}

// countWaiting words how many more reviews the caller can claim. A failure does not keep a page from opening.
func (s *site) countWaiting(r *http.Request) string {
	picked, err := s.pick(r, scopeOf(r))
	if err != nil {
		return ""
	}
	return cmp.Or(waiting(picked), "no") + " more waiting"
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
	protocolID, campaignID, err := s.read.ResolveScope(r.Context(), scope["protocol"], scope["campaign"])
	if err != nil {
		return nil, err
	}
	return s.write.ClaimNextReview(r.Context(), &v1.ClaimNextReviewRequest{Purpose: scope["purpose"], ProtocolId: protocolID, CampaignId: campaignID})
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
