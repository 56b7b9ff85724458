package web

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/protocol"
)

var (
	statusWords  = []string{"running", "completed", "inconclusive", "cancelled"}
	outcomeWords = []string{"accept", "reject", "unresolved"}
)

// processFilter reads the filter of the auditors' pages.
func processFilter(r *http.Request) (filter, *v1.ProcessFilter, error) {
	f := filterOf(r, "status", "outcome", "protocol", "campaign", "subject", "submitter", "reviewer")
	for name, words := range map[string][]string{"status": statusWords, "outcome": outcomeWords} {
		if f[name] != "" && !slices.Contains(words, f[name]) {
			return nil, nil, refusal.InvalidRequest.New("there is no %s %.40q; choose one of %s", name, f[name], strings.Join(words, ", "))
		}
	}
	return f, &v1.ProcessFilter{
		Status:     ev.ProcessStatus(ev.ProcessStatus_value["PROCESS_STATUS_"+strings.ToUpper(f["status"])]),
		Outcome:    ev.Outcome(ev.Outcome_value["OUTCOME_"+strings.ToUpper(f["outcome"])]),
		ProtocolId: f["protocol"], CampaignId: f["campaign"], SubjectId: f["subject"], SubmitterUserId: f["submitter"], ReviewerUserId: f["reviewer"],
	}, nil
}

// selection is the filter's form, which the list and the statistics share.
type selection struct {
	Filter             filter
	Statuses, Outcomes []string
	Protocols          []*v1.Protocol
	// Titles holds the protocols' titles by protocol id.
	Titles map[string]string

	processes *v1.ProcessFilter
}

func (s *site) selection(r *http.Request) (chosen selection, err error) {
	chosen = selection{Statuses: statusWords, Outcomes: outcomeWords, Titles: map[string]string{}}
	if chosen.Filter, chosen.processes, err = processFilter(r); err != nil {
		return chosen, err
	}
	for request := (&v1.ListProtocolsRequest{IncludeYanked: true, PageSize: 1000}); ; {
		listed, err := s.read.ListProtocols(r.Context(), request)
		if err != nil {
			return chosen, err
		}
		for _, one := range listed.Protocols {
			chosen.Protocols, chosen.Titles[one.Id] = append(chosen.Protocols, one), cmp.Or(one.Title, one.Slug)
		}
		if request.PageToken = listed.NextPageToken; request.PageToken == "" {
			return chosen, nil
		}
	}
}

// showSelected shows a filtered page. If the filter was refused, the form stays, to be corrected.
func (s *site) showSelected(w http.ResponseWriter, r *http.Request, p page, failure error) error {
	if p.Tab = "audit"; failure != nil {
		p.Status, p.Alert = s.explain(r, failure)
	}
	return s.render(w, r, p)
}

func (s *site) processes(w http.ResponseWriter, r *http.Request) error {
	chosen, err := s.selection(r)
	if err != nil {
		return err
	}
	listed, err := s.read.ListProcesses(r.Context(), &v1.ListProcessesRequest{Filter: chosen.processes, PageToken: r.FormValue("page")})
	return s.showSelected(w, r, page{Template: "processes", Title: "Processes", Body: struct {
		selection
		Listed *v1.ListProcessesResponse
		Later  bool
	}{chosen, listed, r.FormValue("page") != ""}}, err)
}

func (s *site) protocol(ctx context.Context, id string) (*protocol.Protocol, error) {
	got, err := s.read.GetProtocol(ctx, &v1.GetProtocolRequest{ProtocolId: id})
	if err != nil {
		return nil, err
	}
	return protocol.Load([]byte(got.DocumentJson))
}

// verdict is a process in one word: its outcome, or else its status.
func verdict(process *v1.Process) string {
	if process.Outcome != ev.Outcome_OUTCOME_UNSPECIFIED {
		return events.Word(process.Outcome)
	}
	return events.Word(process.Status)
}
