//go:build linux

package faulttest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/assize/assize/internal/server"
	. "github.com/assize/assize/internal/server/servertest"
	"github.com/assize/assize/internal/signing"
	"github.com/assize/assize/internal/store"
	"github.com/assize/assize/internal/store/storetest"
)

// patience is how long the test waits for anything that must happen.
const patience = 2 * time.Minute

// A deployment is three NATS servers, two engines and a projector, with a link
// wherever one connects to another.
type deployment struct {
	t     *testing.T
	site  storetest.Site
	clock fastClock
	// sound ends, with the cause, when a child dies or a wait is in vain.
	sound   context.Context
	abandon context.CancelCauseFunc

	servers, engines []*process
	projector        *process
	// routes has a server's links to and from its peers; uplinks, a client's to each server.
	routes, uplinks map[*process][]*link
	// observerURL reaches the log's account by links that are never cut.
	observerURL string
	observer    jetstream.JetStream
}

// deploy starts the servers and the first engine, all at once.
func deploy(t *testing.T) *deployment {
	if testing.Short() {
		t.Skip("-short leaves out the tests that start a NATS cluster")
	}
	d := &deployment{t: t, site: storetest.NewSite(t), clock: fastClock{time.Now().Round(0)}, routes: map[*process][]*link{}, uplinks: map[*process][]*link{}}
	d.sound, d.abandon = context.WithCancelCause(t.Context())
	// Servers dial the addresses that their peers advertise, which would go round the links.
	nowhere := newLink(t, func() string { return "" })
	for i := range 3 {
		d.servers = append(d.servers, d.newProcess(fmt.Sprint("nats", i+1), role{Advertise: nowhere.address}))
	}
	for _, from := range d.servers {
		var peers []string
		for _, to := range d.servers {
			if to != from {
				route := newLink(t, func() string { return to.address(1) })
				d.routes[from], d.routes[to], peers = append(d.routes[from], route), append(d.routes[to], route), append(peers, route.address)
			}
		}
		from.env = d.site.Environment(from.name, from.role.DataDir, peers...)
	}
	keyFile := filepath.Join(t.TempDir(), signing.KeyFile)
	for _, name := range []string{"engine1", "engine2", "projector"} {
		p := d.newProcess(name, role{KeyFile: keyFile, Clock: d.clock, Projector: name == "projector"})
		links, addresses := d.linksToServers()
		d.uplinks[p], p.role.NATSURL, p.role.Access = links, d.site.URL("engine", addresses...), store.Access{CA: d.site.Cert}
		if p.role.Projector {
			d.projector = p
		} else {
			p.role.FeedNATSURL, d.engines = d.site.URL("feed", addresses...), append(d.engines, p)
		}
	}
	startAll(d.servers...)
	startAll(d.engines[0])
	Must(0, context.Cause(d.sound))(t)

	_, addresses := d.linksToServers()
	d.observerURL = d.site.URL("engine", addresses...)
	conn := Must(nats.Connect(d.observerURL, nats.RootCAs(d.site.Cert), nats.MaxReconnects(-1), nats.ReconnectWait(100*time.Millisecond)))(t)
	t.Cleanup(conn.Close)
	d.observer = Must(jetstream.New(conn))(t)
	return d
}

func (d *deployment) newProcess(name string, r role) *process {
	r.DataDir = d.t.TempDir()
	log := Must(os.Create(filepath.Join(d.t.ArtifactDir(), name+".log")))(d.t)
	p := &process{t: d.t, name: name, role: r, log: log, died: d.abandon, kill: func() {}}
	d.t.Cleanup(func() {
		p.kill()
		if d.t.Failed() {
			d.t.Logf("the log of %s ends:\n%s", name, p.lastWords())
		}
		_ = log.Close()
	})
	return p
}

func (d *deployment) linksToServers() (links []*link, addresses []string) {
	for _, to := range d.servers {
		l := newLink(d.t, to.url)
		links, addresses = append(links, l), append(addresses, l.address)
	}
	return links, addresses
}

func startAll(processes ...*process) {
	var waits []func()
	for _, p := range processes {
		waits = append(waits, p.start())
	}
	for _, ready := range waits {
		ready()
	}
}

// admin returns the first admin's client of an engine or the projector.
func (d *deployment) admin(of *process) *Client {
	token := Must(os.ReadFile(filepath.Join(d.engines[0].role.DataDir, server.AdminTokenFile)))(d.t)
	return NewClient(of.url, strings.TrimSpace(string(token)))
}

// await asks until done is true, and reports whether the deployment is still sound.
func (d *deployment) await(what string, done func() bool) bool {
	for giveUp := time.Now().Add(patience); d.sound.Err() == nil && !done(); d.pass(25 * time.Millisecond) {
		if time.Now().After(giveUp) {
			d.abandon(fmt.Errorf("gave up waiting until %s", what))
		}
	}
	return d.sound.Err() == nil
}

// pass lets time go by.
func (d *deployment) pass(length time.Duration) { rest(d.sound, length) }

func rest(ctx context.Context, length time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(length):
	}
}

// leader returns the server that leads the log, once every stream has two current followers, so
// that the next fault does not take away a majority by accident.
func (d *deployment) leader() *process {
	found := 0
	d.await("every server follows every stream", func() bool {
		ctx, cancel := context.WithTimeout(d.sound, time.Second)
		defer cancel()
		names, followed := d.observer.StreamNames(ctx), true
		for name := range names.Name() {
			stream, err := d.observer.Stream(ctx, name)
			if followed = followed && err == nil; !followed {
				continue
			}
			cluster := stream.CachedInfo().Cluster
			at := slices.IndexFunc(d.servers, func(p *process) bool { return p.name == cluster.Leader })
			if name == "ASSIZE_LOG" {
				found = max(at, 0)
			}
			followed = at >= 0 && len(cluster.Replicas) == 2 && !slices.ContainsFunc(cluster.Replicas, func(peer *jetstream.PeerInfo) bool {
				return !peer.Current || peer.Active > 2*time.Second
			})
		}
		return followed && names.Err() == nil
	})
	return d.servers[found]
}
