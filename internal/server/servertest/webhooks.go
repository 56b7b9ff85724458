package servertest

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"sync"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/feed"
	"github.com/assize/assize/internal/server"
)

// AllowLoopbackWebhooks lets an engine deliver to the endpoints that a test starts.
func AllowLoopbackWebhooks(options *server.Options) {
	options.WebhookAllow = []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}
}

// Endpoint receives a webhook's deliveries, and verifies each request.
type Endpoint struct {
	WebhookID string

	engine          *Engine
	mu              sync.Mutex
	tried, accepted Tally
}

// Tally holds the number of requests for each subject.
type Tally map[string]int

// Count returns how many subjects the tally has, and how many requests in all.
func (t Tally) Count() (subjects, requests int) {
	for _, times := range t {
		requests += times
	}
	return len(t), requests
}

// AddEndpoint starts an endpoint, and creates a webhook that tells it of each node
// that opens. The endpoint answers with status 500 when accepts returns false.
func (e *Engine) AddEndpoint(fromStart bool, accepts func(r *http.Request, subject string) bool) *Endpoint {
	e.tb.Helper()
	return e.AddAnsweringEndpoint(fromStart, func(_ http.Header, r *http.Request, subject string) int {
		if accepts(r, subject) {
			return http.StatusOK
		}
		return http.StatusInternalServerError
	})
}

// AddAnsweringEndpoint is AddEndpoint for an endpoint that sets its own headers and status.
func (e *Engine) AddAnsweringEndpoint(fromStart bool, answer func(header http.Header, r *http.Request, subject string) (status int)) *Endpoint {
	e.tb.Helper()
	p := &Endpoint{engine: e, tried: Tally{}, accepted: Tally{}}
	receiver := httptest.NewUnstartedServer(nil)
	created := Must(e.Admin.CreateWebhook(e.tb.Context(), &v1.CreateWebhookRequest{
		Url: "http://site:hush@" + receiver.Listener.Addr().String() + "/in?key=hush", FromStart: fromStart, Filter: &v1.FeedFilter{Types: []string{feed.NodeOpened}},
	}))(e.tb)
	p.WebhookID = created.Webhook.Id
	verifier := Must(standardwebhooks.NewWebhook(created.Secret))(e.tb)
	receiver.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return // the engine stopped
		}
		event := DecodeCloudEvent(e.tb, body)
		_, password, _ := r.BasicAuth()
		if err := verifier.Verify(body, r.Header); err != nil || r.Header.Get("Webhook-Id") != event.ID || event.Type != feed.NodeOpened ||
			r.Header.Get("Content-Type") != "application/cloudevents+json" || password != "hush" || r.URL.RawQuery != "key=hush" {
			e.tb.Errorf("%s with %v: %v", body, r.Header, err)
		}
		status := answer(w.Header(), r, event.Subject)
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.tried[event.Subject]++; status == http.StatusOK {
			p.accepted[event.Subject]++
		}
		w.WriteHeader(status)
	})
	receiver.Start()
	e.tb.Cleanup(func() { e.Stop(); receiver.Close() })
	return p
}

// AcceptAll makes an endpoint accept every delivery.
func AcceptAll(*http.Request, string) bool { return true }

// Tried returns the requests that the endpoint has answered so far.
func (p *Endpoint) Tried() Tally {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.tried)
}

// Accepted returns the requests that the endpoint has accepted so far.
func (p *Endpoint) Accepted() Tally {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.accepted)
}

// AwaitAccepted waits until the endpoint has accepted events of exactly want subjects.
func (p *Endpoint) AwaitAccepted(want int) {
	p.engine.tb.Helper()
	Await(p.engine.tb, fmt.Sprint(want, " events are accepted"), func() bool { got, _ := p.Accepted().Count(); return got == want })
}

// Webhook returns the webhook as the engine lists it, or nil if it was deleted.
func (p *Endpoint) Webhook() *v1.Webhook {
	for _, listed := range Must(p.engine.Admin.ListWebhooks(p.engine.tb.Context(), new(v1.ListWebhooksRequest)))(p.engine.tb).Webhooks {
		if listed.Id == p.WebhookID {
			return listed
		}
	}
	return nil
}

// FailedDeliveries returns the deliveries that the engine has given up on.
func (p *Endpoint) FailedDeliveries() []*v1.FailedDelivery {
	return Must(p.engine.Admin.ListFailedDeliveries(p.engine.tb.Context(), &v1.ListFailedDeliveriesRequest{WebhookId: p.WebhookID}))(p.engine.tb).Deliveries
}
