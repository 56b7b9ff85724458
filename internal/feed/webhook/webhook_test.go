package webhook_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/nats-io/nats.go"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/server"
	. "github.com/assize/assize/internal/server/servertest"
	"github.com/assize/assize/internal/store"
	"github.com/assize/assize/internal/store/storetest"
)

func TestARejectedEventIsTriedForADayAcrossARestartAndCanBeRedelivered(t *testing.T) {
	t.Parallel()
	keepLog, logged := KeepLog(t)
	e, ctx := Start(t, AllowLoopbackWebhooks, keepLog), t.Context()
	var mended atomic.Bool
	h := e.AddEndpoint(false, func(_ *http.Request, subject string) bool { return subject > "s2" || mended.Load() })
	e.BeginPanels(0, 6)
	h.AwaitAccepted(3)
	Await(t, "three are retrying", func() bool { return h.Webhook().Retrying == 3 && h.Webhook().LastDeliveredAt != nil })
	e.Stop()
	e.Restart()

	e.Clock.Advance(24*time.Hour - time.Second)
	Await(t, "they are tried again", func() bool { return h.Webhook().LastError == "HTTP 500" })
	if state := h.Webhook(); len(h.FailedDeliveries()) != 0 || state.State != v1.WebhookState_WEBHOOK_STATE_RETRYING || strings.Contains(state.String(), "hush") {
		t.Errorf("within a day: %v, %v", state, h.FailedDeliveries())
	}
	Await(t, "they have failed", func() bool { e.Clock.Advance(time.Minute); return h.Webhook().Retrying == 0 })
	failed := h.FailedDeliveries()
	if len(failed) != 3 || failed[0].Attempts < 2 || failed[0].LastError != "HTTP 500" || failed[0].FailedAt.AsTime().Sub(failed[0].FirstAttemptAt.AsTime()) < 24*time.Hour {
		t.Fatalf("the failed list is %v", failed)
	}

	mended.Store(true)
	Must(e.Admin.Redeliver(ctx, &v1.RedeliverRequest{WebhookId: h.WebhookID, EventId: failed[0].EventId}))(t)
	h.AwaitAccepted(4)
	if count := Must(e.Admin.Redeliver(ctx, &v1.RedeliverRequest{WebhookId: h.WebhookID, All: true}))(t).Count; count != 2 {
		t.Errorf("%d were left to redeliver", count)
	}
	h.AwaitAccepted(6)
	Refused(e.Admin.Redeliver(ctx, &v1.RedeliverRequest{WebhookId: h.WebhookID, EventId: failed[1].EventId}))(t, connect.CodeNotFound, "not_found")
	if text := logged(); !strings.Contains(text, h.WebhookID) || strings.Contains(text, "hush") || strings.Contains(text, "whsec_") {
		t.Errorf("the log is %s", text)
	}
}

func TestDeadAndSlowEndpointsDelayNoOtherAndCatchUp(t *testing.T) {
	t.Parallel()
	e := Start(t, AllowLoopbackWebhooks)
	e.BeginPanels(0, 30)
	var mended atomic.Bool
	released := make(chan struct{})
	dead := e.AddEndpoint(true, func(*http.Request, string) bool { return mended.Load() })
	slow := e.AddEndpoint(true, func(r *http.Request, _ string) bool {
		select {
		case <-released:
			return true
		case <-r.Context().Done():
			return false
		}
	})
	healthy, late := e.AddEndpoint(true, AcceptAll), e.AddEndpoint(false, AcceptAll)
	e.BeginPanels(30, 32)
	healthy.AwaitAccepted(32)
	late.AwaitAccepted(2)
	Await(t, "the dead one is down", func() bool { return dead.Webhook().State == v1.WebhookState_WEBHOOK_STATE_DOWN })
	_, slowEnded := slow.Tried().Count()
	if _, requests := dead.Tried().Count(); requests != 5 || slowEnded != 0 {
		t.Errorf("the dead endpoint got %d requests, and %d ended at the slow one", requests, slowEnded)
	}
	close(released)
	mended.Store(true)
	e.Clock.Advance(time.Minute)
	slow.AwaitAccepted(32)
	dead.AwaitAccepted(32)

	Must(e.Admin.DeleteWebhook(t.Context(), &v1.DeleteWebhookRequest{WebhookId: late.WebhookID}))(t)
	if late.Webhook() != nil {
		t.Error("a deleted webhook is listed")
	}
}

