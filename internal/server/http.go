package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/assize/assize/internal/api"
	"github.com/assize/assize/internal/mcp"
	"github.com/assize/assize/internal/store"
	"github.com/assize/assize/internal/web"
)

const shutdownTimeout = 10 * time.Second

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
