// Package storetest gives tests a real store and a real NATS server, each in a
// temporary directory and stopped when the test ends.
package storetest

import (
	"log/slog"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/assize/assize/internal/store"
)

// Open returns an empty store on an embedded server.
func Open(tb testing.TB) *store.Store {
	tb.Helper()
	s, err := store.Open(tb.Context(), store.Options{Dir: tb.TempDir(), Logger: slog.New(slog.NewTextHandler(tb.Output(), nil))})
	if err != nil {
		tb.Fatalf("open a store: %v", err)
	}
	tb.Cleanup(func() {
		if err := s.Close(); err != nil {
			tb.Errorf("close the store: %v", err)
		}
	})
	return s
}

// Server starts a NATS server with JetStream on a free loopback port, syncing
// before each acknowledgement, and returns its URL.
func Server(tb testing.TB) (url string) {
	tb.Helper()
	srv, err := server.NewServer(&server.Options{
		Host:       "127.0.0.1",
		Port:       server.RANDOM_PORT,
		NoSigs:     true,
		JetStream:  true,
		StoreDir:   tb.TempDir(),
		SyncAlways: true,
	})
	if err != nil {
		tb.Fatalf("create a NATS server: %v", err)
	}
	tb.Cleanup(func() {
		srv.Shutdown()
		srv.WaitForShutdown()
	})
	srv.Start()
	if !srv.ReadyForConnections(time.Minute) {
		tb.Fatal("the NATS server did not become ready")
	}
	return srv.ClientURL()
}
