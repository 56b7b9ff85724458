package mail

import (
	"context"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/assize/assize/internal/identity"
)

// minWarningGap is the least time between two warnings to one organizer.
const minWarningGap = 3 * time.Hour

func deadlinesDue(box identity.Mailbox, now time.Time) bool {
	return now.Sub(box.Deadlines.SentAt) >= minWarningGap
}

// writeDeadlines warns an organizer once a day of what the progress page shows to be at risk. It warns
// sooner of a deadline that the last warning did not name, and that the next would be too late for.
func (s *Service) writeDeadlines(ctx context.Context, last identity.Delivery) (*letter, error) {
	found, err := s.reports.GetDeadlines(ctx)
	if err != nil || found.Lacking+found.Slow == 0 {
		return nil, err
	}
	now, next := s.read.Now(), last.SentAt.Add(day)
	if now.Before(next) && (found.Soonest.Equal(last.Deadline) || found.Soonest.After(next.Add(minWarningGap))) {
		return nil, nil
	}
	processes := func(count uint32, one, several string) string {
		return humanize.Comma(int64(count)) + " " + english.PluralWord(int(count), "process "+one, "processes "+several)
	}
	warning := &letter{
		Subject: processes(found.Lacking+found.Slow, "is likely to miss its deadline", "are likely to miss their deadlines"),
		Action:  "See which", Link: s.read.PublicURL + "/progress", deadline: found.Soonest,
		Footnote: "From that page you can nudge reviewers, or retry a process with its answers and a new deadline.",
	}
	if found.Lacking > 0 {
		warning.Paragraphs = append(warning.Paragraphs, processes(found.Lacking, "has", "have")+" too few eligible people to finish.")
	}
	if found.Slow > 0 {
		warning.Paragraphs = append(warning.Paragraphs, processes(found.Slow, "will", "will")+" run out of time at the present pace.")
	}
	warning.Paragraphs = append(warning.Paragraphs, "The nearest such deadline is "+when(found.Soonest, now)+".")
	return warning, nil
}
