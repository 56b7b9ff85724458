package gate

import (
	"context"
	"net/http"
	"time"

	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/identity"
)

// CallTimeout bounds an ordinary call whose client set no shorter deadline.
const CallTimeout = 30 * time.Second

// Enter authenticates a request, and counts it against a class's limit. It returns a context that
// carries the caller, even if the limit then refuses the request.
func Enter(ctx context.Context, class Class, authenticate func(context.Context) (access.Caller, error)) (context.Context, error) {
	if err := Admit(ctx, Arrival, ""); err != nil {
		return ctx, err
	}
	checking, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	caller, err := authenticate(checking)
	if err != nil {
		return ctx, err
	}
	return identity.WithCaller(ctx, caller), Admit(ctx, class, caller.Sender())
}

// Handle adds a page or a plain HTTP endpoint to mux. It panics unless the access table has its row.
func Handle(mux *http.ServeMux, pattern string, handler http.Handler) {
	mux.Handle(access.Row(access.Route, pattern).Name, handler)
}

// followInterval is how often a long request's caller is checked again.
const followInterval = 250 * time.Millisecond

// Follow serves a long request, and ends it if its caller's token stops working
// or their roles change so that they could see less. serve must stop sending
// once its context ends.
func Follow(ctx context.Context, people *identity.Service, row *access.Operation, serve func(context.Context) error) error {
	before, err := identity.CallerOf(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		for ticks := time.Tick(followInterval); ; {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
			}
			now, err := people.Refresh(ctx, before)
			// An outage does not cancel the request: it changes nobody's roles, and the request
			// fails by itself if the outage lasts.
			if refused := refusal.As(err); refused != nil && refused.Reason.Class != refusal.TryAgain {
				cancel(refused)
			} else if err == nil && now.Roles != before.Roles {
				if err := now.StillMay(row, before); err != nil {
					cancel(err)
				}
			}
		}
	}()
	err = serve(ctx)
	if cause := refusal.As(context.Cause(ctx)); err != nil && cause != nil {
		return cause
	}
	return err
}
