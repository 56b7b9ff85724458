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
	"github.com/assize/assize/internal/events"
)

const soundReply = `{"response":{"verdict":"pass"},"rationale_md":"Sound."}`

// hostedRun starts a hosted panel of two, and decides its commits again when the test ends.
func hostedRun(t *testing.T, replacements ...string) *aggregatetest.Run {
	t.Helper()
	return hostedRunUnder(t, events.RulesVersion, replacements...)
}

func hostedPlan(t *testing.T, replacements ...string) *aggregate.Plan {
	t.Helper()
	source, err := os.ReadFile("../scenario/testdata/protocols/hosted.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return aggregatetest.Plan(t, strings.NewReplacer(replacements...).Replace(string(source)))
}

func hostedRunUnder(t *testing.T, version uint32, replacements ...string) *aggregatetest.Run {
	t.Helper()
	plan := hostedPlan(t, replacements...)
	r := aggregatetest.StartUnder(t, version, plan, &ev.Subject{Id: "s", Title: "S", NoSubmitter: true})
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
	return id, r.Do("", aggregate.Lease{NodeID: "panel", AssignmentID: id, WithoutEffort: []string{"plain"}})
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

func TestWhatWouldFailAgainRetiresItsConfiguration(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		version            uint32
		requirement, ended string
		callsEach          int
	}{
		{2, aggregate.NoRefusal, aggregate.ProviderUnavailable, 1},
		{2, aggregate.SendableMaterials, aggregate.ProviderUnavailable, 1},
		{2, aggregate.CompleteReply, aggregate.ProviderUnavailable, 3},
		{2, aggregate.MeetsRubric, aggregate.ReviewersUnavailable, 32},
		{1, aggregate.NoRefusal, aggregate.ReviewersUnavailable, 32},
		{1, aggregate.SendableMaterials, aggregate.ReviewersUnavailable, 32},
		{1, aggregate.CompleteReply, aggregate.ReviewersUnavailable, 32},
	} {
		r, calls := hostedRunUnder(t, c.version, "model: first", "model: plain"), map[string]int{}
		for id, err := leaseNext(r); err == nil; id, err = leaseNext(r) {
			calls[r.Assignment(id).Hosted.Model]++
			wantRefusal(t, r.Do("", aggregate.Fail{AssignmentID: id, Failure: &ev.Failure{Kind: aggregate.FailedRequirement, Requirement: c.requirement}}), nil)
		}
		if calls["plain"] != c.callsEach || calls["second"] != c.callsEach || r.Progress.Reason != c.ended {
			t.Errorf("%v: got %v, ending in %q", c, calls, r.Progress.Reason)
		}
	}
}

func TestTheLastRetirementClosesCallsInFlightAndKeepsAnswers(t *testing.T) {
	t.Parallel()
	r := hostedRun(t, "count: 2", "count: 4", "k: 2", "k: 3")
	var ids [4]string
	for i := range ids {
		ids[i], _ = leaseNext(r)
	}
	refused := &ev.Failure{Kind: aggregate.FailedRequirement, Requirement: aggregate.NoRefusal}
	wantRefusal(t, r.Do("", aggregate.Fail{AssignmentID: ids[0], Failure: refused}), nil)
	wantRefusal(t, r.Do("", r.Judge(ids[2], soundReply, new(ev.Usage))), nil) // of the configuration just retired
	wantRefusal(t, r.Do("", aggregate.Fail{AssignmentID: ids[1], Failure: refused}), nil)
	if r.Progress.Reason != aggregate.ProviderUnavailable || r.Answer(ids[2]) == nil || r.Assignment(ids[3]).Status != aggregate.Closed {
		t.Errorf("got %v", r.Progress)
	}
}

func TestDefaultsFitTheModelSinceVersion2(t *testing.T) {
	t.Parallel()
	for allowed, want := range map[string][2]string{
		"model: first, config: {}":                             {"high 16000", "high 16000"},
		"model: first, config: {effort: xhigh}":                {"xhigh 16000", "xhigh 64000"},
		"model: first, config: {effort: max}":                  {"max 16000", "max 64000"},
		"model: first, config: {effort: max, max_tokens: 300}": {"max 300", "max 300"},
		"model: plain, config: {}":                             {"high 16000", " 16000"},
		"model: plain, config: {effort: high}":                 {"high 16000", "high 16000"},
	} {
		for i, version := range []uint32{1, 2} {
			r := hostedRunUnder(t, version, "model: first, config: {}", allowed)
			id, _ := leaseNext(r)
			if ran := r.Assignment(id).Hosted; fmt.Sprint(ran.Effort, " ", ran.MaxTokens) != want[i] {
				t.Errorf("%s, under version %d: got %v", allowed, version, ran)
			}
		}
	}
}

func TestTheAuditFindsAnAuthorsEffortLeftOut(t *testing.T) {
	t.Parallel()
	r := hostedRun(t, "first, config: {}", "first, config: {effort: high}")
	_, _ = leaseNext(r)
	commits, again := r.Commits(), aggregate.New(r.Plan)
	wantRefusal(t, audit.Redecide(again, commits[0]), nil)
	ran := commits[1].Events[0].GetSeatClaimed().Hosted
	if ran.Effort, ran.DefaultEffort = "", true; audit.Redecide(again, commits[1]) == nil {
		t.Error("the commit passed")
	}
}

func TestWhatAnsweredIsRecordedWithinBoundsSinceVersion2(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("€", 1<<20)
	usage := &ev.Usage{InputTokens: 7, Responder: &ev.Responder{Model: long, MessageId: long, ProviderAddress: true}}
	for version, kept := range map[uint32]string{1: "", 2: long[:255]} {
		r := hostedRunUnder(t, version)
		id, _ := leaseNext(r)
		refused := &ev.Failure{Kind: aggregate.FailedRequirement, Requirement: aggregate.NoRefusal, RefusalCategory: long}
		wantRefusal(t, r.Do("", aggregate.Fail{AssignmentID: id, Failure: refused, Usage: usage}), nil)
		shown := aggregate.Detach("", r.Assignment(id))
		r.AddAnswer(shown)
		id, _ = leaseNext(r)
		wantRefusal(t, r.Do("", r.Judge(id, soundReply, usage)), nil)
		for _, got := range []*ev.Usage{shown.Usage, r.Usage(id)} {
			if from := got.Responder; got.InputTokens != 7 || from.GetModel() != kept || from.GetMessageId() != kept || from.GetProviderAddress() != (version == 2) || shown.Failure.RefusalCategory != kept {
				t.Errorf("version %d recorded %.600v and %.600v", version, got.String(), shown.Failure.String())
			}
		}
	}
}

func TestAStartRefusesWhatAHostedNodeCouldNeverBeSent(t *testing.T) {
	t.Parallel()
	file := func(mediaType string, size uint64) *ev.Artifact {
		return &ev.Artifact{Key: fmt.Sprint(mediaType, size), MediaType: mediaType, Size: size, Sha256: strings.Repeat("a", 64)}
	}
	linked, evidence := file("application/pdf", 1), file("application/zip", 1)
	linked.Url, evidence.StageEvidence = "https://example.org/a.pdf", true
	for _, c := range []struct {
		artifacts []*ev.Artifact
		refused   bool
	}{
		{[]*ev.Artifact{file("IMAGE/PNG; a=b", 3_750_000), file("application/ld+json", 1), file("application/pdf", 1), evidence}, false},
		{[]*ev.Artifact{file("text/plain", 20<<20-1), file("text/plain", 1)}, false},
		{[]*ev.Artifact{file("text/plain", 20<<20-1), file("text/plain", 2)}, true},
		{[]*ev.Artifact{file("image/png", 3_750_001)}, true},
		{[]*ev.Artifact{file("application/zip", 1)}, true},
		{[]*ev.Artifact{linked}, true},
	} {
		start := aggregate.Start{Subject: &ev.Subject{Id: "s", Title: "S", NoSubmitter: true, Artifacts: c.artifacts}}
		p := aggregate.New(hostedPlan(t))
		if _, err := p.Decide(start, time.Time{}); (err != nil) != c.refused || (c.refused && refusal.As(err).Problems[0].Path != fmt.Sprint("/subject/artifacts/", len(c.artifacts)-1)) {
			t.Errorf("%v gave %v", c.artifacts, err)
		}
		stage := start
		stage.RunID, stage.StageKey = "run", "stage"
		_, err := p.Decide(stage, time.Time{})
		wantRefusal(t, err, nil)
		p.StartsUnder = 1
		_, err = p.Decide(start, time.Time{})
		wantRefusal(t, err, nil)
	}
}
