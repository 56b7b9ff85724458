// Package storetest gives tests a real store and a real NATS server, each in a
// temporary directory and stopped when the test ends.
package storetest

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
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

// FileKey returns the key of a stored file as a data directory holds it, or "" if it holds none.
// A file is erased once that text is gone from the disk.
func FileKey(tb testing.TB, dataDir, sha256 string) (key string) {
	tb.Helper()
	pattern := regexp.MustCompile(`"upload":"` + sha256 + `-\w+","key":"([^"]+)"`)
	blocks, _ := filepath.Glob(filepath.Join(dataDir, "nats/jetstream/*/streams/ASSIZE_BUCKET_files/msgs/*.blk")) // the pattern is well formed
	for _, path := range blocks {
		data, err := os.ReadFile(path)
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			tb.Fatal(err)
		}
		if match := pattern.FindSubmatch(data); match != nil {
			key = string(match[1])
		}
	}
	return key
}
