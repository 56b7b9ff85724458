package feed_test

import (
	"archive/zip"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect/v2"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/run"
	"github.com/assize/assize/internal/feed"
	"github.com/assize/assize/internal/server"
	. "github.com/assize/assize/internal/server/servertest"
	"github.com/assize/assize/internal/store/storetest"
)

func only(types ...string) *v1.FeedFilter { return &v1.FeedFilter{Types: types} }

func listenForSubscribers(o *server.Options) { o.NATSListen = "127.0.0.1:0" }

// hook creates a webhook, and returns the events that it delivers.
func hook(t *testing.T, owner *Client, filter *v1.FeedFilter) <-chan feed.Event {
	t.Helper()
	delivered := make(chan feed.Event, 64)
	endpoint := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if body, err := io.ReadAll(r.Body); err == nil { // otherwise the engine stopped
			delivered <- DecodeCloudEvent(t, body)
		}
	}))
	t.Cleanup(endpoint.Close)
	Must(owner.CreateWebhook(t.Context(), &v1.CreateWebhookRequest{Url: endpoint.URL, Filter: filter}))(t)
	return delivered
}

func TestAPlatformDrivesStagesFromTheirEvents(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t, AllowLoopbackWebhooks, listenForSubscribers), t.Context()
	source := "title: Shipped\nstages: [{key: tests, kind: program, title: Unit tests}, {key: legal, kind: external}]"
	v := Verification{Engine: e, ContractID: Must(e.Admin.PublishContract(ctx, &v1.PublishContractRequest{Source: source}))(t).Contract.Id}
	platform := e.User("Platform", "platform")
	delivered := hook(t, platform, nil)
	v.BeginRun("patch")
	var ids []string
	for _, want := range []string{"patch tests program Unit tests", "patch legal external "} {
		event := <-delivered
		data := event.Data
		if got := fmt.Sprint(event.Subject, " ", data.StageKey, " ", data.StageKind, " ", data.StageTitle); got != want || event.Type != feed.StageStarted ||
			!event.Time.Equal(e.Clock.Now()) || slices.Contains(ids, event.ID) {
			t.Fatalf("got %+v after %v, want %q", event, ids, want)
		}
		ids = append(ids, event.ID)
		Must(platform.ReportStage(ctx, &v1.ReportStageRequest{RunId: data.RunID, StageKey: data.StageKey, Result: run.Pass}))(t)
	}
	if last := <-delivered; last.Data.Outcome != "verified" {
		t.Errorf("it ends with %+v", last)
	}
	js := storetest.Subscribe(t, SubscriberURL(t, e.Options.DataDir))
	sameSubjects(t, PullFeed(t, js, "all", "", 3), v.ContractID, "stage.started", "stage.started", "run.verified")
}

func TestASeatReopensAfterADeclineAReleaseAndALapse(t *testing.T) {
	t.Parallel()
	e := Start(t, listenForSubscribers)
	// Two nodes have more seats than one commit has places in the feed.
	source := PanelOf(20)
	node := source[strings.Index(source, "  - id: panel"):strings.Index(source, "  - id: decision")]
	first := strings.Replace(node, "id: panel", "id: first", 1) + strings.Replace(node, "id: panel", "id: second", 1)
	protocolID := e.Publish(strings.Replace(source, node, first+strings.Replace(node, "prior_nodes: []", "prior_nodes: [first, second]", 1), 1))
	people := e.Reviewers(21)
	watch := e.User("Platform", "platform").WatchFeed(t, &v1.WatchRequest{Filter: only(feed.SeatReopened, feed.ProcessEnded)})
	id, deadline := e.Begin(protocolID, &v1.Subject{Id: "s"}), e.Clock.Now().Add(72*time.Hour)
	var ids []string
	expect := func(nodeID, reason string, seats uint32) {
		t.Helper()
		event := watch.Take(1)[0]
		if data := event.Data; event.Type != feed.SeatReopened || data.ProcessID != id || data.NodeID != nodeID || data.Reason != reason || data.Seats != seats ||
			!data.Deadline.Equal(deadline) || !event.Time.Equal(e.Clock.Now()) || slices.Contains(ids, event.ID) {
			t.Errorf("got %+v after %v, want %d of %s %s", event, ids, seats, nodeID, reason)
		}
		ids = append(ids, event.ID)
	}
	for range 2 {
		e.Decline(people[0], id, "first")
		expect("first", "declined", 1)
	}
	e.Claim(people[0], id, "second")
	Must(e.Admin.DeactivateUser(t.Context(), &v1.DeactivateUserRequest{UserId: people[0].ID}))(t)
	expect("second", "released", 1)
	for _, person := range people[1:] {
		e.Claim(person, id, "first")
		e.Claim(person, id, "second")
	}
	e.Clock.Advance(3 * time.Hour)
	expect("first", "lapsed", 20)
	expect("second", "lapsed", 20)

	// A lapse that is recorded with the deadline leaves no seat to claim.
	e.Claim(people[1], id, "first")
	e.Clock.Advance(72 * time.Hour)
	if last := watch.Take(1)[0]; last.Type != feed.ProcessEnded || strings.Contains(watch.Text, "usr_") || strings.Contains(watch.Text, "ras_") {
		t.Errorf("the feed is %s", watch.Text)
	}
	js := storetest.Subscribe(t, SubscriberURL(t, e.Options.DataDir))
	sameSubjects(t, PullFeed(t, js, "seats", "assize.feed.seat.>", 5), protocolID, slices.Repeat([]string{"seat.reopened"}, 5)...)
}

