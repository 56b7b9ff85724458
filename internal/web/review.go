package web

import (
	"cmp"
	"fmt"
	"net/http"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/web/form"
)

// A review is one of the caller's assignments, with what its page says about the draft.
type review struct {
	*v1.GetAssignmentResponse
	Scope filter
	// Form is set while the claim is held.
	Form *form.Form
	// Revision is the revision of the page's next save, and Seen the stored revision that it may replace.
	Revision, Seen string
	// Refused means that a submit was refused, so the form keeps showing its problems.
	Refused bool
	// Saved means that the stored draft is what the page shows.
	Saved bool
	// Alert says what did not happen, and why.
	Alert string
	// Other is a draft that was saved elsewhere since the page read its own.
	Other *otherDraft
	// Typed is shown where there is no form for it.
	Typed []form.Entry

	// The rest is set for a whole page that has a bundle.
	Materials           []preview
	Background, Reports []*part
	Results             []result
	// Own is the caller's answer once it is recorded.
	Own *part
	// Waiting is how many more the caller can claim.
	Waiting string
}

// result is a reducer's result, with its node's title.
type result struct {
	*v1.ReducerResult
	Title string
}

// URL returns the address of the review's page, which keeps the queue's filter.
func (v *review) URL() string { return v.Scope.URL(reviewURL(v.Assignment)) }

// ByAgent reports whether the page shows a draft that another client saved.
func (v *review) ByAgent() bool {
	_, typed := form.Stored(v.Draft)
	return v.Saved && v.Draft != nil && !typed
}

// node returns the wording of one of the nodes that the review draws on, or nil.
func (v *review) node(id string, audited bool) *v1.NodeWording {
	for _, node := range v.Nodes {
		if node.NodeId == id && node.Audited == audited {
			return node
		}
	}
	return nil
}

func (v *review) titleOf(nodeID string, audited bool) string {
	title := cmp.Or(v.node(nodeID, audited).GetTitle(), form.Humanize(nodeID))
	if audited {
		title += " (under audit)"
	}
	return title
}

// schema returns the response schema of the review's own node.
func (v *review) schema() string { return v.node(v.Assignment.NodeId, false).GetResponseSchemaJson() }

func (s *site) openReview(r *http.Request, processID, assignmentID string) (*review, error) {
	got, err := s.read.GetAssignment(r.Context(), &v1.GetAssignmentRequest{ProcessId: processID, AssignmentId: assignmentID})
	return &review{GetAssignmentResponse: got, Scope: scopeOf(r)}, err
}

// assignment returns the review that the request's path names.
func (s *site) assignment(r *http.Request) (*review, error) {
	return s.openReview(r, r.PathValue("process"), r.PathValue("assignment"))
}

func (s *site) review(w http.ResponseWriter, r *http.Request) error {
	v, err := s.assignment(r)
	if err != nil {
		return err
	}
	return s.showStored(w, r, v)
}

// showStored shows a review with the draft that the engine has.
func (s *site) showStored(w http.ResponseWriter, r *http.Request, v *review) error {
	v.Revision, v.Seen, v.Saved = newRevision(), revisionText(v.Draft.GetRevision()), v.Draft != nil
	if v.Bundle == nil {
		v.Typed = v.readable(v.Draft)
	} else if v.Assignment.Answer == nil {
		v.Form = form.Restore(v.Bundle, v.Draft)
		v.Form.ClearProblems()
	}
	return s.showReview(w, r, v, http.StatusOK)
}

// showReview shows a review as a whole page.
func (s *site) showReview(w http.ResponseWriter, r *http.Request, v *review, status int) error {
	if v.Bundle == nil {
		return s.render(w, r, page{Template: "ended", Title: v.SubjectTitle, Status: status, Body: v})
	}
	v.addParts().layOut()
	v.Materials = s.previews(r, v.Bundle.Materials)
	if v.Form != nil {
		v.Waiting = s.countWaiting(r)
	}
	return s.render(w, r, page{Template: "review", Title: v.SubjectTitle, Status: status, Body: v})
}

// addParts adds the background, the earlier reports and results, and the caller's answer. There must be a bundle.
func (v *review) addParts() *parts {
	bundle := v.Bundle
	long := &parts{page: reviewURL(v.Assignment), materials: bundle.Materials}
	v.Background = long.addBackground(bundle.Subject.PriorScores, bundle.Subject.StageEvidence)
	shapes := map[*v1.NodeWording]*form.Shape{}
	for i, other := range bundle.Reports {
		node := v.node(other.NodeId, other.Audited)
		if shapes[node] == nil {
			shapes[node] = form.ShapeOf(node.GetResponseSchemaJson())
		}
		title := fmt.Sprintf("%s, seat %d", v.titleOf(other.NodeId, other.Audited), other.Seat)
		answer := &v1.Answer{Response: other.Response, RationaleMd: other.RationaleMd, Citations: other.Citations, Confidence: other.Confidence}
		v.Reports = append(v.Reports, long.addAnswer(fmt.Sprint("report-", i+1), title, answer, shapes[node]))
	}
	for _, reduced := range bundle.Results {
		v.Results = append(v.Results, result{reduced, v.titleOf(reduced.NodeId, reduced.Audited)})
	}
	if own := v.Assignment.Answer; own != nil {
		v.Own = long.addAnswer("own", "Your review", own, form.ShapeOf(v.schema()))
	}
	return long
}

func (s *site) reviewPart(w http.ResponseWriter, r *http.Request) error {
	v, err := s.assignment(r)
	if err != nil {
		return err
	}
	if v.Bundle == nil {
		return s.showStored(w, r, v)
	}
	return s.showPart(w, r, v.addParts(), page{Title: v.SubjectTitle})
}
