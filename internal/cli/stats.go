package cli

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/cli/console"
	"github.com/assize/assize/internal/cli/remote"
	"github.com/assize/assize/internal/events"
)

// noValue is printed for a statistic that has no data.
const noValue = "-"

type statsCmd struct {
	Filter processFilter `embed:""`
}

func (*statsCmd) Help() string {
	return "Only finished, current processes count. Agreement is the share of answers that lean the way their process ended. " +
		"Alpha is Krippendorff's: 1 where reviewers always agree, 0 where they agree as by chance."
}

func (c *statsCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	filter, err := c.Filter.resolve(ctx, a, api)
	if err != nil {
		return err
	}
	res, err := api.Reports.GetStatistics(ctx, &assizev1.GetStatisticsRequest{Filter: filter})
	return a.show(res, err, func() {
		if len(res.GetProtocols()) == 0 {
			a.notes.Linef("No finished processes match.")
		}
		for i, of := range res.GetProtocols() {
			if i > 0 {
				a.out.Blank()
			}
			a.out.Fields("Protocol", of.GetTitle()+" ("+of.GetProtocolId()+")",
				"Finished", fmt.Sprintf("%d: %d accepted, %d rejected, %d unresolved, %d inconclusive, %d cancelled",
					of.GetProcesses(), of.GetAccepted(), of.GetRejected(), of.GetUnresolved(), of.GetInconclusive(), of.GetCancelled()),
				"Escalated", rateText(of.GetEscalation()),
				"Time to decide", "median "+elapsed(of.GetMedianTimeToDecide())+", 90th percentile "+elapsed(of.GetP90TimeToDecide()),
				"Lapsed", rateText(of.GetLapses()), "Declined", rateText(of.GetDeclines()))
		}
		for _, table := range []*console.Table{alphaTable(res), reviewerTable(res), assistanceTable(res)} {
			if !table.Empty() {
				a.out.Blank()
				a.out.Table(table)
			}
		}
		a.noteLeftOut(res.GetLeftOut())
	})
}

func alphaTable(res *assizev1.GetStatisticsResponse) *console.Table {
	table := console.NewTable("PROTOCOL", "NODE", "FIELD", "ASSISTANCE", "METRIC", "ALPHA", "PROCESSES", "ANSWERS")
	add := func(among string, measured []*assizev1.Reliability) {
		for _, of := range measured {
			table.Add(of.GetProtocolId(), of.GetNodeId(), of.GetField(), among, of.GetMetric(),
				cmp.Or(textIf(of.Alpha != nil, fmt.Sprintf("%.3f", of.GetAlpha())), noValue), number(of.GetUnits()), number(of.GetAnswers()))
		}
	}
	for _, of := range res.GetProtocols() {
		add("any", of.GetReliability())
	}
	if len(res.GetAssistance()) > 1 { // with only one kind of assistance, these rows would repeat those above
		for _, of := range res.GetAssistance() {
			add(assistanceName(of), of.GetReliability())
		}
	}
	return table
}

func reviewerTable(res *assizev1.GetStatisticsResponse) *console.Table {
	table := console.NewTable("REVIEWER", "NAME", "ANSWERS", "AGREEMENT", "LAPSED", "DECLINED", "MEDIAN TIME")
	for _, of := range res.GetReviewers() {
		table.Add(of.GetUserId(), title(of.GetName()), number(of.GetCompleted()), rateText(of.GetAgreement()),
			rateText(of.GetLapses()), rateText(of.GetDeclines()), elapsed(of.GetMedianTimeToAnswer()))
	}
	return table
}

func assistanceTable(res *assizev1.GetStatisticsResponse) *console.Table {
	table := console.NewTable("ASSISTANCE", "ANSWERS", "AGREEMENT", "MEDIAN TIME")
	for _, of := range res.GetAssistance() {
		table.Add(assistanceName(of), number(of.GetCompleted()), rateText(of.GetAgreement()), elapsed(of.GetMedianTimeToAnswer()))
	}
	return table
}

func assistanceName(of *assizev1.AssistanceStatistics) string {
	return cmp.Or(title(joinNonEmpty("/", of.GetProvider(), of.GetModel())), "none")
}

func rateText(rate *assizev1.Rate) string {
	if rate.GetTotal() == 0 {
		return noValue
	}
	return fmt.Sprintf("%.1f%% (%d of %d)", 100*rate.GetValue(), rate.GetCount(), rate.GetTotal())
}

func elapsed(d *durationpb.Duration) string {
	switch {
	case d == nil:
		return noValue
	case d.AsDuration() < time.Minute:
		return d.AsDuration().Round(time.Millisecond).String()
	}
	return formatDuration(d.AsDuration())
}

type rankCmd struct {
	Node   string        `placeholder:"ID" help:"The threshold node to rank by. Default: the protocol's only one."`
	Filter processFilter `embed:""`
	Page   paging        `embed:""`
}

func (*rankCmd) Help() string {
	return "It needs --protocol. Only finished, current processes count, and equal values share a rank.\n\n" +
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
		return api.Reports.RankSubjects(ctx, &assizev1.RankSubjectsRequest{Filter: filter, NodeId: c.Node, PageSize: size, PageToken: token})
	})
	return a.showPages(res, err, func() {
		table := console.NewTable("RANK", "VALUE", "OUTCOME", "PROCESS", "SUBJECT ID", "TITLE")
		for _, ranked := range res.GetSubjects() {
			table.Add(number(ranked.GetRank()), fmt.Sprintf("%.6g", ranked.GetValue()), events.Word(ranked.GetOutcome()), ranked.GetProcessId(),
				title(ranked.GetSubjectId()), title(ranked.GetSubjectTitle()))
		}
		a.list(table, "No finished process has a value to rank by.")
		if res.GetUnranked() > 0 {
			a.notes.Linef("Left out: %s, cancelled or with no value from %s.", count(res.GetUnranked(), "subject"), res.GetNodeId())
		}
		a.noteLeftOut(res.GetLeftOut())
	})
}
