package server_test

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect/v2"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/feed"
	"github.com/assize/assize/internal/server"
	. "github.com/assize/assize/internal/server/servertest"
	"github.com/assize/assize/internal/store"
	"github.com/assize/assize/internal/store/storetest"
)

func allowOwnEndpoints(options *server.Options) {
	options.WebhookAllow = []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}
}

// hook is a webhook for openings, and an endpoint that verifies each request.
type hook struct {
	t  *testing.T
	e  *Engine
	id string

	mu              sync.Mutex
	tried, accepted map[string]int // by subject
}

func addHook(t *testing.T, e *Engine, fromStart bool, accepts func(r *http.Request, subject string) bool) *hook {
	t.Helper()
	h := &hook{t: t, e: e, tried: map[string]int{}, accepted: map[string]int{}}
	endpoint := httptest.NewUnstartedServer(nil)
	created := Must(e.Admin.CreateWebhook(t.Context(), &v1.CreateWebhookRequest{
		Url: "http://site:hush@" + endpoint.Listener.Addr().String() + "/in?key=hush", FromStart: fromStart, Filter: &v1.FeedFilter{Types: []string{feed.NodeOpened}},
	}))(t)
	h.id = created.Webhook.Id
	verifier := Must(standardwebhooks.NewWebhook(created.Secret))(t)
	endpoint.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return // the engine stopped
		}
		event := cloudEvent(t, body)
		_, password, _ := r.BasicAuth()
		if err := verifier.Verify(body, r.Header); err != nil || r.Header.Get("Webhook-Id") != event.ID || event.Type != feed.NodeOpened ||
			r.Header.Get("Content-Type") != "application/cloudevents+json" || password != "hush" || r.URL.RawQuery != "key=hush" {
			t.Errorf("%s with %v: %v", body, r.Header, err)
		}
		ok := accepts(r, event.Subject)
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.tried[event.Subject]++; ok {
			h.accepted[event.Subject]++
		} else {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
	endpoint.Start()
	t.Cleanup(func() { e.Stop(); endpoint.Close() })
	return h
}

func acceptAll(*http.Request, string) bool { return true }

func (h *hook) state() *v1.Webhook {
	for _, listed := range Must(h.e.Admin.ListWebhooks(h.t.Context(), new(v1.ListWebhooksRequest)))(h.t).Webhooks {
		if listed.Id == h.id {
			return listed
		}
	}
	return nil
}

func (h *hook) failed() []*v1.FailedDelivery {
	return Must(h.e.Admin.ListFailedDeliveries(h.t.Context(), &v1.ListFailedDeliveriesRequest{WebhookId: h.id}))(h.t).Deliveries
}

func (h *hook) count(of map[string]int) (subjects, requests int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, times := range of {
		requests += times
	}
	return len(of), requests
}

func (h *hook) awaitAccepted(want int) {
	h.t.Helper()
	Await(h.t, fmt.Sprint(want, " events are accepted"), func() bool { got, _ := h.count(h.accepted); return got == want })
}

func openNodes(e *Engine, from, to int) {
	protocolID := e.Publish(panelOf(1))
	for i := from; i < to; i++ {
		e.Begin(protocolID, &v1.Subject{Id: fmt.Sprint("s", i)})
	}
}

