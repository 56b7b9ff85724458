package audit_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/audit"
	"github.com/assize/assize/internal/events"
	. "github.com/assize/assize/internal/server/servertest"
	"github.com/assize/assize/internal/store"
)

// interleavedLog returns a log in which runs and processes take turns, and one commit is forged.
func interleavedLog(t *testing.T) (entries []store.Entry) {
	t.Helper()
	v := StartVerification(t, PanelOf(1))
	ana, protocolID := v.User("Ana"), v.Publish(PanelOf(3))
	runs := []string{v.BeginRun("a"), v.BeginRun("b")}
	running, forged := v.Begin(protocolID, &v1.Subject{Id: "running"}), v.Begin(protocolID, &v1.Subject{Id: "forged"})
	for _, id := range runs {
		v.ReportTests(id, ev.StageResult_STAGE_RESULT_PASS)
	}
	v.Review(ana, running, "panel", Pass)
	v.AwaitStageProcess(runs[1], 1)
	v.Review(ana, v.AwaitStageProcess(runs[0], 1), "panel", Pass)
	v.AwaitEnd(runs[0])
	claim := v.Claim(ana, forged, "panel").Assignment
	v.StopAndAppend(events.Processes.Aggregate(forged), nil,
		events.Wrap(&ev.ClaimReleased{AssignmentId: claim.Id, Cause: ev.ReleaseCause_RELEASE_CAUSE_USER_ERASED}, &ev.SeatOpened{NodeId: "panel", Seat: 1}))
	st := Must(store.Open(t.Context(), store.Options{Dir: v.Options.DataDir, ReadOnly: true}))(t)
	defer st.Close()
	Must(0, st.Log().Scan(t.Context(), Must(st.Log().Head(t.Context()))(t), func(entry store.Entry) error {
		entries = append(entries, entry)
		return nil
	}))(t)
	return entries
}

func TestAnAuditFindsTheSameHoweverLittleItCaches(t *testing.T) {
	t.Parallel()
	entries, reads := interleavedLog(t), 0
	history := func(name string) (commits [][]byte, _ error) {
		reads++
		for _, entry := range entries {
			if entry.Aggregate == name {
				commits = append(commits, entry.Data)
			}
		}
		return commits, nil
	}
	check := func(maxBytes int, history audit.History) (lines []string, err error) {
		log := audit.NewLog(maxBytes, history)
		for _, entry := range entries {
			ended, wrong, err := log.Take(entry.Aggregate, entry.Data)
			if err != nil {
				return nil, err
			}
			if ended != nil {
				lines = append(lines, fmt.Sprint(entry.Seq, ended.ID, ended.Head, ended.Digest()))
			}
			if wrong != nil {
				lines = append(lines, fmt.Sprint(entry.Seq, wrong))
			}
		}
		for process := range log.Running() {
			lines = append(lines, fmt.Sprint("running", process.ID, process.Head, process.Digest()))
		}
		slices.Sort(lines)
		return lines, nil
	}

	want := Must(check(1<<30, history))(t)
	if len(want) != 5 || reads != 0 { // one ending, one forgery and three running processes
		t.Fatalf("with everything cached, it reads %d histories and gives %q", reads, want)
	}
	for _, maxBytes := range []int{0, 30_000, 60_000} {
		reads = 0
		if got := Must(check(maxBytes, history))(t); !slices.Equal(got, want) || reads == 0 {
			t.Errorf("with %d bytes, it reads %d histories and gives %q, want %q", maxBytes, reads, got, want)
		}
	}

	down := errors.New("the log is down")
	if _, err := check(0, func(string) ([][]byte, error) { return nil, down }); !errors.Is(err, down) {
		t.Errorf("without a history: %v", err)
	}
	if _, err := check(0, func(string) ([][]byte, error) { return nil, nil }); !errors.Is(err, events.ErrUnreadable) {
		t.Errorf("with a history that has lost its commits: %v", err)
	}
}
