package cli

import (
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	eventsv1 "github.com/assize/assize/gen/assize/events/v1"
	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/cli/remote"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/quote"
)

// scope holds the flags that restrict a list to one campaign or protocol.
type scope struct {
	Campaign nonEmpty `placeholder:"CAMPAIGN" help:"Only in this campaign: an id or a name."`
	Protocol nonEmpty `placeholder:"PROTOCOL" help:"Only under this protocol: an id or a slug."`
}

func (s *scope) AfterApply(a *app) error {
	s.Campaign = nonEmpty(a.groupID(events.CampaignID, string(s.Campaign)))
	return nil
}

// processFilter holds the flags that select processes. None may be empty: an unset shell variable
// would otherwise widen a retry or a cancellation to everything.
type processFilter struct {
	Status    *string  `enum:"running,completed,inconclusive,cancelled" placeholder:"STATUS" help:"Only with this status: ${enum}."`
	Outcome   *string  `enum:"accept,reject,unresolved" placeholder:"OUTCOME" help:"Only with this outcome: ${enum}."`
	Scope     scope    `embed:""`
	SubjectID nonEmpty `placeholder:"ID" help:"Only on this subject."`
	Search    nonEmpty `placeholder:"TEXT" help:"Only with this in the subject's title or id, or in the process's id."`
	Submitter nonEmpty `user:"" placeholder:"USER" help:"Only what this user submitted."`
	Reviewer  nonEmpty `user:"" placeholder:"USER" help:"Only where this user has an assignment."`
}

func (c *processFilter) resolve(ctx context.Context, a *app, api *remote.Client) (*assizev1.ProcessFilter, error) {
	protocolID, err := resolveProtocol(ctx, api, c.Scope.Protocol)
	if err != nil {
		return nil, err
	}
	filter := &assizev1.ProcessFilter{
		ProtocolId: protocolID, CampaignId: string(c.Scope.Campaign),
		SubjectId: string(c.SubjectID), SubmitterUserId: string(c.Submitter), ReviewerUserId: string(c.Reviewer), Search: string(c.Search),
	}
	if c.Status != nil {
		filter.Status = fromWord[eventsv1.ProcessStatus](*c.Status)
	}
	if c.Outcome != nil {
		filter.Outcome = fromWord[eventsv1.Outcome](*c.Outcome)
	}
	if !(access.Sight{Level: access.Outline}).Allows(filter) {
		caller, err := api.Directory.GetCaller(ctx, new(assizev1.GetCallerRequest))
		if err != nil {
			return nil, err
		}
		if slices.Contains(caller.GetUser().GetRoles(), "reviewer") {
			a.notes.Linef("Because you review, this filter leaves out each process that runs, or has a related process that runs.")
		}
	}
	return filter, nil
}

// noteLeftOut says how many of the selected processes a report left out, and why.
func (a *app) noteLeftOut(leftOut *assizev1.LeftOut) {
	if proto.Size(leftOut) > 0 {
		a.notes.Linef("Left out: %s.", joinNonEmpty(", and ",
			textIf(leftOut.GetRunning() > 0, quote.Count(leftOut.GetRunning(), "process")+" still running"),
			textIf(leftOut.GetReplaced() > 0, quote.Count(leftOut.GetReplaced(), "process")+" replaced by another"),
			textIf(leftOut.GetClosed() > 0, quote.Count(leftOut.GetClosed(), "process")+" that you submitted or are conflicted on")))
	}
}

// suggestRunning follows noteLeftOut in a report that has the flag --running.
func (a *app) suggestRunning(leftOut *assizev1.LeftOut, passed bool) {
	if leftOut.GetRunning() > 0 && passed {
		a.notes.Linef("Those still running are closed to you: you review, or are a party to them.")
	} else if leftOut.GetRunning() > 0 {
		a.notes.Linef("Pass --running to count their answers so far.")
	}
}
