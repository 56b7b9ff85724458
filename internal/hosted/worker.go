// Package hosted fills the seats of hosted nodes. It owns the prompt and the
// calls to the provider; when a seat may be tried, and what a reply must meet,
// are rules of the aggregate.
package hosted

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/command"
	"github.com/assize/assize/internal/crash"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/metrics"
)

const (
	defaultMaxCalls = 4
	pollInterval    = 200 * time.Millisecond
	// renewInterval leaves time to try a renewal again before the lease ends.
	renewInterval = aggregate.LeaseTerm * 2 / 5
	// spareOpenings is how many nodes the worker tries at a time, so that a few which cannot be
	// leased do not block the rest.
	spareOpenings = 32
)

// Options are the provider's settings. Nothing is taken from the environment.
type Options struct {
	APIKey string
	// BaseURL is the address of the provider's API. If it is empty, the provider's own is used.
	BaseURL string
	// MaxCalls bounds this engine's calls in flight; 0 means the default.
	MaxCalls int
}

// Worker leases hosted seats and calls their models.
type Worker struct {
	commands *command.Service
	provider *provider
	logger   *slog.Logger

	slots chan struct{}
	calls sync.WaitGroup
	// pausedUntil is when calls may start again, in Unix nanoseconds.
	pausedUntil atomic.Int64
	// lastWarning is the last warning logged, so that a lasting problem is logged only once.
	lastWarning atomic.Value
}

// New returns a worker that has not started.
func New(commands *command.Service, options Options, logger *slog.Logger) *Worker {
	return &Worker{
		commands: commands, logger: logger,
		provider: newProvider(strings.TrimSpace(options.APIKey), options.BaseURL),
		slots:    make(chan struct{}, cmp.Or(options.MaxCalls, defaultMaxCalls)),
	}
}

// Run works until ctx ends. The leases that it then holds lapse, and are issued again.
func (w *Worker) Run(ctx context.Context) {
	defer w.calls.Wait()
	for ticks := time.Tick(pollInterval); ctx.Err() == nil; {
		if !w.dispatch(ctx) {
			select {
			case <-ctx.Done():
			case <-ticks:
			}
		}
	}
}

// dispatch waits until a call may start, starts a call for the most urgent seat that it can
// lease, and reports whether there was one.
func (w *Worker) dispatch(ctx context.Context) bool {
	select {
	case w.slots <- struct{}{}:
	case <-ctx.Done():
		return false
	}
	var lease *command.Lease
	w.contain(ctx, func() { lease = w.lease(ctx) })
	if lease == nil {
		<-w.slots
		return false
	}
	w.calls.Go(func() {
		defer func() { <-w.slots }()
		w.contain(ctx, func() { w.fill(ctx, lease) })
	})
	return true
}

// contain runs work, and logs a panic in it instead of letting that end the engine.
func (w *Worker) contain(ctx context.Context, work func()) {
	if err := crash.Contain(func() error { work(); return nil })(); err != nil {
		w.warn(ctx, "the hosted worker failed, and goes on", err.Error())
	}
}

func (w *Worker) lease(ctx context.Context) *command.Lease {
	now := w.commands.Now()
	if now.UnixNano() < w.pausedUntil.Load() {
		return nil
	}
	for _, opening := range w.commands.View.Board.Leasable(now, spareOpenings) {
		if w.provider.key == "" {
			w.warn(ctx, "hosted nodes are waiting", "this engine has no credentials; set ANTHROPIC_API_KEY and start it again")
			return nil
		}
		lease, err := w.commands.LeaseSeat(ctx, opening.ProcessID, opening.Node.ID, w.provider.withoutEffort())
		if err == nil {
			return lease
		}
		if !overtaken(err) {
			w.warn(ctx, "a hosted seat could not be leased, and will be tried again", err.Error())
		}
	}
	return nil
}

// overtaken reports whether a command was refused because its process had moved on.
func overtaken(err error) bool {
	refused := refusal.As(err)
	return refused != nil && refused.Reason.Class == refusal.WrongState
}

