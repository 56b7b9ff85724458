package command_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect/v2"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/events"
	. "github.com/assize/assize/internal/server/servertest"
)

var retrySeeds = flag.Int("retry-seeds", 40, "how many random histories to retry")

// A tier is review node rN and its reducer dN.
type tier struct {
	question
	seats, accept, reject int
	// named lists who may review. If it is empty, the campaign's reviewers may.
	named string
	// when is an earlier tier that must have this outcome, or -1.
	when    int
	outcome string
}

// A question is all that must stay the same for an answer to be carried.
type question struct {
	wording     int
	independent bool
	// reads is an earlier tier whose reports and result the reviewers get, or -1.
	reads int
}

func tiersProtocol(tiers []tier, hours int) string {
	var nodes, reducers []string
	for i, s := range tiers {
		when, reads, eligibility := "null", "", "{rule: campaign_reviewers}"
		if s.when >= 0 {
			when = fmt.Sprintf("{node: d%d, outcome: %s}", s.when, s.outcome)
		}
		if s.reads >= 0 {
			reads = fmt.Sprintf("r%d, d%[1]d", s.reads)
		}
		if s.named != "" {
			eligibility = "{rule: named_users, user_ids: [" + s.named + "]}"
		}
		nodes = append(nodes, fmt.Sprintf(`{id: r%d, type: review, when: %s,
  reviewers: {kind: human, count: %d, independent: %t, eligibility: %s}, visibility: {prior_nodes: [%s], stage_evidence: false, hidden: []},
  rubric: {instructions_md: Question %d, rationale: optional, citations: {min_items: 0}, confidence: optional,
    response_schema: {type: object, required: [verdict], properties: {verdict: {enum: [pass, fail, uncertain]}}}}},
{id: d%[1]d, type: reduce, when: %[2]s, inputs: [r%[1]d], op: k_of_n,
  config: {field: verdict, accept: {predicate: {op: eq, value: pass}, k: %[8]d}, reject: {predicate: {op: eq, value: fail}, k: %[9]d}}}`,
			i, when, s.seats, s.independent, eligibility, reads, s.wording, s.accept, s.reject))
		reducers = append(reducers, fmt.Sprint("d", i))
	}
	return fmt.Sprintf("version: tfp.review/v0.1\npurpose: acceptance\ntitle: Tiers\nsubject_kind: submission\noutput: final\n"+
		"policy: {assignment_timeout_hours: %d}\nnodes: [%s, {id: final, type: reduce, op: coalesce, config: {}, inputs: [%s]}]",
		hours, strings.Join(nodes, ",\n"), strings.Join(reducers, ", "))
}

// A vote is an answer, with what its author's real bundle held.
type vote struct {
	id, user, verdict string
	tier              int
	// read is the reports and result of another tier, and peers the reports of its own.
	read  string
	peers []string
}

// A twin is one process, worked out from the rules for carrying as they are worded.
type twin struct {
	tiers      []tier
	conflicted []string
	// votes are all that stand or wait, in the order first given. seated says which stand.
	votes   []vote
	seated  map[string]bool
	dropped map[string]string
	// outcomes has each settled tier's outcome, which is "skipped" if it did not run.
	outcomes map[int]string
	opened   map[int]bool
}

func newTwin(tiers []tier, conflicted []string) *twin {
	return &twin{tiers: tiers, conflicted: conflicted, seated: map[string]bool{}, dropped: map[string]string{}, outcomes: map[int]string{}, opened: map[int]bool{}}
}

func (w *twin) seatedIn(i int) (ids, verdicts []string) {
	for _, v := range w.votes {
		if v.tier == i && w.seated[v.id] {
			ids, verdicts = append(ids, v.id), append(verdicts, v.verdict)
		}
	}
	return ids, verdicts
}

// supplies is what a claim on a tier would get of another tier.
func (w *twin) supplies(i int) string {
	if from := w.tiers[i].reads; from >= 0 && w.outcomes[from] != "skipped" {
		ids, _ := w.seatedIn(from)
		return fmt.Sprint(slices.Sorted(slices.Values(ids)), w.outcomes[from])
	}
	return fmt.Sprint([]string(nil), "")
}

