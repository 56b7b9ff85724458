package webhook

import (
	"cmp"
	"slices"
	"time"

	"github.com/assize/assize/internal/feed"
)

const (
	// retryFor is how long a delivery is tried before it joins the failed list.
	retryFor   = 24 * time.Hour
	firstPause = 5 * time.Second
	// maxRetryPause is the longest that one delivery backs off.
	maxRetryPause = time.Hour
	// After downAfter failures in a row, a throttle pauses requests. Each further failure doubles
	// the pause, up to maxThrottlePause.
	downAfter        = 5
	maxThrottlePause = 10 * time.Minute
	// maxRetryAfter is the longest pause that an endpoint can ask for.
	maxRetryAfter = time.Hour
	// closedPause is how long an event waits before it is checked again, if it is closed to the webhook's creator.
	closedPause = 5 * time.Minute
	// maxRetrying keeps a webhook's record within one message. Beyond it, events wait in the feed.
	maxRetrying = 1000
)

// progress records how far delivery to an endpoint has got, and decides what to try next. Every
// event up to Cursor was delivered, is in Retrying, or joined the failed list. Nothing is stored
// for the events after Cursor.
type progress struct {
	Cursor string `json:"cursor"`
	// Listed is shown in place of Cursor while that is a seat's reopening. Every platform can list
	// every webhook, and could otherwise count the reopenings that the feed hides from them.
	Listed   string     `json:"listed,omitempty"`
	Retrying []delivery `json:"retrying,omitempty"`
	// First attempts and retries have a throttle each, so that an event which is
	// always rejected does not make the endpoint look down.
	Firsts      throttle  `json:"firsts,omitzero"`
	Retries     throttle  `json:"retries,omitzero"`
	DeliveredAt time.Time `json:"delivered_at,omitzero"`
	LastError   string    `json:"last_error,omitempty"`
	// Nothing is sent before PausedUntil, which the endpoint asked for, or while it is Gone.
	PausedUntil time.Time `json:"paused_until,omitzero"`
	Gone        bool      `json:"gone,omitempty"`
	// Dropped counts the deliveries that left the failed list because it was full.
	Dropped uint64 `json:"dropped,omitempty"`
}

// delivery is an event that an endpoint has yet to accept.
type delivery struct {
	EventID   string `json:"event_id"`
	EventType string `json:"event_type"`
	// After is the cursor that the event follows.
	After    string    `json:"after"`
	Attempts int       `json:"attempts,omitempty"`
	FirstAt  time.Time `json:"first_at,omitzero"`
	Due      time.Time `json:"due,omitzero"`
}

// throttle spaces out the requests to an endpoint that accepts nothing.
type throttle struct {
	Failures int       `json:"failures"`
	Opens    time.Time `json:"opens,omitzero"`
}

func (t *throttle) fail(now time.Time) {
	if t.Failures++; t.Failures >= downAfter {
		t.Opens = now.Add(pause(t.Failures-downAfter, maxThrottlePause))
	}
}

func pause(doublings int, limit time.Duration) time.Duration {
	return min(firstPause<<min(doublings, 16), limit)
}

// pass moves the cursor past an event.
func (p *progress) pass(event *feed.Event) {
	if event.Type == feed.SeatReopened {
		p.Listed = p.listedCursor()
	} else {
		p.Listed = ""
	}
	p.Cursor = event.Cursor
}

func (p *progress) listedCursor() string { return cmp.Or(p.Listed, p.Cursor) }

// paused reports whether the endpoint has asked to be sent nothing now.
func (p *progress) paused(now time.Time) bool { return p.Gone || now.Before(p.PausedUntil) }

// takesNew reports whether the event after Cursor may be tried.
func (p *progress) takesNew(now time.Time) bool {
	return !p.paused(now) && len(p.Retrying) < maxRetrying && !now.Before(p.Firsts.Opens)
}

// nextRetry returns the retry that falls due first, if there is one.
func (p *progress) nextRetry() (delivery, bool) {
	if len(p.Retrying) == 0 {
		return delivery{}, false
	}
	return slices.MinFunc(p.Retrying, func(a, b delivery) int { return a.Due.Compare(b.Due) }), true
}

func (p *progress) mayRetry(d delivery, now time.Time) bool {
	return !p.paused(now) && !now.Before(p.Retries.Opens) && !now.Before(d.Due)
}

// due returns the retry that has been due longest, if one may be made.
func (p *progress) due(now time.Time) (delivery, bool) {
	next, ok := p.nextRetry()
	return next, ok && p.mayRetry(next, now)
}

// spent reports whether an attempt that has just failed is the delivery's last. A 410 never is,
// because it says nothing about the event.
func (d delivery) spent(got result, now time.Time) bool {
	return got.problem != "" && !got.gone && d.Attempts > 0 && now.Sub(d.FirstAt) >= retryFor
}

// note records the result of an attempt, and updates the given throttle.
func (p *progress) note(through *throttle, d delivery, got result, now time.Time) {
	p.forget(d.EventID)
	if p.LastError = got.problem; got.problem == "" {
		p.Firsts, p.Retries, p.DeliveredAt = throttle{}, throttle{}, now
		return
	}
	through.fail(now)
	if p.Gone = got.gone; got.retryAfter > 0 {
		p.PausedUntil = now.Add(got.retryAfter)
	}
	if d.spent(got, now) {
		return
	}
	if d.Attempts == 0 {
		d.FirstAt = now
	}
	d.Due = now.Add(pause(d.Attempts, maxRetryPause))
	d.Attempts++
	p.Retrying = append(p.Retrying, d)
}

// postpone keeps a delivery for later, and counts no attempt.
func (p *progress) postpone(d delivery, now time.Time) {
	p.forget(d.EventID)
	d.Due = now.Add(closedPause)
	p.Retrying = append(p.Retrying, d)
}

func (p *progress) forget(eventID string) {
	p.Retrying = slices.DeleteFunc(p.Retrying, func(d delivery) bool { return d.EventID == eventID })
}

// revive moves a failed delivery back to the retries. It is due at once, and is retried for another retryFor.
func (p *progress) revive(d delivery) {
	p.forget(d.EventID)
	p.Retrying, p.Retries = append(p.Retrying, delivery{EventID: d.EventID, EventType: d.EventType, After: d.After}), throttle{}
}

// hurry ends every back-off and pause. After a 410, each waiting delivery is retried for another
// retryFor, however long the webhook was stopped.
func (p *progress) hurry() {
	for i := range p.Retrying {
		if p.Retrying[i].Due = (time.Time{}); p.Gone {
			p.Retrying[i].Attempts = 0
		}
	}
	p.Firsts, p.Retries, p.PausedUntil, p.Gone = throttle{}, throttle{}, time.Time{}, false
}