func TestNoReopeningReachesSomeoneFromWhomTheSeatsAreHidden(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t, AllowLoopbackWebhooks), t.Context()
	submitter, conflicted, former := e.User("Submitter", "platform"), e.User("Conflicted", "platform"), e.User("Former", "reviewer")
	ana, protocolID := e.User("Ana"), e.Publish(PanelOf(1))
	own := e.Begin(protocolID, &v1.Subject{Id: "own", SubmitterUserId: submitter.ID, ConflictedUserIds: []string{conflicted.ID}})
	other := e.Begin(protocolID, &v1.Subject{Id: "other"})
	e.Decline(former, own, "panel")
	e.SetRoles(former, "platform")
	readers, hooks := []*Client{submitter, conflicted, former}, []<-chan feed.Event{}
	for _, reader := range readers {
		hooks = append(hooks, hook(t, reader, only(feed.SeatReopened)))
	}
	cursors := func() (list []string) {
		for _, listed := range Must(submitter.ListWebhooks(ctx, new(v1.ListWebhooksRequest)))(t).Webhooks {
			if listed.LastDeliveredAt != nil {
				list = append(list, listed.Cursor)
			}
		}
		return list
	}
	start := Must(submitter.ListWebhooks(ctx, new(v1.ListWebhooksRequest)))(t).Webhooks[0].Cursor
	e.Decline(ana, own, "panel")
	e.Decline(ana, other, "panel")
	firstSeen := func(reader *Client) string {
		return reader.WatchFeed(t, &v1.WatchRequest{FromStart: true, Filter: only(feed.SeatReopened)}).Take(1)[0].Subject
	}
	for i, reader := range readers {
		if watched, hooked := firstSeen(reader), (<-hooks[i]).Subject; watched != "other" || hooked != "other" {
			t.Errorf("reader %d is first told of %q, and by webhook of %q", i, watched, hooked)
		}
	}
	Await(t, "the webhooks have saved their progress", func() bool { return len(cursors()) == len(hooks) })
	if got := cursors(); !slices.Equal(got, slices.Repeat([]string{start}, len(hooks))) {
		t.Errorf("the reopenings moved the listed cursors from %s to %v", start, got)
	}

	e.Review(ana, own, "panel", Pass)
	for reader, want := range map[*Client]string{submitter: "other", conflicted: "other", former: "own", e.Admin: "own"} {
		if got := firstSeen(reader); got != want {
			t.Errorf("after the end, %s is first told of %q", reader.ID, got)
		}
	}
	reviewing := e.User("Both", "platform", "reviewer")
	for _, name := range []string{feed.SeatReopened, feed.StageStarted} {
		Refused(Must(reviewing.Watch(ctx, &v1.WatchRequest{Filter: only(name)}))(t).Receive())(t, connect.CodePermissionDenied, "blinded", name)
		Refused(reviewing.CreateWebhook(ctx, &v1.CreateWebhookRequest{Url: "http://127.0.0.1:1/", Filter: only(name)}))(t, connect.CodePermissionDenied, "blinded", name)
	}
}

func TestAFormerReviewerOfARunIsNotToldThatItMovesOn(t *testing.T) {
	t.Parallel()
	v := StartVerification(t, PanelOf(1), PanelOf(2))
	former, id := v.User("Former"), v.BeginRun("reviewed")
	v.ReportTests(id, run.Pass)
	v.Review(former, v.AwaitStageProcess(id, 1), "panel", Pass)
	v.AwaitStageProcess(id, 2)
	v.SetRoles(former, "platform")
	v.BeginRun("other")
	if first := former.WatchFeed(t, &v1.WatchRequest{FromStart: true}).Take(1)[0]; first.Subject != "other" {
		t.Errorf("the feed starts with %+v", first)
	}
}

// testdata/format-1.txt is the feed that the first release gave for its fixture, which has runs and a decline.
func TestWhatTheFirstReleaseRecordedHasTheFeedThatItHadThen(t *testing.T) {
	t.Parallel()
	var facts struct {
		Elapsed time.Duration `json:"elapsed_ns"`
		Token   string        `json:"reviewer_token"`
		Running string        `json:"running_process_id"`
	}
	Must(0, json.Unmarshal(Must(os.ReadFile("../../testdata/format-1/manifest.json"))(t), &facts))(t)
	archive := Must(zip.OpenReader("../../testdata/format-1/data.zip"))(t)
	defer archive.Close()
	clock := new(Clock)
	clock.Advance(facts.Elapsed)
	e := Start(t, func(o *server.Options) { Must(0, os.CopyFS(o.DataDir, archive))(t); o.Now = clock.Now })
	e.Decline(e.Client(facts.Token), facts.Running, "panel")

	watch := e.Admin.WatchFeed(t, &v1.WatchRequest{FromStart: true})
	for want := range strings.Lines(string(Must(os.ReadFile("testdata/format-1.txt"))(t))) {
		event := watch.Take(1)[0]
		if got := fmt.Sprintln(event.Cursor, event.ID, event.Type, event.Time.Format(time.RFC3339Nano)); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
	if next := watch.Take(1)[0]; next.Type != feed.SeatReopened || next.Data.ProcessID != facts.Running {
		t.Errorf("a decline in a process that it started gives %+v", next)
	}
}
