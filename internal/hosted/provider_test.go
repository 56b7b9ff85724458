package hosted_test

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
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
	body         string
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
	// free serves the requests that cost nothing: those about models, and counts of tokens.
	free *http.ServeMux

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
	if r.URL.Path != "/v1/messages" {
		b.free.ServeHTTP(w, r)
		return
	}
	body, err := io.ReadAll(r.Body)
	got := request{header: r.Header, body: string(body)}
	if err != nil || json.Unmarshal(body, &got) != nil {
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
	b := &bench{t: t, script: make(chan http.HandlerFunc, 128), free: http.NewServeMux()}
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
	return b.beginUnder(panel(b.t), subject, answers...)
}

func (b *bench) beginUnder(source string, subject *v1.Subject, answers ...http.HandlerFunc) string {
	for _, answer := range answers {
		b.script <- answer
	}
	return b.Begin(b.Publish(source), subject)
}

// panel returns a protocol with two hosted seats and the models first and second.
func panel(t *testing.T) string {
	return string(Must(os.ReadFile("../scenario/testdata/protocols/hosted.yaml"))(t))
}

// judges returns a protocol with a hosted panel, which allows each "model: NAME, config: {...}".
func judges(seats int, allowed ...string) string {
	list := "allowed: [{provider: anthropic, " + strings.Join(allowed, "}, {provider: anthropic, ") + "}]"
	return strings.NewReplacer("kind: human", "kind: agent", "eligibility: {rule: any_participant}", list).Replace(PanelOf(seats))
}

// finished waits until a process has ended, and moves the clock while no seat is held.
func (b *bench) finished(id string) (process *v1.Process) {
	b.t.Helper()
	Await(b.t, "the process ends", func() bool {
		process = b.Process(id)
		if !slices.ContainsFunc(process.Assignments, func(a *v1.Assignment) bool { return a.Status == aggregate.Held }) {
			b.Clock.Advance(time.Second)
		}
		return process.Status != aggregate.Running
	})
	return process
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
	return sends(status, fmt.Sprintf(`{"type":"error","error":{"type":%q,"message":%q}}`, kind, message))
}

func refusesWithCode(status int, kind, code, message string) http.HandlerFunc {
	return sends(status, fmt.Sprintf(`{"type":"error","error":{"type":%q,"message":%q,"details":{"error_code":%q}}}`, kind, message, code))
}

func sends(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// countsUnless counts 10 tokens in any prompt that lacks a text, and rejects any other.
func countsUnless(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); strings.Contains(string(body), text) {
			refuses(400, "invalid_request_error", "No.")(w, r)
		} else {
			sends(200, `{"input_tokens":10}`)(w, r)
		}
	}
}

const takesNoEffort = `{"capabilities":{"effort":{"supported":false}}}`
