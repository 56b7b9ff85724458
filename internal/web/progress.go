package web

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/report"
)

// How many rows the progress page gives to people, and to the processes that ran out of time.
const (
	shownPeople       = 200
	shownInconclusive = 10
)

type progressView struct {
	*selection
	// Outlook is nil if the filter was refused.
	*report.Outlook
	Subjects  uint64
	Mix       []share
	Chart     *progressChart
	OutOfTime []*v1.Process
	// Person is the text searched for. Found counts the people who match it, and Shown lists the first of
	// them. Behind counts everyone who is behind, whether they match or not.
	Person        string
	Shown         []*v1.PersonProgress
	Found, Behind int
	// MostDone is the most answers that anyone has given, and at least 1.
	MostDone uint32
	MayNudge bool
}

func (s *site) progress(w http.ResponseWriter, r *http.Request) error {
	ctx := r.Context()
	chosen, err := s.selection(r, "protocol", "campaign")
	if err != nil {
		return err
	}
	view := &progressView{selection: chosen, Person: strings.TrimSpace(r.FormValue("person")), MayNudge: s.mail.Enabled() && chosen.caller.May(access.Nudge) == nil}
	p := page{Template: "progress", Title: "Progress", Tab: "progress", Body: view}
	if chosen.refused == nil {
		view.Outlook, chosen.refused = s.reports.GetOutlook(ctx, &v1.GetProgressRequest{ProtocolId: chosen.Selected.ProtocolId, CampaignId: chosen.Selected.CampaignId})
	}
	if chosen.refused != nil {
		return s.showForm(w, r, p, chosen.refused)
	}
	if view.GetInconclusive() > 0 {
		listed, err := s.read.ListProcesses(ctx, &v1.ListProcessesRequest{Filter: outOfTime(chosen.Selected), PageSize: shownInconclusive})
		if err != nil {
			return err
		}
		view.OutOfTime = listed.Processes
	}
	view.Mix, view.Subjects = stack([]share{
		{Word: "completed", Count: uint64(view.GetDecided())}, {Word: "running", Count: uint64(view.GetWaiting())},
		{Word: "inconclusive", Count: uint64(view.GetInconclusive())}, {Word: "cancelled", Count: uint64(view.GetCancelled())},
	})
	view.Chart = progressChartOf(view.Totals, view.GetDecided(), view.GetDecided()+view.GetWaiting()+view.GetInconclusive())
	view.choosePeople()
	return s.render(w, r, p)
}

// outOfTime selects the current, inconclusive processes of a protocol and a campaign.
func outOfTime(scope *v1.ProcessFilter) *v1.ProcessFilter {
	return &v1.ProcessFilter{ProtocolId: scope.ProtocolId, CampaignId: scope.CampaignId, Status: aggregate.Inconclusive, CurrentOnly: true}
}

// choosePeople puts those who are behind first, the furthest behind at the top, and the rest by name.
func (v *progressView) choosePeople() {
	var behind, others []*v1.PersonProgress
	v.MostDone = 1
	for _, person := range v.People {
		if v.MostDone = max(v.MostDone, person.GetCompleted()); person.Behind {
			v.Behind++
		}
		switch {
		case !strings.Contains(strings.ToLower(person.Name+"\n"+person.Email+"\n"+person.UserId), strings.ToLower(v.Person)):
		case person.Behind:
			behind = append(behind, person)
		default:
			others = append(others, person)
		}
	}
	slices.SortStableFunc(behind, func(a, b *v1.PersonProgress) int { return cmp.Compare(a.GetCompleted(), b.GetCompleted()) })
	found := slices.Concat(behind, others)
	v.Shown, v.Found = found[:min(shownPeople, len(found))], len(found)
}

// Bar returns the width of a person's bar.
func (v *progressView) Bar(person *v1.PersonProgress) string {
	return percent(float64(person.GetCompleted()) / float64(v.MostDone))
}

// A progressChart draws a running total in a box of 1000 by 100, which the page stretches.
type progressChart struct {
	Line     string
	From, To report.Total
	// Subjects counts those that can be decided, and Closed the decided ones that are not drawn.
	Subjects, Closed uint32
}

func progressChartOf(totals []report.Total, decided, subjects uint32) *progressChart {
	if len(totals) < 2 {
		return nil
	}
	chart := &progressChart{From: totals[0], To: totals[len(totals)-1]}
	chart.Subjects, chart.Closed = max(subjects, chart.To.Count, 1), decided-min(decided, chart.To.Count)
	points := make([]string, len(totals))
	for i, total := range totals {
		across := float64(total.At.Sub(chart.From.At)) / float64(chart.To.At.Sub(chart.From.At))
		points[i] = fmt.Sprintf("%.1f %.1f", 1000*across, 100-100*float64(total.Count)/float64(chart.Top()))
	}
	chart.Line = "M" + strings.Join(points, "L")
	return chart
}

// Top is the count at the top of the box. It is even, so that the middle is a whole number.
func (c *progressChart) Top() uint32 { return c.Subjects + c.Subjects%2 }

// Half labels the line across the middle.
func (c *progressChart) Half() string { return count(c.Top() / 2) }
