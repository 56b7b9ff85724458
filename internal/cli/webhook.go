package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/cli/console"
	"github.com/assize/assize/internal/cli/remote"
	"github.com/assize/assize/internal/events"
)

// addressRange is a value of --webhook-allow.
type addressRange netip.Prefix

func (r *addressRange) UnmarshalText(text []byte) error {
	prefix, err := netip.ParsePrefix(string(text))
	if err != nil || prefix.Addr().Is4In6() {
		return fmt.Errorf("%q is not a range such as 10.1.0.0/16, 127.0.0.1/32 or fd00::/8", text)
	}
	*r = addressRange(prefix)
	return nil
}

func prefixes(ranges []addressRange) (list []netip.Prefix) {
	for _, r := range ranges {
		list = append(list, netip.Prefix(r))
	}
	return list
}

type webhookCmd struct {
	Add       webhookAddCmd       `cmd:"" help:"Have the feed posted to a URL, and print the signing secret."`
	List      webhookListCmd      `cmd:"" help:"List the webhooks and how each is doing."`
	Remove    webhookRemoveCmd    `cmd:"" help:"Erase a webhook, its secret and its failed list."`
	Failures  webhookFailuresCmd  `cmd:"" help:"List the deliveries that were tried for a day."`
	Redeliver webhookRedeliverCmd `cmd:"" help:"Try failed deliveries again."`
}

type webhookAddCmd struct {
	URL       string     `arg:"" name:"url" help:"Where to post each event."`
	FromStart bool       `help:"Begin with the first event. Default: from now."`
	Filter    feedFilter `embed:""`
}

func (c *webhookAddCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	filter, err := c.Filter.resolve(ctx, api)
	if err != nil {
		return err
	}
	res, err := api.Webhooks.CreateWebhook(ctx, &assizev1.CreateWebhookRequest{Url: c.URL, FromStart: c.FromStart, Filter: filter})
	return a.show(res, err, func() {
		a.created(res.GetSecret(), "Added %s. Keep its signing secret now: it cannot be shown again.", res.GetWebhook().GetId())
		if until := res.GetWebhook().GetExpiresAt(); until != nil {
			a.notes.Linef("It ends with your token, at %s. For one that lasts, add it with a token that does not expire.", formatTime(until))
		}
	})
}

type webhookListCmd struct{}

func (*webhookListCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	res, err := api.Webhooks.ListWebhooks(ctx, new(assizev1.ListWebhooksRequest))
	return a.show(res, err, func() {
		table := console.NewTable("ID", "STATE", "RETRYING", "LAST DELIVERED", "URL", "LAST ERROR")
		for _, hook := range res.GetWebhooks() {
			state := events.Word(hook.GetState()) + textIf(hook.GetBlinded(), ", blinded") + textIf(hook.GetPausedUntil() != nil, ", paused until "+formatTime(hook.GetPausedUntil()))
			table.Add(hook.GetId(), state, fmt.Sprint(hook.GetRetrying()),
				cmp.Or(formatTime(hook.GetLastDeliveredAt()), "never"), hook.GetUrl(), hook.GetLastError())
		}
		a.list(table, "There are no webhooks.")
		for _, hook := range res.GetWebhooks() {
			if hook.GetState() == assizev1.WebhookState_WEBHOOK_STATE_GONE {
				a.notes.Linef("%s answered 410, so its events wait. To send them: engine webhook redeliver %[1]s --all", hook.GetId())
			}
			noteDropped(a, hook.GetId(), hook.GetDroppedFailures())
		}
	})
}

func noteDropped(a *app, webhookID string, count uint64) {
	if count > 0 {
		a.notes.Linef("Deliveries dropped from the full failed list of %s: %d. Their events are still in the feed: engine watch --from-start", webhookID, count)
	}
}

type webhookRemoveCmd struct {
	ID string `arg:"" name:"webhook-id" help:"The webhook's id, as listed."`
}

func (c *webhookRemoveCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	res, err := api.Webhooks.DeleteWebhook(ctx, &assizev1.DeleteWebhookRequest{WebhookId: c.ID})
	return a.show(res, err, func() { a.out.Linef("Removed %s.", c.ID) })
}

type webhookFailuresCmd struct {
	ID     string `arg:"" name:"webhook-id" help:"The webhook's id, as listed."`
	Paging paging `embed:""`
}

func (c *webhookFailuresCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	res, err := fetchPages(c.Paging, (*assizev1.ListFailedDeliveriesResponse).GetDeliveries, func(size uint32, token string) (*assizev1.ListFailedDeliveriesResponse, error) {
		return api.Webhooks.ListFailedDeliveries(ctx, &assizev1.ListFailedDeliveriesRequest{WebhookId: c.ID, PageSize: size, PageToken: token})
	})
	return a.showPages(res, err, func() {
		table := console.NewTable("EVENT", "TYPE", "ATTEMPTS", "FAILED", "LAST ERROR")
		for _, failed := range res.GetDeliveries() {
			table.Add(failed.GetEventId(), failed.GetEventType(), fmt.Sprint(failed.GetAttempts()), formatTime(failed.GetFailedAt()), failed.GetLastError())
		}
		a.list(table, "There are no failed deliveries.")
		noteDropped(a, c.ID, res.GetDroppedFailures())
	})
}

type webhookRedeliverCmd struct {
	ID    string `arg:"" name:"webhook-id" help:"The webhook's id, as listed."`
	Event string `arg:"" optional:"" name:"event-id" help:"One failed delivery."`
	All   bool   `help:"Every failed delivery. It also ends the webhook's back-off or pause, and starts it again after a 410."`
}

func (c *webhookRedeliverCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	if c.All == (c.Event != "") {
		return usageErrorf("give either an event's id or --all")
	}
	res, err := api.Webhooks.Redeliver(ctx, &assizev1.RedeliverRequest{WebhookId: c.ID, EventId: c.Event, All: c.All})
	return a.show(res, err, func() {
		if res.GetResumed() {
			a.out.Linef("%s goes on where it stopped.", c.ID)
		}
		a.out.Linef("Failed deliveries to be tried again: %d", res.GetCount())
	})
}
