// Package server wires the rooms together and serves them over HTTP, as an
// engine or as a projector on its own.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/assize/assize/internal/api"
	"github.com/assize/assize/internal/command"
	"github.com/assize/assize/internal/feed/webhook"
	"github.com/assize/assize/internal/hosted"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/material"
	"github.com/assize/assize/internal/mcp"
	"github.com/assize/assize/internal/projection"
	"github.com/assize/assize/internal/projection/fold"
	"github.com/assize/assize/internal/query"
	"github.com/assize/assize/internal/store"
	"github.com/assize/assize/internal/web"
)

// Files in the data directory by which a local client finds the server.
const (
	AdminTokenFile = "admin.token"
	// URLFile exists while the server serves.
	URLFile = "server.url"
)

const shutdownTimeout = 10 * time.Second

// Options are a server's settings.
type Options struct {
	DataDir, Listen string
	// NATSURL names an external server. Without it, one is embedded.
	NATSURL string
	// NATSListen opens the embedded server to the feed's subscribers. FeedNATSURL names
	// an external account for them instead. With neither, the feed is not published to NATS.
	NATSListen, FeedNATSURL string
	// WebhookAllow is the ranges that webhooks may reach besides public addresses.
	WebhookAllow []netip.Prefix
	// PublicURL is the address in the links that the engine hands out; by default, where it listens.
	PublicURL string
	// KeyFile holds the signing key; by default it is in the data directory.
	KeyFile string
	// ReplaceLostKey starts a new chain of keys if the file does not hold the log's.
	ReplaceLostKey bool
	// MaxClaims is how many seats a reviewer may hold at once; 0 means the default.
	MaxClaims int
	// MaxArtifactBytes is the longest file that may be uploaded; 0 means the default.
	MaxArtifactBytes int64
	// Hosted is how hosted nodes reach their provider. Without a key they wait.
	Hosted hosted.Options
	Logger *slog.Logger
	// Now is the engine's clock; nil means the real one.
	Now func() time.Time
}

