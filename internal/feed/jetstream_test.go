package feed_test

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/server"
	. "github.com/assize/assize/internal/server/servertest"
	"github.com/assize/assize/internal/signing"
	"github.com/assize/assize/internal/store/storetest"
)

func sameSubjects(t *testing.T, got []string, protocolID string, want ...string) {
	t.Helper()
	if !slices.EqualFunc(got, want, func(got, want string) bool { return got == "assize.feed."+want+"."+protocolID }) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// This test does not run in parallel, because it gives up a port and takes it again.
func TestAFeedTurnedOnLaterIsPublishedFromTheStart(t *testing.T) {
	e := Start(t)
	ana, protocolID := e.User("Ana"), e.Publish(PanelOf(1))
	e.Review(ana, e.Begin(protocolID, &v1.Subject{Id: "early"}), "panel", Pass)
	path := filepath.Join(e.Options.DataDir, server.FeedURLFile)
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("with no flag, the URL's file gives %v", err)
	}
	e.Stop()
	e.Options.NATSListen = "127.0.0.1:0"
	e.Restart()
	if mode := Must(os.Stat(path))(t).Mode(); mode != 0o600 {
		t.Errorf("the URL's file has mode %v", mode)
	}
	before := SubscriberURL(t, e.Options.DataDir)
	if password, _ := Must(url.Parse(before))(t).User.Password(); !strings.HasPrefix(password, "P") {
		t.Errorf("the password %q might have started with a digit, which nats.js takes for the port", password)
	}
	sameSubjects(t, PullFeed(t, storetest.Subscribe(t, before), "all", "", 2), protocolID, "node.opened", "process.accept")

	e.Stop()
	e.Options.NATSListen = Must(url.Parse(before))(t).Host
	e.Restart()
	Must(e.Admin.CancelProcess(t.Context(), &v1.CancelProcessRequest{ProcessId: e.Begin(protocolID, &v1.Subject{Id: "late"}), Reason: "withdrawn"}))(t)
	js := storetest.Subscribe(t, before)
	sameSubjects(t, PullFeed(t, js, "all", "", 2), protocolID, "node.opened", "process.cancelled")
	sameSubjects(t, PullFeed(t, js, "endings", "assize.feed.process.*."+protocolID, 2), protocolID, "process.accept", "process.cancelled")

	taken := e.Options
	taken.DataDir = t.TempDir()
	if _, err := server.Start(t.Context(), taken); err == nil || !strings.Contains(err.Error(), "address already in use") {
		t.Errorf("a port that is taken gives %v", err)
	}
}