// settle opens, skips and decides every tier that it can.
func (w *twin) settle() {
	for i, s := range w.tiers {
		if w.outcomes[i] != "" || (s.when >= 0 && w.outcomes[s.when] == "") || (s.reads >= 0 && w.outcomes[s.reads] == "") {
			continue
		}
		skipped := s.when >= 0 && w.outcomes[s.when] != s.outcome
		for _, v := range w.votes {
			seated, _ := w.seatedIn(i)
			switch {
			case v.tier != i || w.opened[i]:
			case skipped:
				w.dropped[v.id] = "its node does not open"
			case v.read != w.supplies(i) || slices.ContainsFunc(v.peers, func(id string) bool { return !w.seated[id] && len(seated) < s.seats }):
				w.dropped[v.id] = "it read something else"
			case len(seated) == s.seats:
				w.dropped[v.id] = "no seat is left"
			default:
				w.seated[v.id] = true
			}
		}
		w.opened[i], w.votes = !skipped, slices.DeleteFunc(w.votes, func(v vote) bool { return w.dropped[v.id] != "" })
		_, verdicts := w.seatedIn(i)
		all := strings.Join(verdicts, " ")
		switch {
		case skipped:
			w.outcomes[i] = "skipped"
		case len(verdicts) < s.seats:
		case strings.Count(all, "pass") >= s.accept:
			w.outcomes[i] = "accept"
		case strings.Count(all, "fail") >= s.reject:
			w.outcomes[i] = "reject"
		default:
			w.outcomes[i] = "unresolved"
		}
	}
}

// outcome is "" while the process runs.
func (w *twin) outcome() string {
	if len(w.outcomes) < len(w.tiers) {
		return ""
	}
	for i := range w.tiers {
		if w.outcomes[i] == "accept" || w.outcomes[i] == "reject" {
			return w.outcomes[i]
		}
	}
	return "unresolved"
}

func (w *twin) admits(s tier, user string, inCampaign map[string]bool) bool {
	return !slices.Contains(w.conflicted, user) && (strings.Contains(s.named, user) || (s.named == "" && inCampaign[user]))
}

func (w *twin) retry(tiers []tier, request *v1.RetryProcessRequest, inCampaign map[string]bool) *twin {
	next := newTwin(tiers, slices.Concat(w.conflicted, request.ConflictedUserIds))
	for _, v := range w.votes {
		switch {
		case request.Fresh || slices.Contains(request.DropUserIds, v.user) || slices.Contains(request.DropNodeIds, fmt.Sprint("r", v.tier)):
			next.dropped[v.id] = "it was asked to"
		case v.tier >= len(tiers) || tiers[v.tier].question != w.tiers[v.tier].question:
			next.dropped[v.id] = "the question changed"
		case slices.Contains(next.conflicted, v.user):
			next.dropped[v.id] = "its author is conflicted"
		case tiers[v.tier].named != w.tiers[v.tier].named && !next.admits(tiers[v.tier], v.user, inCampaign):
			next.dropped[v.id] = "its author is not eligible"
		case slices.ContainsFunc(v.peers, func(id string) bool { return next.dropped[id] != "" }):
			next.dropped[v.id] = "it read a report that is gone"
		default:
			next.votes = append(next.votes, v)
		}
	}
	next.settle()
	return next
}

// A saga plays one subject's history on an engine and on its twin.
type saga struct {
	*Engine
	t          *testing.T
	random     *rand.Rand
	people     []*Client
	campaignID string
	inCampaign map[string]bool
	// fates counts what became of answers, over all sagas.
	fates map[string]int

	id    string
	hours int
	twin  *twin
}

func (s *saga) someone() *Client { return s.people[s.random.IntN(len(s.people))] }

