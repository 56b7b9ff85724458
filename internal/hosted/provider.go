package hosted

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate"
)

const (
	// maxSilence is how long a call may receive nothing before its connection counts as dead. The
	// provider sends pings on a live connection, however slow the model is.
	maxSilence    = 10 * time.Minute
	maxCallTime   = 3 * time.Hour
	maxRetryAfter = 5 * time.Minute
	maxReplyBytes = 1 << 20
	// minSecretBytes is the shortest API key that is redacted from replies. Redacting a gateway's
	// placeholder key, such as "none", would corrupt answers.
	minSecretBytes = 8
)

var errSilent = errors.New("the provider sent nothing for ten minutes")

type provider struct {
	key      string
	messages anthropic.MessageService
}

func newProvider(key, baseURL string) *provider {
	options := []option.RequestOption{
		option.WithoutEnvironmentDefaults(), option.WithoutOpenTelemetry(), option.WithAPIKey(key),
		option.WithMaxRetries(0), // each call is an assignment, under the aggregate's back-off
		// A redirect would carry the bundle to an address that the operator did not name.
		option.WithHTTPClient(&http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}),
	}
	if baseURL != "" {
		options = append(options, option.WithBaseURL(baseURL))
	}
	return &provider{key, anthropic.NewClient(options...).Messages}
}

// call asks a model once. Nothing that it returns holds the key.
func (p *provider) call(ctx context.Context, model *ev.HostedModel, asked *prompt) result {
	var got transcript
	err := p.stream(ctx, model, asked, &got)
	r := result{text: got.text.String(), usage: got.usage}
	if len(p.key) >= minSecretBytes {
		r.text = p.redact(r.text)
	}
	refused, _ := errors.AsType[*anthropic.Error](err)
	switch {
	case got.text.Len() > maxReplyBytes:
		r.failure = invalid(aggregate.CompleteReply, "the reply ran past 1 MiB")
	case refused != nil:
		r.failure, r.retryAfter = classify(refused, model, asked), retryAfter(refused.Response)
	case err != nil:
		r.failure = outage(err.Error())
	case got.stop == anthropic.StopReasonRefusal:
		r.failure = invalid(aggregate.NoRefusal, "the model refused")
	case got.stop != anthropic.StopReasonEndTurn:
		r.failure = invalid(aggregate.CompleteReply, "the reply was cut off: its stop reason is "+string(got.stop))
	default:
		return r
	}
	if r.failure.Detail = p.redact(r.failure.Detail); r.failure.Kind == aggregate.FailedRequirement {
		r.failure.Reply = r.text
	}
	return r
}

func (p *provider) redact(text string) string { return strings.ReplaceAll(text, p.key, "[key]") }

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

// A transcript holds the text, stop reason and usage of a stream. The model's thinking is not kept.
type transcript struct {
	text  strings.Builder
	stop  anthropic.StopReason
	usage *ev.Usage
}

func (t *transcript) take(event *anthropic.MessageStreamEventUnion) {
	switch {
	case event.Type == "message_start":
		usage := event.Message.Usage
		t.count(usage.InputTokens+usage.CacheCreationInputTokens+usage.CacheReadInputTokens, usage.OutputTokens)
	case event.Type == "message_delta":
		usage := event.Usage
		t.count(usage.InputTokens+usage.CacheCreationInputTokens+usage.CacheReadInputTokens, usage.OutputTokens)
		t.stop = event.Delta.StopReason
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

// classify converts a provider's error to a failure. It is an outage unless the error clearly
// blames the configuration or the materials, because "unsupported" can end a process permanently.
// The status alone is not enough: a mistyped base URL also gives 404, and an account without
// credit gives 400.
func classify(refused *anthropic.Error, model *ev.HostedModel, asked *prompt) *ev.Failure {
	message, status := refused.Message, refused.StatusCode
	detail := fmt.Sprintf("the provider answered %d %s: %s", status, refused.Type(), cmp.Or(message, http.StatusText(status)))
	bad := status == http.StatusBadRequest
	var block int
	_, err := fmt.Sscanf(message, "messages.0.content.%d", &block)
	switch {
	case bad && err == nil && block >= 0 && block < len(asked.keys):
		return invalid(aggregate.SendableMaterials, cmp.Or(asked.keys[block], "the bundle")+" cannot be sent: "+detail)
	case status == http.StatusRequestEntityTooLarge, bad && mentions(message, "too long", "context limit", "image", "PDF"):
		keys := slices.DeleteFunc(slices.Clone(asked.keys), func(key string) bool { return key == "" })
		return invalid(aggregate.SendableMaterials, fmt.Sprintf("%s; it was sent %s", detail, strings.Join(append(keys, "the bundle"), ", ")))
	case status == http.StatusNotFound && refused.Type() == "not_found_error" && mentions(message, "model:", model.Model),
		bad && mentions(message, "model:", "max_tokens:", "effort"):
		return &ev.Failure{Kind: aggregate.Unsupported, Detail: detail}
	}
	return outage(detail)
}

func mentions(message string, words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(message, word) })
}

func retryAfter(response *http.Response) time.Duration {
	if response == nil {
		return 0
	}
	seconds, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 32) // 0 if there is none
	return min(time.Duration(seconds)*time.Second, maxRetryAfter)
}
