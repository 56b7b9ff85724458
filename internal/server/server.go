// Package server wires the packages together and serves them over HTTP, as an
// engine or as a projector on its own.
package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/api"
	"github.com/assize/assize/internal/backup"
	"github.com/assize/assize/internal/gate"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/projection"
	"github.com/assize/assize/internal/store"
)

// Files in the data directory by which a local client finds the server.
const (
	AdminTokenFile = backup.AdminTokenFile
	// URLFile exists while the server serves.
	URLFile = "server.url"
)

// Server is a running engine or projector.
type Server struct {
	options Options
	url     string
	store   *store.Store
	view    *projection.View
	// use holds the services. In a projector, Commands and Mail are nil, and so is Webhooks unless the
	// projector delivers them.
	use api.UseCases

	gate        *gate.Gate
	certificate certificate
	stopping    atomic.Bool

	workers *errgroup.Group
	// working ends when a worker fails, or on Close.
	working context.Context
	closers []func() error
	close   func() error
}

// Start starts an engine, and returns once commands and queries work.
func Start(ctx context.Context, options Options) (*Server, error) { return start(ctx, options, false) }

// StartProjector starts a read replica of an external server's log.
func StartProjector(ctx context.Context, options Options) (*Server, error) {
	if options.NATSURL == "" {
		return nil, errors.New("a projector follows an external NATS server; give its URL")
	}
	return start(ctx, options, true)
}

func startOnce(ctx context.Context, options Options, readOnly bool) (*Server, error) {
	if err := options.checkExposure(); err != nil {
		return nil, err
	}
	if err := identity.CheckFirstSecret(options.AdminToken); options.AdminToken != "" && err != nil {
		return nil, fmt.Errorf("%s: %w", AdminTokenVariable, err)
	}
	s := &Server{options: options}
	s.close = sync.OnceValue(func() (err error) {
		for _, closer := range slices.Backward(s.closers) {
			err = errors.Join(err, closer())
		}
		return err
	})
	if err := s.open(ctx, readOnly); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Server) dataFile(name string) string { return filepath.Join(s.options.DataDir, name) }

func (s *Server) onClose(closer func() error) { s.closers = append(s.closers, closer) }

func (s *Server) open(ctx context.Context, readOnly bool) error {
	settings := s.options.store(readOnly)
	settings.FeedTLS = s.tlsConfig()
	st, err := store.Open(ctx, settings)
	if err != nil {
		return err
	}
	s.store = st
	s.onClose(st.Close)
	if err := s.openCertificate(); err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", s.options.Listen)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	s.onClose(func() error { _ = listener.Close(); return nil }) // already closed, once it has served
	s.url = s.urlOf(listener)
	if err := s.openReadSide(ctx, st, readOnly); err != nil {
		return err
	}
	if readOnly && s.options.KeyFile != "" {
		if _, _, err := s.use.Queries.Signing.SigningKey(ctx); errors.Is(err, refusal.ReadOnly) {
			return fmt.Errorf("%s does not hold a signing key of this log; copy signing.key from an engine", s.options.KeyFile)
		}
	}
	if !readOnly {
		if err := s.openWriteSide(ctx, st); err != nil {
			return err
		}
	}
	if err := s.catchUp(ctx); err != nil {
		return err
	}
	if !readOnly { // only now, because a checkpoint of part of the log would look like a rewind
		s.work(s.use.Queries.Checkpoints.Share)
		s.work(s.use.Queries.Checkpoints.Witness)
		s.work(s.use.Mail.Run)
	}
	if err := s.publishFeed(ctx, st); err != nil {
		return err
	}
	s.workers.Go(func() error { return st.Log().FinishVerifyingChecksums(s.working) })
	s.logLag()
	if !readOnly || s.options.Webhooks {
		if err := s.deliverWebhooks(ctx, st); err != nil {
			return err
		}
	}
	return s.serve(listener)
}

// URL returns where the server listens.
func (s *Server) URL() string { return s.url }

// Wait returns nil when ctx ends, or the failure that stopped the server.
func (s *Server) Wait(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return nil
	case <-s.working.Done():
		return context.Cause(s.working)
	}
}

// Close lets requests in flight finish, and stops the server. It may be called again.
func (s *Server) Close() error { return s.close() }

const (
	// clusterWait is how long a start waits for an external cluster to form or elect a leader.
	clusterWait  = time.Minute
	clusterPause = 500 * time.Millisecond
)

// start retries startOnce for up to clusterWait while an external NATS is unreachable, because it
// may only be electing a leader. Every step of a start is safe to repeat, as it must be after a
// crash.
func start(ctx context.Context, options Options, readOnly bool) (*Server, error) {
	options = options.withDefaults()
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
			options.Logger.Warn("NATS is not ready; waiting for it", "at_most", clusterWait, "cause", err)
		}
		select {
		case <-ctx.Done():
			return nil, err
		case <-time.After(clusterPause):
		}
	}
}
