package storetest

import (
	"fmt"
	"math/rand/v2"
	"net"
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
	var ports []int
	var routes []string
	// The servers must know each other's ports before they listen. These are below the range from
	// which the system gives ports to other tests, which could take one meanwhile.
	for tried := 0; len(ports) < 3; tried++ {
		port := 10000 + rand.IntN(20000)
		free, err := new(net.ListenConfig).Listen(t.Context(), "tcp", fmt.Sprint("127.0.0.1:", port))
		if err == nil {
			err = free.Close()
		}
		if err == nil && !slices.Contains(ports, port) {
			ports, routes = append(ports, port), append(routes, fmt.Sprint("nats://127.0.0.1:", port))
		} else if tried > 100 {
			t.Fatalf("found no free port: %v", err)
		}
	}
	var servers []*server.Server
	for i, port := range ports {
		options := &server.Options{
			ServerName: fmt.Sprint("n", i), Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true,
			JetStream: true, StoreDir: t.TempDir(), SyncAlways: true,
			Cluster: server.ClusterOpts{Name: "test", Host: "127.0.0.1", Port: port},
			Routes:  server.RoutesFromStr(strings.Join(routes, ",")),
		}
		for _, change := range adjust {
			change(options)
		}
		srv, err := server.NewServer(options)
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
