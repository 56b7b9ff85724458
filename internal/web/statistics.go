package web

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	"google.golang.org/protobuf/proto"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/protocol"
)

// How many rows the statistics page gives to reviewers and to each ranking, and for how many protocols
// it shows agreement, each of which takes another pass over the processes.
const (
	shownReviewers  = 100
	shownRanks      = 10
	shownAgreements = 10
)

type statisticsView struct {
	*selection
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
	// Agreement is nil if the page does not show it.
	Agreement *agreementView
}

// share is one outcome's part of a stacked bar. From and Part are fractions of the whole.
type share struct {
	Word       string
	Count      uint64
	From, Part float64
}

// stack places shares side by side, and also returns their sum.
func stack(shares []share) (_ []share, total uint64) {
	for _, one := range shares {
		total += one.Count
	}
	from := 0.0
	for i := range shares {
		shares[i].From, shares[i].Part = from, float64(shares[i].Count)/float64(max(total, 1))
		from += shares[i].Part
	}
	return shares, total
}

func (s *site) statistics(w http.ResponseWriter, r *http.Request) error {
	chosen, err := s.listed(r, 1, "")
	if err != nil {
		return err
	}
	var got *v1.GetStatisticsResponse
	if chosen.refused == nil {
		got, chosen.refused = s.reports.GetStatistics(r.Context(), &v1.GetStatisticsRequest{Filter: chosen.Selected})
	}
	reviewers := got.GetReviewers()
	slices.SortStableFunc(reviewers, func(a, b *v1.ReviewerStatistics) int { return cmp.Compare(b.Completed, a.Completed) })
	view := statisticsView{
		selection: chosen, Reviewers: reviewers[:min(shownReviewers, len(reviewers))], AllReviewers: len(reviewers),
		Assistance: got.GetAssistance(), LeftOut: got.GetLeftOut(),
	}
	for i, one := range got.GetProtocols() {
		section, err := s.protocolSection(r.Context(), chosen, one, i < shownAgreements)
		if err != nil {
			return err
		}
		view.Sections = append(view.Sections, section)
	}
	return s.showForm(w, r, page{Template: "statistics", Title: "Statistics", Tab: "audit", Body: view}, chosen.refused)
}

func (s *site) protocolSection(ctx context.Context, chosen *selection, of *v1.ProtocolStatistics, withAgreement bool) (protocolSection, error) {
	section, selected := protocolSection{ProtocolStatistics: of}, proto.CloneOf(chosen.Selected)
	selected.ProtocolId = of.ProtocolId
	section.Mix, _ = stack([]share{
		{Word: "accept", Count: of.Accepted}, {Word: "reject", Count: of.Rejected}, {Word: "unresolved", Count: of.Unresolved},
		{Word: "inconclusive", Count: of.Inconclusive}, {Word: "cancelled", Count: of.Cancelled},
	})
	document, err := s.protocol(ctx, of.ProtocolId)
	if err != nil {
		return section, err
	}
	for _, node := range document.Nodes {
		if node.Reduce == nil || node.Reduce.Op != protocol.Threshold {
			continue
		}
		ranked, err := s.reports.RankSubjects(ctx, &v1.RankSubjectsRequest{Filter: selected, NodeId: node.ID, PageSize: shownRanks})
		if err != nil {
			return section, err
		}
		section.Rankings = append(section.Rankings, ranked)
	}
	if !withAgreement {
		return section, nil
	}
	agreement, err := s.reports.GetAgreement(ctx, &v1.GetAgreementRequest{Filter: selected, MaxPairs: previewedPairs})
	if err == nil {
		section.Agreement = agreementOf(agreement, chosen.Titles)
	}
	return section, err
}

func (s *site) ranking(w http.ResponseWriter, r *http.Request) error {
	chosen, err := s.listed(r, 1, "")
	if err != nil {
		return err
	}
	var ranked *v1.RankSubjectsResponse
	title := "Ranking"
	if chosen.needProtocol(); chosen.refused == nil {
		ranked, chosen.refused = s.reports.RankSubjects(r.Context(), &v1.RankSubjectsRequest{Filter: chosen.Selected, NodeId: chosen.Kept["node"], PageToken: r.FormValue("page")})
	}
	if ranked != nil {
		title += " by " + ranked.NodeId
	}
	return s.showForm(w, r, page{Template: "ranking", Title: title, Tab: "audit", Body: struct {
		*selection
		Ranked *v1.RankSubjectsResponse
		Later  bool
	}{chosen, ranked, r.FormValue("page") != ""}}, chosen.refused)
}
