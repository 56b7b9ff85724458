package hosted

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate"
)

const (
	maxRetryAfter = 5 * time.Minute
	// spendLimitPause is long because a spend limit lasts until someone raises it, or the month ends.
	spendLimitPause = 15 * time.Minute
	// maxInquiryTime bounds the free requests that find out why a call was rejected.
	maxInquiryTime = time.Minute
)

var (
	spendLimitCodes = []anthropic.ErrorCode{
		anthropic.ErrorCodeContractSpendLimitReached, anthropic.ErrorCodeEnforcedSpendLimitReached, anthropic.ErrorCodeLinkedOrganizationSpendLimitReached,
	}
	materialCodes = []anthropic.ErrorCode{anthropic.ErrorCodeImageDimensionsTooLarge, anthropic.ErrorCodeRequestBodyTooLargeAfterDecoding}
)

// atSpendLimit reports whether the account can pay for no call at present.
func atSpendLimit(refused *anthropic.Error) bool {
	return slices.Contains(spendLimitCodes, refused.ErrorCode()) || refused.Type() == anthropic.ErrorTypeBillingError
}

// classify converts a provider's error to a failure. It is an outage unless the configuration or
// the materials are clearly to blame, because those failures can end a process.
//
// The wording of an error can change, so its code decides. The SDK has no code for a wrong model,
// effort or max_tokens, or for a prompt that is too long, and their types are not enough: a
// mistyped base URL also gives not_found_error, and an account without credit gives
// invalid_request_error. For those two types, classify asks the provider for the facts.
func (p *provider) classify(ctx context.Context, refused *anthropic.Error, model *ev.HostedModel, asked *prompt) *ev.Failure {
	ctx, cancel := context.WithTimeout(ctx, maxInquiryTime)
	defer cancel()
	switch {
	case slices.Contains(materialCodes, refused.ErrorCode()), refused.StatusCode == http.StatusRequestEntityTooLarge:
		return rejectedMaterials(refused, asked)
	case refused.Type() == anthropic.ErrorTypeNotFoundError:
		// A call names only an address and a model. If the address is right, the model is what is missing.
		if strings.Contains(refused.Message, model.Model) || p.listsModels(ctx) {
			return unsupported(describe(refused))
		}
	case refused.Type() == anthropic.ErrorTypeInvalidRequestError:
		return p.inquire(ctx, refused, model, asked)
	}
	return outage(describe(refused))
}

func (p *provider) listsModels(ctx context.Context) bool {
	page, err := p.models.List(ctx, anthropic.ModelListParams{Limit: anthropic.Int(1)})
	return err == nil && len(page.Data) > 0
}

// inquire compares a rejected call with what the provider says that the model takes. A limit that
// the provider does not state is never taken as the cause.
func (p *provider) inquire(ctx context.Context, refused *anthropic.Error, model *ev.HostedModel, asked *prompt) *ev.Failure {
	detail := describe(refused)
	info, err := p.models.Get(ctx, model.Model, anthropic.ModelGetParams{})
	if err != nil {
		return outage(detail)
	}
	effort := info.Capabilities.Effort
	level := map[string]anthropic.CapabilitySupport{"low": effort.Low, "medium": effort.Medium, "high": effort.High, "xhigh": effort.Xhigh, "max": effort.Max}[model.Effort]
	takesNone := model.Effort != "" && effort.JSON.Supported.Valid() && !effort.Supported
	switch {
	case takesNone && model.DefaultEffort:
		p.noteNoEffort(model.Model)
		return outage(detail + "; the model takes no effort, so the next call goes without")
	case takesNone, level.JSON.Supported.Valid() && !level.Supported:
		return unsupported(fmt.Sprintf("%s; the model does not take the effort %s", detail, model.Effort))
	case info.MaxTokens > 0 && int64(model.MaxTokens) > info.MaxTokens:
		return unsupported(fmt.Sprintf("%s; the model's max_tokens is at most %d", detail, info.MaxTokens))
	case info.Lifecycle == anthropic.ModelInfoLifecycleRetired:
		return unsupported(detail + "; the provider no longer serves the model")
	case p.rejectsPrompt(ctx, model.Model, info.MaxInputTokens, asked):
		return rejectedMaterials(refused, asked)
	}
	return outage(detail)
}

// rejectsPrompt reports whether the provider counts more tokens in a prompt than the model takes,
// or finds the prompt invalid although it counts a plain one.
func (p *provider) rejectsPrompt(ctx context.Context, model string, maxInputTokens int64, asked *prompt) bool {
	count := func(blocks ...anthropic.ContentBlockParamUnion) (*anthropic.MessageTokensCount, error) {
		return p.messages.CountTokens(ctx, anthropic.MessageCountTokensParams{
			Model: model, Messages: []anthropic.MessageParam{anthropic.NewUserMessage(blocks...)},
			System: anthropic.MessageCountTokensParamsSystemUnion{OfString: anthropic.String(asked.system)},
		})
	}
	counted, err := count(asked.blocks...)
	if refused, ok := errors.AsType[*anthropic.Error](err); ok && refused.Type() == anthropic.ErrorTypeInvalidRequestError {
		_, err = count(anthropic.NewTextBlock("Hello."))
		return err == nil
	}
	return err == nil && maxInputTokens > 0 && counted.InputTokens > maxInputTokens
}

// rejectedMaterials names the material that an error points at or, failing that, all that were sent.
func rejectedMaterials(refused *anthropic.Error, asked *prompt) *ev.Failure {
	var block int
	if _, err := fmt.Sscanf(refused.Message, "messages.0.content.%d", &block); err == nil && block >= 0 && block < len(asked.keys) {
		return invalid(aggregate.SendableMaterials, cmp.Or(asked.keys[block], "the bundle")+" cannot be sent: "+describe(refused))
	}
	keys := slices.DeleteFunc(slices.Clone(asked.keys), func(key string) bool { return key == "" })
	return invalid(aggregate.SendableMaterials, fmt.Sprintf("%s; it was sent %s", describe(refused), strings.Join(append(keys, "the bundle"), ", ")))
}

func describe(refused *anthropic.Error) string {
	kind := string(refused.Type())
	if code := refused.ErrorCode(); code != "" {
		kind += " (" + string(code) + ")"
	}
	return fmt.Sprintf("the provider answered %d %s: %s", refused.StatusCode, kind, cmp.Or(refused.Message, http.StatusText(refused.StatusCode)))
}

func retryAfter(response *http.Response) time.Duration {
	if response == nil {
		return 0
	}
	seconds, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 32) // 0 if there is none
	return min(time.Duration(seconds)*time.Second, maxRetryAfter)
}

func unsupported(detail string) *ev.Failure {
	return &ev.Failure{Kind: aggregate.Unsupported, Detail: detail}
}
