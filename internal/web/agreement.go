package web

import (
	"net/http"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/report/stats"
)

// How many pairs of raters the statistics show for each protocol, and the agreement page for one.
const (
	previewedPairs = 4
	shownPairs     = 100
)

type agreementView struct {
	*v1.GetAgreementResponse
	Compared []agreementTable
	Accuracy []accuracyTable
}

// An agreementTable compares two raters, two nodes, or audits with what they audited.
type agreementTable struct {
	*v1.Comparison
	About string
	Table confusionTable
}

type accuracyTable struct {
	*v1.Accuracy
	Table confusionTable
}

// A confusionTable has a row for each value of the First side, and a column for each of the Second.
type confusionTable struct {
	First, Second string
	stats.Grid
}

// agreementOf lays a report out. titles names protocols by id.
func agreementOf(got *v1.GetAgreementResponse, titles map[string]string) *agreementView {
	view := &agreementView{GetAgreementResponse: got}
	for _, pair := range got.Pairs {
		view.add(pair, pair.NodeId+", "+pair.Field, pair.Names[0], pair.Names[1])
	}
	for _, nodes := range got.Nodes {
		view.add(nodes, "two nodes, by outcome", nodes.Names[0], nodes.Names[1])
	}
	for _, audits := range got.Audits {
		view.add(audits, "decisions and their audits", titles[audits.Names[0]], titles[audits.Names[1]])
	}
	for _, rater := range got.Gold[:min(shownPairs, len(got.Gold))] {
		view.Accuracy = append(view.Accuracy, accuracyTable{rater, confusionTable{"Label", rater.Name, stats.GridOf(rater.Confusion)}})
	}
	return view
}

func (v *agreementView) add(compared *v1.Comparison, about, first, second string) {
	v.Compared = append(v.Compared, agreementTable{compared, about, confusionTable{first, second, stats.GridOf(compared.Confusion)}})
}

func (s *site) agreement(w http.ResponseWriter, r *http.Request) error {
	chosen, err := s.listed(r, 1, "")
	if err != nil {
		return err
	}
	view := struct {
		*selection
		Agreement *agreementView
	}{selection: chosen}
	if chosen.needProtocol(); chosen.refused == nil {
		var got *v1.GetAgreementResponse
		got, chosen.refused = s.reports.GetAgreement(r.Context(), &v1.GetAgreementRequest{Filter: chosen.Selected, Gold: chosen.Kept["gold"], MaxPairs: shownPairs})
		if chosen.refused == nil {
			view.Agreement = agreementOf(got, chosen.Titles)
		}
	}
	return s.showForm(w, r, page{Template: "agreement", Title: "Agreement", Tab: "audit", Body: view}, chosen.refused)
}