// changed returns a tier with each part drawn again, one time in odds.
func (s *saga) changed(i int, old tier, odds int) tier {
	random := s.random
	draws := []func(){
		func() { old.wording = random.IntN(9) },
		func() { old.independent = random.IntN(2) == 0 },
		func() { old.reads = random.IntN(i+1) - 1 },
		func() {
			old.when, old.outcome = random.IntN(i+1)-1, []string{"accept", "reject", "unresolved"}[random.IntN(3)]
		},
	}
	for range 2 { // these lose fewer answers, so they get more turns
		draws = append(draws, func() {
			old.seats = 1 + random.IntN(3)
			old.accept = 1 + random.IntN(old.seats)
			old.reject = old.seats - old.accept + 1 + random.IntN(2)
		}, func() {
			var named []string
			for _, person := range s.people {
				if random.IntN(3) > 0 {
					named = append(named, person.ID)
				}
			}
			old.named = strings.Repeat(strings.Join(named, ", "), random.IntN(2))
		})
	}
	for _, draw := range draws {
		if random.IntN(odds) == 0 {
			draw()
		}
	}
	return old
}

// review has some people answer, of whom two at a time hold their claims together.
func (s *saga) review() {
	var held []func()
	for range s.random.IntN(30) {
		i, person := s.random.IntN(len(s.twin.tiers)), s.someone()
		claim, err := person.ClaimReview(s.t.Context(), &v1.ClaimReviewRequest{ProcessId: s.id, NodeId: fmt.Sprint("r", i)})
		if err != nil {
			continue
		}
		v := readIn(claim.Bundle, vote{id: claim.Assignment.Id, user: person.ID, tier: i, verdict: []string{"pass", "fail", "uncertain"}[s.random.IntN(3)]})
		held = append(held, func() {
			if !s.twin.seated[v.id] {
				request := &v1.SubmitReviewRequest{ProcessId: s.id, AssignmentId: v.id, RationaleMd: v.id, ResponseJson: fmt.Sprintf(`{"verdict":%q}`, v.verdict)}
				Must(person.SubmitReview(s.t.Context(), request))(s.t)
				s.twin.votes, s.twin.seated[v.id] = append(s.twin.votes, v), true
				s.twin.settle()
			}
		})
		for len(held) > s.random.IntN(2) {
			held[0]()
			held = held[1:]
		}
	}
}

// readIn adds to a vote what a bundle holds. Each rationale is its assignment's id.
func readIn(bundle *v1.Bundle, v vote) vote {
	var others []string
	v.peers = nil
	for _, report := range bundle.Reports {
		if report.NodeId == bundle.NodeId {
			v.peers = append(v.peers, report.RationaleMd)
		} else {
			others = append(others, report.RationaleMd)
		}
	}
	result := ""
	for _, supplied := range bundle.Results {
		result += events.Word(supplied.Outcome)
	}
	slices.Sort(others)
	slices.Sort(v.peers)
	v.read = fmt.Sprint(others, result)
	return v
}

func (s *saga) retry() {
	random, ctx, before := s.random, s.t.Context(), s.twin
	var tiers []tier
	for i, old := range before.tiers {
		tiers = append(tiers, s.changed(i, old, 9))
	}
	if last := len(tiers); random.IntN(8) == 0 {
		tiers = append(tiers, s.changed(last, tier{}, 1))
	} else if random.IntN(8) == 0 && last > 1 {
		tiers = tiers[:last-1]
	}
	s.hours++ // so that no retry is refused for changing nothing
	request := &v1.RetryProcessRequest{ProcessId: s.id, ProtocolId: s.Publish(tiersProtocol(tiers, s.hours)), Reason: "A correction."}
	switch person := s.someone(); random.IntN(12) {
	case 0, 1:
		request.ConflictedUserIds = []string{person.ID}
	case 2, 3, 4:
		request.DropUserIds = []string{person.ID}
	case 5:
		request.DropNodeIds = []string{fmt.Sprint("r", random.IntN(len(before.tiers)))}
	case 6:
		request.Fresh = random.IntN(2) == 0
	case 7:
		change := &v1.UpdateCampaignReviewersRequest{CampaignId: s.campaignID, AddUserIds: []string{person.ID}}
		if s.inCampaign[person.ID] = !s.inCampaign[person.ID]; !s.inCampaign[person.ID] {
			change.AddUserIds, change.RemoveUserIds = nil, change.AddUserIds
		}
		Must(s.Admin.UpdateCampaignReviewers(ctx, change))(s.t)
	case 8:
		s.Clock.Advance(200 * time.Hour)
	case 9:
		_, _ = s.Admin.CancelProcess(ctx, &v1.CancelProcessRequest{ProcessId: s.id, Reason: "A pause."}) // it may have ended
	}
	request.DryRun = true
	rehearsed := Must(s.Admin.RetryProcess(ctx, request))(s.t).Started.Process
	request.DryRun = false
	started := Must(s.Admin.RetryProcess(ctx, request))(s.t).Started.Process
	if fmt.Sprint(rehearsed.EarlierAnswers, rehearsed.Outcome) != fmt.Sprint(started.EarlierAnswers, started.Outcome) {
		s.t.Fatalf("the dry run gave\n%v\nand the retry\n%v", rehearsed, started)
	}
	s.ExportVerified(s.id)
	s.id, s.twin = started.Id, before.retry(tiers, request, s.inCampaign)
}

