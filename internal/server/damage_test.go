package server_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"connectrpc.com/connect/v2"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/projection"
	"github.com/assize/assize/internal/server"
	. "github.com/assize/assize/internal/server/servertest"
	"github.com/assize/assize/internal/store"
)

// logFile returns the one file in which the embedded server keeps a short log.
func logFile(t *testing.T, dir string) string {
	t.Helper()
	found := Must(filepath.Glob(filepath.Join(dir, "nats/jetstream/*/streams/ASSIZE_LOG/msgs/*.blk")))(t)
	if len(found) != 1 {
		t.Fatalf("the log is in %v", found)
	}
	return found[0]
}

func removeFiles(t *testing.T, dir string, names ...string) {
	t.Helper()
	for _, name := range names {
		Must(0, os.Remove(filepath.Join(dir, name)))(t)
	}
}

func refusesToStart(t *testing.T, e *Engine, mention string) {
	t.Helper()
	for range 2 { // the first try must leave the evidence as it was
		started, err := server.Start(t.Context(), e.Options)
		if err == nil {
			Must(0, started.Close())(t)
		}
		if !errors.Is(err, store.ErrDamaged) || !strings.Contains(err.Error(), mention) {
			t.Fatalf("starting gave %v, want damage that mentions %q", err, mention)
		}
	}
}

func TestAFlippedBitIsNamed(t *testing.T) {
	t.Parallel()
	// The middle one is its process's last commit, so no later hash misses it.
	for _, marker := range []string{"first-commit", "middle-commit", "last-commit"} {
		for _, removed := range [][]string{nil, {projection.File}} {
			t.Run(fmt.Sprint(marker, " without ", removed), func(t *testing.T) {
				e := Start(t)
				ana, protocolID := e.User("Ana"), e.Publish(PanelOf(1))
				id := e.Begin(protocolID, &v1.Subject{Id: "first-commit"})
				Must(ana.SubmitReview(t.Context(), &v1.SubmitReviewRequest{
					ProcessId: id, AssignmentId: e.Claim(ana, id, "panel").Assignment.Id, ResponseJson: Pass, RationaleMd: "middle-commit",
				}))(t)
				e.Begin(protocolID, &v1.Subject{Id: "last-commit"})
				Must(e.Admin.ListProcesses(t.Context(), new(v1.ListProcessesRequest)))(t)
				e.Stop()
				path := logFile(t, e.Options.DataDir)
				stored := Must(os.ReadFile(path))(t)
				stored[bytes.Index(stored, []byte(marker))] ^= 1
				Must(0, os.WriteFile(path, stored, 0o600))(t)
				removeFiles(t, e.Options.DataDir, removed...)
				refusesToStart(t, e, "entr")
			})
		}
	}
}

func TestATruncatedLogIsNamed(t *testing.T) {
	t.Parallel()
	const index = "nats/jetstream/ENGINE/streams/ASSIZE_LOG/msgs/index.db" // NATS writes it when it stops
	for mention, removed := range map[string][]string{
		"holds only": {projection.File, "log.mark"}, "was acknowledged": {index, projection.File}, "the view has read": {index, "log.mark"},
	} {
		for _, tornBytes := range []int64{0, 20} {
			t.Run(fmt.Sprint(mention, " torn ", tornBytes), func(t *testing.T) {
				e := Start(t)
				protocolID, path := e.Publish(PanelOf(1)), logFile(t, e.Options.DataDir)
				size := Must(os.Stat(path))(t).Size()
				e.Begin(protocolID, &v1.Subject{Id: "s"})
				Must(e.Admin.ListProcesses(t.Context(), new(v1.ListProcessesRequest)))(t)
				e.Stop()
				Must(0, os.Truncate(path, size+tornBytes))(t)
				removeFiles(t, e.Options.DataDir, removed...)
				refusesToStart(t, e, mention)
			})
		}
	}
}

func TestTheLossOfWhatWasAcknowledgedJustBeforeAKillIsNamed(t *testing.T) {
	t.Parallel()
	e := Start(t)
	protocolID := e.Publish(PanelOf(1))
	e.Stop()
	path := logFile(t, e.Options.DataDir)
	size := Must(os.Stat(path))(t).Size()
	child, url := startChild(t, e.Options.DataDir)
	Must(NewClient(func() string { return url }, e.Admin.Token).StartProcess(t.Context(), &v1.StartProcessRequest{
		ProtocolId: protocolID, Subject: &v1.Subject{Id: "s", Title: "S", NoSubmitter: true},
	}))(t)
	Must(0, child.Process.Kill())(t)
	_ = child.Wait() // it was killed
	Must(0, os.Truncate(path, size))(t)
	refusesToStart(t, e, "was acknowledged")
}

