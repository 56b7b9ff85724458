package mail

import (
	"context"
	"crypto/subtle"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/paging"
)

// reminderDue is true once a day has passed since any mail told the user what waits for them.
func reminderDue(box identity.Mailbox, now time.Time) bool {
	return !slices.ContainsFunc([]identity.Delivery{box.Reminder, box.Nudge, box.Invitation}, func(other identity.Delivery) bool {
		return other.Queued || (!other.Deadline.IsZero() && now.Sub(other.SentAt) < day)
	})
}

// writeWaiting says how many seats the caller's queue offers, and the nearest deadline. It returns nil if there are none.
func (s *Service) writeWaiting(ctx context.Context) (*letter, error) {
	picked, err := s.read.PickReview(ctx, &v1.PickReviewRequest{PageSize: paging.MaxSize})
	if err != nil {
		return nil, err
	}
	seats := slices.DeleteFunc(picked.Seats, (*v1.Seat).GetDeclined)
	if len(seats) == 0 {
		return nil, nil
	}
	waiting, deadline := humanize.Comma(int64(len(seats)))+" reviews are waiting for you", "The nearest deadline is "
	switch len(seats) {
	case 1:
		waiting, deadline = "1 review is waiting for you", "Its deadline is "
	case paging.MaxSize:
		waiting = "At least " + waiting
	}
	nearest := seats[0].Deadline.AsTime()
	return &letter{
		Subject: waiting, Paragraphs: []string{waiting + ". " + deadline + when(nearest, s.read.Now()) + "."},
		Action: "Open your queue", Link: s.read.PublicURL + "/reviews", deadline: nearest,
	}, nil
}

func (s *Service) writeReminder(ctx context.Context, _ identity.Delivery) (*letter, error) {
	reminder, err := s.writeWaiting(ctx)
	if reminder != nil {
		reminder.Footnote = "You get at most one reminder a day, and none when nothing is waiting."
	}
	return reminder, err
}

// Reminders is a user's choice, and whether mail can reach them.
type Reminders struct {
	On      bool
	Address string
	// Warnings is set for an organizer, whose reminders are warnings of deadlines.
	Warnings bool
	// Obstacle says why they get no mail, or is "".
	Obstacle string
}

// GetReminders returns the caller's choice.
func (s *Service) GetReminders(ctx context.Context) (Reminders, error) {
	caller, err := s.authorize(ctx, access.ChooseReminders)
	if err != nil {
		return Reminders{}, err
	}
	to, obstacle, err := s.addressee(ctx, caller.UserID)
	if obstacle != "" || err != nil {
		return Reminders{Obstacle: obstacle}, err
	}
	box, err := s.people.Mailbox(ctx, caller.UserID)
	return Reminders{On: box.WantsReminders(), Address: to.Email, Warnings: to.May(access.DeadlinesMail) == nil}, err
}

// ChooseReminders turns the caller's reminders on or off. A later invitation does not change that choice.
func (s *Service) ChooseReminders(ctx context.Context, on bool) error {
	caller, err := s.authorize(ctx, access.ChooseReminders)
	if err != nil {
		return err
	}
	return s.changeMailbox(ctx, caller.UserID, func(box *identity.Mailbox) { box.Reminders = &on })
}

// Subscribed reports whether a user gets reminders. It needs no sign-in, only the key from the
// unsubscribe link in the user's mails.
func (s *Service) Subscribed(ctx context.Context, userID, key string) (bool, error) {
	unknown := refusal.NotFound.New("this link was not copied whole, or its account is gone")
	if !events.UserID.Fits(userID) {
		return false, unknown
	}
	box, err := s.people.Mailbox(ctx, userID)
	if err == nil && (box.UnsubscribeKey == "" || subtle.ConstantTimeCompare([]byte(key), []byte(box.UnsubscribeKey)) != 1) {
		return false, unknown
	}
	return box.WantsReminders(), err
}

// Unsubscribe stops a user's reminders, given the same key as Subscribed.
func (s *Service) Unsubscribe(ctx context.Context, userID, key string) error {
	if subscribed, err := s.Subscribed(ctx, userID, key); !subscribed {
		return err
	}
	return s.changeMailbox(ctx, userID, func(box *identity.Mailbox) { box.Reminders = new(false) })
}
