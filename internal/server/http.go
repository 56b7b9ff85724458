package server

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/assize/assize/internal/api"
	"github.com/assize/assize/internal/descriptors"
	"github.com/assize/assize/internal/gate"
	"github.com/assize/assize/internal/identity/sso"
	"github.com/assize/assize/internal/mcp"
	"github.com/assize/assize/internal/store"
	"github.com/assize/assize/internal/web"
)

const (
	// shutdownTimeout is how long transfers and reports have to finish.
	shutdownTimeout = 10 * time.Second
	// lastCallTimeout is the extra time that ordinary calls get. With shutdownTimeout it adds up
	// to gate.CallTimeout.
	lastCallTimeout = 20 * time.Second
)

func (s *Server) serve(listener net.Listener) error {
	mux := http.NewServeMux()
	closing, beginClosing := context.WithCancel(context.Background())
	s.onClose(func() error { beginClosing(); return nil })
	api.Mount(mux, s.use, api.Health{Check: s.checkReady, Closing: closing}, s.options.Logger)
	handler := http.Handler(mux)
	if s.use.Commands != nil {
		mcp.Mount(mux, s.use.Queries, s.use.Commands, s.options.Logger)
		handler = web.Mount(mux, s.pages())
	}
	gate.Handle(mux, "GET /healthz", http.HandlerFunc(s.health))
	scrape, err := s.metricsHandler()
	if err != nil {
		return err
	}
	gate.Handle(mux, "GET /metrics", scrape)

	protocols := new(http.Protocols)
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	server := &http.Server{Handler: handler, Protocols: protocols, TLSConfig: s.tlsConfig(), ErrorLog: log.New(serverLog{s.options.Logger}, "", 0)}
	endWatchesOnShutdown(server)
	server.RegisterOnShutdown(beginClosing)
	s.gate = gate.New(s.limits(), s.options.Logger)
	s.gate.Guard(server)
	s.work(s.gate.Run)
	s.workers.Go(func() error {
		serve := server.Serve
		if s.options.Exposure.hasTLS() {
			serve = func(listener net.Listener) error { return server.ServeTLS(listener, "", "") }
		}
		if err := serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	s.onClose(func() error { return s.shutDown(server) })
	s.options.Logger.Info("serving", "url", s.url)
	path := s.dataFile(URLFile)
	if err := store.WriteFile(path, []byte(s.url+"\n")); err != nil {
		return err
	}
	s.onClose(func() error { return os.RemoveAll(path) })
	return nil
}

func (s *Server) pages() web.Options {
	o, use := s.options, s.use
	pages := web.Options{
		Queries: use.Queries, Reports: use.Reports, Commands: use.Commands, Mail: use.Mail,
		Contact: o.Contact, BehindProxy: o.Exposure.BehindProxy, Logger: o.Logger,
	}
	if o.SingleSignOn != nil {
		pages.Provider = sso.New(*o.SingleSignOn, use.Queries.PublicURL, o.Now, o.Logger)
	}
	return pages
}

// limits returns the gate's limits, lowered so that clients cannot use up the process's file descriptors.
func (s *Server) limits() gate.Limits {
	wanted, files := cmp.Or(s.options.Limits, gate.Defaults()), descriptors.Limit()
	limits := wanted.Within(files)
	if limits.Connections < wanted.Connections {
		s.options.Logger.Info("the limit on open files lowers the limit on connections; raise it with ulimit -n", "open_files", files, "connections", limits.Connections)
	}
	return limits
}

// shutDown takes no more requests, and lets those in flight finish.
func (s *Server) shutDown(server *http.Server) error {
	s.stopping.Store(true)
	s.options.Logger.Info("stopping")
	time.Sleep(s.options.Drain)
	for _, timeout := range []time.Duration{shutdownTimeout, lastCallTimeout} {
		ctx, cancel := context.WithTimeout(context.Background(), timeout)
		_ = server.Shutdown(ctx) // what is left is counted below
		cancel()
		if calls, _ := s.gate.Held(gate.Call); calls == 0 {
			break
		}
	}
	return server.Close()
}

// serverLog forwards net/http's error log. A failed TLS handshake is logged at debug level,
// because it is the client's fault and every browser makes one before it trusts a self-signed
// certificate.
type serverLog struct{ to *slog.Logger }

func (l serverLog) Write(line []byte) (int, error) {
	level := slog.LevelWarn
	if bytes.Contains(line, []byte("TLS handshake error")) {
		level = slog.LevelDebug
	}
	l.to.Log(context.Background(), level, string(bytes.TrimSpace(line)))
	return len(line), nil
}

// urlOf returns the address at which this machine reaches a listener.
func (s *Server) urlOf(listener net.Listener) string {
	address := *listener.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	if s.options.Exposure.hasTLS() {
		return "https://" + address.String()
	}
	return "http://" + address.String()
}
