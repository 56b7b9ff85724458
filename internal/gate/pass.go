package gate

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/metrics"
)

// A pass is the gate's state for one request.
type pass struct {
	gate     *Gate
	address  string
	surplus  bool
	response response
	body     body
	// reading and writing hold the tick at which the request began to wait for its client, or 0 if
	// it is not waiting.
	reading, writing atomic.Int64

	// mu guards the fields below, which one of the request's goroutines may still use after the request has
	// ended.
	mu           sync.Mutex
	ended        bool
	quota        *quota
	caller       string
	bytes        int64
	call, result string
}

type passKey struct{}

func passOf(ctx context.Context) *pass { return ctx.Value(passKey{}).(*pass) }

func (g *Gate) serve(next http.Handler, w http.ResponseWriter, r *http.Request) {
	began := time.Now()
	p := &pass{gate: g, surplus: r.Context().Value(surplusKey{}) != nil}
	p.address, _, _ = net.SplitHostPort(r.RemoteAddr) // always HOST:PORT over TCP
	p.response = response{ResponseWriter: w, pass: p}
	p.body = body{ReadCloser: r.Body, pass: p, began: g.tick.Load()}
	p.body.finished.Store(r.ContentLength == 0)
	if p.surplus {
		w.Header().Set("Connection", "close")
	}
	r = r.WithContext(context.WithValue(r.Context(), passKey{}, p))
	r.Body = &p.body

	g.mu.Lock()
	g.passes[p] = struct{}{}
	g.mu.Unlock()
	returned := false
	defer func() {
		if !returned {
			Refused(r.Context(), "aborted")
		}
		p.end(r, began)
	}()
	next.ServeHTTP(&p.response, r)
	returned = true
}

func (p *pass) end(r *http.Request, began time.Time) {
	g, now := p.gate, time.Now()
	g.mu.Lock()
	delete(g.passes, p)
	g.mu.Unlock()

	p.mu.Lock()
	defer p.mu.Unlock()
	p.ended = true
	p.leave()
	if p.result != stalled {
		// The server still has to flush its buffer and discard the unread body, so both get a deadline.
		p.setDeadlines(now.Add(g.limits.Stall), !p.body.finished.Load(), true)
	}
	if p.result == "" && p.response.status >= http.StatusBadRequest {
		p.result = "http_" + strconv.Itoa(p.response.status)
	}
	call := cmp.Or(p.call, r.Pattern, "unknown") // never the path, which may hold a secret
	metrics.Request(call, cmp.Or(p.result, metrics.OK), now.Sub(began))
	if p.result != "" {
		g.logger.Debug("a request was refused", "call", call, "reason", p.result, "caller", cmp.Or(p.caller, p.address))
	}
}

func (p *pass) leave() {
	if p.quota != nil {
		p.quota.release(p.caller, usage{1, p.bytes})
		p.quota = nil
	}
}

// Admit counts the context's request against a class's limit until the request ends, or refuses it
// at once. The request leaves any class that it was in before. If userID is empty, the caller is
// identified by network address.
func Admit(ctx context.Context, class Class, userID string) error {
	p := passOf(ctx)
	if p.surplus {
		return refusal.Overloaded.New("the engine has %d connections open, and nothing was done; try again in a moment", p.gate.limits.Connections)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ended {
		return context.Canceled
	}
	quota, caller := &p.gate.quotas[class], cmp.Or(userID, p.address)
	if err := quota.take(caller, usage{1, p.bytes}); err != nil {
		return err
	}
	p.leave()
	p.quota, p.caller = quota, caller
	p.body.isTransfer.Store(class == Transfer)
	return nil
}

// hold counts size bytes of request body against the class's memory limit. A transfer is not
// counted, because it keeps only one chunk in memory at a time.
func (p *pass) hold(size int64) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.quota == nil || p.quota.class == Transfer || size <= p.bytes {
		return nil
	}
	if err := p.quota.take(p.caller, usage{bytes: size - p.bytes}); err != nil {
		return err
	}
	p.bytes = size
	return nil
}

// Name sets the name under which the context's request is counted, in place of its route. Names
// are metric labels, so they must come from a fixed set.
func Name(ctx context.Context, call string) {
	note(ctx, func(p *pass) { p.call = call })
}

// Refused records why the context's request failed, unless a reason is already recorded. Reasons
// are metric labels, so they must come from a fixed set.
func Refused(ctx context.Context, reason string) {
	note(ctx, func(p *pass) { p.result = cmp.Or(p.result, reason) })
}

// note changes the request's pass under its lock. It does nothing if the context is not a request's.
func note(ctx context.Context, change func(*pass)) {
	if p, ok := ctx.Value(passKey{}).(*pass); ok {
		p.mu.Lock()
		defer p.mu.Unlock()
		change(p)
	}
}
