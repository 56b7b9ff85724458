package web

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate/refusal"
)

var (
	statusWords  = []string{"running", "completed", "inconclusive", "cancelled"}
	outcomeWords = []string{"accept", "reject", "unresolved"}
	// processParameters are those of a filter of processes, in the order in which a page names them.
	processParameters = []string{"search", "protocol", "campaign", "status", "outcome", "subject", "submitter", "reviewer", "current"}
)

// processFilter returns the processes that a page's filter selects, with ids in place of its names.
func (s *site) processFilter(ctx context.Context, f filter) (selected *v1.ProcessFilter, err error) {
	for name, words := range map[string][]string{"status": statusWords, "outcome": outcomeWords} {
		if f[name] != "" && !slices.Contains(words, f[name]) {
			return nil, refusal.InvalidRequest.New("there is no %s %.40q; choose one of %s", name, f[name], strings.Join(words, ", "))
		}
	}
	selected = &v1.ProcessFilter{
		Status:    ev.ProcessStatus(ev.ProcessStatus_value["PROCESS_STATUS_"+strings.ToUpper(f["status"])]),
		Outcome:   ev.Outcome(ev.Outcome_value["OUTCOME_"+strings.ToUpper(f["outcome"])]),
		SubjectId: f["subject"], Search: strings.ToValidUTF8(f["search"], "\uFFFD"), CurrentOnly: f["current"] != "",
	}
	selected.ProtocolId, selected.CampaignId, err = s.read.ResolveScope(ctx, f["protocol"], f["campaign"])
	if err == nil {
		selected.SubmitterUserId, err = s.read.ResolveUser(ctx, f["submitter"])
	}
	if err == nil {
		selected.ReviewerUserId, err = s.read.ResolveUser(ctx, f["reviewer"])
	}
	return selected, err
}

// selection is the filter of a page, and what it matches.
type selection struct {
	organizer
	// Here is the page's path. Filter is as it was typed, and Selected has its ids.
	Here               string
	Filter             filter
	Selected           *v1.ProcessFilter
	Statuses, Outcomes []string
	// InForce names each part of the filter, and Kept holds the page's other parameters.
	InForce []filterPart
	Kept    filter
	// Listed has the count of matches. It is nil if the filter was refused.
	Listed *v1.ListProcessesResponse
	// Narrowed is set if the filter leaves out the processes that the reader sees only in outline.
	Narrowed bool

	refused error
}

// A filterPart is one parameter of a filter in words, with the address of the page without it.
type filterPart struct {
	Name, Value, Without string
}

// selection reads the named parameters of a filter. If one is wrong, it sets refused and returns no error.
func (s *site) selection(r *http.Request, parameters ...string) (chosen *selection, err error) {
	ctx := r.Context()
	chosen = &selection{Here: r.URL.Path, Filter: filterOf(r, parameters...), Kept: filterOf(r, "node", "gold"), Statuses: statusWords, Outcomes: outcomeWords}
	if chosen.organizer, err = s.organizer(ctx); err != nil {
		return nil, err
	}
	if chosen.Selected, chosen.refused = s.processFilter(ctx, chosen.Filter); chosen.refused != nil {
		return chosen, nil //nolint:nilerr // the page shows it above the form
	}
	selected := chosen.Selected
	names := map[string]string{"protocol": chosen.Titles[selected.ProtocolId], "campaign": chosen.Groups[selected.CampaignId], "current": "only"}
	for name, id := range map[string]string{"submitter": selected.SubmitterUserId, "reviewer": selected.ReviewerUserId} {
		if id != "" && err == nil {
			names[name], err = s.read.Identity.Name(ctx, id)
		}
	}
	for _, name := range parameters {
		if typed := chosen.Filter[name]; typed != "" {
			chosen.InForce = append(chosen.InForce, filterPart{name, cmp.Or(names[name], typed), chosen.Filter.URL(chosen.Here, name, "", "node", chosen.Kept["node"], "gold", chosen.Kept["gold"])})
		}
	}
	chosen.Narrowed = chosen.caller.Reviews() && !(access.Sight{Level: access.Outline}).Allows(selected)
	return chosen, err
}

// listed is selection for a page with the whole filter. It also counts the matches, and reads one page of them.
func (s *site) listed(r *http.Request, size uint32, token string) (*selection, error) {
	chosen, err := s.selection(r, processParameters...)
	if err == nil && chosen.refused == nil {
		chosen.Listed, chosen.refused = s.read.ListProcesses(r.Context(), &v1.ListProcessesRequest{Filter: chosen.Selected, PageSize: size, PageToken: token, Count: true})
	}
	return chosen, err
}

// Replaced counts the matches that are not current.
func (c *selection) Replaced() uint32 { return c.Listed.GetTotal() - c.Listed.GetCurrent() }

// needProtocol refuses a filter without a protocol.
func (c *selection) needProtocol() {
	if c.refused == nil && c.Selected.ProtocolId == "" {
		c.refused = refusal.InvalidRequest.New("this page compares the answers under one protocol; choose it below")
	}
}

func (s *site) processes(w http.ResponseWriter, r *http.Request) error {
	chosen, err := s.listed(r, 0, r.FormValue("page"))
	if err != nil {
		return err
	}
	return s.showForm(w, r, page{Template: "processes", Title: "Processes", Tab: chosen.tab(), Body: struct {
		*selection
		Later bool
	}{chosen, r.FormValue("page") != ""}}, chosen.refused)
}
