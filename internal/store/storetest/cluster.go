package storetest

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// Cluster starts three servers on loopback, and waits until they know each other.
// Under -short it skips the test.
func Cluster(t testing.TB, adjust ...func(*server.Options)) []*server.Server {
	t.Helper()
	if testing.Short() {
		t.Skip("-short leaves out the tests that start a NATS cluster")
	}
	// A port chosen in advance could be taken before its server listens. So each server takes
	// its own, and connects to those before it. A server counts its routes to learn the size of
	// the cluster, so port 0, where nothing can listen, stands in for those not yet started.
	routes := slices.Repeat([]string{"nats://127.0.0.1:0"}, 3)
	name := rand.Text() // a stopped server's peers must not join a cluster that takes over its port
	var servers []*server.Server
	for i := range routes {
		options := &server.Options{
			ServerName: fmt.Sprint("n", i), Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true,
			JetStream: true, StoreDir: t.TempDir(), SyncAlways: true,
			Cluster: server.ClusterOpts{Name: name, Host: "127.0.0.1", Port: server.RANDOM_PORT},
			Routes:  server.RoutesFromStr(strings.Join(routes, ",")),
		}
		for _, change := range adjust {
			change(options)
		}
		srv := Serve(t, options)
		servers, routes[i] = append(servers, srv), "nats://"+srv.ClusterAddr().String()
	}
	formed := func(srv *server.Server) bool { return len(srv.JetStreamClusterPeers()) == 3 }
	for ticks, deadline := time.Tick(20*time.Millisecond), time.After(time.Minute); !slices.ContainsFunc(servers, formed); {
		select {
		case <-ticks:
		case <-deadline:
			for _, srv := range servers {
				t.Logf("%s reaches %d servers, and leads %v", srv.Name(), srv.NumRemotes(), srv.JetStreamClusterPeers())
			}
			t.Fatal("the cluster did not form")
		}
	}
	return servers
}
