package storetest

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// Cluster starts three servers on loopback, and waits until they know each other.
// Under -short it skips the test.
func Cluster(t testing.TB) []*server.Server {
	t.Helper()
	if testing.Short() {
		t.Skip("-short leaves out the tests that start a NATS cluster")
	}
	var ports []int
	var routes []string
	for range 3 {
		free, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		ports, routes = append(ports, free.Addr().(*net.TCPAddr).Port), append(routes, "nats://"+free.Addr().String())
		if err := free.Close(); err != nil {
			t.Fatal(err)
		}
	}
	var servers []*server.Server
	for i, port := range ports {
		srv, err := server.NewServer(&server.Options{
			ServerName: fmt.Sprint("n", i), Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true,
			JetStream: true, StoreDir: t.TempDir(), SyncAlways: true,
			Cluster: server.ClusterOpts{Name: "test", Host: "127.0.0.1", Port: port},
			Routes:  server.RoutesFromStr(strings.Join(routes, ",")),
		})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { srv.Shutdown(); srv.WaitForShutdown() })
		srv.Start()
		servers = append(servers, srv)
	}
	formed := func(srv *server.Server) bool { return len(srv.JetStreamClusterPeers()) == 3 }
	for ticks, deadline := time.Tick(20*time.Millisecond), time.After(time.Minute); !slices.ContainsFunc(servers, formed); {
		select {
		case <-ticks:
		case <-deadline:
			t.Fatal("the cluster did not form")
		}
	}
	return servers
}
