package report

import (
	"context"
	"slices"
	"time"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/projection"
)

// An Outlook is how the reviews of a campaign, a protocol or the whole engine have gone over time, and
// which will miss their deadlines.
type Outlook struct {
	*v1.GetProgressResponse
	// Totals is the running total of decided subjects, at even steps. It is empty if there are none.
	Totals []Total
	// Deadlines is nil if they are closed to the caller.
	Deadlines *Deadlines
}

// A Total is a count as it stood at an instant.
type Total struct {
	At    time.Time
	Count uint32
}

// Deadlines says which waiting processes are at risk.
type Deadlines struct {
	// Pace is how many subjects were decided since the longest wait began. It is nil until that wait has
	// used a tenth of its time, which is too early to tell.
	Pace *Total
	// AtRisk lists up to maxRisks processes: first those that lack people, then the slow ones, each by deadline.
	AtRisk []Risk
	// Lacking and Slow count every process at risk, by its cause.
	Lacking, Slow uint32
	// Soonest is the nearest deadline of them all, or zero.
	Soonest time.Time
	// Closed counts the running processes, in any scope, that are left out because they are closed to the caller.
	Closed uint32
}

// A Risk is an open node that is likely to miss its deadline. If Lacking is above zero, too few people
// may fill it. Otherwise it would be reached too late at the present pace.
type Risk = projection.Wait

// maxRisks and maxSteps bound an Outlook's lists.
const (
	maxRisks = 20
	maxSteps = 60
)

// GetOutlook returns what GetProgress does, with the decisions over time and the deadlines at risk.
func (s *Service) GetOutlook(ctx context.Context, request *v1.GetProgressRequest) (*Outlook, error) {
	caller, err := identity.Authorize(ctx, access.GetProgress)
	if err != nil {
		return nil, err
	}
	outlook := new(Outlook)
	if outlook.GetProgressResponse, err = s.GetProgress(ctx, request); err != nil {
		return nil, err
	}
	lens, scope, now := s.View.For(caller), projection.Scope{CampaignID: request.CampaignId, ProtocolID: request.ProtocolId}, s.Now()
	decisions, err := lens.Decisions(ctx, scope)
	if err != nil {
		return nil, err
	}
	if caller.SeesQueues() {
		if outlook.Deadlines, err = s.deadlines(ctx, lens, scope, decisions, now); err != nil {
			return nil, err
		}
	}
	until := decisions.Last
	if now.After(until) && outlook.GetWaiting() > 0 {
		until = now
	}
	if !decisions.Last.IsZero() {
		outlook.Totals, err = totals(ctx, decisions, until)
	}
	return outlook, err
}

var steps = []time.Duration{time.Minute, 5 * time.Minute, 15 * time.Minute, time.Hour, 3 * time.Hour, 6 * time.Hour, 12 * time.Hour, 24 * time.Hour}

// totals counts the decisions from just before the first could have been made.
func totals(ctx context.Context, decisions *projection.Decisions, until time.Time) ([]Total, error) {
	least := until.Sub(decisions.Began) / maxSteps
	step := least.Truncate(24*time.Hour) + 24*time.Hour
	if at, _ := slices.BinarySearch(steps, least); at < len(steps) {
		step = steps[at]
	}
	totals := []Total{{At: decisions.Began.Add(-1).Truncate(step)}}
	for last := totals[0]; last.At.Before(until); last = totals[len(totals)-1] {
		next := last.At.Add(step)
		if next.After(until) {
			next = until
		}
		more, err := decisions.Between(ctx, last.At, next)
		if err != nil {
			return nil, err
		}
		totals = append(totals, Total{next, last.Count + more})
	}
	return totals, nil
}

// GetDeadlines returns the Deadlines of the whole engine's Outlook.
func (s *Service) GetDeadlines(ctx context.Context) (*Deadlines, error) {
	caller, err := identity.Authorize(ctx, access.DeadlinesMail)
	if err != nil {
		return nil, err
	}
	lens := s.View.For(caller)
	decisions, err := lens.Decisions(ctx, projection.Scope{})
	if err != nil {
		return nil, err
	}
	return s.deadlines(ctx, lens, projection.Scope{}, decisions, s.Now())
}

func (s *Service) deadlines(ctx context.Context, lens *projection.Lens, scope projection.Scope, decisions *projection.Decisions, now time.Time) (*Deadlines, error) {
	closed, err := lens.WithoutReviewers(ctx)
	if err != nil {
		return nil, err
	}
	var waits []projection.Wait
	err = s.Repository.Directory.Current(ctx, func(dir *directory.State) error {
		waits = s.View.Board.Waits(scope, closed, dir)
		return nil
	})
	found := &Deadlines{Closed: uint32(len(closed))}
	if err != nil || len(waits) == 0 {
		return found, err
	}
	longest := slices.MinFunc(waits, func(a, b projection.Wait) int { return a.Opened().Compare(b.Opened()) })
	if since := longest.Opened(); now.Sub(since) >= longest.Plan.Deadline/10 {
		found.Pace = &Total{At: since}
		if found.Pace.Count, err = decisions.Between(ctx, since.Add(-1), now); err != nil {
			return nil, err
		}
	}
	found.judge(waits, now)
	return found, nil
}

// judge finds the processes at risk. It assumes that they are decided at the present pace, in the order in
// which queues offer them, and that one which is at risk does not delay those behind it.
func (d *Deadlines) judge(waits []projection.Wait, now time.Time) {
	judged := make(map[string]bool, len(waits))
	for _, wait := range waits {
		if wait.Lacking > 0 && !judged[wait.ProcessID] {
			judged[wait.ProcessID] = true
			d.add(&d.Lacking, wait)
		}
	}
	if d.Pace == nil {
		return
	}
	perSecond, ahead := float64(d.Pace.Count)/now.Sub(d.Pace.At).Seconds(), 0.0
	for _, wait := range waits {
		if judged[wait.ProcessID] {
			continue
		}
		if judged[wait.ProcessID] = true; perSecond*wait.Deadline.Sub(now).Seconds() >= ahead+1 {
			ahead++
		} else {
			d.add(&d.Slow, wait)
		}
	}
}

func (d *Deadlines) add(count *uint32, risk Risk) {
	d.Soonest = events.Earliest(d.Soonest, risk.Deadline)
	if *count++; len(d.AtRisk) < maxRisks {
		d.AtRisk = append(d.AtRisk, risk)
	}
}

// More reports whether any that are at risk are not listed.
func (d *Deadlines) More() bool { return int(d.Lacking+d.Slow) > len(d.AtRisk) }
