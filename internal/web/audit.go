package web

import (
	"context"
	"net/http"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/protocol"
)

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

func (s *site) protocol(ctx context.Context, id string) (*protocol.Protocol, error) {
	got, err := s.read.GetProtocol(ctx, &v1.GetProtocolRequest{ProtocolId: id})
	if err != nil {
		return nil, err
	}
	return protocol.Load([]byte(got.DocumentJson))
}

// ending is a process, or a row of a ranking.
type ending interface {
	GetStatus() ev.ProcessStatus
	GetOutcome() ev.Outcome
}

// verdict is a process in one word: its outcome if it completed, and otherwise its status.
func verdict(process ending) string {
	if process.GetStatus() == aggregate.Completed {
		return events.Word(process.GetOutcome())
	}
	return events.Word(process.GetStatus())
}

// verdictMeanings explains the two verdicts that are easily confused.
var verdictMeanings = map[string]string{
	"unresolved":   "The reviews were finished, and the rules neither accepted nor rejected.",
	"inconclusive": "It ended before its reviews were finished.",
}