func TestRetryAfterPausesTheWholeEndpointAcrossARestart(t *testing.T) {
	t.Parallel()
	e := Start(t, AllowLoopbackWebhooks)
	e.BeginPanels(0, 12)
	until := e.Clock.Now().Add(10 * time.Minute)
	h := e.AddAnsweringEndpoint(true, func(header http.Header, _ *http.Request, _ string) int {
		if !e.Clock.Now().Before(until) {
			return http.StatusOK
		}
		header.Set("Retry-After", "600")
		return http.StatusTooManyRequests
	})
	Await(t, "it is paused", func() bool { return h.Webhook().PausedUntil.AsTime().Equal(until) })
	e.Stop()
	e.Clock.Advance(10*time.Minute - time.Second)
	e.Restart()
	e.AddEndpoint(true, AcceptAll).AwaitAccepted(12)
	e.Clock.Advance(time.Second)
	h.AwaitAccepted(12)
	if _, requests := h.Tried().Count(); requests != 13 || h.Webhook().PausedUntil != nil {
		t.Errorf("12 events took %d requests, and it is %v", requests, h.Webhook())
	}
}

func TestA410StopsAWebhookUntilItIsAskedToGoOn(t *testing.T) {
	t.Parallel()
	e := Start(t, AllowLoopbackWebhooks)
	e.BeginPanels(0, 6)
	var mended atomic.Bool
	h := e.AddAnsweringEndpoint(true, func(_ http.Header, _ *http.Request, subject string) int {
		if subject == "s0" || mended.Load() {
			return http.StatusOK
		}
		return http.StatusGone
	})
	Await(t, "it is gone", func() bool { return h.Webhook().State == v1.WebhookState_WEBHOOK_STATE_GONE })
	e.Stop()
	e.Clock.Advance(48 * time.Hour)
	e.Restart()
	e.BeginPanels(6, 12)
	e.AddEndpoint(true, AcceptAll).AwaitAccepted(12)
	if state := h.Webhook(); state.State != v1.WebhookState_WEBHOOK_STATE_GONE || state.LastError != "HTTP 410" || len(h.Tried()) != 2 {
		t.Errorf("it is %v, and got %v", state, h.Tried())
	}
	mended.Store(true)
	if !Must(e.Admin.Redeliver(t.Context(), &v1.RedeliverRequest{WebhookId: h.WebhookID, All: true}))(t).Resumed {
		t.Error("it is not said to go on")
	}
	h.AwaitAccepted(12)
	Await(t, "it is active", func() bool { return h.Webhook().State == v1.WebhookState_WEBHOOK_STATE_ACTIVE })
	if _, requests := h.Tried().Count(); requests != 13 {
		t.Errorf("12 events took %d requests", requests)
	}
}

