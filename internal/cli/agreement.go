package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/cli/console"
	"github.com/assize/assize/internal/cli/remote"
	"github.com/assize/assize/internal/quote"
	"github.com/assize/assize/internal/report/stats"
)

// maxTablesShown is how many confusion tables of one kind are printed without --tables.
const maxTablesShown = 6

type agreementCmd struct {
	Gold    nonEmpty          `placeholder:"COLUMN" help:"The kept column, or name in the metadata, that has the right answer."`
	Means   map[string]string `mapsep:"none" placeholder:"LABEL=ANSWER" help:"With --gold, what a label stands for, such as yes=pass. Repeat it for several."`
	Running bool              `help:"Also count the answers so far in the running processes that you may see."`
	Tables  bool              `help:"Print every confusion table. Default: only where there are at most 6."`
	Limit   uint32            `default:"10000" placeholder:"N" help:"List this many pairs, those with the most subjects in common. Default, and at most: ${default}."`
	Filter  processFilter     `embed:""`
}

func (*agreementCmd) Help() string {
	return "It needs --protocol. Kappa is Cohen's: 1 where two always agree, 0 where they agree as by chance. " +
		"A label is an answer, such as pass, or a side: accept or reject.\n\n" +
		"Example:\n\n    engine agreement --protocol judge --gold label --means yes=pass --means no=fail"
}

func (c *agreementCmd) Validate() error { return checkLimit(c.Limit) }

func (c *agreementCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	if c.Filter.Scope.Protocol == "" {
		return usageErrorf("agreement compares the answers under one protocol; name it with --protocol")
	}
	if len(c.Means) > 0 && c.Gold == "" {
		return usageErrorf("--means goes with --gold")
	}
	filter, err := c.Filter.resolve(ctx, a, api)
	if err != nil {
		return err
	}
	res, err := api.Reports.GetAgreement(ctx, &assizev1.GetAgreementRequest{
		Filter: filter, Gold: string(c.Gold), LabelMeanings: c.Means, IncludeRunning: c.Running, MaxPairs: c.Limit,
	})
	if unknown := res.GetUnknownLabels(); len(unknown) > 0 {
		var labels []string
		for _, label := range slices.Sorted(maps.Keys(unknown)) {
			labels = append(labels, quote.Sprintf("%q (%d)", title(label), unknown[label]))
		}
		defer a.notes.Linef("warning: no answer could equal these labels, so their subjects are left out of accuracy: %s. Say what each stands for with --means LABEL=ANSWER.", strings.Join(labels, ", "))
	}
	return a.show(res, err, func() {
		parts := agreementParts{a.out, c.Tables, false}
		parts.accuracy(res.GetGold())
		parts.comparisons("RATER", "RATER", res.GetPairs())
		parts.comparisons("NODE", "NODE", res.GetNodes())
		parts.comparisons("AUDITED", "AUDIT", res.GetAudits())
		if !parts.begun {
			a.notes.Linef("There is nothing to compare: no subject has two answers, an audit or a label.")
		}
		if omitted := res.GetPairsOmitted(); omitted > 0 {
			a.notes.Linef("Not listed: %s with fewer subjects in common. Raise --limit, or filter by --reviewer.", quote.Count(omitted, "pair"))
		}
		if res.GetUnlabelled() > 0 {
			a.notes.Linef("Left out of accuracy: %s with no label.", quote.Count(res.GetUnlabelled(), "subject"))
		}
		a.noteLeftOut(res.GetLeftOut())
		a.suggestRunning(res.GetLeftOut(), c.Running)
	})
}

// agreementParts prints the tables of a report, with a blank line between them.
type agreementParts struct {
	out              *console.Console
	allTables, begun bool
}

func (p *agreementParts) print(table *console.Table) {
	if table.Empty() {
		return
	}
	if p.begun {
		p.out.Blank()
	}
	p.out.Table(table)
	p.begun = true
}

func (p *agreementParts) accuracy(raters []*assizev1.Accuracy) {
	table := console.NewTable("RATER", "FIELD", "ANSWERS", "CORRECT", "ABSTAINED", "ACCURACY", "WITHOUT ABSTENTIONS")
	for _, of := range raters {
		table.Add(title(of.GetName()), of.GetField(), number(of.GetAnswers()), number(of.GetCorrect()), number(of.GetAbstained()), share(of.Accuracy), share(of.AccuracyWhenAnswered))
	}
	p.print(table)
	for i := 0; i < len(raters) && (p.allTables || len(raters) <= maxTablesShown); i++ {
		p.print(confusionTable("label", raters[i].GetName(), raters[i].GetConfusion()))
	}
}

func (p *agreementParts) comparisons(first, second string, compared []*assizev1.Comparison) {
	byRaters := len(compared) > 0 && compared[0].GetNodeId() != ""
	table := console.NewTable(first, second, "SUBJECTS", "AGREED", "KAPPA", textIf(byRaters, "ON"))
	for _, of := range compared {
		table.Add(title(of.GetNames()[0]), title(of.GetNames()[1]), number(of.GetAnswers()), number(of.GetAgreed()), coefficient(of.Kappa), joinNonEmpty(" ", of.GetNodeId(), of.GetField()))
	}
	p.print(table)
	for i := 0; i < len(compared) && (p.allTables || len(compared) <= maxTablesShown); i++ {
		p.print(confusionTable(compared[i].GetNames()[0], compared[i].GetNames()[1], compared[i].GetConfusion()))
	}
}

// confusionTable has a row for each value of the first side, and a column for each of the second.
func confusionTable(first, second string, cells []*assizev1.ConfusionCell) *console.Table {
	grid, headings := stats.GridOf(cells), []string{title(first) + ` \ ` + title(second)}
	for _, column := range grid.Columns {
		headings = append(headings, title(column))
	}
	table := console.NewTable(headings...)
	for i, row := range grid.Rows {
		line := []string{title(row)}
		for _, count := range grid.Counts[i] {
			line = append(line, number(count))
		}
		table.Add(line...)
	}
	return table
}

func share(fraction *float64) string {
	if fraction == nil {
		return noValue
	}
	return fmt.Sprintf("%.1f%%", 100**fraction)
}
