// Package webhook owns the delivery of the feed over HTTP: the endpoints and
// their secrets, which addresses may be reached, signing, back-off and the
// failed list. Any number of deliverers may share one store.
package webhook

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"log/slog"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"google.golang.org/protobuf/types/known/timestamppb"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/feed"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/paging"
	"github.com/assize/assize/internal/store"
)

const (
	maxWebhooks = 100
	// maxRedeliveries bounds the requests that wait in a webhook's record.
	maxRedeliveries = 1000
	secretBytes     = 32
)

// Service serves WebhookService, and delivers while Run runs.
type Service struct {
	feed              *feed.Service
	records, failures *store.Bucket
	allow             []netip.Prefix
	transport         *http.Transport
	logger            *slog.Logger
	creating          sync.Mutex
	// edited tells Run that a request to this engine has changed a webhook.
	edited signal
}

// Open opens the buckets. Besides public addresses, webhooks may reach those in allow.
func Open(ctx context.Context, st *store.Store, source *feed.Service, allow []netip.Prefix, logger *slog.Logger) (s *Service, err error) {
	s = &Service{feed: source, allow: allow, transport: newTransport(allow), logger: logger, edited: make(signal, 1)}
	if s.records, err = st.DeliveryBucket(ctx, "webhooks"); err != nil {
		return nil, err
	}
	s.failures, err = st.DeliveryBucket(ctx, "webhook_failures")
	return s, err
}

// CreateWebhook adds an endpoint, and gives its secret this once.
func (s *Service) CreateWebhook(ctx context.Context, request *v1.CreateWebhookRequest) (*v1.CreateWebhookResponse, error) {
	caller, err := identity.Authorize(ctx, access.CreateWebhook)
	if err != nil {
		return nil, err
	}
	address := strings.TrimSpace(request.Url)
	if err := checkURL(address, s.allow); err != nil {
		return nil, err
	}
	if err := s.feed.CheckFilter(ctx, caller, request.Filter); err != nil {
		return nil, err
	}
	cursor := s.feed.Start()
	if request.FromStart {
		err = s.feed.View.Sync(ctx) // whether an old event is sent depends on what has started since
	} else {
		cursor, err = s.feed.End(ctx)
	}
	if err != nil {
		return nil, err
	}
	secret, now := make([]byte, secretBytes), s.feed.Now()
	rand.Read(secret)
	created := record{Progress: progress{Cursor: cursor}, Endpoint: endpoint{
		ID: identity.NewID(events.WebhookID, now), URL: address, Secret: "whsec_" + base64.StdEncoding.EncodeToString(secret),
		Types: slices.Compact(slices.Sorted(slices.Values(request.Filter.GetTypes()))), SourceID: request.Filter.GetSourceId(),
		CreatedAt: now, CreatedBy: caller.UserID,
	}}

	s.creating.Lock()
	defer s.creating.Unlock()
	existing, err := list[record](ctx, s.records, "")
	if err != nil {
		return nil, err
	}
	if len(existing) >= maxWebhooks {
		return nil, refusal.TooLarge.New("there may be at most %d webhooks; delete one first", maxWebhooks)
	}
	if !caller.Until.IsZero() {
		created.Endpoint.EndsWith = caller.TokenID
	}
	defer s.edited.send()
	var shown *v1.Webhook
	if err = put(ctx, s.records, created.Endpoint.ID, created); err == nil {
		shown, err = s.show(ctx, created)
	}
	if err != nil {
		return nil, refusal.Unrepeatable(err, "the webhook may exist all the same; delete %s if it is listed, and create it again", created.Endpoint.ID)
	}
	return &v1.CreateWebhookResponse{Webhook: shown, Secret: created.Endpoint.Secret}, nil
}

func (s *Service) show(ctx context.Context, r record) (*v1.Webhook, error) {
	e, p := r.Endpoint, r.Progress
	owner, err := s.ownerOf(ctx, e)
	if err != nil {
		return nil, err
	}
	shown := &v1.Webhook{
		Id: e.ID, Url: shownURL(e.URL), Filter: e.filter(), CreatedAt: timestamppb.New(e.CreatedAt), CreatedByUserId: e.CreatedBy,
		State: v1.WebhookState_WEBHOOK_STATE_ACTIVE, Cursor: p.listedCursor(), Retrying: uint32(len(p.Retrying)), LastError: p.LastError,
		ExpiresAt: events.Stamp(owner.expires), Blinded: owner.reader.Reviews(), LastDeliveredAt: events.Stamp(p.DeliveredAt),
		DroppedFailures: p.Dropped,
	}
	if s.feed.Now().Before(p.PausedUntil) && !p.Gone {
		shown.PausedUntil = timestamppb.New(p.PausedUntil)
	}
	switch {
	case owner.ended:
		shown.State = v1.WebhookState_WEBHOOK_STATE_ENDED
	case p.Gone:
		shown.State = v1.WebhookState_WEBHOOK_STATE_GONE
	case p.Firsts.Failures >= downAfter || len(p.Retrying) >= maxRetrying:
		shown.State = v1.WebhookState_WEBHOOK_STATE_DOWN
	case len(p.Retrying) > 0:
		shown.State = v1.WebhookState_WEBHOOK_STATE_RETRYING
	}
	return shown, nil
}

