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
)

// noValue is printed for a statistic that has no data.
const noValue = "-"

type statsCmd struct {
	Filter processFilter `embed:""`
}

func (*statsCmd) Help() string {
	return "Only finished, current processes count. Agreement is how often an answer equals another answer on the same node. " +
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
				coefficient(of.Alpha), number(of.GetUnits()), number(of.GetAnswers()))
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

func coefficient(value *float64) string {
	if value == nil {
		return noValue
	}
	return fmt.Sprintf("%.3f", *value)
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
