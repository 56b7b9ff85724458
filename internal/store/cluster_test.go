package store_test

import (
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/assize/assize/internal/store"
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

// cluster starts three servers on loopback, and waits until they know each other.
func cluster(t *testing.T) []*server.Server {
	t.Helper()
	var ports []int
	var routes []string
	for range 3 {
		free, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
		check(t, err)
		ports, routes = append(ports, free.Addr().(*net.TCPAddr).Port), append(routes, "nats://"+free.Addr().String())
		check(t, free.Close())
	}
	var servers []*server.Server
	for i, port := range ports {
		srv, err := server.NewServer(&server.Options{
			ServerName: fmt.Sprint("n", i), Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true,
			JetStream: true, StoreDir: t.TempDir(), SyncAlways: true,
			Cluster: server.ClusterOpts{Name: "test", Host: "127.0.0.1", Port: port},
			Routes:  server.RoutesFromStr(strings.Join(routes, ",")),
		})
		check(t, err)
		t.Cleanup(func() { srv.Shutdown(); srv.WaitForShutdown() })
		srv.Start()
		servers = append(servers, srv)
	}
	eventually(t, "the cluster", func() bool {
		return len(servers[0].JetStreamClusterPeers())+len(servers[1].JetStreamClusterPeers())+len(servers[2].JetStreamClusterPeers()) == 3
	})
	return servers
}

func TestClusterOutlivesItsLeader(t *testing.T) {
	servers := cluster(t)
	first := open(t, store.Options{URL: servers[0].ClientURL()})
	second := open(t, store.Options{URL: servers[1].ClientURL()})
	stream, err := admin(t, servers[0].ClientURL()).Stream(t.Context(), "ASSIZE_LOG")
	check(t, err)
	if replicas := stream.CachedInfo().Config.Replicas; replicas != 3 {
		t.Fatalf("the log has %d replicas, want 3", replicas)
	}
	race(t, first.Log(), second.Log())
	contend(t, bucket(t, first, 0))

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
