package web

import (
	"html/template"
	"math"
	"net/http"
	"slices"

	"google.golang.org/protobuf/types/known/structpb"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/web/form"
)

// maxPartsBytes is about how much HTML the parts of one page take together.
const maxPartsBytes = 1 << 20

// A part is an answer, or some other value on a page that can be long. The page shows as much as
// fits the part's share, and links to a page of its own for the whole. Both pages are made from the
// same reply, so they hide the same things.
type part struct {
	// Name is the end of the part's own address.
	Name, Title string
	Confidence  *float64
	Assistance  *v1.Assistance

	value       *structpb.Value
	shape       *form.Shape
	rationaleMd string
	cited       []*ev.Citation

	// The rest is set by layOut.
	Response, Config *outline
	Rationale        template.HTML
	Citations        []citation
	// Page is the address of the page that the part belongs to.
	Page string
	// Cut means that something is left out.
	Cut bool
}

type citation struct {
	*ev.Citation
	// Key is that of the cited material, if it is in the reader's bundle, and Link leads to it.
	Key, Link string
}

// parts are those of one page.
type parts struct {
	// page is the address of that page.
	page      string
	materials []*v1.Material
	all       []*part
}

// addAnswer adds an answer, with the labels and in the order of shape if there is one.
func (ps *parts) addAnswer(name, title string, answer *v1.Answer, shape *form.Shape) *part {
	p := &part{
		Name: name, Title: title, Confidence: answer.Confidence, Assistance: answer.Assistance,
		shape: shape, rationaleMd: answer.RationaleMd, cited: answer.Citations,
	}
	if answer.Response != nil {
		p.value = structpb.NewStructValue(answer.Response)
	}
	ps.all = append(ps.all, p)
	return p
}

func (ps *parts) addValue(name, title string, value *structpb.Value) *part {
	p := &part{Name: name, Title: title, value: value}
	ps.all = append(ps.all, p)
	return p
}

// addBackground adds those of a subject's prior scores and stage evidence that are set.
func (ps *parts) addBackground(priorScores, stageEvidence *structpb.Value) (added []*part) {
	if priorScores != nil {
		added = append(added, ps.addValue("prior-scores", "Prior scores", priorScores))
	}
	if stageEvidence != nil {
		added = append(added, ps.addValue("stage-evidence", "Evidence of earlier stages", stageEvidence))
	}
	return added
}

// layOut gives each part an equal share of the page.
func (ps *parts) layOut() {
	for _, p := range ps.all {
		p.layOut(ps, "", maxPartsBytes/len(ps.all))
	}
}

// layOut fills in what is shown. materialsPage is empty if the materials are on the same page.
func (p *part) layOut(of *parts, materialsPage string, share int) {
	e := &excerpt{left: share / 2} // so that a long response leaves half for its rationale
	p.Response = e.outline(p.shape, p.value)
	e.left += share / 2
	p.Rationale = e.markdown(p.rationaleMd)
	for _, cited := range p.cited {
		if !e.take(citationBytes + 2*escapedLength(cited.Uri)) {
			break
		}
		shown := citation{Citation: &ev.Citation{Uri: cited.Uri, Locator: e.text(cited.Locator), Quote: e.text(cited.Quote)}}
		if i := slices.IndexFunc(of.materials, func(m *v1.Material) bool { return m.Uri == cited.Uri }); i >= 0 {
			shown.Key, shown.Link = e.text(of.materials[i].Key), materialsPage
		}
		p.Citations = append(p.Citations, shown)
	}
	p.Config = e.outline(nil, p.Assistance.GetConfig())
	p.Page, p.Cut = of.page, e.cut
}

// showPart shows the whole of the part that the request names. Its size is bounded by the limit on an answer.
func (s *site) showPart(w http.ResponseWriter, r *http.Request, of *parts, p page) error {
	i := slices.IndexFunc(of.all, func(one *part) bool { return one.Name == r.PathValue("part") })
	if i < 0 {
		return refusal.NotFound.New("this page has no part %.40q; go back and follow a link", r.PathValue("part"))
	}
	of.all[i].layOut(of, of.page, math.MaxInt)
	p.Template, p.Body = "part", of.all[i]
	return s.render(w, r, p)
}