func TestAFullFailedListDropsItsOldestAndSaysSo(t *testing.T) {
	t.Parallel()
	const limit, droppedBefore = 1000, 998 // the second drop is the one that scrubs
	url, ctx := storetest.Server(t), t.Context()
	e := Start(t, AllowLoopbackWebhooks, func(o *server.Options) { o.NATSURL = url })
	h := e.AddEndpoint(false, func(*http.Request, string) bool { return false })
	e.BeginPanels(0, 4)
	Await(t, "four are retrying", func() bool { return h.Webhook().Retrying == 4 })
	e.Stop()
	st := Must(store.Open(ctx, store.Options{Dir: t.TempDir(), URL: url, Logger: e.Options.Logger}))(t)
	defer st.Close()
	records, failures := Must(st.Bucket(ctx, "webhooks"))(t), Must(st.Bucket(ctx, "webhook_failures"))(t)
	stored, _, err := records.Get(ctx, h.WebhookID)
	Must(0, err)(t)
	Must(0, records.Put(ctx, h.WebhookID, []byte(strings.Replace(string(stored), `"progress":{`, fmt.Sprintf(`"progress":{"dropped":%d,`, droppedBefore), 1))))(t)
	idOf := func(i int) string { return events.EventID.Derive(fmt.Sprint(i)) }
	for i := range limit - 1 {
		at := time.Unix(int64(i), 0).Format(time.RFC3339)
		Must(0, failures.Put(ctx, h.WebhookID+"."+idOf(i), fmt.Appendf(nil, `{"event_id":%q,"event_type":"assize.run.ended","failed_at":%q}`, idOf(i), at)))(t)
	}
	e.Clock.Advance(25 * time.Hour)
	e.Restart()
	Await(t, "they have failed", func() bool { e.Clock.Advance(time.Second); return h.Webhook().Retrying == 0 })
	listed := Must(e.Admin.ListFailedDeliveries(ctx, &v1.ListFailedDeliveriesRequest{WebhookId: h.WebhookID, PageSize: limit}))(t)
	if failed := listed.Deliveries; len(failed) != limit || listed.NextPageToken != "" || failed[0].EventId != idOf(3) || failed[limit-4].LastError != "HTTP 500" {
		t.Errorf("%d are listed, from %v", len(failed), failed[0])
	}
	if got := h.Webhook().DroppedFailures; got != droppedBefore+3 || listed.DroppedFailures != got {
		t.Errorf("%d and %d are said to be dropped", got, listed.DroppedFailures)
	}
}

func TestAFailedListCountsNoReopeningForTheSubmitter(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t, AllowLoopbackWebhooks), t.Context()
	endpoint := httptest.NewServer(http.NotFoundHandler())
	defer endpoint.Close()
	filter := &v1.FeedFilter{Types: []string{"assize.seat.reopened"}}
	id := Must(e.Admin.CreateWebhook(ctx, &v1.CreateWebhookRequest{Url: endpoint.URL, Filter: filter}))(t).Webhook.Id
	submitter, ana, protocolID := e.User("Submitter", "platform"), e.User("Ana"), e.Publish(strings.Replace(PanelOf(1), "hours: 72", "hours: 700", 1))
	e.Decline(ana, e.Begin(protocolID, &v1.Subject{Id: "own", SubmitterUserId: submitter.ID}), "panel")
	e.Decline(ana, e.Begin(protocolID, &v1.Subject{Id: "other"}), "panel")
	Await(t, "both are retrying", func() bool {
		return Must(e.Admin.ListWebhooks(ctx, new(v1.ListWebhooksRequest)))(t).Webhooks[0].Retrying == 2
	})
	failed := func(reader *Client) int {
		return len(Must(reader.ListFailedDeliveries(ctx, &v1.ListFailedDeliveriesRequest{WebhookId: id}))(t).Deliveries)
	}
	e.Clock.Advance(25 * time.Hour)
	Await(t, "both have failed", func() bool { return failed(e.Admin) == 2 })
	listed := failed(submitter)
	if counted := Must(submitter.Redeliver(ctx, &v1.RedeliverRequest{WebhookId: id, All: true}))(t).Count; listed != 1 || counted != 1 {
		t.Errorf("the submitter is told of %d and %d", listed, counted)
	}
}

