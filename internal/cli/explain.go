package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/cli/console"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/protocol"
	"github.com/assize/assize/internal/quote"
	"github.com/assize/assize/internal/scenario/explain"
)

type explainCmd struct {
	File      string   `arg:"" help:"A protocol in YAML or JSON, or - for standard input."`
	Format    string   `enum:"text,mermaid" default:"text" help:"text, or mermaid to draw it."`
	Campaign  nonEmpty `placeholder:"ID-OR-NAME" help:"Ask the server for each node's real pool, for a subject of this campaign."`
	Submitter nonEmpty `user:"" placeholder:"USER" help:"The submitter of that subject."`
	Org       nonEmpty `placeholder:"ID-OR-NAME" help:"The organization of that subject."`
}

func (*explainCmd) Help() string {
	return "It needs a server only with --campaign, --submitter or --org, and then fails if a node that can run has more seats than eligible people."
}

type explanation struct {
	*explain.Explanation
	Pools []realPool `json:"pools,omitempty"`
}

type realPool struct {
	Node     string `json:"node"`
	Seats    uint32 `json:"seats"`
	Eligible uint32 `json:"eligible"`
}

func (c *explainCmd) Run(ctx context.Context, a *app) error {
	if a.flags.JSON && c.Format == "mermaid" {
		return usageErrorf("pass --json or --format mermaid, not both")
	}
	in, err := a.read(c.File, protocol.MaxDocumentBytes)
	if err != nil {
		return err
	}
	document, problems := protocol.Validate(in.content)
	if printProblems(a.notes, in, problems); document == nil {
		return fmt.Errorf("%s is not a valid protocol", in.name)
	}
	result := explanation{Explanation: explain.Explain(document)}
	if result.Pools, err = c.realPools(ctx, a, in); err != nil {
		return err
	}
	switch {
	case a.flags.JSON:
		a.out.JSON(result)
	case c.Format == "mermaid":
		a.out.Raw(explain.Mermaid(document, result.Explanation))
	default:
		result.print(a.out)
	}
	for _, pool := range result.Pools {
		if pool.Eligible < pool.Seats && !slices.Contains(result.Unreachable, pool.Node) {
			a.notes.Linef("error: %s cannot be filled: it has %s and %s; add reviewers, or widen its eligibility",
				pool.Node, quote.Count(pool.Seats, "seat"), quote.Count(pool.Eligible, "eligible reviewer"))
			err = errReported
		}
	}
	return err
}

func (c *explainCmd) realPools(ctx context.Context, a *app, in input) (pools []realPool, err error) {
	if c.Campaign+c.Submitter+c.Org == "" {
		return nil, nil
	}
	request := &assizev1.CountPoolsRequest{
		CampaignId:      textIf(c.Campaign != "", events.CampaignID.OrNamed(string(c.Campaign))),
		OrganizationId:  textIf(c.Org != "", events.OrganizationID.OrNamed(string(c.Org))),
		SubmitterUserId: string(c.Submitter),
	}
	if request.Source, err = in.text(); err != nil {
		return nil, err
	}
	api, err := a.connect()
	if err != nil {
		return nil, err
	}
	res, err := api.Protocols.CountPools(ctx, request)
	for _, problem := range refusalOf(err).GetProblems() {
		// The server sees only the id that was derived from the name, so report the name that the user typed.
		if group, ok := map[string]string{
			"/campaign_id": quote.Sprintf("campaign %q", c.Campaign), "/organization_id": quote.Sprintf("organization %q", c.Org),
		}[problem.GetPath()]; ok {
			return nil, fmt.Errorf("there is no %s; check its spelling, or give its id", group)
		}
	}
	for _, pool := range res.GetPools() {
		pools = append(pools, realPool{pool.GetNodeId(), pool.GetSeats(), pool.GetEligible()})
	}
	return pools, err
}

func (e explanation) print(out *console.Console) {
	out.Linef("%s", e.Title)
	out.Block(strings.ReplaceAll(e.Summary, ". ", ".\n"))
	out.Section("Not exact", strings.Join(e.Caveats, "\n"))
	for _, node := range e.Nodes {
		lines := slices.Clone(node.Words)
		for _, rule := range node.Rules {
			lines = append(lines, fmt.Sprintf("%-10s  if %s%s", rule.Outcome, rule.When, textIf(!rule.Possible, " (cannot happen)")))
		}
		out.Section(joinNonEmpty(": ", "Node "+node.ID, node.Title), strings.Join(lines, "\n"))
	}
	for _, ending := range e.Endings {
		printEnding(out, ending)
	}
	out.Section("Smallest pool", joinNonEmpty("\n",
		quote.Count(e.Pool.People, "reviewer")+", if each is eligible for every node.",
		textIf(e.Pool.Distinct > e.Pool.People, quote.Count(e.Pool.Distinct, "reviewer")+", if nobody is to sit on two nodes."),
		textIf(len(e.Pool.Unfillable) > 0, "No pool can fill "+strings.Join(e.Pool.Unfillable, ", ")+": too few users are named.")))
	out.Section("Unreachable nodes", strings.Join(e.Unreachable, ", "))
	if len(e.Pools) > 0 {
		table := console.NewTable("NODE", "SEATS", "ELIGIBLE")
		for _, pool := range e.Pools {
			table.Add(pool.Node, number(pool.Seats), number(pool.Eligible))
		}
		out.Heading("Real pools")
		out.Table(table)
	}
}

func printEnding(out *console.Console, ending explain.Ending) {
	var lines []string
	for _, path := range ending.Paths {
		var steps []string
		for _, step := range path.Steps {
			steps = append(steps, joinNonEmpty("=", step.Node, string(step.Outcome)))
		}
		lines = append(lines, fmt.Sprintf("%s, up to %s: %s", quote.Count(path.Reviews, "review"), quote.Count(path.LongestHours, "hour"), strings.Join(steps, ", ")))
	}
	if more := ending.PathCount - len(ending.Paths); more > 0 {
		lines = append(lines, fmt.Sprintf("And %d more. In all: %d to %s, up to %s.", more, ending.MinReviews, quote.Count(ending.MaxReviews, "review"), quote.Count(ending.LongestHours, "hour")))
	}
	if ending.PathCount == 0 {
		lines = append(lines, "No answers lead here.")
	}
	out.Section(fmt.Sprintf("Outcome %s: %s", ending.Outcome, quote.Count(ending.PathCount, "path")), strings.Join(lines, "\n"))
}
