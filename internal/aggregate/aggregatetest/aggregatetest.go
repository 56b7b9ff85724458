// Package aggregatetest drives one process in memory, as the write side does,
// and keeps its sealed commits.
package aggregatetest

import (
	"fmt"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/protocol"
)

// Run is a process with its log and its clock. Everyone is a reviewer, and a
// member of the campaign and of nothing else.
type Run struct {
	*aggregate.Process
	Now time.Time
	// Stored holds each commit's bytes.
	Stored [][]byte
	Head   events.Head

	tb   testing.TB
	name string
}

// Plan compiles a protocol, which must be valid.
func Plan(tb testing.TB, source string) *aggregate.Plan {
	tb.Helper()
	document, problems := protocol.Validate([]byte(source))
	if document == nil {
		tb.Fatalf("the protocol is invalid: %v\n%.4000s", problems, source)
	}
	return aggregate.NewPlan("rpt_0000000000", document)
}

// Start starts a process. Each of the protocol's skills exists.
func Start(tb testing.TB, plan *aggregate.Plan, subject *ev.Subject) *Run {
	tb.Helper()
	return StartUnder(tb, events.RulesVersion, plan, subject)
}

// StartUnder is Start as one version of the engine would have done it.
func StartUnder(tb testing.TB, version uint32, plan *aggregate.Plan, subject *ev.Subject) *Run {
	tb.Helper()
	r := &Run{
		Process: aggregate.New(plan), Now: time.Date(2026, 3, 2, 9, 0, 0, 0, time.UTC), tb: tb,
		name: events.Processes.Aggregate(aggregate.Start{Subject: subject}.ProcessID(plan.ID)),
	}
	r.StartsUnder = version
	skills := plan.ResolveSkills(func(id string) *ev.Skill { return &ev.Skill{SkillVersionId: id, Name: "method"} })
	if err := r.Do("platform", aggregate.Start{Subject: subject, Skills: skills}); err != nil {
		tb.Fatal(err)
	}
	return r
}

// Do records what is due, and then the command unless it is refused.
func (r *Run) Do(userID string, command aggregate.Command) error {
	r.Wait(0)
	decided, err := r.Decide(command, r.Clock(r.Now))
	switch {
	case err != nil:
	case userID == "": // the engine itself
		r.commit(nil, decided)
	default:
		r.commit(&ev.Actor{UserId: userID}, decided)
	}
	return err
}

// Wait moves the clock, which may be backwards, and records what is due.
func (r *Run) Wait(duration time.Duration) {
	r.Now = r.Now.Add(duration)
	r.commit(nil, r.Advance(r.Clock(r.Now)))
}

func (r *Run) commit(actor *ev.Actor, decided []*ev.Event) {
	if len(decided) == 0 {
		return
	}
	commit := &ev.Commit{
		FormatVersion: r.Rules().Version, RulesVersion: r.Rules().Version,
		Aggregate: r.name, Salt: make([]byte, events.SaltBytes), Time: timestamppb.New(r.Clock(r.Now)), Actor: actor, Events: decided,
	}
	data, head, err := r.Head.Seal(commit)
	if err == nil {
		err = r.Apply(commit)
	}
	if err != nil {
		r.tb.Fatal(err)
	}
	r.Stored, r.Head = append(r.Stored, data), head
}

func facts() *ev.Facts { return &ev.Facts{HasReviewerRole: true, InCampaign: true} }

// Claim claims a seat.
func (r *Run) Claim(nodeID, userID string) error {
	return r.Do(userID, aggregate.Claim{NodeID: nodeID, UserID: userID, AssignmentID: fmt.Sprint("ras_", len(r.Progress.Assignments)), Facts: facts()})
}

// Respond answers the user's latest assignment on a node.
func (r *Run) Respond(nodeID, userID string, answer *ev.Answer) error {
	return r.Do(userID, aggregate.Respond{AssignmentID: r.Latest(nodeID, userID).GetId(), UserID: userID, Answer: answer, Facts: facts()})
}

// Review claims a seat and answers it. Both must succeed.
func (r *Run) Review(nodeID, userID string, answer *ev.Answer) {
	r.tb.Helper()
	err := r.Claim(nodeID, userID)
	if err == nil {
		err = r.Respond(nodeID, userID, answer)
	}
	if err != nil {
		r.tb.Fatal(err)
	}
}

// Commits decodes the stored commits through their chain.
func (r *Run) Commits() []*ev.Commit {
	var head events.Head
	commits := make([]*ev.Commit, len(r.Stored))
	for i, data := range r.Stored {
		var err error
		if commits[i], head, err = head.Open(r.name, data); err != nil {
			r.tb.Fatal(err)
		}
	}
	return commits
}
