package mail

import (
	"context"
	"time"

	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/crash"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/projection"
)

// surveyInterval is how often, on the engine's clock, every mailbox is read.
const surveyInterval = time.Minute

// watch surveys the mailboxes at once and then at each interval, until ctx ends.
func (s *Service) watch(ctx context.Context) {
	var last time.Time
	for ticks := time.Tick(tick); ; {
		if now := s.read.Now(); now.Sub(last).Abs() >= surveyInterval {
			last = now
			if err := crash.Contain(func() error { return s.survey(ctx, now) })(); err == nil {
				s.surveyed.Store(now.Unix())
			} else if ctx.Err() == nil {
				s.logger.Warn("could not look for mail to send; it will be tried again", "cause", err)
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}

// survey queues the mails that have fallen due, and those that another engine or an earlier run left unsent.
func (s *Service) survey(ctx context.Context, now time.Time) error {
	due := map[*kind][]string{}
	err := s.people.EachMailbox(ctx, func(userID string, box identity.Mailbox) {
		for _, k := range kinds {
			switch delivery := k.delivery(&box); {
			case delivery.Queued || delivery.RetryAt.After(now):
				s.queues[k].addAt(userID, delivery.RetryAt)
			case k.ready(box, now):
				due[k] = append(due[k], userID)
			}
		}
	})
	if err != nil || len(due) == 0 {
		return err
	}
	if err := s.read.View.SyncBoard(ctx); err != nil {
		return err
	}
	// Most people have nothing to be told. One pass over the board rules them out.
	backlog := s.read.View.Board.Backlog(projection.Scope{}, nil, nil, now)
	return s.read.Repository.Directory.Read(ctx, func(dir *directory.State) error {
		for k, userIDs := range due {
			for _, userID := range userIDs {
				reader, err := access.ByAddress(dir, userID)
				if err == nil && reader.May(k.row) == nil && (k != reminderMail || backlog.LeftToTake(dir, userID) > 0) {
					s.queues[k].add(userID)
				}
			}
		}
		return nil
	})
}