func (w *Worker) warn(ctx context.Context, message, cause string) {
	if ctx.Err() == nil && w.lastWarning.Swap(message+cause) != message+cause {
		w.logger.Warn(message, "cause", cause)
	}
}

// fill makes a lease's one call, and records how it went.
func (w *Worker) fill(ctx context.Context, lease *command.Lease) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	w.calls.Go(func() {
		defer cancel()
		w.contain(ctx, func() { w.keep(ctx, lease) })
	})
	got := result{failure: outage("the engine failed during the call; its log has the cause")} // kept if the call panics
	w.contain(ctx, func() { got = w.call(ctx, lease) })
	if got.called {
		defer func() { metrics.HostedCall(got.cause()) }()
	}
	if got.pause > 0 {
		w.pause(w.commands.Now().Add(got.pause).UnixNano())
	}
	if got.failure != nil && got.failure.Kind != aggregate.FailedRequirement {
		w.warn(ctx, "a hosted model gave no reply", got.failure.Detail)
	}
	// The reply has been paid for, so recording it is retried for as long as the lease lasts.
	for ticks := time.Tick(time.Second); ctx.Err() == nil; {
		err := got.record(ctx, lease)
		if err == nil || overtaken(err) {
			return
		}
		w.warn(ctx, "a hosted reply could not be recorded, and will be tried again", err.Error())
		if refusal.As(err) != nil && !errors.Is(err, refusal.Unavailable) {
			return
		}
		select {
		case <-ctx.Done():
		case <-ticks:
		}
	}
}

// pause stops new calls until a time, in Unix nanoseconds. It never shortens a pause.
func (w *Worker) pause(until int64) {
	for {
		if current := w.pausedUntil.Load(); current >= until || w.pausedUntil.CompareAndSwap(current, until) {
			return
		}
	}
}

// keep renews a lease until ctx ends or the lease is lost.
func (w *Worker) keep(ctx context.Context, lease *command.Lease) {
	renewed := lease.Assignment.ClaimedAt.AsTime()
	for ticks := time.Tick(pollInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		now := w.commands.Now()
		if now.Sub(renewed) < renewInterval {
			continue
		}
		switch err := lease.Renew(ctx); {
		case err == nil:
			renewed = now
		case overtaken(err) || now.Sub(renewed) >= aggregate.LeaseTerm:
			return
		}
	}
}

func (w *Worker) call(ctx context.Context, lease *command.Lease) result {
	bundle, err := lease.Bundle(ctx)
	if err != nil {
		return result{failure: outage("the bundle could not be built: " + err.Error())}
	}
	asked, failure := compose(ctx, bundle, w.commands.Files)
	if failure != nil {
		return result{failure: failure}
	}
	return w.provider.call(ctx, lease.Assignment.Hosted, asked)
}

// A result is a whole reply, or a failure.
type result struct {
	// called is false if the failure came before any call.
	called  bool
	text    string
	failure *ev.Failure
	usage   *ev.Usage
	// pause is how long the engine should start no call.
	pause      time.Duration
	spendLimit bool
	// recorded is set once a whole reply is in the log, and answered if it met the rubric.
	recorded, answered bool
}

func (r *result) record(ctx context.Context, lease *command.Lease) (err error) {
	if r.failure != nil {
		return lease.Fail(ctx, r.failure, r.usage)
	}
	r.answered, err = lease.Reply(ctx, r.text, r.usage)
	r.recorded = err == nil
	return err
}

// cause returns why a call gave no answer, as the metrics name it, or "" if it gave one.
func (r *result) cause() string {
	switch {
	case r.spendLimit:
		return "spend_limit"
	case r.failure != nil:
		return cmp.Or(r.failure.Requirement, events.Word(r.failure.Kind))
	case !r.recorded:
		return "unrecorded"
	case !r.answered:
		return aggregate.MeetsRubric
	}
	return ""
}

func outage(detail string) *ev.Failure { return &ev.Failure{Kind: aggregate.Outage, Detail: detail} }

func invalid(requirement, detail string) *ev.Failure {
	return &ev.Failure{Kind: aggregate.FailedRequirement, Requirement: requirement, Detail: detail}
}