func (s *saga) compare() {
	s.t.Helper()
	process, seated, dropped := s.Process(s.id), map[string]bool{}, map[string]bool{}
	for _, assignment := range process.Assignments {
		if assignment.Status == aggregate.Answered {
			seated[assignment.Id] = true
		}
	}
	for _, answer := range process.EarlierAnswers {
		if answer.DropCause != 0 {
			dropped[answer.AssignmentId] = true
		}
	}
	if !maps.Equal(seated, s.twin.seated) || !slices.Equal(slices.Sorted(maps.Keys(dropped)), slices.Sorted(maps.Keys(s.twin.dropped))) ||
		events.Word(process.Outcome) != s.twin.outcome() {
		s.t.Fatalf("the engine has\n%v\nand the twin\n%+v", process, s.twin)
	}
	for _, v := range s.twin.votes {
		if !seated[v.id] {
			s.fates["it waits"]++
			continue
		}
		author := s.people[slices.IndexFunc(s.people, func(person *Client) bool { return person.ID == v.user })]
		own := Must(author.GetAssignment(s.t.Context(), &v1.GetAssignmentRequest{ProcessId: s.id, AssignmentId: v.id}))(s.t)
		if got := readIn(own.Bundle, v); fmt.Sprint(got) != fmt.Sprint(v) || own.Assignment.Answer.Response.Fields["verdict"].GetStringValue() != v.verdict {
			s.t.Fatalf("%+v is now %+v, in %v", v, got, own.Assignment)
		}
		if own.Assignment.CarriedFromProcessId != "" {
			s.fates["it is carried"]++
			_, err := author.ClaimReview(s.t.Context(), &v1.ClaimReviewRequest{ProcessId: s.id, NodeId: own.Assignment.NodeId})
			if code := connect.CodeOf(err); err == nil || code == connect.CodeInternal {
				s.t.Fatalf("a second claim by the author of %+v gave %v", v, err)
			}
		}
	}
	for _, why := range s.twin.dropped {
		s.fates[why]++
	}
}

func TestRandomRetriesAgreeWithANaiveTwin(t *testing.T) {
	t.Parallel()
	e := Start(t)
	s := saga{Engine: e, t: t, people: e.Reviewers(6), inCampaign: map[string]bool{}, fates: map[string]int{}}
	s.campaignID = e.Campaign(s.people...)
	for _, person := range s.people {
		s.inCampaign[person.ID] = true
	}
	for seed := range uint64(*retrySeeds) {
		s.random, s.hours = rand.New(rand.NewPCG(seed, 13)), 24
		var tiers []tier
		for i := range 1 + s.random.IntN(3) {
			tiers = append(tiers, s.changed(i, tier{}, 1))
		}
		s.id, s.twin = e.Begin(e.Publish(tiersProtocol(tiers, s.hours)), &v1.Subject{Id: fmt.Sprint("seed ", seed), CampaignId: s.campaignID}), newTwin(tiers, nil)
		s.twin.settle()
		for range 4 {
			s.review()
			s.compare()
			s.retry()
			s.compare()
		}
		e.Clock.Advance(200 * time.Hour)
		Await(t, "the last process has ended", func() bool { return e.Process(s.id).Status != aggregate.Running })
		e.ExportVerified(s.id)
	}
	e.AuditClean()
	if t.Log(s.fates); len(s.fates) != 10 {
		t.Errorf("some rule never came up")
	}
}
