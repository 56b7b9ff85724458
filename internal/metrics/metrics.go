// Package metrics owns the engine's Prometheus metrics. Every label value comes from a
// fixed set: none is an id, a name, an answer or an outcome.
package metrics

import (
	"context"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// OK is the value of the result label for a success.
const OK = "ok"

const (
	scrapeTimeout = 2 * time.Second
	maxScrapes    = 8
)

var (
	processRegistry = prometheus.NewRegistry()
	factory         = promauto.With(processRegistry)
	bucketsSeconds  = []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 120}

	requests = factory.NewCounterVec(prometheus.CounterOpts{
		Name: "assize_requests_total", Help: "Commands and queries at every door, by call and by ok or the reason of the refusal.",
	}, []string{"call", "result"})
	latency = factory.NewHistogramVec(prometheus.HistogramOpts{
		Name: "assize_request_seconds", Help: "How long requests took.", Buckets: bucketsSeconds,
	}, []string{"call"})
	conflicts = factory.NewCounter(prometheus.CounterOpts{
		Name: "assize_conflicts_total", Help: "Appends that another writer came before, and that were decided again.",
	})
	lateness = factory.NewHistogram(prometheus.HistogramOpts{
		Name: "assize_timer_lateness_seconds", Help: "How long after it fell due a lapse or a deadline was recorded.", Buckets: bucketsSeconds,
	})
	deliveries = factory.NewCounterVec(prometheus.CounterOpts{
		Name: "assize_deliveries_total", Help: "Attempts to deliver an event of the feed.",
	}, []string{"transport", "result"})
	hostedCalls = factory.NewCounterVec(prometheus.CounterOpts{
		Name: "assize_hosted_calls_total", Help: "Calls to hosted models, by whether they gave an answer and, if not, why.",
	}, []string{"result", "cause"})
	mails = factory.NewCounterVec(prometheus.CounterOpts{
		Name: "assize_mails_total", Help: "Attempts to send a mail, by its kind and by ok, deferred, refused, unconfirmed, unreachable or expired.",
	}, []string{"kind", "result"})
	witnessRequests = factory.NewCounterVec(prometheus.CounterOpts{
		Name: "assize_witness_requests_total", Help: "Requests for a cosignature, by witness and by ok, refused or silent.",
	}, []string{"witness", "result"})
)

func init() {
	processRegistry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
}

// Request counts a request that has ended.
func Request(call, result string, took time.Duration) {
	requests.WithLabelValues(call, result).Inc()
	latency.WithLabelValues(call).Observe(took.Seconds())
}

// Conflict counts an append that failed because another writer appended first.
func Conflict() { conflicts.Inc() }

// TimerFired records how long after its due time a lapse or a deadline was committed.
func TimerFired(late time.Duration) { lateness.Observe(late.Seconds()) }

// WebhookDelivery counts an attempt to post an event.
func WebhookDelivery(ok bool) { deliveries.WithLabelValues("webhook", resultOf(ok)).Inc() }

// JetStreamDelivery counts an attempt to publish an event.
func JetStreamDelivery(ok bool) { deliveries.WithLabelValues("jetstream", resultOf(ok)).Inc() }

// HostedCall counts a call to a model. cause is why it gave no answer, or "" if it gave one.
func HostedCall(cause string) { hostedCalls.WithLabelValues(resultOf(cause == ""), cause).Inc() }

// Mail counts an attempt to send a mail.
func Mail(kind, result string) { mails.WithLabelValues(kind, result).Inc() }

// WitnessRequest counts a request for a cosignature. witness is its name in the operator's policy.
func WitnessRequest(witness, result string) { witnessRequests.WithLabelValues(witness, result).Inc() }

func resultOf(ok bool) string {
	if ok {
		return OK
	}
	return "failed"
}

// A Gauge is a value that is read at each scrape.
type Gauge struct {
	Name, Help string
	Labels     map[string]string
	Value      float64
}

// gauges is a Prometheus collector that reads one server's state. Its Describe sends
// nothing, because a gauge that cannot be read is left out of the scrape.
type gauges func(context.Context) []Gauge

func (gauges) Describe(chan<- *prometheus.Desc) {}

func (read gauges) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	for _, gauge := range read(ctx) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(gauge.Name, gauge.Help, nil, gauge.Labels), prometheus.GaugeValue, gauge.Value)
	}
}

// Handler serves this process's counters, and the gauges that read returns.
func Handler(read func(context.Context) []Gauge) http.Handler {
	server := prometheus.NewRegistry()
	server.MustRegister(gauges(read))
	return promhttp.HandlerFor(prometheus.Gatherers{processRegistry, server}, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes})
}
