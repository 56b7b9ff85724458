package main

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/assize/assize/bench/drive"
)

const (
	webhookEvents = 15
	// webhookSettling is long enough for webhooks to start, or to save their positions. An engine
	// with webhooks may never be quiet, because it renews their locks.
	webhookSettling = 2 * time.Second
	deliveryTimeout = time.Minute
	idleTime        = 10 * time.Second
)

// A delivery is the event about one process, as one webhook received it.
type delivery struct{ path, processID string }

// A receiver is the endpoint of every webhook, each under a path of its own.
type receiver struct {
	mu       sync.Mutex
	keys     map[string][]byte // by path
	received map[delivery]bool
	requests int
}

func (r *receiver) ServeHTTP(_ http.ResponseWriter, request *http.Request) {
	body, err := io.ReadAll(request.Body)
	drive.Check(err)
	var event struct {
		Data struct {
			ProcessID string `json:"process_id"`
		}
	}
	drive.Check(json.Unmarshal(body, &event))

	r.mu.Lock()
	mac := hmac.New(sha256.New, r.keys[request.URL.Path])
	r.received[delivery{request.URL.Path, event.Data.ProcessID}] = true
	r.requests++
	r.mu.Unlock()

	fmt.Fprintf(mac, "%s.%s.%s", request.Header.Get("webhook-id"), request.Header.Get("webhook-timestamp"), body)
	if !slices.Contains(strings.Fields(request.Header.Get("webhook-signature")), "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil))) {
		log.Fatalf("a delivery to %s has a wrong signature", request.URL.Path)
	}
}

// missing counts the deliveries about these processes that have yet to arrive.
func (r *receiver) missing(processIDs []string) (count int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for path := range r.keys {
		for _, id := range processIDs {
			if !r.received[delivery{path, id}] {
				count++
			}
		}
	}
	return count
}

func (r *receiver) requestCount() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.requests
}

// createWebhooks returns their receiver, which listens on loopback until this program ends.
func (t *trial) createWebhooks(count int) *receiver {
	r := &receiver{keys: map[string][]byte{}, received: map[delivery]bool{}}
	address := httptest.NewServer(r).URL
	for i := range count {
		path := fmt.Sprint("/hook-", i)
		secret := t.Must(t.admin, "WebhookService/CreateWebhook", drive.Request{URL: address + path}).Secret
		key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_"))
		drive.Check(err)
		r.mu.Lock()
		r.keys[path] = key
		r.mu.Unlock()
	}
	time.Sleep(webhookSettling)
	return r
}

// deliver causes so many events, and returns how long it took until every webhook had them all.
func (t *trial) deliver(r *receiver, events int) time.Duration {
	began := time.Now()
	var processIDs []string
	for range events {
		processIDs = append(processIDs, t.start(drive.Subject{}))
	}
	for r.missing(processIDs) > 0 {
		if time.Since(began) > deliveryTimeout {
			log.Fatalf("%d deliveries did not arrive in %v", r.missing(processIDs), deliveryTimeout)
		}
		time.Sleep(10 * time.Millisecond)
	}
	return time.Since(began)
}

func deliverEvents(t *trial, webhooks int) {
	r := t.createWebhooks(webhooks)
	var took time.Duration
	cost := t.measureOnly(func() {
		took = t.deliver(r, webhookEvents)
		time.Sleep(webhookSettling)
	})
	deliveries := webhooks * webhookEvents
	cost.per(deliveries, "delivery").report(fmt.Sprintf("%d deliveries in %.2f s, and %d repeats", deliveries, took.Seconds(), r.requestCount()-deliveries))
}

func standIdle(t *trial, webhooks int) {
	r := t.createWebhooks(webhooks)
	var cpu time.Duration
	cost := t.measureOnly(func() {
		before := drive.Sample(t.PID()).CPU
		time.Sleep(idleTime)
		cpu = drive.Sample(t.PID()).CPU - before
	})
	t.deliver(r, 1) // This shows that the webhooks were idle, and not stopped.
	cost.per(int(idleTime.Seconds()), "second").report(fmt.Sprintf("%.1f%% of one core", 100*cpu.Seconds()/idleTime.Seconds()))
}