func TestADeletedWebhooksSecretLeavesTheDisk(t *testing.T) {
	t.Parallel()
	e := Start(t, AllowLoopbackWebhooks)
	created := Must(e.Admin.CreateWebhook(t.Context(), &v1.CreateWebhookRequest{Url: "http://127.0.0.1:1/in?key=hush"}))(t)
	if len(FilesHolding(t, e.Options.DataDir, "key=hush")) == 0 {
		t.Fatal("the search finds nothing before the deletion")
	}
	Must(e.Admin.DeleteWebhook(t.Context(), &v1.DeleteWebhookRequest{WebhookId: created.Webhook.Id}))(t)
	if left := FilesHolding(t, e.Options.DataDir, "key=hush"); len(left) > 0 {
		t.Errorf("it is still in %v", left)
	}
}

func TestEnginesShareAWebhookAndTakeOverFromOneThatDied(t *testing.T) {
	t.Parallel()
	url := storetest.Server(t)
	e := Start(t, AllowLoopbackWebhooks, func(o *server.Options) { o.NATSURL = url })
	options := e.Options
	options.DataDir, options.KeyFile = t.TempDir(), filepath.Join(e.Options.DataDir, "signing.key")
	other := Must(server.Start(t.Context(), options))(t)
	defer other.Close()
	h := e.AddEndpoint(false, AcceptAll)
	e.BeginPanels(0, 40)
	h.AwaitAccepted(40)
	if _, requests := h.Tried().Count(); requests != 40 {
		t.Errorf("two engines made %d requests for 40 events", requests)
	}

	// What a killed engine leaves behind is a lock that nobody renews.
	e.Stop()
	Must(0, other.Close())(t)
	st := Must(store.Open(t.Context(), store.Options{Dir: t.TempDir(), URL: url, Logger: options.Logger}))(t)
	defer st.Close()
	records := Must(st.Bucket(t.Context(), "webhooks"))(t)
	stored, _, err := records.Get(t.Context(), h.WebhookID)
	Must(0, err)(t)
	Must(0, records.Put(t.Context(), h.WebhookID, append([]byte(`{"holder":"killed",`), stored[1:]...)))(t)
	e.Restart()
	e.BeginPanels(40, 42)
	h.AwaitAccepted(42)
}

func TestIdleWebhooksAreNotRead(t *testing.T) {
	t.Parallel()
	const webhooks = 12
	url := storetest.Server(t)
	e := Start(t, AllowLoopbackWebhooks, func(o *server.Options) { o.NATSURL = url })
	var endpoints []*Endpoint
	for i := range webhooks {
		endpoints = append(endpoints, e.AddEndpoint(false, func(*http.Request, string) bool { return i%2 == 0 }))
	}
	e.BeginPanels(0, 1) // half of them are left with a retry, which the clock never reaches
	for _, h := range endpoints {
		Await(t, "it is tried", func() bool { return len(h.Tried()) == 1 })
	}

	conn := Must(nats.Connect(url))(t)
	defer conn.Close()
	requests := Must(conn.SubscribeSync(">"))(t)
	// The view renews its request for commits every second, which marks the periods to count in.
	Await(t, "two periods pass with far fewer requests than webhooks", func() bool {
		count := 0
		for periods := 0; periods < 2; {
			subject := Must(requests.NextMsgWithContext(t.Context()))(t).Subject
			if strings.HasPrefix(subject, "$JS.API.CONSUMER.MSG.NEXT.ASSIZE_LOG") {
				periods++
			} else if strings.Contains(subject, "webhook") {
				count++
			}
		}
		return count <= webhooks/2
	})
}