// ListWebhooks lists every webhook, oldest first.
func (s *Service) ListWebhooks(ctx context.Context, _ *v1.ListWebhooksRequest) (*v1.ListWebhooksResponse, error) {
	if _, err := identity.Authorize(ctx, access.ListWebhooks); err != nil {
		return nil, err
	}
	records, err := list[record](ctx, s.records, "")
	if err != nil {
		return nil, err
	}
	response := new(v1.ListWebhooksResponse)
	for _, found := range records {
		shown, err := s.show(ctx, found)
		if err != nil {
			return nil, err
		}
		response.Webhooks = append(response.Webhooks, shown)
	}
	return response, nil
}

// check authorizes an operation on a webhook, and refuses an unknown id.
func (s *Service) check(ctx context.Context, operation *access.Operation, id string) (access.Caller, error) {
	caller, err := identity.Authorize(ctx, operation)
	if err != nil {
		return caller, err
	}
	if !events.WebhookID.Fits(id) {
		return caller, refusal.Unknown("webhook", id)
	}
	_, _, err = s.records.Get(ctx, id)
	return caller, orUnknown(err, id)
}

func orUnknown(err error, id string) error {
	if errors.Is(err, store.ErrNotFound) {
		return refusal.Unknown("webhook", id)
	}
	return err
}

// DeleteWebhook erases a webhook. Its deliverer notices at its next save.
func (s *Service) DeleteWebhook(ctx context.Context, request *v1.DeleteWebhookRequest) (*v1.DeleteWebhookResponse, error) {
	if _, err := s.check(ctx, access.DeleteWebhook, request.WebhookId); err != nil {
		return nil, err
	}
	defer s.edited.send()
	if err := s.records.Delete(ctx, request.WebhookId); err != nil {
		return nil, err
	}
	s.scrubDeleted(context.WithoutCancel(ctx))
	return new(v1.DeleteWebhookResponse), s.eraseFailures(ctx, request.WebhookId)
}

// ListFailedDeliveries gives a page of a webhook's failed list.
func (s *Service) ListFailedDeliveries(ctx context.Context, request *v1.ListFailedDeliveriesRequest) (*v1.ListFailedDeliveriesResponse, error) {
	caller, err := s.check(ctx, access.ListFailedDeliveries, request.WebhookId)
	if err != nil {
		return nil, err
	}
	failed, err := s.failuresFor(ctx, caller, request.WebhookId)
	if err != nil {
		return nil, err
	}
	stored, err := s.load(ctx, request.WebhookId)
	if err != nil {
		return nil, orUnknown(err, request.WebhookId)
	}
	response := &v1.ListFailedDeliveriesResponse{DroppedFailures: stored.Progress.Dropped}
	response.Deliveries, response.NextPageToken, err = paging.Of(failed, request, func(f failure) *v1.FailedDelivery {
		return &v1.FailedDelivery{
			EventId: f.EventID, EventType: f.EventType, Attempts: uint32(f.Attempts),
			FirstAttemptAt: timestamppb.New(f.FirstAt), FailedAt: timestamppb.New(f.FailedAt), LastError: f.Error,
		}
	})
	return response, err
}

// Redeliver asks the webhook's deliverer to retry one failed delivery, or all of them.
func (s *Service) Redeliver(ctx context.Context, request *v1.RedeliverRequest) (*v1.RedeliverResponse, error) {
	id := request.WebhookId
	caller, err := s.check(ctx, access.Redeliver, id)
	if err != nil {
		return nil, err
	}
	if request.All == (request.EventId != "") {
		return nil, refusal.InvalidRequest.New("give either event_id or all")
	}
	key := id
	if !request.All {
		if !events.EventID.Fits(request.EventId) {
			return nil, refusal.Unknown("failed delivery", request.EventId)
		}
		key = failureKey(id, request.EventId)
	}
	failed, err := s.failuresFor(ctx, caller, key)
	if err != nil {
		return nil, err
	}
	if !request.All && len(failed) == 0 {
		return nil, refusal.Unknown("failed delivery", request.EventId)
	}
	defer s.edited.send()
	response := &v1.RedeliverResponse{Count: uint32(len(failed))}
	err = s.change(ctx, id, func(stored *snapshot) error {
		stored.Hurry, response.Resumed = stored.Hurry || request.All, request.All && stored.Progress.Gone
		if stored.Progress.Gone && !stored.Hurry {
			return refusal.InvalidRequest.New("%s is stopped, because its endpoint answered 410; redeliver all, which starts it again", id)
		}
		if !request.All && len(stored.Redeliver) >= maxRedeliveries {
			return refusal.TooLarge.New("%d redeliveries are waiting already; ask for all instead", maxRedeliveries)
		}
		if !slices.Contains(stored.Redeliver, key) {
			stored.Redeliver = append(stored.Redeliver, key)
		}
		return nil
	})
	return response, orUnknown(err, id)
}
