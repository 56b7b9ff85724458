package projection_test

import (
	"database/sql"
	"log/slog"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect/v2"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/projection"
	"github.com/assize/assize/internal/repository"
	. "github.com/assize/assize/internal/server/servertest"
	"github.com/assize/assize/internal/store"
)

func TestAViewThatCannotBeWrittenCatchesUpLater(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	ana, protocolID := e.User("Ana"), e.Publish(PanelOf(1))
	id := e.Begin(protocolID, &v1.Subject{Id: "s"})
	claim := e.Claim(ana, id, "panel").Assignment
	view := openFile(t, e)
	Must(view.ExecContext(ctx, `CREATE TRIGGER no_room BEFORE UPDATE ON position BEGIN SELECT RAISE(ABORT, 'no room'); END`))(t)
	e.Begin(protocolID, &v1.Subject{Id: "other"})
	Refused(e.Admin.ListProcesses(ctx, new(v1.ListProcessesRequest)))(t, connect.CodeUnavailable, "unavailable", "cannot write its view")
	WantResponse(t, http.MethodGet, e.URL()+"/healthz", "", http.StatusServiceUnavailable, "cannot write its view: SQLite refuses a statement")
	Must(ana.SubmitReview(ctx, &v1.SubmitReviewRequest{ProcessId: id, AssignmentId: claim.Id, ResponseJson: Pass}))(t)
	if got := e.Process(id); got.Outcome != ev.Outcome_OUTCOME_ACCEPT {
		t.Errorf("the process is %v", got)
	}
	Must(view.ExecContext(ctx, `DROP TRIGGER no_room`))(t)
	awaitHealth(t, e, "ok")
	e.Admin.WatchFeed(t, &v1.WatchRequest{FromStart: true}).Take(3)
	e.AuditClean()
}

func awaitHealth(t *testing.T, e *Engine, want string) {
	t.Helper()
	Await(t, "health says "+want, func() bool {
		status, _, text := Fetch(t, http.MethodGet, e.URL()+"/healthz", nil)
		return strings.Contains(text, want) && (status == http.StatusOK) == (want == "ok")
	})
}

func openFile(t *testing.T, e *Engine) *sql.DB {
	t.Helper()
	Must(e.Admin.ListProcesses(t.Context(), new(v1.ListProcessesRequest)))(t) // it waits for the file
	db := Must(sql.Open("sqlite", filepath.Join(e.Options.DataDir, projection.File)+"?_pragma=busy_timeout(10000)"))(t)
	t.Cleanup(func() { Must(0, db.Close())(t) })
	return db
}

func TestAViewThatCannotBeReadCatchesUpLater(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	protocolID, ana := e.Publish(PanelOf(1)), e.User("Ana")
	id := e.Begin(protocolID, &v1.Subject{Id: "s"})
	assignment, view := e.Claim(ana, id, "panel").Assignment, openFile(t, e)
	Must(view.ExecContext(ctx, `ALTER TABLE processes RENAME TO hidden`))(t)
	start := &v1.StartProcessRequest{ProtocolId: protocolID, Subject: &v1.Subject{Id: "t", Title: "T", NoSubmitter: true}}
	Refused(e.Admin.StartProcess(ctx, start))(t, connect.CodeUnavailable, "unavailable", "cannot read its view")
	Must(ana.SubmitReview(ctx, &v1.SubmitReviewRequest{ProcessId: id, AssignmentId: assignment.Id, ResponseJson: Pass}))(t)
	awaitHealth(t, e, "cannot read its view")
	Refused(e.Admin.ListProcesses(ctx, new(v1.ListProcessesRequest)))(t, connect.CodeUnavailable, "unavailable", "cannot read its view")
	Must(view.ExecContext(ctx, `ALTER TABLE hidden RENAME TO processes`))(t)
	awaitHealth(t, e, "ok")
	e.Admin.WatchFeed(t, &v1.WatchRequest{FromStart: true}).Take(1)
	e.AuditClean()
}

// SQLite can report a failed sync for a transaction that is in the file all the same.
func TestASaveIsRepeatedOverTheRowsThatItLeft(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	protocolID, view := e.Publish(PanelOf(1)), openFile(t, e)
	next := Must(e.Admin.GetLag(ctx, new(v1.GetLagRequest)))(t).LogSequence + 1
	Must(view.ExecContext(ctx, `INSERT INTO feed VALUES (?, 1, ?, '', 'panel', 0, '', 0, NULL)`, uint64(projection.PlaceAfter(next-1)+1), next))(t)
	e.Begin(protocolID, &v1.Subject{Id: "s"})
	e.AuditClean()
}

func TestAViewThatHasReadNothingLagsByTheWholeLog(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	head := Must(e.Admin.GetLag(ctx, new(v1.GetLagRequest)))(t).LogSequence
	e.Stop()
	st := Must(store.Open(ctx, store.Options{Dir: e.Options.DataDir, ReadOnly: true}))(t)
	defer st.Close()
	reader := repository.New(st.Log(), time.Now)
	view := Must(projection.Open(ctx, t.TempDir(), reader, e.Options.Logger))(t)
	defer view.Close()
	if lag := Must(view.Lag(ctx))(t); head == 0 || lag.CommitsBehind != head || lag.ViewSequence != 0 {
		t.Errorf("a log of %d commits gives %v", head, lag)
	}
}

// Version 1 put no limit on declines, and neither version limits lapses.
func TestAListOfAssignmentsReadsEachProcessOnce(t *testing.T) {
	t.Parallel()
	ctx, logger := t.Context(), slog.New(slog.DiscardHandler)
	e := Start(t)
	ana, id := e.User("Ana"), e.Begin(e.Publish(PanelOf(1)), &v1.Subject{Id: "s"})
	for range 10 {
		e.Decline(ana, id, "panel")
	}
	Must(ana.ListMyAssignments(ctx, new(v1.ListMyAssignmentsRequest)))(t) // it waits for the file
	e.Stop()
	st := Must(store.Open(ctx, store.Options{Dir: e.Options.DataDir, Logger: logger}))(t)
	defer st.Close()
	view := Must(projection.Open(ctx, e.Options.DataDir, repository.New(st.Log(), time.Now), logger))(t)
	defer view.Close()
	rows := Must(view.Assignments(ctx, ana.ID, nil, projection.Newest, 7))(t)
	for i, row := range rows {
		if len(rows) != 7 || row.Progress != rows[0].Progress || row.Assignment != row.Progress.Assignments[9-i] {
			t.Fatalf("row %d of %d has a copy of its own, or the wrong assignment", i, len(rows))
		}
	}
}
