package server

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/assize/assize/internal/store"
)

const (
	// clusterWait is how long a start waits for an external cluster to form or elect a leader.
	clusterWait  = time.Minute
	clusterPause = 500 * time.Millisecond
)

// start starts again for as long as NATS may only be between leaders. Every step
// of a start can be repeated, as it must be after a crash.
func start(ctx context.Context, options Options, readOnly bool) (*Server, error) {
	giveUp := time.Now().Add(clusterWait)
	for first := true; ; first = false {
		s, err := startOnce(ctx, options, readOnly)
		if options.NATSURL == "" || !store.Unreachable(err) || ctx.Err() != nil {
			return s, err
		}
		if time.Now().After(giveUp) {
			return nil, fmt.Errorf("NATS was not ready in %v; check that its servers run, have JetStream and reach each other: %w", clusterWait, err)
		}
		if first {
			cmp.Or(options.Logger, slog.Default()).Warn("NATS is not ready; waiting for it", "at_most", clusterWait, "cause", err)
		}
		select {
		case <-ctx.Done():
			return nil, err
		case <-time.After(clusterPause):
		}
	}
}
