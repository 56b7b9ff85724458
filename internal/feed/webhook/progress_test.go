package webhook

import (
	"strconv"
	"testing"
	"time"
)

// backlog plays a deliverer against numbered events, a second at a time.
type backlog struct {
	progress
	refusal               result
	now                   time.Time
	next, total, requests int
	mostRetrying          int
	delivered, failed     map[string]time.Duration // by how long after the first attempt
}

func newBacklog(total int) *backlog {
	return &backlog{refusal: result{problem: "HTTP 500"}, now: time.Unix(0, 0), total: total, delivered: map[string]time.Duration{}, failed: map[string]time.Duration{}}
}

func (b *backlog) play(span time.Duration, accepts func(number int) bool) {
	attempt := func(through *throttle, d delivery) {
		b.requests++
		got := b.refusal
		if number, _ := strconv.Atoi(d.EventID); accepts(number) {
			got, b.delivered[d.EventID] = result{}, b.now.Sub(d.FirstAt)
		} else if d.spent(got, b.now) {
			b.failed[d.EventID] = b.now.Sub(d.FirstAt)
		}
		b.note(through, d, got, b.now)
		b.mostRetrying = max(b.mostRetrying, len(b.Retrying))
	}
	for end := b.now.Add(span); b.now.Before(end); {
		d, due := b.due(b.now)
		if due {
			attempt(&b.Retries, d)
		}
		if b.next < b.total && b.takesNew(b.now) {
			attempt(&b.Firsts, delivery{EventID: strconv.Itoa(b.next)})
			b.next++
		} else if !due {
			b.now = b.now.Add(time.Second)
		}
	}
}

func TestADeadEndpointCostsLittleAndLosesNothing(t *testing.T) {
	const days = 10
	b := newBacklog(100_000)
	b.play(days*24*time.Hour, func(int) bool { return false })
	t.Logf("%d requests, %d failed, at most %d retrying", b.requests, len(b.failed), b.mostRetrying)
	if b.requests > days*300 || len(b.failed) > days*150 || len(b.failed) < days*10 || b.mostRetrying > maxRetrying {
		t.Errorf("%d requests, %d failed, %d retrying", b.requests, len(b.failed), b.mostRetrying)
	}
	for id, after := range b.failed {
		if after < 24*time.Hour {
			t.Fatalf("%s failed after %s", id, after)
		}
	}
	b.play(maxRetryPause+time.Second, func(int) bool { return true })
	if len(b.delivered)+len(b.failed) != b.total || len(b.Retrying) > 0 {
		t.Errorf("%d delivered, %d failed, %d retrying", len(b.delivered), len(b.failed), len(b.Retrying))
	}
}

func TestRejectedEventsHoldUpNoOthers(t *testing.T) {
	b, odd := newBacklog(1), func(number int) bool { return number%2 == 1 }
	b.play(5*time.Hour, odd)
	b.total = 200
	b.play(time.Second, odd)
	if len(b.delivered) != 100 || len(b.failed) != 0 {
		t.Errorf("%d delivered and %d failed at once", len(b.delivered), len(b.failed))
	}
	b.play(48*time.Hour, odd)
	if len(b.failed) != 100 || len(b.Retrying) != 0 {
		t.Errorf("%d failed and %d retrying after two days", len(b.failed), len(b.Retrying))
	}
}

func TestAPauseHoldsBackRetriesAndNewEvents(t *testing.T) {
	b := newBacklog(10_000)
	b.refusal.retryAfter = 20 * time.Minute
	if b.play(2*time.Hour, func(int) bool { return false }); b.requests != 6 {
		t.Errorf("two hours cost %d requests", b.requests)
	}
	if b.play(time.Hour, func(int) bool { return true }); len(b.delivered) != b.total {
		t.Errorf("%d were delivered", len(b.delivered))
	}
}

func TestTheTimeThatAnEndpointIsGoneFailsNoDelivery(t *testing.T) {
	b, none := newBacklog(3), func(int) bool { return false }
	b.play(24*time.Hour-time.Second, none)
	before := b.requests
	b.refusal.gone = true
	if b.play(72*time.Hour, none); b.requests != before+1 || len(b.Retrying) != 3 {
		t.Errorf("it got %d requests, and %d deliveries wait", b.requests-before, len(b.Retrying))
	}
	b.refusal.gone = false
	b.hurry()
	b.play(time.Hour, none)
	if b.play(2*time.Hour, func(int) bool { return true }); len(b.delivered) != 3 {
		t.Errorf("%d were delivered and %d failed", len(b.delivered), len(b.failed))
	}
}
