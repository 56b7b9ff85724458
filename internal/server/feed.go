package server

import (
	"context"
	"net/http"
	"time"

	rpc "github.com/assize/assize/gen/assize/v1/assizev1connect"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/feed"
	"github.com/assize/assize/internal/feed/webhook"
	"github.com/assize/assize/internal/store"
)

// FeedURLFile in the data directory is how subscribers reach the embedded NATS server.
const FeedURLFile = store.FeedURLFile

// farewellTimeout is how long a watcher has to receive its last message when the server stops.
const farewellTimeout = 250 * time.Millisecond

// publishFeed starts the publisher, if there is a stream to publish to.
func (s *Server) publishFeed(ctx context.Context, st *store.Store) error {
	if st.Feed() == nil {
		return nil
	}
	publisher, err := feed.OpenPublisher(ctx, st, s.use.Feed, s.options.Logger)
	if err != nil {
		return err
	}
	s.work(publisher.Run)
	return nil
}

func (s *Server) deliverWebhooks(ctx context.Context, st *store.Store) (err error) {
	if s.use.Webhooks, err = webhook.Open(ctx, st, s.use.Feed, s.options.WebhookAllow, s.options.Logger); err != nil {
		return err
	}
	s.work(s.use.Webhooks.Run)
	return nil
}

// endWatchesOnShutdown keeps a shutdown from waiting for streams that never
// end, even those whose clients have stopped reading.
func endWatchesOnShutdown(server *http.Server) {
	stopping, stop := context.WithCancel(context.Background())
	server.RegisterOnShutdown(stop)
	next := server.Handler
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != rpc.FeedServiceWatchProcedure {
			next.ServeHTTP(w, r)
			return
		}
		ctx, cancel := context.WithCancelCause(r.Context())
		defer cancel(nil)
		ended := make(chan struct{})
		forget := context.AfterFunc(stopping, func() {
			defer close(ended)
			_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(farewellTimeout)) // fails if the client has gone
			cancel(refusal.Unavailable.New("the server is stopping; watch again from your last cursor"))
		})
		next.ServeHTTP(w, r.WithContext(ctx))
		if !forget() {
			<-ended // w must not be used after the handler returns
		}
	})
}
