// Package storetest gives tests a real store and a real NATS server, each in a
// temporary directory and stopped when the test ends.
package storetest

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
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
	if program := os.Getenv(serverVariable); program != "" {
		return runServer(tb, program)
	}
	return Serve(tb, &server.Options{
		Host:       "127.0.0.1",
		Port:       server.RANDOM_PORT,
		NoSigs:     true,
		JetStream:  true,
		StoreDir:   tb.TempDir(),
		SyncAlways: true,
	}).ClientURL()
}

// Serve starts a NATS server, and waits until it listens.
func Serve(tb testing.TB, options *server.Options) *server.Server {
	tb.Helper()
	srv, err := server.NewServer(options)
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
	return srv
}

// serverVariable names a nats-server program for Server to run, in place of the version that is built in.
const serverVariable = "ASSIZE_TEST_NATS_SERVER"

func runServer(tb testing.TB, program string) (url string) {
	tb.Helper()
	dir := tb.TempDir()
	config := filepath.Join(dir, "nats.conf")
	if err := os.WriteFile(config, fmt.Appendf(nil, "listen: 127.0.0.1:-1\njetstream {store_dir: %q, sync_interval: always}", dir), 0o600); err != nil {
		tb.Fatal(err)
	}
	cmd := exec.Command(program, "--config", config)
	output, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		tb.Fatalf("start %s: %v", program, err)
	}
	tb.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if _, address, found := strings.Cut(lines.Text(), "Listening for client connections on "); found {
			go func() { _, _ = io.Copy(io.Discard, output) }()
			return "nats://" + address
		}
	}
	tb.Fatalf("%s did not start", program)
	return ""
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

// FilesHolding returns the contents, by path, of the files under dir that contain text.
// A server may be running there, so a file that is removed meanwhile holds nothing.
func FilesHolding(tb testing.TB, dir, text string) map[string][]byte {
	tb.Helper()
	found := map[string][]byte{}
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		var content []byte
		if err == nil && entry.Type().IsRegular() {
			content, err = os.ReadFile(path)
		}
		if bytes.Contains(content, []byte(text)) {
			found[path] = content
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	if err != nil {
		tb.Fatal(err)
	}
	return found
}
