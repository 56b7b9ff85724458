package cli

import (
	"context"
	"fmt"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/cli/console"
	"github.com/assize/assize/internal/cli/remote"
	"github.com/assize/assize/internal/quote"
)

type statusCmd struct {
	Scope scope      `embed:""`
	Page  limitFlags `embed:""`
	Lag   bool       `help:"Show instead how far this server's view is behind the log."`
}

func (*statusCmd) Help() string {
	return "MISSING counts seats without a completed review, held or not. CANDIDATES counts the people who could still fill them. A node with too few will reach its deadline unless you add reviewers."
}

func (c *statusCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	if c.Lag {
		lag, err := api.Feed.GetLag(ctx, new(assizev1.GetLagRequest))
		return a.show(lag, err, func() {
			a.out.Linef("The view is at %d of %d: %s behind the log.", lag.GetViewSequence(), lag.GetLogSequence(), quote.Count(lag.GetCommitsBehind(), "commit"))
		})
	}
	protocolID, err := resolveProtocol(ctx, api, c.Scope.Protocol)
	if err != nil {
		return err
	}
	res, err := api.Processes.ListOpenNodes(ctx, &assizev1.ListOpenNodesRequest{
		CampaignId: string(c.Scope.Campaign), ProtocolId: protocolID, PageSize: c.Page.size(),
	})
	return a.show(res, err, func() {
		table := console.NewTable("TIME LEFT", "PROCESS", "NODE", "MISSING", "HELD", "CANDIDATES", "SUBJECT")
		short := 0
		for _, node := range res.GetNodes() {
			candidates := number(node.GetCandidates())
			if node.GetHosted() {
				candidates = "hosted"
			} else if node.GetCandidates() < node.GetSeatsMissing() {
				candidates += " (too few)"
				short++
			}
			table.Add(timeLeft(node.GetDeadline()), node.GetProcessId(), node.GetNodeId(),
				fmt.Sprintf("%d of %d", node.GetSeatsMissing(), node.GetSeats()), number(node.GetSeatsHeld()),
				candidates, title(node.GetSubjectTitle()))
		}
		if closed := res.GetClosedProcesses(); closed > 0 {
			a.list(table, "No node that you may see is waiting for reviewers.")
			a.notes.Linef("This leaves out %s that you have reviewed, submitted or are conflicted on.", quote.Count(closed, "running process"))
		} else {
			a.list(table, "No node is waiting for reviewers.")
		}
		if shown := len(res.GetNodes()); shown < int(res.GetTotal()) {
			a.notes.Linef("Showing %d of %d open nodes: raise --limit, or filter by --campaign or --protocol.", shown, res.GetTotal())
		}
		if short > 0 {
			a.notes.Linef("warning: %s cannot finish unless more reviewers become eligible.", quote.Count(short, "node"))
		}
	})
}
