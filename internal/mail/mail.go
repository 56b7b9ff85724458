// Package mail owns what the engine mails: invitations, sign-in links, reminders, nudges and warnings
// of deadlines. A request only notes in the user's mailbox that a mail is wanted. A worker writes the
// mail later, by asking what its reader could ask, and hands it to an SMTP server.
package mail

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/query"
	"github.com/assize/assize/internal/report"
)

const day = 24 * time.Hour

// A kind is one kind of mail.
type kind struct {
	row *access.Operation
	// delivery returns its state in a mailbox.
	delivery func(*identity.Mailbox) *identity.Delivery
	// giveUpAfter is how long a mail that was asked for is tried.
	giveUpAfter time.Duration
	// due reports whether it is time to send one unasked. It is nil for the kinds that are only sent on request.
	due func(box identity.Mailbox, now time.Time) bool
	// optional is set if it goes only to those who want reminders.
	optional bool
	// linkLife is how long its sign-in link works, or 0 if it has none.
	linkLife time.Duration
	// write returns the mail for the context's caller, or nil if there is nothing to say. last is the
	// delivery of the previous mail of this kind.
	write func(s *Service, ctx context.Context, last identity.Delivery) (*letter, error)
}

var (
	signInMail = &kind{
		row: access.SignInMail, delivery: func(box *identity.Mailbox) *identity.Delivery { return &box.SignIn },
		giveUpAfter: signInLinkLife, linkLife: signInLinkLife, write: (*Service).writeSignIn,
	}
	invitationMail = &kind{
		row: access.InvitationMail, delivery: func(box *identity.Mailbox) *identity.Delivery { return &box.Invitation },
		giveUpAfter: 3 * day, linkLife: invitationLinkLife, write: (*Service).writeInvitation,
	}
	reminderMail = &kind{
		row: access.ReminderMail, delivery: func(box *identity.Mailbox) *identity.Delivery { return &box.Reminder },
		due: reminderDue, optional: true, write: (*Service).writeReminder,
	}
	nudgeMail = &kind{
		row: access.NudgeMail, delivery: func(box *identity.Mailbox) *identity.Delivery { return &box.Nudge },
		giveUpAfter: day, optional: true, write: (*Service).writeNudge,
	}
	deadlinesMail = &kind{
		row: access.DeadlinesMail, delivery: func(box *identity.Mailbox) *identity.Delivery { return &box.Deadlines },
		due: deadlinesDue, optional: true, write: (*Service).writeDeadlines,
	}
	kinds = []*kind{signInMail, invitationMail, reminderMail, nudgeMail, deadlinesMail}
)

// ready reports whether a mail of this kind is to be tried now.
func (k *kind) ready(box identity.Mailbox, now time.Time) bool {
	delivery := k.delivery(&box)
	return !now.Before(delivery.RetryAt) && (delivery.Queued || (k.due != nil && box.WantsReminders() && k.due(box, now)))
}

// ask queues a mail of this kind.
func (k *kind) ask(box *identity.Mailbox, now time.Time) {
	delivery := k.delivery(box)
	delivery.AskedAt, delivery.Queued = now, true
	delivery.Problem, delivery.Failures, delivery.RetryAt = "", 0, time.Time{}
}

// Service takes requests for mail, and sends it while Run is running.
type Service struct {
	server  *Server
	read    *query.Service
	reports *report.Service
	people  *identity.Service
	logger  *slog.Logger

	// Each kind has a queue and a connection of its own, so that no sign-in link waits behind a thousand reminders.
	queues       map[*kind]*queue
	linkRequests linkRequests
	// surveyed is when the last whole survey of the mailboxes began, in Unix seconds.
	surveyed atomic.Int64
}

// New returns a service that sends through server. If that is nil, it sends nothing and refuses to be asked.
func New(server *Server, read *query.Service, reports *report.Service, logger *slog.Logger) *Service {
	s := &Service{server: server, read: read, reports: reports, people: read.Identity, logger: logger, queues: map[*kind]*queue{}, linkRequests: newLinkRequests()}
	for _, k := range kinds {
		s.queues[k] = newQueue()
	}
	return s
}

// Enabled reports whether the engine has a mail server.
func (s *Service) Enabled() bool { return s.server != nil }

func (s *Service) checkEnabled() error {
	if s.Enabled() {
		return nil
	}
	return refusal.NotSetUp.New("this engine sends no mail; start it with --smtp and --mail-from")
}

// authorize returns the context's caller if they may do the operation, and the engine sends mail.
func (s *Service) authorize(ctx context.Context, operation *access.Operation) (access.Caller, error) {
	caller, err := identity.Authorize(ctx, operation)
	if err != nil {
		return caller, err
	}
	return caller, s.checkEnabled()
}

// addressee returns a user who may get mail, or else the obstacle to that in words.
func (s *Service) addressee(ctx context.Context, userID string) (to identity.Addressee, obstacle string, err error) {
	to, err = s.people.Addressee(ctx, userID)
	if refused := refusal.As(err); refused != nil {
		obstacle, err = refused.Message, nil
	}
	return to, obstacle, err
}

// Run sends mail until ctx ends.
func (s *Service) Run(ctx context.Context) {
	if !s.Enabled() {
		return
	}
	var workers sync.WaitGroup
	for _, k := range kinds {
		workers.Go(func() { s.sendAll(ctx, k) })
	}
	workers.Go(func() { s.serveLinkRequests(ctx) })
	s.watch(ctx)
	workers.Wait()
}

// Backlog returns when the mailboxes were last surveyed, in Unix seconds, and how many mails of each
// kind this engine has yet to deal with.
func (s *Service) Backlog() (surveyed int64, queued map[string]int) {
	surveyed, queued = s.surveyed.Load(), map[string]int{}
	for k, q := range s.queues {
		queued[k.row.Name] = q.length()
	}
	return surveyed, queued
}
