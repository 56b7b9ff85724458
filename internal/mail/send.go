package mail

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"time"

	gomail "github.com/wneessen/go-mail"

	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/crash"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/metrics"
)

const (
	// tick is how often the workers look at the engine's clock.
	tick = 250 * time.Millisecond
	// A worker that fails pauses for minPause, and twice as long each time, up to maxPause.
	minPause, maxPause = time.Second, 30 * time.Second
	// A mail that the server puts off is tried after minRetry, and twice as long each time, up to maxRetry.
	minRetry, maxRetry = 5 * time.Second, 30 * time.Minute
	// settleTimeout is how long the outcome of a mail may take to store, even as the engine stops.
	settleTimeout = 5 * time.Second
)

// sendAll sends the mails of one kind, one at a time, until ctx ends.
func (s *Service) sendAll(ctx context.Context, k *kind) {
	q, conn, pause := s.queues[k], &connection{server: s.server}, time.Duration(0)
	defer conn.close()
	for ctx.Err() == nil {
		wait := tick
		if userID, found := q.take(s.read.Now()); !found {
			conn.close()
		} else if err := crash.Contain(func() error { return s.attempt(ctx, k, conn, userID) })(); err == nil {
			pause = 0
			continue
		} else if ctx.Err() == nil {
			conn.close()
			q.putBack(userID)
			select {
			case <-q.added: // only a later request cuts the pause short
			default:
			}
			pause = min(max(2*pause, minPause), maxPause)
			wait = pause
			s.logger.Warn("could not send mail; it will be tried again", "kind", k.row.Name, "queued", q.length(), "cause", err)
		}
		select {
		case <-ctx.Done():
		case <-q.added:
		case <-time.After(wait):
		}
	}
}

// attempt sends a user the mail that they are owed, if any. It returns an error only for a failure
// that would affect the next user too.
//
// The mail is marked as sent before it is handed over, and that is undone only if the server is known
// not to have it. So no engine, and no restart, sends it twice.
func (s *Service) attempt(ctx context.Context, k *kind, conn *connection, userID string) error {
	owed, err := s.owed(ctx, k, userID)
	if owed != nil && !conn.isOpen() {
		if err := conn.open(ctx); err != nil {
			return s.unreachable(k, err)
		}
		owed, err = s.owed(ctx, k, userID) // connecting can take minutes
	}
	if owed == nil {
		return err
	}
	before, taken, err := s.take(ctx, k, owed)
	if !taken {
		return err
	}
	got := outcome{result: unreachable}
	message, err := s.complete(ctx, k, owed)
	if err == nil {
		if got = conn.send(message); got.result == unreachable {
			err = s.unreachable(k, errors.New(got.problem))
		} else {
			s.queues[k].setProblem("")
			metrics.Mail(k.row.Name, string(got.result))
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), settleTimeout)
	defer cancel()
	return errors.Join(err, s.settle(ctx, k, userID, before, got))
}

func (s *Service) unreachable(k *kind, err error) error {
	metrics.Mail(k.row.Name, string(unreachable))
	s.queues[k].setProblem(err.Error())
	return err
}

// owed writes the mail that a user is owed now, or returns nil. If a mail was asked for and cannot be
// sent, it records why and drops the request.
func (s *Service) owed(ctx context.Context, k *kind, userID string) (*letter, error) {
	box, err := s.people.Mailbox(ctx, userID)
	if err != nil || !k.ready(box, s.read.Now()) {
		return nil, err
	}
	last := *k.delivery(&box)
	if last.Queued && s.read.Now().Sub(last.AskedAt) >= k.giveUpAfter {
		metrics.Mail(k.row.Name, "expired")
		s.logger.Warn("gave up a mail that could not be sent in time", "kind", k.row.Name, "user", userID)
		return nil, s.giveUp(ctx, k, userID, last, cmp.Or(last.Problem, "the mail server could not be reached in time"))
	}
	to, obstacle, err := s.addressee(ctx, userID)
	if err != nil {
		return nil, err
	}
	if obstacle != "" || to.May(k.row) != nil {
		return nil, s.giveUp(ctx, k, userID, last, cmp.Or(obstacle, "their roles changed"))
	}
	written, err := k.write(s, identity.WithCaller(ctx, to.Caller), last)
	if err != nil {
		return nil, err
	}
	if written == nil || (k.optional && !box.WantsReminders()) {
		return nil, s.giveUp(ctx, k, userID, last, "it was no longer needed")
	}
	written.to = to
	return written, nil
}