func TestASecondProcessIsRefusedAndDisturbsNothing(t *testing.T) {
	t.Parallel()
	e := Start(t)
	e.Stop()
	child, url := startChild(t, e.Options.DataDir)
	defer func() { _, _ = child.Process.Kill(), child.Wait() }()
	if _, err := server.Start(t.Context(), e.Options); !errors.Is(err, store.ErrLocked) || !strings.Contains(err.Error(), e.Options.DataDir) {
		t.Fatalf("the second process got %v", err)
	}
	found := strings.TrimSpace(string(Must(os.ReadFile(filepath.Join(e.Options.DataDir, server.URLFile)))(t)))
	if found != url {
		t.Fatalf("the command line would find %s, and not %s", found, url)
	}
	Must(NewClient(func() string { return url }, e.Admin.Token).CreateUser(t.Context(), &v1.CreateUserRequest{DisplayName: "Ana"}))(t)
}

func TestHealthFailsWhileTheLogCannotBeWritten(t *testing.T) {
	t.Parallel()
	e := Start(t)
	health := func(want string) {
		Await(t, "health says "+want, func() bool {
			_, _, body := Fetch(t, http.MethodGet, e.URL()+"/healthz", nil)
			return strings.HasPrefix(body, want)
		})
	}
	// A directory stands where the server will create the log's next file.
	obstacle := filepath.Join(filepath.Dir(logFile(t, e.Options.DataDir)), "2.blk")
	Must(0, os.Mkdir(obstacle, 0o700))(t)
	writing, giveUp := context.WithCancel(t.Context())
	protocolID := e.Publish(PanelOf(1))
	var writer sync.WaitGroup
	writer.Go(func() {
		for i := 0; writing.Err() == nil; i++ {
			_, _ = e.Admin.StartProcess(writing, &v1.StartProcessRequest{ProtocolId: protocolID, Subject: &v1.Subject{Id: fmt.Sprint("long", i), Title: "Long", BodyMd: strings.Repeat("x", 100<<10), NoSubmitter: true}})
		}
	})
	health("not ready: NATS cannot write")
	giveUp()
	writer.Wait()
	Must(0, os.RemoveAll(obstacle))(t)
	health("ok")
	e.BeginPanels(0, 1)
}

func TestANearlyFullDiskRefusesWritesServesReadsAndRecovers(t *testing.T) {
	t.Parallel()
	var free, readings atomic.Uint64
	free.Store(1 << 40)
	e, ctx := Start(t, func(o *server.Options) {
		o.FreeBytes = func() (uint64, error) { readings.Add(1); return free.Load(), nil }
	}), t.Context()
	setFree := func(bytes uint64) {
		free.Store(bytes)
		before := readings.Load()
		Await(t, "the disk is read again", func() bool { return readings.Load() > before+1 })
	}
	ana := e.User("Ana")
	id := e.Begin(e.Publish(PanelOf(1)), &v1.Subject{Id: "s", Artifacts: []*ev.Artifact{e.Upload("a.txt", "text/plain", []byte("text"))}})
	answer := &v1.SubmitReviewRequest{ProcessId: id, AssignmentId: e.Claim(ana, id, "panel").Assignment.Id, ResponseJson: Pass}

	setFree(store.ReserveBytes + 1000)
	Refused(e.Admin.Upload(ctx, make([]byte, 100_000)))(t, connect.CodeResourceExhausted, "store_full")
	setFree(store.ReserveBytes / 2)
	for range 2 {
		Refused(ana.SubmitReview(ctx, answer))(t, connect.CodeResourceExhausted, "store_full")
		Refused(e.Admin.UpdateUser(ctx, &v1.UpdateUserRequest{UserId: ana.ID, DisplayName: new("Anna")}))(t, connect.CodeResourceExhausted, "store_full")
		if listed := Must(e.Admin.ListProcesses(ctx, new(v1.ListProcessesRequest)))(t).Processes; len(listed) != 1 {
			t.Errorf("the list is %v", listed)
		}
		e.Export(id)
		Must(e.Admin.TakeBackup(ctx))(t)
		e.Stop()
		e.Restart()
	}
	setFree(1 << 40)
	Must(ana.SubmitReview(ctx, answer))(t)
	e.Upload("b.bin", "application/octet-stream", make([]byte, 100_000))
	e.AuditClean()
}
