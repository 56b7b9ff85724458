// Package gate owns what stands before every door: it bounds connections and
// requests, ends those that stall, and counts how each ended. A door admits
// each request with Enter, and has Explain turn its failure into a refusal.
package gate

import (
	"context"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxHeaderBytes = 64 << 10
	// stallTicks is how many sweeps make up Limits.Stall.
	stallTicks = 20
)

// Gate guards one HTTP server.
type Gate struct {
	limits      Limits
	logger      *slog.Logger
	quotas      [Classes]quota
	connections atomic.Int64
	// tick is the coarse clock by which stalls are measured. It starts at 1, and only Run advances it.
	tick atomic.Int64

	mu     sync.Mutex
	passes map[*pass]struct{}
}

// New returns a gate. It ends stalled requests only while Run is running.
func New(limits Limits, logger *slog.Logger) *Gate {
	g := &Gate{limits: limits, logger: logger, passes: map[*pass]struct{}{}}
	g.tick.Store(1)
	for class := range Classes {
		g.quotas[class] = quota{class: class, limit: usage{limits.Open[class], limits.Bytes}, byCaller: map[string]usage{}}
	}
	return g
}

type surplusKey struct{}

// Guard puts the gate before a server's handler, and sets its timeouts.
func (g *Gate) Guard(server *http.Server) {
	next := server.Handler
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { g.serve(next, w, r) })
	server.ReadHeaderTimeout, server.IdleTimeout, server.MaxHeaderBytes = g.limits.Header, g.limits.Idle, maxHeaderBytes
	server.HTTP2 = &http.HTTP2Config{SendPingTimeout: g.limits.Idle, WriteByteTimeout: g.limits.Stall}
	server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		beyond := g.connections.Add(1) - int64(g.limits.Connections)
		if beyond > int64(g.limits.Spare) {
			_ = conn.Close() // the server finds it closed, and reports that below
		}
		if beyond > 0 {
			return context.WithValue(ctx, surplusKey{}, true)
		}
		return ctx
	}
	server.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateClosed {
			g.connections.Add(-1)
		}
	}
}

// Connections returns how many are open.
func (g *Gate) Connections() int { return int(g.connections.Load()) }

// Run ends the requests that stall, until ctx ends. One periodic sweep is cheaper than setting a
// deadline for each read and write.
func (g *Gate) Run(ctx context.Context) {
	for ticks := time.Tick(g.limits.Stall / stallTicks); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			g.sweep()
		}
	}
}

func (g *Gate) sweep() {
	now := g.tick.Add(1)
	for _, p := range g.underWay() {
		p.cutIfStalled(now)
	}
}

func (g *Gate) underWay() []*pass {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Collect(maps.Keys(g.passes))
}
