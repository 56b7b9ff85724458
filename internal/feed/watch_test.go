package feed_test

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect/v2"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/run"
	"github.com/assize/assize/internal/feed"
	"github.com/assize/assize/internal/projection"
	. "github.com/assize/assize/internal/server/servertest"
)

func TestTheFeedTellsEachEndingAndIsTheSameFromARebuiltView(t *testing.T) {
	t.Parallel()
	v, ctx := StartVerification(t, PanelOf(1)), t.Context()
	ana, protocolID := v.User("Ana"), v.Publish(PanelOf(1))
	live := v.User("Platform", "platform").WatchFeed(t, new(v1.WatchRequest))
	var all []feed.Event
	expect := func(kind, id, status, outcome string) {
		t.Helper()
		event := live.Take(1)[0]
		data, head := event.Data, ""
		if feed.IsEnding(kind) {
			head = v.Export(id).Record.Head.Hash
		} else if kind == feed.NodeOpened && (data.NodeID != "panel" || data.Seats != 1 || !event.Time.Equal(v.Clock.Now()) || data.Deadline.Sub(event.Time) != 72*time.Hour) {
			t.Errorf("the opening is %+v", event)
		}
		if event.Type != kind || (data.ProcessID != id && data.RunID != id) || data.Status != status || data.Outcome != outcome ||
			data.HeadHash != head || event.Subject == "" || data.ProtocolHash+data.ContractHash == "" {
			t.Errorf("got %+v, want %s of %s: %s, %s, %s", event, kind, id, status, outcome, head)
		}
		all = append(all, event)
	}
	for i, c := range []struct {
		end             func(id string)
		status, outcome string
	}{
		{func(id string) { v.Review(ana, id, "panel", `{"verdict":"pass","amount":7707.25}`) }, "completed", "accept"},
		{func(id string) { v.Review(ana, id, "panel", Fail) }, "completed", "reject"},
		{func(id string) { v.Review(ana, id, "panel", Uncertain) }, "completed", "unresolved"},
		{func(string) { v.Clock.Advance(73 * time.Hour) }, "inconclusive", "unresolved"},
		{func(id string) {
			Must(v.Admin.CancelProcess(ctx, &v1.CancelProcessRequest{ProcessId: id, Reason: "withdrawn"}))(t)
		}, "cancelled", ""},
	} {
		id := v.Begin(protocolID, &v1.Subject{Id: fmt.Sprint("s", i)})
		expect(feed.NodeOpened, id, "", "")
		c.end(id)
		expect(feed.ProcessEnded, id, c.status, c.outcome)
	}
	verified := v.BeginRun("verified")
	processID := v.ReportTests(verified, run.Pass).Stages[1].ProcessId
	expect(feed.StageStarted, verified, "", "")
	expect(feed.StageStarted, processID, "", "")
	expect(feed.NodeOpened, processID, "", "")
	v.Review(ana, processID, "panel", Pass)
	expect(feed.ProcessEnded, processID, "completed", "accept")
	expect(feed.RunEnded, verified, "verified", "verified")
	cancelled := v.BeginRun("cancelled")
	Must(v.Admin.CancelRun(ctx, &v1.CancelRunRequest{RunId: cancelled, Reason: "withdrawn"}))(t)
	expect(feed.StageStarted, cancelled, "", "")
	expect(feed.RunEnded, cancelled, "cancelled", "")
	for _, hidden := range []string{"usr_", "ras_", "Ana", "verdict", "pass", "uncertain", "7707.25", "Checked against", "ALL GREEN"} {
		if strings.Contains(live.Text, hidden) {
			t.Errorf("the feed shows %q: %s", hidden, live.Text)
		}
	}

	v.Stop()
	Must(0, os.Remove(filepath.Join(v.Options.DataDir, projection.File)))(t)
	v.Restart()
	for _, c := range []struct {
		request *v1.WatchRequest
		want    []feed.Event
	}{
		{&v1.WatchRequest{FromStart: true}, all},
		{&v1.WatchRequest{Cursor: all[4].Cursor}, all[5:]},
		{&v1.WatchRequest{FromStart: true, Filter: &v1.FeedFilter{SourceId: v.ContractID}}, slices.Concat(all[10:12], all[14:])},
		{&v1.WatchRequest{FromStart: true, Filter: &v1.FeedFilter{Types: []string{feed.ProcessEnded}}}, []feed.Event{all[1], all[3]}},
	} {
		if got := v.Admin.WatchFeed(t, c.request).Take(len(c.want)); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%v gives\n%+v\nwant\n%+v", c.request, got, c.want)
		}
	}
}

func TestAWatchIsRefusedOrEndedWithItsReason(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	first := func(by *Client, request *v1.WatchRequest) (*v1.WatchResponse, error) {
		return Must(by.Watch(ctx, request))(t).Receive()
	}
	Refused(first(e.User("Ana"), new(v1.WatchRequest)))(t, connect.CodePermissionDenied, "wrong_role")
	cursor := Must(first(e.Admin, new(v1.WatchRequest)))(t).Cursor
	for _, request := range []*v1.WatchRequest{{Cursor: "soon"}, {Cursor: cursor, FromStart: true}, {Filter: &v1.FeedFilter{Types: []string{"ended"}}}} {
		Refused(first(e.Admin, request))(t, connect.CodeInvalidArgument, "invalid_request")
	}
	for _, stale := range []string{"x" + cursor, cursor + "000"} {
		Refused(first(e.Admin, &v1.WatchRequest{Cursor: stale}))(t, connect.CodeFailedPrecondition, "stale_cursor")
	}

	platform := e.User("Platform", "platform", "author")
	issued := Must(e.Admin.CreateToken(ctx, &v1.CreateTokenRequest{UserId: platform.ID}))(t)
	revoked, demoted, stopped := e.Client(issued.Token).WatchFeed(t, new(v1.WatchRequest)), platform.WatchFeed(t, new(v1.WatchRequest)), e.Admin.WatchFeed(t, new(v1.WatchRequest))
	Must(e.Admin.RevokeToken(ctx, &v1.RevokeTokenRequest{TokenId: issued.TokenInfo.Id}))(t)
	Refused(revoked.Receive())(t, connect.CodeUnauthenticated, "unauthenticated", "revoked")
	Must(e.Admin.UpdateUser(ctx, &v1.UpdateUserRequest{UserId: platform.ID, RemoveRoles: []string{"platform"}}))(t)
	Refused(demoted.Receive())(t, connect.CodePermissionDenied, "wrong_role")
	// A shutdown that ran out of patience would cut the connection, and give no reason.
	e.Stop()
	Refused(stopped.Receive())(t, connect.CodeUnavailable, "unavailable", "stopping")
}
