package report_test

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/events"
	. "github.com/assize/assize/internal/server/servertest"
)

// A world is an engine in which things happen at random. Its reports, which come from the view, are
// compared with naive folds of single processes, which come from the log.
type world struct {
	*Engine
	t      *testing.T
	random *rand.Rand
	// people review. The first is also an auditor, and the last stops being a reviewer to become one.
	people    []*Client
	party     *Client
	protocols []string // two versions under one slug, and under another one whose nodes both always open
	audit     string
	campaigns []string
	ids       []string // newest first
	// truth has the processes as the admin sees them, and compared counts the comparisons that were not empty.
	truth    map[string]*v1.Process
	compared map[string]int
}

func newWorld(t *testing.T, seed uint64) *world {
	e := Start(t)
	w := &world{Engine: e, t: t, random: rand.New(rand.NewPCG(seed, 15)), people: e.Reviewers(5), party: e.User("Party", "auditor"), truth: map[string]*v1.Process{}}
	e.SetRoles(w.people[0], "reviewer", "auditor")
	publish := func(slug string, changes ...string) string {
		source := strings.NewReplacer(changes...).Replace(secondOpinion)
		return Must(e.Admin.PublishProtocol(t.Context(), &v1.PublishProtocolRequest{Slug: slug, Source: source, MoveSlug: true}))(t).Protocol.Id
	}
	w.protocols = []string{publish("a"), publish("a", "count: 2", "count: 3"), publish("b", "    when: {node: mean, outcome: unresolved}\n", "")}
	w.audit, w.campaigns = publish("audit", "acceptance", "audit"), []string{e.Campaign(w.people...), e.Campaign(w.people[1:]...)}
	for step := range 240 {
		if w.step(step); step == 100 {
			e.Clock.Advance(73 * time.Hour)
			Await(t, "the deadlines", func() bool { return len(w.list(e.Admin, &v1.ProcessFilter{Status: aggregate.Running})) == 0 })
			e.Stop()
			e.Restart()
		}
	}
	e.SetRoles(w.people[4], "auditor")
	for _, p := range w.list(e.Admin, nil) {
		w.ids = append(w.ids, p.Id)
	}
	return w
}

func pick[T any](w *world, among []T) T { return among[w.random.IntN(len(among))] }

func (w *world) list(reader *Client, filter *v1.ProcessFilter) []*v1.Process {
	return Must(reader.ListProcesses(w.t.Context(), &v1.ListProcessesRequest{Filter: filter, PageSize: 1000}))(w.t).Processes
}

// step tries one command. Many are refused, which changes nothing.
func (w *world) step(number int) {
	ctx, all, kind := w.t.Context(), w.list(w.Admin, nil), w.random.IntN(100)
	w.Clock.Advance(time.Second)
	switch {
	case kind < 15 || len(all) == 0:
		subject := &v1.Subject{Id: fmt.Sprint("s", w.random.IntN(20)), Title: "T", NoSubmitter: true, CampaignId: pick(w, w.campaigns)}
		if w.random.IntN(4) == 0 {
			subject.ConflictedUserIds = []string{w.party.ID}
		}
		if label := w.random.IntN(4); label < 3 {
			subject.Metadata = map[string]string{"label": fmt.Sprint(label, ".0")}
		}
		_, _ = w.Admin.StartProcess(ctx, &v1.StartProcessRequest{ProtocolId: pick(w, w.protocols), IdempotencyKey: fmt.Sprint(number), Subject: subject})
	case kind < 23:
		_, _ = w.Admin.RetryProcess(ctx, &v1.RetryProcessRequest{ProcessId: pick(w, all).Id, ProtocolId: pick(w, append(w.protocols, "")), Reason: "Again"})
	case kind < 25:
		_, _ = w.Admin.CancelProcess(ctx, &v1.CancelProcessRequest{ProcessId: pick(w, all).Id, Reason: "Enough"})
	case kind < 28:
		_, _ = w.Admin.StartAuditSample(ctx, &v1.StartAuditSampleRequest{ProtocolId: w.audit, Size: 1, Seed: fmt.Sprint(number), Filter: &v1.ProcessFilter{ProtocolId: pick(w, w.protocols)}})
	default:
		w.review(pick(w, w.people), kind)
	}
}

