package server_test

import (
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"connectrpc.com/connect/v2"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/projection"
	"github.com/assize/assize/internal/server"
	. "github.com/assize/assize/internal/server/servertest"
	"github.com/assize/assize/internal/signing"
	"github.com/assize/assize/internal/store/storetest"
)

func startProjector(t *testing.T, options server.Options) *server.Server {
	t.Helper()
	projector := Must(server.StartProjector(t.Context(), options))(t)
	t.Cleanup(func() { Must(0, projector.Close())(t) })
	return projector
}

func TestTwoProjectorsFeedSubscribersWhileNoEngineRuns(t *testing.T) {
	t.Parallel()
	const total = 40
	logURL, feedURL := storetest.Server(t), storetest.Server(t)
	e := Start(t, AllowLoopbackWebhooks, func(o *server.Options) { o.NATSURL = logURL })
	// The endpoint holds what it is sent once it has taken its share, so each server stops with work left.
	var share atomic.Int64
	h := e.AddEndpoint(true, func(r *http.Request, _ string) bool {
		if share.Load() == 0 {
			<-r.Context().Done()
			return false
		}
		share.Add(-1)
		return true
	})
	e.BeginPanels(0, total)
	head := Must(e.Admin.GetLag(t.Context(), new(v1.GetLagRequest)))(t).LogSequence
	e.Stop()

	options := e.Options
	options.FeedNATSURL, options.Webhooks = feedURL, true
	start := func() *server.Server {
		options.DataDir = t.TempDir()
		return startProjector(t, options)
	}
	share.Store(total / 2)
	first, second := start(), start()
	h.AwaitAccepted(total / 2)
	Must(0, first.Close())(t)
	Must(0, second.Close())(t)
	share.Store(10 * total)
	start()
	last := start()
	h.AwaitAccepted(total)

	js := storetest.Subscribe(t, feedURL)
	PullFeed(t, js, "all", "", total)
	if state := Must(js.Stream(t.Context(), storetest.FeedStream))(t).CachedInfo().State; state.Msgs != total {
		t.Errorf("the stream has %d events, want %d", state.Msgs, total)
	}
	if lag := Must(NewClient(last.URL, e.Admin.Token).GetLag(t.Context(), new(v1.GetLagRequest)))(t); lag.LogSequence != head || lag.ViewSequence != head || lag.CommitsBehind != 0 {
		t.Errorf("the log ended at %d, and the projector says %v", head, lag)
	}
}

func TestAProjectorRebuildsAndExportsWithTheKey(t *testing.T) {
	t.Parallel()
	e := Start(t, func(o *server.Options) { o.NATSURL = storetest.Server(t) })
	ana, id := e.User("Ana"), e.Begin(e.Publish(PanelOf(1)), &v1.Subject{Id: "s"})
	e.Review(ana, id, "panel", Pass)
	Refused(ana.GetLag(t.Context(), new(v1.GetLagRequest)))(t, connect.CodePermissionDenied, "wrong_role")
	head := Must(e.Admin.GetLag(t.Context(), new(v1.GetLagRequest)))(t).LogSequence

	options := e.Options
	options.DataDir, options.KeyFile = t.TempDir(), filepath.Join(t.TempDir(), "mistyped.key")
	if _, err := server.StartProjector(t.Context(), options); err == nil || !strings.Contains(err.Error(), "mistyped.key") {
		t.Errorf("a key file that is not there gives %v", err)
	}
	options.KeyFile = filepath.Join(e.Options.DataDir, signing.KeyFile)
	Must(0, startProjector(t, options).Close())(t)

	view, old := filepath.Join(options.DataDir, projection.File), filepath.Join(t.TempDir(), "old")
	Must(0, os.Link(view, old))(t)
	var shown []uint64
	options.Rebuild, options.Progress = true, func(done, _ uint64) { shown = append(shown, done) }
	projector := startProjector(t, options)
	if os.SameFile(Must(os.Stat(view))(t), Must(os.Stat(old))(t)) {
		t.Error("the view was kept")
	}
	if len(shown) < 2 || !slices.IsSorted(shown) || shown[len(shown)-1] != head {
		t.Errorf("the progress of %d commits was %v", head, shown)
	}
	e.Admin = NewClient(projector.URL, e.Admin.Token)
	e.ExportVerified(id)
	e.AuditClean()
}

func TestAProjectorServesTheFeed(t *testing.T) {
	t.Parallel()
	e := Start(t, func(o *server.Options) { o.NATSURL = storetest.Server(t) })
	options := e.Options
	options.DataDir = t.TempDir()
	projector := Must(server.StartProjector(t.Context(), options))(t)
	t.Cleanup(func() { Must(0, projector.Close())(t) })
	there, here := NewClient(projector.URL, e.Admin.Token).WatchFeed(t, new(v1.WatchRequest)), e.Admin.WatchFeed(t, new(v1.WatchRequest))
	e.Review(e.User("Ana"), e.Begin(e.Publish(PanelOf(1)), &v1.Subject{Id: "s"}), "panel", Pass)
	if got, want := there.Take(2), here.Take(2); !reflect.DeepEqual(got, want) {
		t.Errorf("the projector gives %+v, and the engine %+v", got, want)
	}
}
