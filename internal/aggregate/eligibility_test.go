package aggregate_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/aggregatetest"
	"github.com/assize/assize/internal/aggregate/refusal"
)

// reviewersBut is a directory with no groups, in which all but one user are reviewers.
type reviewersBut string

func (reviewersBut) Position() uint64                { return 0 }
func (r reviewersBut) IsReviewer(userID string) bool { return userID != string(r) }
func (reviewersBut) IsMember(_, _ string) bool       { return false }
func (reviewersBut) OrganizationsOf(string) []string { return nil }

func TestClaimantsAreThoseWhomAClaimGivesASeat(t *testing.T) {
	t.Parallel()
	plan := aggregatetest.Plan(t, strings.Replace(versioned, "count: 1", "count: 3", 1))
	r := aggregatetest.Start(t, plan, &ev.Subject{Id: "s", Title: "S", SubmitterUserId: "submitter", ConflictedUserIds: []string{"conflicted"}})
	for person, declines := range map[string]int{"declined once": 1, "declined too often": r.Rules().MaxDeclines} {
		for range declines {
			err := r.Claim("panel", person)
			if err = errors.Join(err, r.Do(person, aggregate.Decline{AssignmentID: r.Latest("panel", person).GetId(), UserID: person})); err != nil {
				t.Fatal(err)
			}
		}
	}
	r.Review("panel", "answered", &ev.Answer{ResponseJson: `{"verdict":"pass"}`})
	if err := r.Claim("panel", "holder"); err != nil {
		t.Fatal(err)
	}

	mayClaim, err := r.Claimants("panel")
	if err != nil {
		t.Fatal(err)
	}
	dir, admitted := reviewersBut("no reviewer"), []string{"newcomer", "declined once"}
	for _, person := range append([]string{"submitter", "conflicted", "declined too often", "answered", "holder", "no reviewer"}, admitted...) {
		decided, err := r.Decide(aggregate.Claim{NodeID: "panel", UserID: person, AssignmentID: "new", Facts: r.Facts(dir, "panel", person)}, r.Now)
		if want := slices.Contains(admitted, person); mayClaim(dir, person) != want || (len(decided) > 0) != want {
			t.Errorf("%s: a claimant is %t, and a claim gives %v, %v", person, mayClaim(dir, person), decided, err)
		}
	}
	for nodeID, want := range map[string]error{"expert": refusal.NodeNotOpen, "decision": refusal.NotFound} {
		_, err := r.Claimants(nodeID)
		wantRefusal(t, err, want)
		wantRefusal(t, r.Claim(nodeID, "newcomer"), want)
	}
}
