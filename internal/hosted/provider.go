package hosted

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/protocol"
)

const (
	// maxSilence is how long a call may receive nothing before its connection counts as dead. The
	// provider sends pings on a live connection, however slow the model is.
	maxSilence    = 10 * time.Minute
	maxCallTime   = 3 * time.Hour
	maxReplyBytes = 1 << 20
	// minSecretBytes is the shortest API key that is redacted from replies. Redacting a gateway's
	// placeholder key, such as "none", would corrupt answers.
	minSecretBytes = 8
	// providerURL is the provider's own address.
	providerURL = "https://api.anthropic.com"
)

var errSilent = errors.New("the provider sent nothing for ten minutes")

type provider struct {
	key        string
	ownAddress bool
	messages   anthropic.MessageService
	models     anthropic.ModelService

	mu sync.Mutex
	// noEffort holds the models that take no effort: those known beforehand, and those that the
	// provider has named since the engine started.
	noEffort []string
}

func newProvider(key, baseURL string) *provider {
	baseURL = cmp.Or(baseURL, providerURL)
	client := anthropic.NewClient(
		option.WithoutEnvironmentDefaults(), option.WithoutOpenTelemetry(), option.WithAPIKey(key), option.WithBaseURL(baseURL),
		option.WithMaxRetries(0), // each call is an assignment, under the aggregate's back-off
		// A redirect would carry the bundle to an address that the operator did not name.
		option.WithHTTPClient(&http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}),
	)
	return &provider{
		key: key, ownAddress: strings.EqualFold(strings.TrimSuffix(baseURL, "/"), providerURL),
		messages: client.Messages, models: client.Models, noEffort: slices.Clone(protocol.ModelsWithoutEffort),
	}
}

// withoutEffort returns the models that take no effort. The caller must not change the list.
func (p *provider) withoutEffort() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.noEffort
}

func (p *provider) noteNoEffort(model string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !slices.Contains(p.noEffort, model) {
		p.noEffort = append(p.noEffort, model)
	}
}

// call asks a model once. Nothing that it returns holds the key.
func (p *provider) call(ctx context.Context, model *ev.HostedModel, asked *prompt) result {
	var got transcript
	err := p.stream(ctx, model, asked, &got)
	r := result{called: true, text: p.redactReply(got.text.String()), usage: got.usage}
	if r.usage != nil {
		r.usage.Responder = &ev.Responder{Model: p.redactReply(got.model), MessageId: p.redactReply(got.id), ProviderAddress: p.ownAddress}
	}
	refused, _ := errors.AsType[*anthropic.Error](err)
	switch {
	case got.text.Len() > maxReplyBytes:
		r.failure = invalid(aggregate.CompleteReply, "the reply ran past 1 MiB")
	case refused != nil && atSpendLimit(refused):
		r.failure = outage(describe(refused) + "; this engine's calls pause for 15 minutes")
		r.pause, r.spendLimit = spendLimitPause, true
	case refused != nil && got.usage != nil && refused.Type() == anthropic.ErrorTypeInvalidRequestError:
		// The provider took the request and then objected to the reply, so the call was not free.
		r.failure = invalid(aggregate.CompleteReply, "the reply was cut off: "+describe(refused))
	case refused != nil:
		r.failure, r.pause = p.classify(ctx, refused, model, asked), retryAfter(refused.Response)
	case err != nil:
		r.failure = outage(err.Error())
	case got.stop == anthropic.StopReasonRefusal:
		r.failure = invalid(aggregate.NoRefusal, strings.TrimSuffix("the model refused: "+got.refusal.Explanation, ": "))
		r.failure.RefusalCategory = p.redactReply(string(got.refusal.Category))
	case got.stop != anthropic.StopReasonEndTurn:
		r.failure = invalid(aggregate.CompleteReply, "the reply was cut off: its stop reason is "+string(got.stop))
	default:
		return r
	}
	r.failure.Detail = p.redact(r.failure.Detail)
	if r.failure.Kind == aggregate.FailedRequirement {
		r.failure.Reply = r.text
	}
	return r
}

