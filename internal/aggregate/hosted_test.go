package aggregate_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/aggregatetest"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/audit"
)

const soundReply = `{"response":{"verdict":"pass"},"rationale_md":"Sound."}`

// hostedRun starts a hosted panel of two, and decides its commits again when the test ends.
func hostedRun(t *testing.T, replacements ...string) *aggregatetest.Run {
	t.Helper()
	source, err := os.ReadFile("../scenario/testdata/protocols/hosted.yaml")
	if err != nil {
		t.Fatal(err)
	}
	plan := aggregatetest.Plan(t, strings.NewReplacer(replacements...).Replace(string(source)))
	r := aggregatetest.Start(t, plan, &ev.Subject{Id: "s", Title: "S", NoSubmitter: true})
	t.Cleanup(func() {
		again := aggregate.New(plan)
		for _, commit := range r.Commits() {
			if commit.Actor == nil {
				if commit.Actor = (&ev.Actor{UserId: "ana"}); audit.Redecide(again, commit) == nil {
					t.Fatal("a hosted commit with an actor passed")
				}
				commit.Actor = nil
			}
			if err := audit.Redecide(again, commit); err != nil {
				t.Fatal(err)
			}
		}
	})
	return r
}

func leaseNext(r *aggregatetest.Run) (id string, err error) {
	r.Wait(max(0, aggregate.NextLease(r.Progress, r.Plan, r.Plan.Node("panel")).Sub(r.Now)))
	id = fmt.Sprint("ras_", len(r.Progress.Assignments))
	return id, r.Do("", aggregate.Lease{NodeID: "panel", AssignmentID: id})
}

func wantRefusal(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func TestAModelThatAlwaysFailsCostsAFewDozenCalls(t *testing.T) {
	for _, kind := range []ev.FailureKind{aggregate.FailedRequirement, aggregate.Outage} {
		r, calls := hostedRun(t), map[uint32]int{}
		for id, err := leaseNext(r); err == nil; id, err = leaseNext(r) {
			leased := r.Assignment(id)
			if want := []string{"first", "second"}[(int(leased.Seat)-1+calls[leased.Seat])%2]; leased.Hosted.Model != want {
				t.Fatalf("%v does not run %s", leased, want)
			}
			calls[leased.Seat]++
			wantRefusal(t, r.Do("", aggregate.Fail{AssignmentID: id, Failure: &ev.Failure{Kind: kind}}), nil)
		}
		if calls[1] != 32 || calls[2] != 32 || r.Progress.Reason != aggregate.ReviewersUnavailable {
			t.Errorf("%v: %v calls, ending in %q", kind, calls, r.Progress.Reason)
		}
	}
}

func TestALeaseTakesOneReplyFromNoPerson(t *testing.T) {
	r, usage := hostedRun(t, "count: 2\n      independent: true", "count: 2\n      independent: false"), new(ev.Usage)
	id, _ := leaseNext(r)
	wantRefusal(t, r.Do("", aggregate.Lease{NodeID: "panel", AssignmentID: "beside"}), refusal.NoOpenSeat)
	for _, user := range []string{"ana", ""} {
		wantRefusal(t, r.Do(user, aggregate.Respond{AssignmentID: id, UserID: user}), refusal.NoClaim)
	}
	setAside := &ev.Failure{Kind: aggregate.FailedRequirement, Requirement: aggregate.MeetsRubric, Reply: soundReply}
	wantRefusal(t, r.Do("", aggregate.Fail{AssignmentID: id, Failure: setAside}), refusal.InvalidRequest)
	wantRefusal(t, r.Do("", r.Judge(id, strings.Repeat("€", 1<<18), usage)), nil)
	if shown := r.Assignment(id); shown.Status != aggregate.Invalid || len(r.Stored[len(r.Stored)-1]) > 2*aggregate.MaxKeptReplyBytes {
		t.Fatalf("a long invalid reply gave %v", shown)
	}
	wantRefusal(t, r.Do("", r.Judge(id, soundReply, usage)), refusal.AlreadyCompleted)
	wantRefusal(t, r.Do("", aggregate.Lease{NodeID: "panel", AssignmentID: "early"}), refusal.NoOpenSeat)

	id, _ = leaseNext(r)
	r.Wait(aggregate.LeaseTerm)
	wantRefusal(t, r.Do("", r.Judge(id, soundReply, usage)), refusal.ClaimLapsed)
	id, _ = leaseNext(r)
	for range 20 {
		r.Wait(4 * time.Minute)
		wantRefusal(t, r.Do("", aggregate.Renew{AssignmentID: id}), nil)
	}
	wantRefusal(t, r.Do("", r.Judge(id, "```json\n"+soundReply+"\n```\n", usage)), nil)
	wantRefusal(t, r.Do("", r.Judge(id, soundReply, usage)), refusal.AlreadyCompleted)
	if id, _ = leaseNext(r); len(r.Bundle(id).Reports) != 1 {
		t.Error("the second seat does not read the first")
	}
}

func TestAReplyInAnotherShapeIsInvalid(t *testing.T) {
	r := hostedRun(t)
	id, _ := leaseNext(r)
	with := func(member string) string { return strings.TrimSuffix(soundReply, "}") + "," + member + "}" }
	for _, text := range []string{
		"", "[]", "null", "Sure! " + soundReply, soundReply + soundReply, with(`"assistance":{}`), with(`"confidence":"1"`),
		with(`"citations":["x"]`), with(`"citations":[{"uri":"assize://materials/x/y"}]`), with(`"response":{"verdict":"fail"}`),
	} {
		if failed, ok := r.Judge(id, text, new(ev.Usage)).(aggregate.Fail); !ok || failed.Failure.Detail == "" || failed.Failure.Reply != text {
			t.Errorf("%q gave %v", text, failed)
		}
	}
}
