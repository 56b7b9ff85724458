//go:build linux

package faulttest

import (
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/tlog"
	"google.golang.org/protobuf/proto"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/audit/publiclog"
	"github.com/assize/assize/internal/events"
	. "github.com/assize/assize/internal/server/servertest"
	"github.com/assize/assize/internal/store"
)

// processLog has each process's commits as they are stored, with no rule applied to them.
type processLog map[string][]*ev.Commit

// awaitEndings waits for the deadlines of the processes that the clients left.
func (d *deployment) awaitEndings() {
	for _, engine := range d.engines {
		d.await("every process has ended", func() bool {
			ctx, cancel := context.WithTimeout(d.sound, 5*time.Second)
			defer cancel()
			running, err := d.admin(engine).ListProcesses(ctx, &v1.ListProcessesRequest{Filter: &v1.ProcessFilter{Status: aggregate.Running}, PageSize: 1})
			return err == nil && len(running.Processes) == 0
		})
	}
}

// readLog also returns the root that the public log must have after each commit.
func (d *deployment) readLog() (log processLog, roots []tlog.Hash) {
	ctx, cancel := context.WithTimeout(d.t.Context(), patience)
	defer cancel()
	st := Must(store.Open(ctx, store.Options{Dir: d.t.TempDir(), URL: d.observerURL, Access: store.Access{CA: d.site.Cert}, ReadOnly: true}))(d.t)
	defer st.Close()
	head, log := Must(st.Log().Head(ctx))(d.t), processLog{}
	var tree publiclog.Edge
	if err := st.Log().Follow(ctx, 0, func(entries []store.Entry) error {
		for _, entry := range entries {
			if id, isProcess := events.Processes.ID(entry.Aggregate); isProcess {
				log[id] = append(log[id], Must(events.Decode(entry.Data))(d.t))
			}
			tree.Add(sha256.Sum256(entry.Data))
			if roots = append(roots, tree.Tree().Hash); entry.Seq == head {
				return io.EOF
			}
		}
		return nil
	}); !errors.Is(err, io.EOF) {
		d.t.Fatal(err)
	}
	return log, roots
}

// A fact is something that must be recorded once.
type fact struct{ what, of string }

func checkRecordedOnce(t *testing.T, log processLog, history []call) {
	recorded, totals := map[fact]int{}, map[string]int{}
	note := func(what, of string) { recorded[fact{what, of}]++; totals[what]++ }
	for id, commits := range log {
		for _, commit := range commits {
			for _, event := range commit.Events {
				switch kind := event.Kind.(type) {
				case *ev.Event_ProcessStarted:
					note("start", id)
				case *ev.Event_SeatClaimed:
					note("claim", kind.SeatClaimed.AssignmentId)
				case *ev.Event_ResponseSubmitted:
					note("respond", kind.ResponseSubmitted.AssignmentId+kind.ResponseSubmitted.Answer.ResponseJson)
					note("release", kind.ResponseSubmitted.AssignmentId)
				case *ev.Event_ClaimLapsed:
					note("lapse", kind.ClaimLapsed.AssignmentId)
					note("release", kind.ClaimLapsed.AssignmentId)
				case *ev.Event_DeadlineReached:
					note("deadline", id)
				case *ev.Event_ProcessEnded:
					note("ending", id)
				}
			}
		}
	}
	sequel := map[string]string{"start": "ending", "claim": "release"}
	for f, times := range recorded {
		if times > 1 {
			t.Errorf("the %s of %s is recorded %d times", f.what, f.of, times)
		}
		if next := sequel[f.what]; next != "" && recorded[fact{next, f.of}] == 0 {
			t.Errorf("the %s of %s is not recorded", next, f.of)
		}
	}
	results, creators := map[string]int{}, map[string]int{}
	for _, c := range history {
		results[c.result]++
		promise := fact{string(c.verb), c.assignment + c.response}
		if c.verb == start {
			promise.of = c.process
		}
		if c.result == ok && recorded[promise] == 0 {
			t.Errorf("an acknowledged %s of %s is lost", promise.what, promise.of)
		}
		if c.created {
			if creators[c.process]++; creators[c.process] > 1 {
				t.Errorf("two calls were told that they created %s", c.process)
			}
		}
	}
	t.Logf("the calls' results: %v", results)
	t.Logf("recorded: %v", totals)
	if totals["lapse"] == 0 || totals["deadline"] == 0 || totals["respond"] == 0 {
		t.Error("the run had no lapse, no deadline or no response, so it shows too little")
	}
}

// checkViews compares every view with the log and with the others, and audits the log.
func (d *deployment) checkViews(log processLog) {
	t, first := d.t, []*v1.Process(nil)
	for _, p := range append([]*process{d.projector}, d.engines...) {
		var listed []*v1.Process
		request := &v1.ListProcessesRequest{PageSize: 500}
		d.await(p.name+" lists every process", func() bool {
			page, err := d.admin(p).ListProcesses(d.sound, request)
			if err != nil {
				return false
			}
			listed, request.PageToken = append(listed, page.Processes...), page.NextPageToken
			return request.PageToken == ""
		})
		if len(listed) != len(log) {
			t.Fatalf("%s lists %d processes, and the log has %d", p.name, len(listed), len(log))
		}
		for _, shown := range listed {
			commits := log[shown.Id]
			last := commits[len(commits)-1].Events
			if ended := last[len(last)-1].GetProcessEnded(); shown.Status != ended.GetStatus() || shown.Outcome != ended.GetOutcome() {
				t.Errorf("%s shows %v, and the log ends it with %v", p.name, shown, ended)
			}
		}
		if first == nil {
			first = listed
		}
		if !slices.EqualFunc(listed, first, func(a, b *v1.Process) bool { return proto.Equal(a, b) }) {
			t.Errorf("the view of %s is not the projector's", p.name)
		}
	}
	// The audit allows an engine's directory to be a minute old, which is a tenth of a second here.
	// That is less than an engine may lag, and the chores change the directory all the time.
	findings, _ := d.admin(d.engines[0]).AuditReport(t)
	for _, finding := range findings {
		if !strings.Contains(finding.String(), "which had been out of date since") {
			t.Errorf("the audit finds %v", finding)
		}
	}
}