func TestARejectedEventIsTriedForADayAcrossARestartAndCanBeRedelivered(t *testing.T) {
	log := Must(os.Create(filepath.Join(t.TempDir(), "log")))(t)
	defer log.Close()
	e, ctx := Start(t, allowOwnEndpoints, func(o *server.Options) { o.Logger = slog.New(slog.NewTextHandler(log, nil)) }), t.Context()
	var mended atomic.Bool
	h := addHook(t, e, false, func(_ *http.Request, subject string) bool { return subject > "s2" || mended.Load() })
	openNodes(e, 0, 6)
	h.awaitAccepted(3)
	Await(t, "three are retrying", func() bool { return h.state().Retrying == 3 && h.state().LastDeliveredAt != nil })
	e.Stop()
	e.Restart()

	e.Clock.Advance(24*time.Hour - time.Second)
	Await(t, "they are tried again", func() bool { return h.state().LastError == "HTTP 500" })
	if state := h.state(); len(h.failed()) != 0 || state.State != v1.WebhookState_WEBHOOK_STATE_RETRYING || strings.Contains(state.String(), "hush") {
		t.Errorf("within a day: %v, %v", state, h.failed())
	}
	Await(t, "they have failed", func() bool { e.Clock.Advance(time.Minute); return h.state().Retrying == 0 })
	failed := h.failed()
	if len(failed) != 3 || failed[0].Attempts < 2 || failed[0].LastError != "HTTP 500" || failed[0].FailedAt.AsTime().Sub(failed[0].FirstAttemptAt.AsTime()) < 24*time.Hour {
		t.Fatalf("the failed list is %v", failed)
	}

	mended.Store(true)
	Must(e.Admin.Redeliver(ctx, &v1.RedeliverRequest{WebhookId: h.id, EventId: failed[0].EventId}))(t)
	h.awaitAccepted(4)
	if count := Must(e.Admin.Redeliver(ctx, &v1.RedeliverRequest{WebhookId: h.id, All: true}))(t).Count; count != 2 {
		t.Errorf("%d were left to redeliver", count)
	}
	h.awaitAccepted(6)
	Refused(e.Admin.Redeliver(ctx, &v1.RedeliverRequest{WebhookId: h.id, EventId: failed[1].EventId}))(t, connect.CodeNotFound, "not_found")
	if text := string(Must(os.ReadFile(log.Name()))(t)); !strings.Contains(text, h.id) || strings.Contains(text, "hush") || strings.Contains(text, "whsec_") {
		t.Errorf("the log is %s", text)
	}
}

func TestDeadAndSlowEndpointsDelayNoOtherAndCatchUp(t *testing.T) {
	e := Start(t, allowOwnEndpoints)
	openNodes(e, 0, 30)
	var mended atomic.Bool
	released := make(chan struct{})
	dead := addHook(t, e, true, func(*http.Request, string) bool { return mended.Load() })
	slow := addHook(t, e, true, func(r *http.Request, _ string) bool {
		select {
		case <-released:
			return true
		case <-r.Context().Done():
			return false
		}
	})
	healthy, late := addHook(t, e, true, acceptAll), addHook(t, e, false, acceptAll)
	openNodes(e, 30, 32)
	healthy.awaitAccepted(32)
	late.awaitAccepted(2)
	Await(t, "the dead one is down", func() bool { return dead.state().State == v1.WebhookState_WEBHOOK_STATE_DOWN })
	_, slowEnded := slow.count(slow.tried)
	if _, requests := dead.count(dead.tried); requests != 5 || slowEnded != 0 {
		t.Errorf("the dead endpoint got %d requests, and %d ended at the slow one", requests, slowEnded)
	}
	close(released)
	mended.Store(true)
	e.Clock.Advance(time.Minute)
	slow.awaitAccepted(32)
	dead.awaitAccepted(32)

	Must(e.Admin.DeleteWebhook(t.Context(), &v1.DeleteWebhookRequest{WebhookId: late.id}))(t)
	if late.state() != nil {
		t.Error("a deleted webhook is listed")
	}
}

func TestEnginesShareAWebhookAndTakeOverFromOneThatDied(t *testing.T) {
	url := storetest.Server(t)
	e := Start(t, allowOwnEndpoints, func(o *server.Options) { o.NATSURL = url })
	options := e.Options
	options.DataDir, options.KeyFile = t.TempDir(), filepath.Join(e.Options.DataDir, "signing.key")
	other := Must(server.Start(t.Context(), options))(t)
	defer other.Close()
	h := addHook(t, e, false, acceptAll)
	openNodes(e, 0, 40)
	h.awaitAccepted(40)
	if _, requests := h.count(h.tried); requests != 40 {
		t.Errorf("two engines made %d requests for 40 events", requests)
	}

	// What a killed engine leaves behind is a lease that nobody renews.
	e.Stop()
	Must(0, other.Close())(t)
	st := Must(store.Open(t.Context(), store.Options{Dir: t.TempDir(), URL: url, Logger: options.Logger}))(t)
	defer st.Close()
	records := Must(st.Bucket(t.Context(), "webhooks", 0))(t)
	stored, _, err := records.Get(t.Context(), h.id)
	Must(0, err)(t)
	Must(0, records.Put(t.Context(), h.id, append([]byte(`{"holder":"killed",`), stored[1:]...)))(t)
	e.Restart()
	openNodes(e, 40, 42)
	h.awaitAccepted(42)
}

func TestWebhookRequestsAreChecked(t *testing.T) {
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