func (p *provider) redact(text string) string { return strings.ReplaceAll(text, p.key, "[key]") }

func (p *provider) redactReply(text string) string {
	if len(p.key) < minSecretBytes {
		return text
	}
	return p.redact(text)
}

// stream makes the call, and fails unless the whole message arrives. It always streams, because
// the SDK refuses a large max_tokens otherwise. It does not ask for structured output, which
// cannot express every response_schema. The aggregate checks the reply against the schema instead.
func (p *provider) stream(ctx context.Context, model *ev.HostedModel, asked *prompt, got *transcript) error {
	ctx, stop := context.WithTimeout(ctx, maxCallTime)
	defer stop()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(maxSilence, func() { cancel(errSilent) })
	defer silence.Stop()

	stream := p.messages.NewStreaming(ctx, anthropic.MessageNewParams{
		Model: model.Model, MaxTokens: int64(model.MaxTokens),
		OutputConfig: anthropic.OutputConfigParam{Effort: anthropic.OutputConfigEffort(model.Effort)},
		System:       []anthropic.TextBlockParam{{Text: asked.system}},
		Messages:     []anthropic.MessageParam{anthropic.NewUserMessage(asked.blocks...)},
	}, option.WithMiddleware(func(request *http.Request, next option.MiddlewareNext) (*http.Response, error) {
		response, err := next(request)
		if err == nil {
			response.Body = watchedBody{response.Body, silence}
		}
		return response, err
	}))
	defer stream.Close()
	for got.text.Len() <= maxReplyBytes && stream.Next() {
		event := stream.Current()
		if event.Type == "message_stop" && got.usage != nil && got.stop != "" {
			return nil
		}
		got.take(&event)
	}
	// The SDK reports no error for a stream that just stops.
	return cmp.Or(context.Cause(ctx), stream.Err(), errors.New("the stream ended before its message did"))
}

// watchedBody resets the silence timer on every read.
type watchedBody struct {
	io.ReadCloser
	silence *time.Timer
}

func (b watchedBody) Read(p []byte) (int, error) {
	b.silence.Reset(maxSilence)
	return b.ReadCloser.Read(p)
}

// A transcript holds what a stream has said. The model's thinking is not kept.
type transcript struct {
	id, model string
	text      strings.Builder
	stop      anthropic.StopReason
	refusal   anthropic.RefusalStopDetails
	usage     *ev.Usage
}

func (t *transcript) take(event *anthropic.MessageStreamEventUnion) {
	switch {
	case event.Type == "message_start":
		t.id, t.model = event.Message.ID, event.Message.Model
		usage := event.Message.Usage
		t.count(usage.InputTokens+usage.CacheCreationInputTokens+usage.CacheReadInputTokens, usage.OutputTokens)
	case event.Type == "message_delta":
		usage := event.Usage
		t.count(usage.InputTokens+usage.CacheCreationInputTokens+usage.CacheReadInputTokens, usage.OutputTokens)
		t.stop, t.refusal = event.Delta.StopReason, event.Delta.StopDetails
	case event.Type == "content_block_start" && event.ContentBlock.Type == "text":
		t.text.WriteString(event.ContentBlock.Text)
	case event.Type == "content_block_delta" && event.Delta.Type == "text_delta":
		t.text.WriteString(event.Delta.Text)
	}
}

// count records token usage. Events carry running totals and may omit some, so it keeps the
// highest value of each.
func (t *transcript) count(input, output int64) {
	t.usage = &ev.Usage{
		InputTokens:  max(t.usage.GetInputTokens(), uint64(max(input, 0))),
		OutputTokens: max(t.usage.GetOutputTokens(), uint64(max(output, 0))),
	}
}