func (w *world) review(by *Client, kind int) {
	ctx := w.t.Context()
	seats := Must(by.PickReview(ctx, &v1.PickReviewRequest{PageSize: 2}))(w.t).Seats
	if len(seats) == 0 {
		return
	}
	seat := pick(w, seats)
	id := w.Claim(by, seat.ProcessId, seat.NodeId).Assignment.Id
	if w.Clock.Advance(time.Second); kind < 33 {
		Must(by.DeclineReview(ctx, &v1.DeclineReviewRequest{ProcessId: seat.ProcessId, AssignmentId: id, Reason: "Busy"}))(w.t)
	} else if kind > 35 {
		Must(by.SubmitReview(ctx, &v1.SubmitReviewRequest{
			ProcessId: seat.ProcessId, AssignmentId: id, ResponseJson: fmt.Sprintf(`{"score":%d}`, pick(w, []int{-2, 0, 1, 2, 2, 3})), RationaleMd: "Because " + id,
		}))(w.t)
	}
}

// A fold is every process as one reader gets it from the log, newest first, and those that a filter selects.
type fold struct {
	*world
	reader        *Client
	filter        *v1.ProcessFilter
	all, selected []*v1.Process
}

func (f *fold) selects(p *v1.Process) bool {
	is := func(wanted, got string) bool { return wanted == "" || wanted == got }
	return is(f.filter.ProtocolId, p.ProtocolId) && is(f.filter.CampaignId, p.Subject.CampaignId) && (f.filter.Status == 0 || f.filter.Status == p.Status) &&
		strings.Contains(p.Subject.Id, f.filter.Search) &&
		(f.filter.ReviewerUserId == "" || slices.ContainsFunc(p.Assignments, func(a *v1.Assignment) bool { return a.UserId == f.filter.ReviewerUserId }))
}

// replaced is the admin's word, because an outline does not say.
func (f *fold) replaced(p *v1.Process) bool { return f.truth[p.Id].ReplacedByProcessId != "" }

// isParty reports whether the reader is conflicted on any process of p's history, or is a party to what p audits.
func (f *fold) isParty(p *v1.Process) bool {
	newest := func(p *v1.Process) *v1.Process {
		for f.replaced(p) {
			p = f.truth[f.truth[p.Id].ReplacedByProcessId]
		}
		return p
	}
	for _, other := range f.truth {
		if newest(other).Id == newest(p).Id && slices.Contains(other.Subject.ConflictedUserIds, f.reader.ID) {
			return true
		}
	}
	return p.Subject.AuditedProcessId != "" && f.isParty(f.truth[p.Subject.AuditedProcessId])
}

// same compares two tallies, and notes that the report was not empty.
func (f *fold) same(report string, got, want tally) {
	f.t.Helper()
	if maps.DeleteFunc(got, isZero); len(got) > 0 {
		f.compared[report]++
	}
	if maps.DeleteFunc(want, isZero); !maps.Equal(got, want) {
		f.t.Fatalf("%s for %s and {%v}\n got %v\nwant %v", report, f.reader.ID, f.filter, got, want)
	}
}

type tally map[string]float64

func isZero(_ string, count float64) bool { return count == 0 }

func (t tally) add(count float64, key ...any) { t[fmt.Sprintln(key...)] += count }

func (t tally) addLeftOut(leftOut *v1.LeftOut) {
	t.add(float64(leftOut.Running), "running")
	t.add(float64(leftOut.Replaced), "replaced")
}

// counted returns the current processes that a report uses, and tallies the others.
func (f *fold) counted(want tally, withRunning bool) (counted []*v1.Process) {
	for _, p := range f.selected {
		switch {
		case f.replaced(p):
			want.add(1, "replaced")
		case p.Status == aggregate.Running && (!withRunning || p.Sight != access.Everything):
			want.add(1, "running")
		default:
			counted = append(counted, p)
		}
	}
	return counted
}

func answersOf(p *v1.Process) []*v1.Assignment {
	return slices.DeleteFunc(slices.Clone(p.Assignments), func(a *v1.Assignment) bool { return a.Answer == nil })
}

func score(a *v1.Assignment) float64 { return a.Answer.Response.Fields["score"].GetNumberValue() }

