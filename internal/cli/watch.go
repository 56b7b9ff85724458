package cli

import (
	"cmp"
	"context"
	"errors"
	"time"

	"google.golang.org/protobuf/types/known/structpb"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/cli/remote"
	"github.com/assize/assize/internal/feed"
)

const (
	reconnectPause = 500 * time.Millisecond
	// heartbeatTimeout is how long a connection may go without a heartbeat before it counts as dead.
	heartbeatTimeout = 3 * feed.Heartbeat
)

type watchCmd struct {
	FromStart bool       `xor:"from" help:"Begin with the first event. Default: from now."`
	Cursor    nonEmpty   `xor:"from" placeholder:"CURSOR" help:"Resume after this cursor."`
	Filter    feedFilter `embed:""`
}

// feedFilter holds the flags that select events.
type feedFilter struct {
	Type     []string `placeholder:"TYPE" help:"Only these of assize.node.opened, assize.seat.reopened, assize.process.ended, assize.stage.started and assize.run.ended."`
	Protocol nonEmpty `placeholder:"PROTOCOL" help:"Only the events of this protocol (an id or a slug), or of this contract (an id)."`
}

func (f feedFilter) resolve(ctx context.Context, api *remote.Client) (*assizev1.FeedFilter, error) {
	sourceID, err := resolveProtocol(ctx, api, f.Protocol)
	return &assizev1.FeedFilter{Types: f.Type, SourceId: sourceID}, err
}

func (*watchCmd) Help() string {
	return "It runs until interrupted, and reconnects where it left off. --json prints one CloudEvent a line, with its cursor as the extension attribute \"cursor\"."
}

func (c *watchCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	filter, err := c.Filter.resolve(ctx, api)
	if err != nil {
		return err
	}
	// Pin the data directory. While its engine is stopped, reconnecting could otherwise find a
	// different engine in another default directory.
	a.flags.Data = cmp.Or(nonEmpty(a.target.Data), a.flags.Data)
	w := watcher{app: a, request: &assizev1.WatchRequest{
		Cursor: string(c.Cursor), FromStart: c.FromStart, Filter: filter,
	}}
	for {
		err := w.follow(ctx, api)
		if ctx.Err() == nil && !w.mayReconnect(err) {
			return err
		}
		if w.connected && ctx.Err() == nil {
			a.notes.Linef("Lost the engine; reconnecting.")
		}
		w.connected = false
		select {
		case <-ctx.Done():
			if w.begun {
				a.notes.Linef("To go on from here, pass --cursor %s", w.request.Cursor)
			}
			return nil
		case <-time.After(reconnectPause):
		}
		// The engine may come back on another port.
		if moved, err := a.connect(); err == nil {
			api = moved
		}
	}
}

// watcher prints the feed. Its request always holds the last cursor received, so that a
// new connection resumes from there.
type watcher struct {
	*app
	request          *assizev1.WatchRequest
	begun, connected bool
}

// mayReconnect reports whether a watch that had begun has ended for a reason that may pass.
func (w *watcher) mayReconnect(err error) bool {
	refused := refusalOf(err)
	return w.begun && w.out.Err() == nil && (refused == nil || refused.GetReason() == "unavailable" || refused.GetReason() == "overloaded")
}

// follow prints events until one connection fails.
func (w *watcher) follow(ctx context.Context, api *remote.Client) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	silence := time.AfterFunc(heartbeatTimeout, cancel)
	defer silence.Stop()
	stream, err := api.Feed.Watch(ctx, w.request)
	if err != nil {
		return err
	}
	for {
		res, err := stream.Receive()
		if err != nil {
			return errors.Join(err, stream.Close())
		}
		if !w.connected {
			w.notes.Linef("Watching %s", w.target.URL)
		}
		if res.Event != nil {
			w.print(res)
		}
		if err := w.out.Err(); err != nil {
			return err
		}
		w.begun, w.connected = true, true
		w.request.Cursor, w.request.FromStart = res.Cursor, false
		silence.Reset(heartbeatTimeout)
	}
}

func (w *watcher) print(res *assizev1.WatchResponse) {
	event := res.Event.GetFields()
	if w.flags.JSON {
		event["cursor"] = structpb.NewStringValue(res.Cursor)
		w.out.JSON(res.Event.AsMap())
		return
	}
	data := func(name string) string { return event["data"].GetStructValue().GetFields()[name].GetStringValue() }
	id := data("process_id")
	if data("contract_id") != "" {
		id = data("run_id")
	}
	w.out.Linef("%s  %-20s  %s  %-12s  %s", event["time"].GetStringValue(), event["type"].GetStringValue(),
		id, cmp.Or(data("node_id"), data("outcome"), data("status"), data("stage_key")), title(data("subject_title")))
}
