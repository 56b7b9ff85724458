package cli

import (
	"cmp"
	"context"
	"slices"
	"time"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/cli/console"
	"github.com/assize/assize/internal/cli/remote"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/mail"
	"github.com/assize/assize/internal/quote"
)

const (
	invitationQueued      = assizev1.InvitationStatus_INVITATION_STATUS_QUEUED
	invitationSent        = assizev1.InvitationStatus_INVITATION_STATUS_SENT
	invitationUnconfirmed = assizev1.InvitationStatus_INVITATION_STATUS_UNCONFIRMED

	// inviteWait is how long the command waits for the next mail to be sent. The engine goes on sending after that.
	inviteWait = 5 * time.Second
	// inviteWaitIfFailing replaces inviteWait while the mail server is known to fail.
	inviteWaitIfFailing = time.Second
	invitePoll          = 100 * time.Millisecond
	// invitesPolled is how many of the oldest waiting invitations one poll asks about.
	invitesPolled = 100
)

type userInviteCmd struct {
	Users []string `arg:"" user:"" name:"user" sep:"none" help:"The users."`
}

func (*userInviteCmd) Help() string {
	return "The link works once, within 7 days. It also turns on the user's reminders, unless they have turned them off. " +
		"The command fails unless every mail was sent, and lists those that were not."
}

func (c *userInviteCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	var ids []string
	for _, id := range c.Users {
		if !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	invited, err := a.invite(ctx, api, ids, false)
	if err != nil {
		return err
	}
	if a.flags.JSON {
		a.out.Message(invited)
	}
	return a.reportInvitations(invited, 0)
}

// invite queues invitations, and shows a progress bar until each has been sent or has failed, or the mail
// server stalls. With onlyNew, the result leaves out the people who were invited before.
func (a *app) invite(ctx context.Context, api *remote.Client, userIDs []string, onlyNew bool) (*assizev1.ListInvitationsResponse, error) {
	all := new(assizev1.ListInvitationsResponse)
	for some := range slices.Chunk(userIDs, mail.MaxInvitations) {
		queued, err := api.Mail.InviteUsers(ctx, &assizev1.InviteUsersRequest{UserIds: some, OnlyNew: onlyNew})
		if err != nil {
			return nil, err
		}
		all.Invitations = append(all.Invitations, slices.DeleteFunc(queued.Invitations, func(one *assizev1.Invitation) bool {
			return one.Status == invitationSent || one.Status == invitationUnconfirmed
		})...)
	}
	bar := a.notes.Progress("Invitations", uint64(len(all.Invitations)))
	defer bar.Clear()
	settled := func(one *assizev1.Invitation) bool {
		return one.Problem != "" || (one.Status != invitationQueued && one.Status != invitationUnconfirmed)
	}
	waiting := slices.DeleteFunc(slices.Clone(all.Invitations), settled)
	for moved := time.Now(); len(waiting) > 0; {
		select {
		case <-ctx.Done():
			a.notes.Linef("The engine goes on sending the invitations.")
			return nil, ctx.Err()
		case <-time.After(invitePoll):
		}
		polled, still := waiting[:min(invitesPolled, len(waiting))], time.Since(moved)
		last := still > inviteWait || (all.ServerProblem != "" && still > inviteWaitIfFailing)
		if last {
			polled = waiting
		}
		if err := refreshInvitations(ctx, api, polled, &all.ServerProblem); err != nil {
			return nil, err
		}
		before := len(waiting)
		if waiting = slices.DeleteFunc(waiting, settled); len(waiting) < before {
			moved = time.Now()
		} else if last {
			break
		}
		bar.Set(uint64(len(all.Invitations) - len(waiting)))
	}
	return all, nil
}

// refreshInvitations brings invitations up to date, in place.
func refreshInvitations(ctx context.Context, api *remote.Client, invitations []*assizev1.Invitation, serverProblem *string) error {
	for some := range slices.Chunk(invitations, mail.MaxInvitations) {
		request := new(assizev1.ListInvitationsRequest)
		for _, one := range some {
			request.UserIds = append(request.UserIds, one.UserId)
		}
		listed, err := api.Mail.ListInvitations(ctx, request)
		if err != nil {
			return err
		}
		*serverProblem = listed.ServerProblem
		for i, now := range listed.Invitations {
			some[i].Status, some[i].Problem, some[i].SentAt = now.Status, now.Problem, now.SentAt
		}
	}
	return nil
}

// reportInvitations lists the invitations that were not sent, and fails if there are any. earlier counts
// the people who were left out because they had one already.
func (a *app) reportInvitations(invited *assizev1.ListInvitationsResponse, earlier int) error {
	unsent, sent, queued := console.NewTable("NAME", "EMAIL", "STATUS", "WHY"), 0, 0
	for _, one := range invited.Invitations {
		why := one.Problem
		switch one.Status {
		case invitationSent:
			sent++
			continue
		case invitationQueued:
			queued++
		case invitationUnconfirmed:
			why = "the mail server has not said whether it took it; if it does not arrive, invite them again"
		}
		unsent.Add(title(one.Name), one.Email, cmp.Or(events.Word(one.Status), "changed"), why)
	}
	a.notes.Linef("Sent %s%s.", quote.Count(sent, "invitation"), textIf(earlier > 0, "; "+number(earlier)+" had one already"))
	if unsent.Empty() {
		return nil
	}
	a.notes.Linef("Not sent:")
	a.notes.Table(unsent)
	if queued > 0 {
		a.notes.Linef("The engine goes on trying those that are queued, for three days.%s", textIf(invited.ServerProblem != "", " The mail server fails: "+invited.ServerProblem))
	}
	return errReported
}