func TestASubscriberCanOnlyReadTheFeed(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t, func(o *server.Options) { o.NATSListen = "127.0.0.1:0" }), t.Context()
	address := SubscriberURL(t, e.Options.DataDir)
	for _, login := range []string{"", "subscriber:wrong@", "engine:@"} {
		if _, err := nats.Connect("nats://" + login + Must(url.Parse(address))(t).Host); !errors.Is(err, nats.ErrAuthorization) {
			t.Errorf("connecting as %q gives %v", login, err)
		}
	}
	violations := make(chan error, 100)
	js := storetest.Subscribe(t, address, nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { violations <- err }))
	conn := js.Conn()
	denied := func(what string, err error) {
		t.Helper()
		Must(0, err)(t)
		select {
		case err := <-violations:
			if !errors.Is(err, nats.ErrPermissionViolation) || !strings.Contains(err.Error(), what) {
				t.Errorf("%s gives %v", what, err)
			}
		case <-time.After(30 * time.Second):
			t.Fatalf("%s was allowed", what)
		}
	}

	// The engine reads a vote from its log through inboxes, and its publisher is acknowledged through them.
	inboxes := Must(conn.SubscribeSync("_INBOX.>"))(t)
	Must(0, conn.Flush())(t)
	ana, protocolID := e.User("Ana"), e.Publish(PanelOf(1))
	id := e.Begin(protocolID, &v1.Subject{Id: "s"})
	e.Review(ana, id, "panel", Pass)
	e.Export(id)
	PullFeed(t, storetest.Subscribe(t, address), "honest", "", 2)
	Must(0, conn.Flush())(t)
	overheard := ""
	for pending, _, _ := inboxes.Pending(); pending > 0; pending-- {
		overheard += string(Must(inboxes.NextMsg(time.Minute))(t).Data)
	}
	if !strings.Contains(overheard, "assize.process.ended") || strings.Contains(overheard, "verdict") ||
		strings.Contains(overheard, "ASSIZE_LOG") || strings.Contains(overheard, `"stream":"ASSIZE_FEED","seq"`) {
		t.Errorf("the inboxes showed %s", overheard)
	}
	if _, err := js.Stream(ctx, "ASSIZE_LOG"); !errors.Is(err, jetstream.ErrStreamNotFound) {
		t.Errorf("asking for the log gives %v", err)
	}

	const intake, public = "$JS.EVENT.ASSIZE_FEED.process.accept.forged", "assize.feed.process.accept.forged"
	for _, subject := range []string{">", "_ASSIZE_INBOX.>", "$JS.EVENT.>"} {
		_, err := conn.SubscribeSync(subject)
		denied(subject, err)
	}
	reserved := []string{intake}
	for _, verb := range []string{"PURGE", "DELETE", "UPDATE", "CREATE", "MSG.DELETE"} {
		reserved = append(reserved, "$JS.API.STREAM."+verb+"."+storetest.FeedStream)
	}
	ordinary := []string{public, "assize.log.directory", "assize.log.process." + id}
	for _, subject := range slices.Concat(reserved, ordinary) {
		denied(subject, conn.Publish(subject, []byte("{}")))
	}
	for i, target := range slices.Concat(reserved, ordinary) {
		// The server itself writes to a reply address, and to a push consumer's subject.
		consumer := fmt.Sprint("thief", i)
		PullFeed(t, js, consumer, "", 0)
		for _, request := range []string{"$JS.API.INFO", "$JS.API.CONSUMER.MSG.NEXT." + storetest.FeedStream + "." + consumer} {
			if err := conn.PublishRequest(request, target, nil); slices.Contains(reserved, target) {
				denied(target, err)
			}
		}
		_, err := js.CreatePushConsumer(ctx, storetest.FeedStream, jetstream.ConsumerConfig{Durable: "push" + consumer, DeliverSubject: target})
		if err == nil && slices.Contains(reserved, target) {
			t.Errorf("a consumer may push to %s", target)
		}
	}

	e.Begin(protocolID, &v1.Subject{Id: "after"})
	sameSubjects(t, PullFeed(t, js, "fresh", "", 3), protocolID, "node.opened", "process.accept", "node.opened")
	if state := Must(js.Stream(ctx, storetest.FeedStream))(t).CachedInfo().State; state.Msgs != 3 || state.LastSeq != 3 {
		t.Errorf("the stream is %+v", state)
	}
	e.AuditClean()
}

func TestEnginesShareAnExternalFeedAndRefillOneThatWasDeleted(t *testing.T) {
	t.Parallel()
	logURL, feedURL, ctx := storetest.Server(t), storetest.Server(t), t.Context()
	e := Start(t, func(o *server.Options) { o.NATSURL, o.FeedNATSURL = logURL, feedURL })
	options := e.Options
	options.DataDir, options.KeyFile = t.TempDir(), filepath.Join(options.DataDir, signing.KeyFile)
	for mention, change := range map[string]func(*server.Options){
		"the log is visible": func(o *server.Options) { o.FeedNATSURL = logURL },
		"goes with neither":  func(o *server.Options) { o.NATSListen = "127.0.0.1:0" },
		"is not HOST:PORT":   func(o *server.Options) { o.NATSURL, o.FeedNATSURL, o.NATSListen = "", "", "4222" },
	} {
		wrong := options
		change(&wrong)
		if _, err := server.Start(ctx, wrong); err == nil || !strings.Contains(err.Error(), mention) {
			t.Errorf("got %v, want %q", err, mention)
		}
	}
	second := Must(server.Start(ctx, options))(t)
	t.Cleanup(func() { Must(0, second.Close())(t) })

	ana, protocolID, js := e.User("Ana"), e.Publish(PanelOf(1)), storetest.Subscribe(t, feedURL)
	var want []string
	for i := range 5 {
		e.Review(ana, e.Begin(protocolID, &v1.Subject{Id: fmt.Sprint(i)}), "panel", Fail)
		want = append(want, "node.opened", "process.reject")
	}
	sameSubjects(t, PullFeed(t, js, "all", "", len(want)), protocolID, want...)

	// One with the same configuration takes its place before any publisher can miss it.
	config := Must(js.Stream(ctx, storetest.FeedStream))(t).CachedInfo().Config
	Must(0, js.DeleteStream(ctx, storetest.FeedStream))(t)
	Must(js.CreateOrUpdateStream(ctx, config))(t)
	// What a slower publisher was sending at that moment comes first.
	refilled := func() {
		sameSubjects(t, slices.Sorted(slices.Values(PullFeed(t, js, "all", "", len(want)))), protocolID, slices.Sorted(slices.Values(want))...)
	}
	refilled()

	Must(0, js.DeleteStream(ctx, storetest.FeedStream))(t)
	Await(t, "the stream is made again", func() bool { _, err := js.Stream(ctx, storetest.FeedStream); return err == nil })
	refilled()
}
