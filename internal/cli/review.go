package cli

import (
	"context"
	"fmt"
	"strings"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/cli/console"
	"github.com/assize/assize/internal/cli/remote"
	"github.com/assize/assize/internal/events"
)

type reviewCmd struct {
	Delegate actAsFlag `embed:""`

	Pick    reviewPickCmd    `cmd:"" help:"List the seats that you can claim, most urgent first."`
	Claim   reviewClaimCmd   `cmd:"" help:"Claim a seat, and show what to review."`
	Next    reviewNextCmd    `cmd:"" help:"Claim one of the most urgent seats, and show what to review."`
	Show    reviewShowCmd    `cmd:"" help:"Show one of your assignments again."`
	Submit  reviewSubmitCmd  `cmd:"" help:"Answer on a seat that you hold."`
	Decline reviewDeclineCmd `cmd:"" help:"Give up a seat that you hold."`
	List    reviewListCmd    `cmd:"" help:"List your assignments, newest first."`
}

// seatScope holds the flags that narrow the search for a seat.
type seatScope struct {
	Scope   scope  `embed:""`
	Purpose string `placeholder:"PURPOSE" help:"Only for this purpose: acceptance, triage, ranking or audit."`
}

type reviewPickCmd struct {
	Seats seatScope  `embed:""`
	Page  limitFlags `embed:""`
}

func (c *reviewPickCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	protocolID, err := resolveProtocol(ctx, api, c.Seats.Scope.Protocol)
	if err != nil {
		return err
	}
	res, err := api.Reviews.PickReview(ctx, &assizev1.PickReviewRequest{
		PageSize: c.Page.size(), CampaignId: string(c.Seats.Scope.Campaign), ProtocolId: protocolID, Purpose: c.Seats.Purpose,
	})
	return a.show(res, err, func() {
		seats := res.GetSeats()
		table := console.NewTable("PROCESS", "NODE", "OPEN SEATS", "TIME LEFT", "HOLD", "SUBJECT")
		for _, seat := range seats {
			table.Add(seat.GetProcessId(), seat.GetNodeId()+textIf(seat.GetDeclined(), " (declined)"), number(seat.GetOpenSeats()),
				timeLeft(seat.GetDeadline()), number(seat.GetHoldMinutes())+"m", title(seat.GetSubjectTitle()))
		}
		a.list(table, whyNoSeat(res.GetNoSeat()))
		if len(seats) > 0 {
			a.hint("Claim the first", "review", "claim", seats[0].GetProcessId(), seats[0].GetNodeId())
		}
	})
}

func whyNoSeat(none *assizev1.NoSeat) string {
	return "Nothing to claim. " + none.GetMessage() +
		textIf(none.GetHeldUntil() != nil, " The first hold ends in "+timeLeft(none.GetHeldUntil())+".")
}

type reviewClaimCmd struct {
	Process string `arg:"" name:"process-id" help:"The process."`
	Node    string `arg:"" name:"node-id" help:"Its review node."`
}

func (c *reviewClaimCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	res, err := api.Reviews.ClaimReview(ctx, &assizev1.ClaimReviewRequest{ProcessId: c.Process, NodeId: c.Node})
	return a.show(res, err, func() { a.printAssignment(c.Process, res.GetAssignment(), res.GetBundle()) })
}

type reviewNextCmd struct {
	Seats seatScope `embed:""`
}

func (*reviewNextCmd) Help() string {
	return "With nothing to claim it says why, and exits with status 0."
}

func (c *reviewNextCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	protocolID, err := resolveProtocol(ctx, api, c.Seats.Scope.Protocol)
	if err != nil {
		return err
	}
	res, err := api.Reviews.ClaimNextReview(ctx, &assizev1.ClaimNextReviewRequest{
		CampaignId: string(c.Seats.Scope.Campaign), ProtocolId: protocolID, Purpose: c.Seats.Purpose,
	})
	return a.show(res, err, func() {
		if res.GetNoSeat() != nil {
			a.notes.Linef("%s", whyNoSeat(res.GetNoSeat()))
			return
		}
		a.printAssignment(res.GetBundle().GetProcessId(), res.GetAssignment(), res.GetBundle())
	})
}