// Server is a running engine or projector.
type Server struct {
	options Options
	url     string
	queries *query.Service
	// commands and webhooks are nil in a projector.
	commands *command.Service
	webhooks *webhook.Service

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

func start(ctx context.Context, options Options, readOnly bool) (*Server, error) {
	options.Logger = cmp.Or(options.Logger, slog.Default())
	if options.Now == nil {
		options.Now = time.Now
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

func (s *Server) onClose(closer func() error) { s.closers = append(s.closers, closer) }

func (s *Server) open(ctx context.Context, readOnly bool) error {
	st, err := store.Open(ctx, store.Options{
		Dir: s.options.DataDir, URL: s.options.NATSURL, FeedListen: s.options.NATSListen, FeedURL: s.options.FeedNATSURL,
		ReadOnly: readOnly, Logger: s.options.Logger,
	})
	if err != nil {
		return err
	}
	s.onClose(st.Close)
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", s.options.Listen)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	s.onClose(func() error { _ = listener.Close(); return nil }) // already closed, once it has served
	s.url = urlOf(listener)
	if err := s.openReadSide(ctx, st); err != nil {
		return err
	}
	if !readOnly {
		if err := s.openWriteSide(ctx); err != nil {
			return err
		}
	}
	if err := s.catchUp(ctx); err != nil {
		return err
	}
	if err := s.publishFeed(ctx, st); err != nil {
		return err
	}
	if !readOnly {
		if err := s.deliverWebhooks(ctx, st); err != nil {
			return err
		}
	}
	return s.serve(listener)
}

func (s *Server) openReadSide(ctx context.Context, st *store.Store) error {
	reader := fold.NewReader(st.Log())
	if err := errors.Join(reader.Directory.Refresh(ctx), reader.Catalog.Refresh(ctx)); err != nil {
		return err
	}
	people, err := identity.Open(ctx, st, reader, s.options.Now)
	if err != nil {
		return err
	}
	files, err := material.Open(ctx, st, s.options.DataDir, cmp.Or(s.options.MaxArtifactBytes, material.DefaultMaxBytes))
	if err != nil {
		return err
	}
	view, err := projection.Open(ctx, s.options.DataDir, reader, s.options.Logger)
	if err != nil {
		return err
	}
	s.onClose(view.Close)
	s.queries = &query.Service{PublicURL: cmp.Or(strings.TrimRight(s.options.PublicURL, "/"), s.url), Reader: reader, View: view, Identity: people, Files: files, Now: s.options.Now}

	keys, err := s.queries.Keys(ctx)
	if err != nil {
		return err
	}
	if s.queries.Signer, err = identity.OpenSigner(cmp.Or(s.options.KeyFile, filepath.Join(s.options.DataDir, identity.KeyFile)), keys.Current()); err != nil {
		return err
	}

	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	s.workers, s.working = errgroup.WithContext(running)
	s.onClose(func() error {
		stop()
		_ = s.workers.Wait() // Wait and catchUp report a worker's failure
		return nil
	})
	s.workers.Go(func() error { return view.Run(s.working) })
	return nil
}

func (s *Server) openWriteSide(ctx context.Context) error {
	s.commands = command.New(s.queries, command.Options{MaxClaims: cmp.Or(s.options.MaxClaims, command.DefaultMaxClaims), Logger: s.options.Logger})
	if err := s.commands.EnsureKey(ctx, s.options.ReplaceLostKey); err != nil {
		return err
	}
	path, written := filepath.Join(s.options.DataDir, AdminTokenFile), false
	created, err := s.commands.Bootstrap(ctx, func(secret string) error {
		written = true
		return store.WriteFile(path, []byte(secret+"\n"))
	})
	if err != nil {
		return fmt.Errorf("create the first admin: %w", err)
	}
	if written && !created { // another engine came first
		if err := os.Remove(path); err != nil {
			return err
		}
	}
	s.workers.Go(func() error {
		s.commands.RunTimers(s.working)
		return nil
	})
	s.workers.Go(func() error {
		hosted.New(s.queries, s.commands, s.options.Hosted, s.options.Logger).Run(s.working)
		return nil
	})
	s.every(time.Hour, "erase spent drafts", s.commands.SweepDrafts)
	s.every(time.Hour, "free interrupted uploads", s.queries.Files.SweepUploads)
	return nil
}

// every does a chore now and then at each interval, and logs its failures.
func (s *Server) every(interval time.Duration, what string, chore func(context.Context) error) {
	s.workers.Go(func() error {
		for ticks := time.Tick(interval); ; {
			if err := chore(s.working); err != nil && s.working.Err() == nil {
				s.options.Logger.Warn("could not "+what+"; it will be tried again", "cause", err)
			}
			select {
			case <-s.working.Done():
				return nil
			case <-ticks:
			}
		}
	})
}

// catchUp waits for the view, which may be rebuilding.
func (s *Server) catchUp(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.working, cancel)()
	err := s.queries.View.Sync(ctx)
	if s.working.Err() != nil {
		return context.Cause(s.working)
	}
	return err
}

func (s *Server) serve(listener net.Listener) error {
	mux := http.NewServeMux()
	api.Mount(mux, s.queries, s.commands, s.webhooks, s.options.Logger)
	if s.commands != nil {
		mcp.Mount(mux, s.queries, s.commands, s.options.Logger)
		web.Mount(mux, s.queries, s.commands, s.options.Logger)
	}
	mux.HandleFunc("GET /healthz", s.health)

	protocols := new(http.Protocols)
	protocols.SetHTTP1(true)
	protocols.SetUnencryptedHTTP2(true)
	server := &http.Server{
		Handler: mux, Protocols: protocols, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute,
		ErrorLog: slog.NewLogLogger(s.options.Logger.Handler(), slog.LevelWarn),
	}
	endWatchesOnShutdown(server)
	s.workers.Go(func() error {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	s.onClose(func() error {
		ctx, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
		defer cancel()
		if server.Shutdown(ctx) != nil {
			return server.Close()
		}
		return nil
	})
	path := filepath.Join(s.options.DataDir, URLFile)
	if err := store.WriteFile(path, []byte(s.url+"\n")); err != nil {
		return err
	}
	s.onClose(func() error { return os.RemoveAll(path) })
	return nil
}

// health is 200 while the log answers and the view keeps up with it.
func (s *Server) health(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), 3*time.Second)
	defer cancel()
	if err := s.queries.View.SyncBoard(ctx); err != nil {
		http.Error(w, "not ready: the log does not answer, or the view is behind it", http.StatusServiceUnavailable)
		return
	}
	_, _ = fmt.Fprintln(w, "ok")
}

// urlOf returns the address at which this machine reaches a listener.
func urlOf(listener net.Listener) string {
	address := *listener.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	return "http://" + address.String()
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
