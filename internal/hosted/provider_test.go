package hosted_test

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/hosted"
	"github.com/assize/assize/internal/server"
	. "github.com/assize/assize/internal/server/servertest"
)

const (
	key    = "made-up-key-0123456789"
	passes = `{"response":{"verdict":"pass"},"rationale_md":"Sound."}`
	fails  = `{"response":{"verdict":"fail"},"rationale_md":"Unsound."}`
)

type request struct {
	Model        string
	Stream       bool
	MaxTokens    int                     `json:"max_tokens"`
	OutputConfig struct{ Effort string } `json:"output_config"`
	System       []block
	Messages     []struct{ Content []block }
	header       http.Header
}

type block struct {
	Type, Text string
	Source     struct {
		MediaType string `json:"media_type"`
		Data      []byte
	}
}

// A bench is an engine and a loopback provider, which answers each call with the next of its script.
type bench struct {
	*Engine
	t      *testing.T
	script chan http.HandlerFunc

	mu       sync.Mutex
	requests []request
	log      strings.Builder
}

func (b *bench) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.log.Write(p)
}

func (b *bench) seen() (requests []request, log string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.requests, b.log.String()
}

func (b *bench) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	got := request{header: r.Header}
	if body, err := io.ReadAll(r.Body); err != nil || json.Unmarshal(body, &got) != nil {
		return
	}
	b.mu.Lock()
	b.requests = append(b.requests, got)
	b.mu.Unlock()
	select {
	case answer := <-b.script:
		answer(w, r)
	case <-r.Context().Done():
	}
}

func newBench(t *testing.T, apiKey string, configure ...func(*server.Options)) *bench {
	t.Helper()
	b := &bench{t: t, script: make(chan http.HandlerFunc, 32)}
	provider := httptest.NewServer(b)
	t.Cleanup(provider.Close)
	b.Engine = Start(t, func(options *server.Options) {
		options.Hosted = hosted.Options{APIKey: apiKey, BaseURL: provider.URL, MaxCalls: 1}
		options.Logger = slog.New(slog.NewTextHandler(b, nil))
		for _, change := range configure {
			change(options)
		}
	})
	return b
}

func (b *bench) begin(subject *v1.Subject, answers ...http.HandlerFunc) string {
	for _, answer := range answers {
		b.script <- answer
	}
	return b.Begin(b.Publish(string(Must(os.ReadFile("../scenario/testdata/protocols/hosted.yaml"))(b.t))), subject)
}

// ended waits until so many assignments have ended, and moves the clock while none is held.
func (b *bench) ended(id string, count int) (process *v1.Process) {
	b.t.Helper()
	Await(b.t, fmt.Sprint(count, " assignments have ended"), func() bool {
		process = b.Process(id)
		over := 0
		for _, assignment := range process.Assignments {
			if assignment.Status != aggregate.Held {
				over++
			}
		}
		if over < count && over == len(process.Assignments) {
			b.Clock.Advance(time.Second)
		}
		return over >= count
	})
	return process
}

func (b *bench) called(count int) {
	b.t.Helper()
	Await(b.t, fmt.Sprint(count, " calls were made"), func() bool { requests, _ := b.seen(); return len(requests) >= count })
}

func refuses(status int, kind, message string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(status)
		_, _ = fmt.Fprintf(w, `{"type":"error","error":{"type":%q,"message":%q}}`, kind, message)
	}
}
