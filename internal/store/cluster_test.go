package store_test

import (
	"errors"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/assize/assize/internal/store"
	"github.com/assize/assize/internal/store/storetest"
)

// eventually polls for an election, of which a server gives no signal.
func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	deadline := time.After(time.Minute)
	for ticks := time.Tick(20 * time.Millisecond); !done(); {
		select {
		case <-ticks:
		case <-deadline:
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func TestClusterOutlivesItsLeader(t *testing.T) {
	servers := storetest.Cluster(t)
	first := open(t, store.Options{URL: servers[0].ClientURL()})
	second := open(t, store.Options{URL: servers[1].ClientURL()})
	stream, err := admin(t, servers[0].ClientURL()).Stream(t.Context(), "ASSIZE_LOG")
	check(t, err)
	if replicas := stream.CachedInfo().Config.Replicas; replicas != 3 {
		t.Fatalf("the log has %d replicas, want 3", replicas)
	}
	race(t, first.Log(), second.Log())
	contend(t, bucket(t, first))
	scrubWhileCounting(t, bucket(t, first), bucket(t, second))

	var leader *server.Server
	for _, srv := range servers {
		if srv.Name() == stream.CachedInfo().Cluster.Leader {
			leader = srv
		}
	}
	log := open(t, store.Options{URL: leader.ClientURL()}).Log()
	head, err := log.Head(t.Context())
	check(t, err)
	next := follow(t, log, head)
	entries := fill(t, log, "a", 1, 0)
	wantEntries(t, next(1), entries)

	leader.Shutdown()
	eventually(t, "an append", func() bool {
		_, err := log.Append(t.Context(), "a", head+1, []byte("after"))
		return !errors.Is(err, store.ErrUnknownOutcome)
	})
	entries = append(entries, store.Entry{Aggregate: "a", Seq: head + 2, Data: []byte("after")})
	wantEntries(t, next(1), entries[1:])
	wantLoad(t, log, "a", 0, entries)
}

func TestAnEngineLeavesAServerThatCannotPassOnItsWrites(t *testing.T) {
	t.Parallel()
	// This server knows the log's leader, and has no route to it for appends.
	servers := storetest.Cluster(t, func(options *server.Options) {
		if options.ServerName == "n0" {
			options.Cluster.Permissions = &server.RoutePermissions{Export: &server.SubjectPermission{Deny: []string{"assize.log.>"}}}
		}
	})
	log := open(t, store.Options{URL: servers[0].ClientURL()}).Log()
	eventually(t, "another leader", func() bool {
		leads := func(srv *server.Server) bool { return srv.JetStreamIsStreamLeader("$G", "ASSIZE_LOG") }
		if leads(servers[0]) {
			_ = servers[0].JetStreamStepdownStream("$G", "ASSIZE_LOG") // it is tried until it works
		}
		return leads(servers[1]) || leads(servers[2])
	})
	eventually(t, "an append", func() bool {
		_, err := log.Append(t.Context(), "a", 0, nil)
		return !errors.Is(err, store.ErrUnknownOutcome)
	})
	wantLoad(t, log, "a", 0, []store.Entry{{Aggregate: "a", Seq: 1}})
}

func TestAServerThatWasDownDuringAScrubDropsOldValuesWhenItReturns(t *testing.T) {
	t.Parallel()
	var options []*server.Options
	ctx, servers := t.Context(), storetest.Cluster(t, func(given *server.Options) { options = append(options, given.Clone()) })
	b := bucket(t, open(t, store.Options{URL: servers[0].ClientURL()}))
	check(t, b.Put(ctx, "kept", []byte("kept-secret")))
	check(t, b.Put(ctx, "erased", []byte("erased-secret")))
	holds := func(text string) bool {
		return len(storetest.FilesHolding(t, filepath.Join(options[2].StoreDir, "jetstream", "$G"), text)) > 0
	}
	eventually(t, "the copy", func() bool { return holds("erased-secret") })
	servers[2].Shutdown()
	servers[2].WaitForShutdown()
	eventually(t, "a scrub", func() bool { return b.Delete(ctx, "erased") == nil && b.Scrub(ctx) == nil })
	check(t, b.Put(ctx, "later", []byte("later-secret")))

	storetest.Serve(t, options[2])
	eventually(t, "the server to catch up", func() bool { return holds("later-secret") })
	if holds("erased-secret") || !holds("kept-secret") {
		t.Errorf("it holds the erased value: %t, and the kept one: %t", holds("erased-secret"), holds("kept-secret"))
	}
}