func one(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

func (f *fold) list() {
	got, want := tally{}, tally{}
	for i, p := range f.world.list(f.reader, f.filter) {
		got.add(1, i, p.Id)
	}
	for i, p := range f.selected {
		want.add(1, i, p.Id)
	}
	counted := Must(f.reader.ListProcesses(f.t.Context(), &v1.ListProcessesRequest{Filter: f.filter, PageSize: 1, Count: true}))(f.t)
	got.add(float64(counted.GetTotal()), "total")
	got.add(float64(counted.GetCurrent()), "current")
	want.add(float64(len(f.selected)), "total")
	want.add(float64(len(slices.DeleteFunc(slices.Clone(f.selected), f.replaced))), "current")
	f.same("list", got, want)
}

func (f *fold) statistics() {
	report, got, want := Must(f.reader.GetStatistics(f.t.Context(), &v1.GetStatisticsRequest{Filter: f.filter}))(f.t), tally{}, tally{}
	got.addLeftOut(report.LeftOut)
	for _, of := range report.Protocols {
		got.add(float64(of.Processes), of.ProtocolId)
		got.add(float64(of.Accepted), of.ProtocolId, "accepted")
	}
	for _, of := range report.Reviewers {
		got.add(float64(of.Completed), of.UserId)
		got.add(float64(of.Agreement.Count), of.UserId, "agreed")
		got.add(float64(of.Agreement.Total), of.UserId, "compared")
	}
	for _, p := range f.counted(want, false) {
		want.add(1, p.ProtocolId)
		want.add(one(p.Outcome == ev.Outcome_OUTCOME_ACCEPT), p.ProtocolId, "accepted")
		for _, a := range answersOf(p) {
			for _, b := range answersOf(p) {
				want.add(one(a.UserId != b.UserId && a.NodeId == b.NodeId), a.UserId, "compared")
				want.add(one(a.UserId != b.UserId && a.NodeId == b.NodeId && score(a) == score(b)), a.UserId, "agreed")
			}
		}
	}
	seen := map[string]bool{}
	for _, p := range f.selected {
		for _, a := range answersOf(p) {
			if p.Status != aggregate.Running && a.UserId != "" && !seen[a.Id] {
				seen[a.Id] = true
				want.add(1, a.UserId)
			}
		}
	}
	f.same("statistics", got, want)
}

func (f *fold) rank(withRunning bool) {
	got, want := tally{}, tally{}
	for request, place := (&v1.RankSubjectsRequest{Filter: f.filter, NodeId: "mean", PageSize: 2, IncludeRunning: withRunning}), 0; ; {
		page := Must(f.reader.RankSubjects(f.t.Context(), request))(f.t)
		for _, s := range page.Subjects {
			place++
			got.add(1, place, s.Rank, s.SubjectId, s.Value)
		}
		if request.PageToken = page.NextPageToken; page.NextPageToken == "" {
			got.addLeftOut(page.LeftOut)
			got.add(float64(page.Unranked), "unranked")
			break
		}
	}
	var ranked []*v1.RankedSubject
	for _, p := range f.counted(want, withRunning || f.filter.Status == aggregate.Running) {
		var sum, count float64
		for _, a := range answersOf(p) {
			sum, count = sum+one(a.NodeId == "pair")*score(a), count+one(a.NodeId == "pair")
		}
		if p.Status == aggregate.Cancelled || count == 0 || (p.Status != aggregate.Running && p.Nodes[1].Value == nil) {
			want.add(1, "unranked")
		} else {
			ranked = append(ranked, &v1.RankedSubject{SubjectId: p.Subject.Id, Value: sum / count})
		}
	}
	slices.SortFunc(ranked, func(a, b *v1.RankedSubject) int {
		return cmp.Or(cmp.Compare(b.Value, a.Value), cmp.Compare(a.SubjectId, b.SubjectId))
	})
	for i, s := range ranked {
		want.add(1, i+1, 1+slices.IndexFunc(ranked, func(other *v1.RankedSubject) bool { return other.Value == s.Value }), s.SubjectId, s.Value)
	}
	f.same("rank", got, want)
}

func (f *fold) agreement(withRunning bool) {
	request, got, want := &v1.GetAgreementRequest{Filter: f.filter, IncludeRunning: withRunning}, tally{}, tally{}
	if slices.ContainsFunc(f.selected, func(p *v1.Process) bool { return len(p.Subject.Metadata) > 0 }) {
		request.Gold = "Label"
	}
	report := Must(f.reader.GetAgreement(f.t.Context(), request))(f.t)
	got.addLeftOut(report.LeftOut)
	got.add(float64(report.LeftOut.Closed), "closed")
	gotAudits, wantAudits := tally{}, tally{}
	for _, of := range slices.Concat(report.Pairs, report.Nodes, report.Audits) {
		for _, cell := range of.Confusion {
			into := got
			if slices.Contains(report.Audits, of) {
				into = gotAudits
			}
			into.add(float64(cell.Count), of.NodeId, of.Names[0], of.Names[1], cell.First, cell.Second)
		}
	}
	for _, of := range report.Gold {
		got.add(float64(of.GetAnswers()), of.UserId, "labelled")
		got.add(float64(of.GetCorrect()), of.UserId, "correct")
	}
	for _, p := range f.counted(want, withRunning || f.filter.Status == aggregate.Running) {
		if p.Sight != access.Everything {
			want.add(1, "closed")
			continue
		}
		for _, a := range answersOf(p) {
			want.add(one(p.Subject.Metadata["label"] != ""), a.UserId, "labelled")
			want.add(one(p.Subject.Metadata["label"] == fmt.Sprint(score(a), ".0")), a.UserId, "correct")
			for _, b := range answersOf(p) {
				want.add(one(f.name(a) < f.name(b) && a.NodeId == b.NodeId), a.NodeId, f.name(a), f.name(b), score(a), score(b))
			}
		}
		want.add(one(p.ProtocolId == f.protocols[2] && p.Nodes[0].Status == aggregate.NodeCompleted && p.Nodes[2].Status == aggregate.NodeCompleted),
			"", "pair", "third", events.Word(p.Nodes[1].Outcome), events.Word(p.Nodes[3].Outcome))
	}
	f.same("agreement", got, want)
	f.compared["nodes"] += len(report.Nodes)
	for _, audit := range f.all {
		if audited := f.audited(audit); audit.Outcome != 0 && !f.replaced(audit) && audited.GetOutcome() != 0 && (f.selects(audit) || f.selects(audited)) {
			wantAudits.add(1, "", audited.ProtocolId, audit.ProtocolId, events.Word(audited.Outcome), events.Word(audit.Outcome))
		}
	}
	f.same("audits", gotAudits, wantAudits)
}

func (f *fold) name(a *v1.Assignment) string {
	return fmt.Sprint("Reviewer ", 1+slices.IndexFunc(f.people, func(c *Client) bool { return c.ID == a.UserId }))
}

func (f *fold) audited(audit *v1.Process) *v1.Process {
	if at := slices.Index(f.ids, audit.Subject.AuditedProcessId); at >= 0 {
		return f.all[at]
	}
	return nil
}

func (f *fold) results() {
	text, got, want := Must(exportTable(f.t, f.reader, &v1.ExportTableRequest{Table: "results", Filter: f.filter}))(f.t), tally{}, tally{}
	records := Must(csv.NewReader(strings.NewReader(strings.TrimPrefix(text, "\uFEFF"))).ReadAll())(f.t)
	for row, record := range records[1:] {
		for i, heading := range records[0] {
			got.add(one(record[i] != "" && regexp.MustCompile(`process_id|outcome|_value|_score|_rationale|metadata`).MatchString(heading)), row, heading, record[i])
		}
	}
	for row, p := range slices.DeleteFunc(slices.Clone(f.selected), f.replaced) {
		cells := map[string]string{
			"process_id": p.Id, "outcome": events.Word(p.Outcome), "metadata_label": p.Subject.Metadata["label"],
			"audited_process_id": p.Subject.AuditedProcessId, "audited_outcome": events.Word(f.audited(p).GetOutcome()),
		}
		for _, node := range p.Nodes {
			want.add(one(node.Value != nil), row, node.Id+"_value", node.GetValue())
		}
		for _, a := range answersOf(p) {
			seat := fmt.Sprint(a.NodeId, "_", a.Seat)
			cells[seat+"_score"], cells[seat+"_rationale"] = fmt.Sprint(score(a)), a.Answer.RationaleMd
		}
		for heading, cell := range cells {
			want.add(one(cell != ""), row, heading, cell)
		}
	}
	f.same("results", got, want)
}

func (f *fold) whatIf() {
	ctx, got, want := f.t.Context(), tally{}, tally{}
	for _, result := range Must(f.reader.WhatIf(ctx, &v1.WhatIfRequest{Filter: f.filter, UnderProtocolId: f.protocols[2], IncludeUnchanged: true}))(f.t).Results {
		got.add(1, result)
	}
	for _, p := range f.counted(tally{}, false) {
		if p.Outcome != 0 && p.Sight == access.Everything {
			want.add(1, Must(f.reader.WhatIf(ctx, &v1.WhatIfRequest{ProcessId: p.Id, UnderProtocolId: f.protocols[2]}))(f.t).Results[0])
		}
	}
	f.same("what-if", got, want)
}

// progress folds the admin's processes, because the counts cover those in outline too.
func (f *fold) progress() {
	ctx, got, want := f.t.Context(), tally{}, tally{}
	report := Must(f.reader.GetProgress(ctx, &v1.GetProgressRequest{ProtocolId: f.filter.ProtocolId, CampaignId: f.filter.CampaignId}))(f.t)
	got.add(float64(report.GetDecided()), aggregate.Completed)
	got.add(float64(report.GetWaiting()), aggregate.Running)
	got.add(float64(report.GetInconclusive()), aggregate.Inconclusive)
	got.add(float64(report.GetCancelled()), aggregate.Cancelled)
	for _, person := range report.People {
		got.add(float64(person.GetCompleted()), person.UserId, aggregate.Answered)
		got.add(float64(person.GetHeld()), person.UserId, aggregate.Held)
		got.add(float64(person.LastActive.GetSeconds()), person.UserId, "last")
		if at := slices.IndexFunc(f.people[:4], func(c *Client) bool { return c.ID == person.UserId }); at >= 0 && f.reader == f.Admin {
			got.add(float64(person.GetLeftToTake()), person.UserId, "left")
			for _, seat := range Must(f.people[at].PickReview(ctx, &v1.PickReviewRequest{ProtocolId: f.filter.ProtocolId, CampaignId: f.filter.CampaignId, PageSize: 1000}))(f.t).Seats {
				want.add(one(!seat.Declined), person.UserId, "left")
			}
		}
	}
	seen, last := map[string]bool{}, map[string]int64{}
	for _, shown := range f.all {
		p := f.truth[shown.Id]
		if !f.selects(p) {
			continue
		}
		if want.add(one(!f.replaced(p)), p.Status); f.isParty(p) {
			continue
		}
		for _, a := range p.Assignments {
			elsewhere := a.CarriedFromProcessId != "" && f.filter.ProtocolId == "" // it counts where it was given
			if (a.Status == aggregate.Answered || a.Status == aggregate.Held) && !elsewhere && !seen[a.Id] {
				seen[a.Id] = true
				want.add(1, a.UserId, a.Status)
			}
			if at := a.ClaimedAt; a.CarriedFromProcessId == "" && report.ClosedProcesses == 0 {
				if a.Status == aggregate.Answered || a.Status == aggregate.Declined {
					at = a.EndedAt
				}
				last[a.UserId] = max(last[a.UserId], at.Seconds)
			}
		}
	}
	for userID, at := range last {
		want.add(float64(at), userID, "last")
	}
	f.same("progress", got, want)
}

func TestEveryReportEqualsANaiveFoldOfTheLog(t *testing.T) {
	t.Parallel()
	compared := map[string]int{}
	for seed := range uint64(2) {
		w := newWorld(t, seed)
		w.compared = compared
		filters := []*v1.ProcessFilter{{}, {CampaignId: w.campaigns[1]}, {Status: aggregate.Running}, {ReviewerUserId: w.people[1].ID}}
		for _, id := range append(w.protocols, w.audit) {
			for _, filter := range filters[:4] {
				filters = append(filters, proto.CloneOf(filter))
				filters[len(filters)-1].ProtocolId = id
			}
		}
		filters = append(filters, &v1.ProcessFilter{Search: "s1", Status: aggregate.Completed})
		for _, reader := range []*Client{w.Admin, w.party, w.people[0], w.people[4]} {
			f := &fold{world: w, reader: reader}
			for _, id := range w.ids {
				f.all = append(f.all, Must(reader.GetProcess(t.Context(), &v1.GetProcessRequest{ProcessId: id}))(t).Process)
				if reader == w.Admin {
					w.truth[id] = f.all[len(f.all)-1]
					compared["carried answers"] += len(slices.DeleteFunc(answersOf(w.truth[id]), func(a *v1.Assignment) bool { return a.CarriedFromProcessId == "" }))
				}
			}
			for _, f.filter = range filters {
				f.compareAll()
			}
		}
		w.AuditClean()
	}
	for _, report := range []string{"carried answers", "list", "statistics", "rank", "agreement", "nodes", "audits", "results", "what-if", "progress"} {
		if compared[report] < 5 {
			t.Errorf("there was too little to compare for %s: %v", report, compared)
		}
	}
}

func (f *fold) compareAll() {
	f.selected = slices.DeleteFunc(slices.Clone(f.all), func(p *v1.Process) bool { return !f.selects(p) })
	f.list()
	f.statistics()
	f.results()
	if f.filter.Status == 0 {
		f.whatIf()
	}
	if f.filter.Status == 0 && f.filter.ReviewerUserId == "" {
		f.progress()
	}
	for _, withRunning := range []bool{false, true} {
		if f.filter.ProtocolId != "" {
			f.rank(withRunning)
			f.agreement(withRunning)
		}
	}
}