// A second store stands for an engine that changed a webhook and then died.
func TestAChangeThroughAnotherEngineWakesAnIdleDeliverer(t *testing.T) {
	t.Parallel()
	url, ctx := storetest.Server(t), t.Context()
	e := Start(t, AllowLoopbackWebhooks, func(o *server.Options) { o.NATSURL = url })
	var mended atomic.Bool
	h := e.AddEndpoint(false, func(*http.Request, string) bool { return mended.Load() })
	e.BeginPanels(0, 1)
	st := Must(store.Open(ctx, store.Options{Dir: t.TempDir(), URL: url, Logger: e.Options.Logger}))(t)
	defer st.Close()
	records := Must(st.Bucket(ctx, "webhooks"))(t)
	var stored []byte
	Await(t, "the retry is saved and the lock is free", func() bool {
		stored, _, _ = records.Get(ctx, h.WebhookID) // a failure leaves it empty
		return strings.Contains(string(stored), `"retrying"`) && !strings.Contains(string(stored), `"holder"`)
	})
	mended.Store(true)
	Must(0, records.Put(ctx, h.WebhookID, append([]byte(`{"holder":"killed","hurry":true,`), stored[1:]...)))(t)
	h.AwaitAccepted(1)
}

func TestWebhookRequestsAreChecked(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	endpoint := httptest.NewServer(http.NotFoundHandler())
	defer endpoint.Close()
	Refused(e.Admin.CreateWebhook(ctx, &v1.CreateWebhookRequest{Url: endpoint.URL}))(t, connect.CodeInvalidArgument, "invalid_request", "--webhook-allow 127.0.0.1/32")
	Refused(e.Admin.DeleteWebhook(ctx, &v1.DeleteWebhookRequest{WebhookId: "whk_0123456789"}))(t, connect.CodeNotFound, "not_found")
	Refused(e.Admin.ListFailedDeliveries(ctx, new(v1.ListFailedDeliveriesRequest)))(t, connect.CodeInvalidArgument, "invalid_request")
	ana := e.User("Ana", "reviewer", "auditor")
	Refused(ana.CreateWebhook(ctx, &v1.CreateWebhookRequest{Url: endpoint.URL}))(t, connect.CodePermissionDenied, "wrong_role")
	Refused(ana.ListWebhooks(ctx, new(v1.ListWebhooksRequest)))(t, connect.CodePermissionDenied, "wrong_role")
	Refused(ana.DeleteWebhook(ctx, new(v1.DeleteWebhookRequest)))(t, connect.CodePermissionDenied, "wrong_role")
	Refused(ana.ListFailedDeliveries(ctx, new(v1.ListFailedDeliveriesRequest)))(t, connect.CodePermissionDenied, "wrong_role")
	Refused(ana.Redeliver(ctx, new(v1.RedeliverRequest)))(t, connect.CodePermissionDenied, "wrong_role")
}

func TestAPanicInADeliveryEndsNeitherTheEngineNorTheWebhook(t *testing.T) {
	t.Parallel()
	var panicked func() bool
	e := Start(t, AllowLoopbackWebhooks, func(options *server.Options) { panicked = PanicIn(options, "(*turn).attempt") })
	endpoint := e.AddEndpoint(false, AcceptAll)
	e.BeginPanels(0, 2)
	Await(t, "the panic", panicked)
	endpoint.AwaitAccepted(2)
}

func TestAWebhookWaitsWhileItsCreatorIsDeactivated(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t, AllowLoopbackWebhooks), t.Context()
	paused, creator := e.AddEndpoint(false, AcceptAll), e.Admin.Actor(t).UserId
	e.Admin = e.User("Successor", "admin")
	other := e.AddEndpoint(false, AcceptAll)
	Must(e.Admin.DeactivateUser(ctx, &v1.DeactivateUserRequest{UserId: creator}))(t)
	e.BeginPanels(0, 3)
	other.AwaitAccepted(3)
	if state := paused.Webhook().State; state != v1.WebhookState_WEBHOOK_STATE_ENDED || len(paused.Tried()) > 0 {
		t.Errorf("it is %v, and sent %v", state, paused.Tried())
	}
	Must(e.Admin.ReactivateUser(ctx, &v1.ReactivateUserRequest{UserId: creator}))(t)
	paused.AwaitAccepted(3)
}