// giveUp takes a mail off its mailbox's queue, unless it has been asked for again since last was read.
func (s *Service) giveUp(ctx context.Context, k *kind, userID string, last identity.Delivery, why string) error {
	if !last.Queued {
		return nil
	}
	return s.changeMailbox(ctx, userID, func(box *identity.Mailbox) {
		if delivery := k.delivery(box); delivery.Queued && delivery.AskedAt.Equal(last.AskedAt) {
			*delivery = identity.Delivery{AskedAt: last.AskedAt, Problem: why}
		}
	})
}

// take marks a mail as sent, and returns its mailbox as it was before. It reports false if another engine came first.
func (s *Service) take(ctx context.Context, k *kind, owed *letter) (before identity.Mailbox, taken bool, err error) {
	err = s.people.ChangeMailbox(ctx, owed.to.UserID, func(box *identity.Mailbox) error {
		now, delivery := s.read.Now(), k.delivery(box)
		if before, taken = *box, k.ready(*box, now); !taken {
			return nil
		}
		*delivery = identity.Delivery{AskedAt: delivery.AskedAt, SentAt: now, AddressHash: identity.AddressHash(owed.to.Email), Deadline: owed.deadline}
		if k == invitationMail && box.Reminders == nil {
			box.Reminders = new(true)
		}
		if k.optional && box.UnsubscribeKey == "" {
			box.UnsubscribeKey = rand.Text()
		}
		owed.unsubscribeKey = box.UnsubscribeKey
		return nil
	})
	return before, taken && err == nil, unlessErased(err)
}

// complete gives a letter the links that hold a secret, and returns it as a message.
func (s *Service) complete(ctx context.Context, k *kind, owed *letter) (*gomail.Msg, error) {
	if k.optional {
		owed.Unsubscribe = s.read.PublicURL + "/unsubscribe/" + owed.to.UserID + "/" + owed.unsubscribeKey
	}
	if k.linkLife > 0 {
		secret, err := s.people.NewMailedLink(ctx, owed.to, s.read.Now().Add(k.linkLife))
		if err != nil {
			return nil, err
		}
		owed.Link = s.read.PublicURL + identity.LinkPath + secret
	}
	return owed.message(s.server.from)
}

// settle stores the outcome of an attempt. earlier is the mailbox as it was before take changed it.
func (s *Service) settle(ctx context.Context, k *kind, userID string, earlier identity.Mailbox, got outcome) error {
	before := *k.delivery(&earlier)
	var retryAt time.Time
	if got.result == deferred {
		retryAt = s.read.Now().Add(min(minRetry<<min(before.Failures, 16), maxRetry))
		defer s.queues[k].addAt(userID, retryAt)
	}
	if got.result != sent && got.result != unreachable {
		// The server's own words are not logged, because they often repeat the address.
		s.logger.Warn("the mail server did not take a mail", "kind", k.row.Name, "user", userID, "result", got.result, "code", got.code)
	}
	return s.changeMailbox(ctx, userID, func(box *identity.Mailbox) {
		delivery := k.delivery(box)
		if k == invitationMail && got.result != sent && got.result != unconfirmed && earlier.Reminders == nil && box.WantsReminders() {
			box.Reminders = nil // the invitation that turned them on did not go
		}
		if delivery.Queued { // it was asked for again meanwhile
			return
		}
		switch got.result {
		case sent:
			delivery.Confirmed = true
		case refused:
			delivery.Problem = got.problem
		case deferred:
			*delivery = before
			delivery.Problem, delivery.Failures, delivery.RetryAt = got.problem, before.Failures+1, retryAt
		case unreachable:
			*delivery = before
		case unconfirmed: // it stays marked as sent
		}
	})
}

// changeMailbox edits a mailbox, unless its user has been erased.
func (s *Service) changeMailbox(ctx context.Context, userID string, edit func(*identity.Mailbox)) error {
	return unlessErased(s.people.ChangeMailbox(ctx, userID, func(box *identity.Mailbox) error {
		edit(box)
		return nil
	}))
}

func unlessErased(err error) error {
	if errors.Is(err, refusal.Erased) {
		return nil
	}
	return err
}
