//go:build unix

package projection_test

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/projection"
	"github.com/assize/assize/internal/repository"
	. "github.com/assize/assize/internal/server/servertest"
	"github.com/assize/assize/internal/store"
)

// This test does not run in parallel, because it takes every descriptor from the whole process.
func TestTheViewOutlastsAShortageOfDescriptors(t *testing.T) {
	e := Start(t)
	e.BeginPanels(0, 3)
	e.Stop()
	for name, logInMemory := range map[string]bool{"cannot read its view": true, "following the log was interrupted": false} {
		t.Run(name, func(t *testing.T) {
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			logFile := Must(os.Create(filepath.Join(t.TempDir(), "log")))(t)
			defer logFile.Close()
			logged := func(text string) bool {
				start := make([]byte, 4096)
				length, _ := logFile.ReadAt(start, 0) // the file may be shorter
				return strings.Contains(string(start[:length]), text)
			}
			logger := slog.New(slog.NewTextHandler(logFile, nil))
			st := Must(store.Open(ctx, store.Options{Dir: e.Options.DataDir, Logger: logger}))(t)
			defer st.Close()
			view := Must(projection.Open(ctx, t.TempDir(), repository.New(st.Log(), time.Now), logger))(t)
			defer view.Close()
			view.CloseIdleConnections()
			// NATS keeps a block of the log in memory from a read until the next collection.
			defer debug.SetGCPercent(debug.SetGCPercent(-1))
			if logInMemory {
				Must(st.Log().Load(ctx, events.Directory, 0))(t)
			} else {
				runtime.GC()
			}

			var limit syscall.Rlimit
			Must(0, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))(t)
			restore := func() { Must(0, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit))(t) }
			defer restore()
			Must(0, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: limit.Max}))(t)
			ended := make(chan error, 1)
			go func() { ended <- view.Run(ctx) }()
			Await(t, "the view fails", func() bool { return logged(name) || len(ended) > 0 })
			if fault := view.Health(); logInMemory && (fault == nil || !strings.Contains(fault.Error(), "too many files are open")) {
				t.Errorf("health gives %v", fault)
			}
			restore()
			Await(t, "the view catches up", func() bool {
				return len(ended) > 0 || (view.Board.Census(time.Time{}).Nodes == 3 && view.Sync(ctx) == nil)
			})
			stop()
			Must(0, <-ended)(t)
		})
	}
}
