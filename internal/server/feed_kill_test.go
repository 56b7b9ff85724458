package server_test

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"reflect"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/feed"
	. "github.com/assize/assize/internal/server/servertest"
	"github.com/assize/assize/internal/store/storetest"
)

// A witness keeps the endings that reach one subscriber, by process.
type witness struct {
	t       *testing.T
	mu      sync.Mutex
	endings map[string]feed.Event
	repeats int
}

func newWitness(t *testing.T) *witness { return &witness{t: t, endings: map[string]feed.Event{}} }

func (w *witness) see(text []byte) {
	event := DecodeCloudEvent(w.t, text)
	if event.Type != feed.ProcessEnded {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if first, repeated := w.endings[event.Data.ProcessID]; repeated {
		if w.repeats++; !reflect.DeepEqual(first, event) {
			w.t.Errorf("%+v was repeated as %+v", first, event)
		}
	}
	w.endings[event.Data.ProcessID] = event
}

func (w *witness) saw(ids []string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, id := range ids {
		if _, seen := w.endings[id]; !seen {
			return false
		}
	}
	return true
}

// followStream resumes a watch, and keeps its place, until it fails.
func (w *witness) followStream(ctx context.Context, by *Client, request *v1.WatchRequest) {
	stream, err := by.Watch(ctx, request)
	for err == nil {
		var response *v1.WatchResponse
		if response, err = stream.Receive(); err != nil {
			return
		}
		if request.Cursor, request.FromStart = response.Cursor, false; response.Event != nil {
			var text []byte
			text, err = response.Event.MarshalJSON()
			w.see(text)
		}
	}
}

func TestEverySubscriberSeesEveryEndingThoughTheEngineIsKilled(t *testing.T) {
	t.Parallel()
	const kills, workers = 8, 8
	e, random := Start(t, AllowLoopbackWebhooks), rand.New(rand.NewPCG(5, 1))
	// Each kill leaves claims held, so one reviewer for every life would reach the limit on them.
	dir, reviewers, protocolID := e.Options.DataDir, e.Reviewers(kills), e.Publish(PanelOf(1))
	overHTTP := newWitness(t)
	endpoint := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if body, err := io.ReadAll(r.Body); err == nil { // a kill can cut one short
			overHTTP.see(body)
		}
	}))
	defer endpoint.Close()
	Must(e.Admin.CreateWebhook(t.Context(), &v1.CreateWebhookRequest{Url: endpoint.URL}))(t)
	e.Stop()
	overNATS, overConnect, request := newWitness(t), newWitness(t), &v1.WatchRequest{FromStart: true}
	witnesses := map[string]*witness{"NATS": overNATS, "Connect": overConnect, "The webhook": overHTTP}
	var acknowledgedEndings []string

	for life := range kills + 1 {
		child, url := startChild(t, dir, childNATSListen+"=127.0.0.1:0")
		remote := func(client *Client) *Client { return NewClient(func() string { return url }, client.Token) }
		var stream, load sync.WaitGroup
		stream.Go(func() { overConnect.followStream(t.Context(), remote(e.Admin), request) })
		consumer := Must(storetest.Subscribe(t, SubscriberURL(t, dir)).CreateOrUpdateConsumer(t.Context(), storetest.FeedStream, jetstream.ConsumerConfig{Durable: "witness", AckWait: time.Second}))(t)
		consuming := Must(consumer.Consume(func(msg jetstream.Msg) {
			overNATS.see(msg.Data())
			_ = msg.Ack() // one that is lost brings a repeat
		}))(t)

		if life < kills {
			acks := make(chan Acknowledged)
			for worker := range workers {
				load.Go(func() {
					RunProcesses(t.Context(), remote(e.Admin), []*Client{remote(reviewers[life])}, protocolID, fmt.Sprint(life, "-", worker), acks)
				})
			}
			go func() { load.Wait(); close(acks) }()
			left := 30 + random.IntN(200)
			for ack := range acks {
				if ack.Answered {
					acknowledgedEndings = append(acknowledgedEndings, ack.ProcessID)
				}
				if left--; left == 0 {
					Must(0, child.Process.Kill())(t)
				}
			}
			if left > 0 {
				t.Fatal("the load stopped by itself")
			}
		} else {
			// The log may hold endings whose acknowledgement a kill cut off.
			var ended []string
			for _, process := range Must(remote(e.Admin).ListProcesses(t.Context(), &v1.ListProcessesRequest{PageSize: 1000}))(t).Processes {
				if process.Status != aggregate.Running {
					ended = append(ended, process.Id)
				}
			}
			for name, w := range witnesses {
				Await(t, name+" has brought every ending", func() bool { return w.saw(ended) && w.saw(acknowledgedEndings) })
			}
			Must(0, child.Process.Kill())(t)
			t.Logf("%d endings, %d of them acknowledged", len(ended), len(acknowledgedEndings))
		}
		_ = child.Wait() // it was killed
		consuming.Stop()
		stream.Wait()
	}

	for name, w := range witnesses {
		w.mu.Lock()
		if !reflect.DeepEqual(w.endings, overConnect.endings) || len(w.endings) < kills {
			t.Errorf("%s brought %d endings, which are not the stream's %d", name, len(w.endings), len(overConnect.endings))
		}
		t.Logf("%s repeated %d", name, w.repeats)
		w.mu.Unlock()
	}
	if overConnect.repeats > 0 {
		t.Errorf("a stream resumed from its cursor repeated %d endings", overConnect.repeats)
	}
}
