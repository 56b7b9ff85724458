package web

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"google.golang.org/protobuf/types/known/durationpb"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/protocol"
)

// How many rows the statistics page gives to reviewers, and to each ranking.
const (
	shownReviewers = 100
	shownRanks     = 10
)

// noValue stands for a figure that is undefined, which is not zero.
const noValue = "–"

type statisticsView struct {
	selection
	Sections     []protocolSection
	Reviewers    []*v1.ReviewerStatistics
	AllReviewers int
	Assistance   []*v1.AssistanceStatistics
	LeftOut      *v1.LeftOut
}

type protocolSection struct {
	*v1.ProtocolStatistics
	Mix      []share
	Rankings []*v1.RankSubjectsResponse
}

// share is one outcome's part of a stacked bar. From and Part are fractions of the whole.
type share struct {
	Word       string
	Count      uint64
	From, Part float64
}

func mixOf(p *v1.ProtocolStatistics) []share {
	mix := []share{
		{Word: "accept", Count: p.Accepted}, {Word: "reject", Count: p.Rejected}, {Word: "unresolved", Count: p.Unresolved},
		{Word: "inconclusive", Count: p.Inconclusive}, {Word: "cancelled", Count: p.Cancelled},
	}
	from := 0.0
	for i := range mix {
		mix[i].From, mix[i].Part = from, float64(mix[i].Count)/float64(max(p.Processes, 1))
		from += mix[i].Part
	}
	return mix
}

func (s *site) statistics(w http.ResponseWriter, r *http.Request) error {
	chosen, err := s.selection(r)
	if err != nil {
		return err
	}
	got, failure := s.reports.GetStatistics(r.Context(), &v1.GetStatisticsRequest{Filter: chosen.processes})
	reviewers := got.GetReviewers()
	slices.SortStableFunc(reviewers, func(a, b *v1.ReviewerStatistics) int { return cmp.Compare(b.Completed, a.Completed) })
	view := statisticsView{
		selection: chosen, Reviewers: reviewers[:min(shownReviewers, len(reviewers))], AllReviewers: len(reviewers),
		Assistance: got.GetAssistance(), LeftOut: got.GetLeftOut(),
	}
	for _, one := range got.GetProtocols() {
		document, err := s.protocol(r.Context(), one.ProtocolId)
		if err != nil {
			return err
		}
		section := protocolSection{ProtocolStatistics: one, Mix: mixOf(one)}
		chosen.processes.ProtocolId = one.ProtocolId
		for _, node := range document.Nodes {
			if node.Reduce == nil || node.Reduce.Op != protocol.Threshold {
				continue
			}
			ranked, err := s.reports.RankSubjects(r.Context(), &v1.RankSubjectsRequest{Filter: chosen.processes, NodeId: node.ID, PageSize: shownRanks})
			if err != nil {
				return err
			}
			section.Rankings = append(section.Rankings, ranked)
		}
		view.Sections = append(view.Sections, section)
	}
	return s.showSelected(w, r, page{Template: "statistics", Title: "Statistics", Body: view}, failure)
}

func (s *site) ranking(w http.ResponseWriter, r *http.Request) error {
	chosen, err := s.selection(r)
	if err != nil {
		return err
	}
	ranked, err := s.reports.RankSubjects(r.Context(), &v1.RankSubjectsRequest{Filter: chosen.processes, NodeId: r.FormValue("node"), PageToken: r.FormValue("page")})
	if err != nil {
		return err
	}
	return s.render(w, r, page{Template: "ranking", Title: "Ranking", Tab: "audit", Body: struct {
		selection
		Ranked *v1.RankSubjectsResponse
	}{chosen, ranked}})
}

func percent(fraction float64) string { return fmt.Sprint(math.Round(fraction*1000)/10, "%") }

func rate(r *v1.Rate) string {
	if r.GetTotal() == 0 {
		return noValue
	}
	return percent(r.GetValue())
}

func twoPlaces(value *float64) string {
	if value == nil {
		return noValue
	}
	return fmt.Sprintf("%.2f", *value)
}

func count(n uint64) string { return humanize.Comma(int64(n)) }

func took(d *durationpb.Duration) string {
	switch {
	case d == nil:
		return noValue
	case d.AsDuration() < time.Minute:
		return fmt.Sprintf("%d s", d.Seconds)
	}
	return length(d.AsDuration())
}