// myAssignment holds the arguments that name one of the caller's assignments.
type myAssignment struct {
	Process    string   `arg:"" name:"process-id" help:"The process."`
	Assignment nonEmpty `arg:"" optional:"" name:"assignment-id" help:"Default: the one that you hold on the process, or else your latest."`
}

func (m myAssignment) resolve(ctx context.Context, api *remote.Client) (string, error) {
	if m.Assignment != "" {
		return string(m.Assignment), nil
	}
	held, err := m.search(ctx, api, "claimed")
	if err != nil {
		return "", err
	}
	if len(held) > 1 {
		var choices strings.Builder
		for _, assignment := range held {
			fmt.Fprintf(&choices, "\n%s, on the node %s", assignment.GetId(), assignment.GetNodeId())
		}
		return "", usageErrorf("you hold %d seats on %s, so name the assignment too:%s", len(held), m.Process, choices.String())
	}
	if len(held) == 0 {
		if held, err = m.search(ctx, api); err != nil {
			return "", err
		}
	}
	if len(held) == 0 {
		return "", fmt.Errorf("you have no assignment on %s: claim a seat first, with `engine review claim`", m.Process)
	}
	return held[0].GetId(), nil
}

// search returns the caller's assignments on the process, newest first.
func (m myAssignment) search(ctx context.Context, api *remote.Client, statuses ...string) ([]*assizev1.Assignment, error) {
	list := reviewListCmd{Statuses: statuses, Page: paging{All: true}}
	res, err := list.fetch(ctx, api)
	var found []*assizev1.Assignment
	for _, mine := range res.GetAssignments() {
		if mine.GetAssignment().GetProcessId() == m.Process {
			found = append(found, mine.GetAssignment())
		}
	}
	return found, err
}

type reviewShowCmd struct {
	Which myAssignment `embed:""`
}

func (c *reviewShowCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	id, err := c.Which.resolve(ctx, api)
	if err != nil {
		return err
	}
	res, err := api.Reviews.GetAssignment(ctx, &assizev1.GetAssignmentRequest{ProcessId: c.Which.Process, AssignmentId: id})
	return a.show(res, err, func() { a.printAssignment(c.Which.Process, res.GetAssignment(), res.GetBundle()) })
}

type reviewDeclineCmd struct {
	Which  myAssignment `embed:""`
	Reason string       `placeholder:"TEXT" help:"Why, for the record."`
}

func (c *reviewDeclineCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	id, err := c.Which.resolve(ctx, api)
	if err != nil {
		return err
	}
	res, err := api.Reviews.DeclineReview(ctx, &assizev1.DeclineReviewRequest{ProcessId: c.Which.Process, AssignmentId: id, Reason: c.Reason})
	return a.show(res, err, func() { a.out.Linef("Declined %s on the node %s.", id, res.GetAssignment().GetNodeId()) })
}

type reviewListCmd struct {
	Statuses []string `name:"status" enum:"claimed,completed,declined,lapsed,closed" placeholder:"STATUS" help:"Only with these statuses: ${enum}."`
	Page     paging   `embed:""`
}

func (c *reviewListCmd) fetch(ctx context.Context, api *remote.Client) (*assizev1.ListMyAssignmentsResponse, error) {
	var statuses []assizev1.AssignmentStatus
	for _, status := range c.Statuses {
		statuses = append(statuses, fromWord[assizev1.AssignmentStatus](status))
	}
	return fetchPages(c.Page, (*assizev1.ListMyAssignmentsResponse).GetAssignments, func(size uint32, token string) (*assizev1.ListMyAssignmentsResponse, error) {
		return api.Reviews.ListMyAssignments(ctx, &assizev1.ListMyAssignmentsRequest{Statuses: statuses, PageSize: size, PageToken: token})
	})
}

func (c *reviewListCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	res, err := c.fetch(ctx, api)
	return a.showPages(res, err, func() {
		table := console.NewTable("PROCESS", "ASSIGNMENT", "NODE", "STATUS", "SUBJECT")
		for _, mine := range res.GetAssignments() {
			assignment := mine.GetAssignment()
			table.Add(assignment.GetProcessId(), assignment.GetId(), assignment.GetNodeId(),
				joinNonEmpty(", ", events.Word(assignment.GetStatus()), holdLeft(assignment)), title(mine.GetSubjectTitle()))
		}
		a.list(table, "No assignments match.")
	})
}
