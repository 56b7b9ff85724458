package server_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect/v2"
	cloudevents "github.com/cloudevents/sdk-go/v2/event"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/run"
	"github.com/assize/assize/internal/feed"
	"github.com/assize/assize/internal/projection"
	"github.com/assize/assize/internal/server"
	. "github.com/assize/assize/internal/server/servertest"
	"github.com/assize/assize/internal/store/storetest"
)

// cloudEvent decodes a message that the official library accepts.
func cloudEvent(t *testing.T, text []byte) (event feed.Event) {
	t.Helper()
	official := cloudevents.New()
	if err := json.Unmarshal(text, &official); err != nil || official.Validate() != nil {
		t.Errorf("%s is no CloudEvent: %v, %v", text, err, official.Validate())
	}
	if err := json.Unmarshal(text, &event); err != nil {
		t.Error(err)
	}
	return event
}

type watching struct {
	t       *testing.T
	receive func() (*v1.WatchResponse, error)
	// text is every event so far, as it was sent.
	text string
}

// watch returns once the stream has its place in the feed.
func watch(t *testing.T, by *Client, request *v1.WatchRequest) *watching {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	stream := Must(by.Watch(ctx, request))(t)
	if first := Must(stream.Receive())(t); first.Cursor == "" || first.Event != nil {
		t.Fatalf("the first message is %v", first)
	}
	return &watching{t: t, receive: stream.Receive}
}

func (w *watching) take(count int) (list []feed.Event) {
	w.t.Helper()
	for len(list) < count {
		if response := Must(w.receive())(w.t); response.Event != nil {
			text := Must(response.Event.MarshalJSON())(w.t)
			event := cloudEvent(w.t, text)
			event.Cursor = response.Cursor
			list, w.text = append(list, event), w.text+string(text)
		}
	}
	return list
}

func TestTheFeedTellsEachEndingAndIsTheSameFromARebuiltView(t *testing.T) {
	v, ctx := newVerification(t, panelOf(1)), t.Context()
	ana, protocolID := v.User("Ana"), v.Publish(panelOf(1))
	live := watch(t, v.User("Platform", "platform"), new(v1.WatchRequest))
	var all []feed.Event
	expect := func(kind, id, status, outcome string) {
		t.Helper()
		event := live.take(1)[0]
		data, head := event.Data, ""
		if kind != feed.NodeOpened {
			head = v.Export(id).Record.Head.Hash
		} else if data.NodeID != "panel" || data.Seats != 1 || !event.Time.Equal(v.Clock.Now()) || data.Deadline.Sub(event.Time) != 72*time.Hour {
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
		{func(id string) { v.Review(ana, id, "panel", fail) }, "completed", "reject"},
		{func(id string) { v.Review(ana, id, "panel", uncertain) }, "completed", "unresolved"},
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
	verified := v.start("verified")
	processID := v.report(verified, run.Pass).Stages[1].ProcessId
	expect(feed.NodeOpened, processID, "", "")
	v.Review(ana, processID, "panel", pass)
	expect(feed.ProcessEnded, processID, "completed", "accept")
	expect(feed.RunEnded, verified, "verified", "verified")
	cancelled := v.start("cancelled")
	Must(v.Admin.CancelRun(ctx, &v1.CancelRunRequest{RunId: cancelled, Reason: "withdrawn"}))(t)
	expect(feed.RunEnded, cancelled, "cancelled", "")
	for _, hidden := range []string{"usr_", "ras_", "Ana", "verdict", "pass", "uncertain", "7707.25", "Checked against", "ALL GREEN"} {
		if strings.Contains(live.text, hidden) {
			t.Errorf("the feed shows %q: %s", hidden, live.text)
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
		{&v1.WatchRequest{FromStart: true, Filter: &v1.FeedFilter{SourceId: v.contractID}}, all[12:]},
		{&v1.WatchRequest{FromStart: true, Filter: &v1.FeedFilter{Types: []string{feed.ProcessEnded}}}, []feed.Event{all[1], all[3]}},
	} {
		if got := watch(t, v.Admin, c.request).take(len(c.want)); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%v gives\n%+v\nwant\n%+v", c.request, got, c.want)
		}
	}
}

func TestAWatchIsRefusedOrEndedWithItsReason(t *testing.T) {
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
	revoked, demoted, stopped := watch(t, e.Client(issued.Token), new(v1.WatchRequest)), watch(t, platform, new(v1.WatchRequest)), watch(t, e.Admin, new(v1.WatchRequest))
	Must(e.Admin.RevokeToken(ctx, &v1.RevokeTokenRequest{TokenId: issued.TokenInfo.Id}))(t)
	Refused(revoked.receive())(t, connect.CodeUnauthenticated, "unauthenticated", "revoked")
	Must(e.Admin.UpdateUser(ctx, &v1.UpdateUserRequest{UserId: platform.ID, RemoveRoles: []string{"platform"}}))(t)
	Refused(demoted.receive())(t, connect.CodePermissionDenied, "wrong_role")
	// A shutdown that ran out of patience would cut the connection, and give no reason.
	e.Stop()
	Refused(stopped.receive())(t, connect.CodeUnavailable, "unavailable", "stopping")
}

func TestAProjectorServesTheFeed(t *testing.T) {
	e := Start(t, func(o *server.Options) { o.NATSURL = storetest.Server(t) })
	options := e.Options
	options.DataDir = t.TempDir()
	projector := Must(server.StartProjector(t.Context(), options))(t)
	t.Cleanup(func() { Must(0, projector.Close())(t) })
	there, here := watch(t, NewClient(projector.URL, e.Admin.Token), new(v1.WatchRequest)), watch(t, e.Admin, new(v1.WatchRequest))
	e.Review(e.User("Ana"), e.Begin(e.Publish(panelOf(1)), &v1.Subject{Id: "s"}), "panel", pass)
	if got, want := there.take(2), here.take(2); !reflect.DeepEqual(got, want) {
		t.Errorf("the projector gives %+v, and the engine %+v", got, want)
	}
}
