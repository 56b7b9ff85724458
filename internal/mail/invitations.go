package mail

import (
	"bytes"
	"context"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/parallel"
)

const (
	invitationLinkLife = 7 * day
	// MaxInvitations is how many users one call may name.
	MaxInvitations = 1000
)

// InviteUsers queues an invitation for each user who may get mail.
func (s *Service) InviteUsers(ctx context.Context, request *v1.InviteUsersRequest) (*v1.InviteUsersResponse, error) {
	invitations, err := s.invitations(ctx, access.InviteUsers, request.UserIds, func(ctx context.Context, to identity.Addressee) (delivery identity.Delivery, err error) {
		defer s.queues[invitationMail].add(to.UserID)
		err = s.people.ChangeMailbox(ctx, to.UserID, func(box *identity.Mailbox) error {
			status := statusOf(box.Invitation, to)
			if !request.OnlyNew || (status != v1.InvitationStatus_INVITATION_STATUS_SENT && status != v1.InvitationStatus_INVITATION_STATUS_UNCONFIRMED) {
				invitationMail.ask(box, s.read.Now())
			}
			delivery = box.Invitation
			return nil
		})
		return delivery, err
	})
	err = refusal.Unrepeatable(err, "some invitations may have been queued; send the request again with only_new, which mails nobody twice")
	return &v1.InviteUsersResponse{Invitations: invitations}, err
}

// ListInvitations says what became of each user's latest invitation.
func (s *Service) ListInvitations(ctx context.Context, request *v1.ListInvitationsRequest) (*v1.ListInvitationsResponse, error) {
	invitations, err := s.invitations(ctx, access.ListInvitations, request.UserIds, func(ctx context.Context, to identity.Addressee) (identity.Delivery, error) {
		box, err := s.people.Mailbox(ctx, to.UserID)
		return box.Invitation, err
	})
	return &v1.ListInvitationsResponse{Invitations: invitations, ServerProblem: s.queues[invitationMail].serverProblem()}, err
}

// invitations describes what deliveryOf returns for each user. One who may get no mail is described as failed.
func (s *Service) invitations(ctx context.Context, operation *access.Operation, userIDs []string,
	deliveryOf func(context.Context, identity.Addressee) (identity.Delivery, error),
) ([]*v1.Invitation, error) {
	if _, err := s.authorize(ctx, operation); err != nil {
		return nil, err
	}
	if len(userIDs) > MaxInvitations {
		return nil, refusal.InvalidRequest.New("%d users were named, and one call may name %d", len(userIDs), MaxInvitations)
	}
	users := make([]*v1.User, len(userIDs))
	err := s.read.Repository.Directory.Current(ctx, func(dir *directory.State) error {
		for i, id := range userIDs {
			user, err := dir.User(id)
			if err != nil {
				return err
			}
			users[i] = user.Show()
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	list := make([]*v1.Invitation, len(users))
	return list, parallel.Each(ctx, len(users), func(ctx context.Context, i int) error {
		user := users[i]
		if err := s.people.AddProfiles(ctx, user); err != nil {
			return err
		}
		to, obstacle, err := s.addressee(ctx, user.Id)
		delivery := identity.Delivery{Problem: obstacle}
		if obstacle == "" && err == nil {
			delivery, err = deliveryOf(ctx, to)
		}
		list[i] = &v1.Invitation{UserId: user.Id, Name: user.DisplayName, Email: user.Email, Status: statusOf(delivery, to)}
		if list[i].Status != v1.InvitationStatus_INVITATION_STATUS_UNSPECIFIED {
			list[i].Problem, list[i].SentAt = delivery.Problem, events.Stamp(delivery.SentAt)
		}
		return err
	})
}

func statusOf(delivery identity.Delivery, to identity.Addressee) v1.InvitationStatus {
	switch {
	case delivery.Queued:
		return v1.InvitationStatus_INVITATION_STATUS_QUEUED
	case delivery.AddressHash != nil && !bytes.Equal(delivery.AddressHash, identity.AddressHash(to.Email)):
		return v1.InvitationStatus_INVITATION_STATUS_UNSPECIFIED
	case delivery.Problem != "":
		return v1.InvitationStatus_INVITATION_STATUS_FAILED
	case delivery.Confirmed:
		return v1.InvitationStatus_INVITATION_STATUS_SENT
	case !delivery.SentAt.IsZero():
		return v1.InvitationStatus_INVITATION_STATUS_UNCONFIRMED
	}
	return v1.InvitationStatus_INVITATION_STATUS_UNSPECIFIED
}

func (s *Service) writeInvitation(ctx context.Context, _ identity.Delivery) (*letter, error) {
	caller, err := identity.CallerOf(ctx)
	if err != nil {
		return nil, err
	}
	invitation := &letter{
		Subject: "You are invited to Assize", Paragraphs: []string{"You have been given an account at " + s.read.PublicURL + "."}, Action: "Sign in",
		Footnote: "There is no password. This link signs one browser in, once, within 7 days, so do not forward it. Later, ask for a new one on the sign-in page.",
	}
	if !caller.Reviews() {
		return invitation, nil
	}
	invitation.Subject, invitation.Paragraphs[0] = "You are invited to review", "You are invited to review at "+s.read.PublicURL+"."
	waiting, err := s.writeWaiting(ctx)
	if waiting != nil {
		invitation.Paragraphs, invitation.deadline = append(invitation.Paragraphs, waiting.Paragraphs...), waiting.deadline
	}
	return invitation, err
}
