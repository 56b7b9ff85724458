package mail

import (
	"context"
	"slices"
	"strings"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/parallel"
)

// A Nudge chooses among the people who have work left to take in a scope.
type Nudge struct {
	Scope *v1.GetProgressRequest
	// UserID chooses one of them, and OnlyBehind those who are behind.
	UserID     string
	OnlyBehind bool
}

// Nudgees are the people whom a Nudge chooses.
type Nudgees struct {
	// Ready would be mailed. Nudged were mailed within the last day, and Unreachable get no reminders.
	Ready, Nudged, Unreachable []*v1.PersonProgress
	// Queued are waiting for the mail server. Refused are those of Ready whose last nudge it refused.
	Queued, Refused []*v1.PersonProgress
}

// PreviewNudge says whom a nudge would reach. It chooses from what the caller's progress report shows.
func (s *Service) PreviewNudge(ctx context.Context, nudge Nudge) (*Nudgees, error) {
	if _, err := s.authorize(ctx, access.Nudge); err != nil {
		return nil, err
	}
	progress, err := s.reports.GetProgress(ctx, nudge.Scope)
	if err != nil {
		return nil, err
	}
	people := slices.DeleteFunc(progress.People, func(person *v1.PersonProgress) bool {
		return person.GetLeftToTake() == 0 || (nudge.OnlyBehind && !person.Behind) || (nudge.UserID != "" && nudge.UserID != person.UserId)
	})
	found := new(Nudgees)
	lists := make([]*[]*v1.PersonProgress, len(people))
	err = parallel.Each(ctx, len(people), func(ctx context.Context, i int) error {
		box, err := s.people.Mailbox(ctx, people[i].UserId)
		reachable := box.WantsReminders()
		if reachable {
			var obstacle string
			_, obstacle, err = s.addressee(ctx, people[i].UserId)
			reachable = obstacle == ""
		}
		switch {
		case !reachable:
			lists[i] = &found.Unreachable
		case box.Nudge.Queued:
			lists[i] = &found.Queued
		case s.nudgedToday(box):
			lists[i] = &found.Nudged
		case !box.Nudge.SentAt.IsZero() && box.Nudge.Problem != "":
			lists[i] = &found.Refused
		default:
			lists[i] = &found.Ready
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	for i, list := range lists {
		*list = append(*list, people[i])
	}
	found.Ready = append(found.Ready, found.Refused...)
	return found, nil
}

func (s *Service) nudgedToday(box identity.Mailbox) bool {
	return box.Nudge.Queued || (box.Nudge.Problem == "" && s.read.Now().Sub(box.Nudge.SentAt) < day)
}

// SendNudge queues a mail for each person who is ready. A repeat within a day mails nobody again.
func (s *Service) SendNudge(ctx context.Context, nudge Nudge) error {
	found, err := s.PreviewNudge(ctx, nudge)
	if err != nil {
		return err
	}
	return parallel.Each(ctx, len(found.Ready), func(ctx context.Context, i int) error {
		userID := found.Ready[i].UserId
		defer s.queues[nudgeMail].add(userID)
		return s.changeMailbox(ctx, userID, func(box *identity.Mailbox) {
			if !s.nudgedToday(*box) {
				nudgeMail.ask(box, s.read.Now())
			}
		})
	})
}

func (s *Service) writeNudge(ctx context.Context, _ identity.Delivery) (*letter, error) {
	nudge, err := s.writeWaiting(ctx)
	if nudge != nil {
		nudge.Subject = "From the organizers: " + strings.ToLower(nudge.Subject)
		nudge.Paragraphs = slices.Insert(nudge.Paragraphs, 0, "An organizer asks you to take a look at your queue.")
	}
	return nudge, err
}
