package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/cli/console"
	"github.com/assize/assize/internal/cli/remote"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/quote"
)

type rankCmd struct {
	Node    string        `placeholder:"ID" help:"The threshold node to rank by. Default: the protocol's only one."`
	Running bool          `help:"Also rank the running processes that you may see, by their answers so far."`
	Filter  processFilter `embed:""`
	Page    paging        `embed:""`
}

func (*rankCmd) Help() string {
	return "It needs --protocol. Only current processes count, finished ones unless you pass --running. Equal values share a rank.\n\n" +
		"Example:\n\n    engine rank --protocol scored --limit 20"
}

func (c *rankCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	if c.Filter.Scope.Protocol == "" {
		return usageErrorf("a ranking compares the values of one protocol; name it with --protocol")
	}
	filter, err := c.Filter.resolve(ctx, a, api)
	if err != nil {
		return err
	}
	res, err := fetchPages(c.Page, (*assizev1.RankSubjectsResponse).GetSubjects, func(size uint32, token string) (*assizev1.RankSubjectsResponse, error) {
		return api.Reports.RankSubjects(ctx, &assizev1.RankSubjectsRequest{Filter: filter, NodeId: c.Node, IncludeRunning: c.Running, PageSize: size, PageToken: token})
	})
	return a.showPages(res, err, func() {
		table := console.NewTable("RANK", "VALUE", "ANSWERS", "OUTCOME", "PROCESS", "SUBJECT ID", "TITLE")
		for _, ranked := range res.GetSubjects() {
			table.Add(number(ranked.GetRank()), rankValue(ranked), number(ranked.GetAnswers()),
				cmp.Or(events.Word(ranked.GetOutcome()), events.Word(ranked.GetStatus())), ranked.GetProcessId(),
				title(ranked.GetSubjectId()), title(ranked.GetSubjectTitle()))
		}
		a.list(table, "No "+textIf(!c.Running, "finished ")+"process has a value to rank by.")
		if res.GetUnranked() > 0 {
			a.notes.Linef("Left out: %s, cancelled or with no value from %s.", quote.Count(res.GetUnranked(), "subject"), res.GetNodeId())
		}
		a.noteLeftOut(res.GetLeftOut())
		a.suggestRunning(res.GetLeftOut(), c.Running)
	})
}

// rankValue returns the exact value, so that two different values never look equal. A fraction is shown
// as a decimal, with the fraction in brackets.
func rankValue(ranked *assizev1.RankedSubject) string {
	if !strings.Contains(ranked.GetAggregate(), "/") {
		return ranked.GetAggregate()
	}
	return fmt.Sprintf("%.6g (%s)", ranked.GetValue(), ranked.GetAggregate())
}
