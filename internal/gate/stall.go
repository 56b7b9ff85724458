package gate

import (
	"errors"
	"io"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/assize/assize/internal/aggregate/refusal"
)

const (
	stalled = "stalled"
	// writeBytes is how much a client must receive within Limits.Stall for the response not to count as stalled.
	writeBytes = 64 << 10
)

func (p *pass) cutIfStalled(now int64) {
	overdue := func(since int64) bool { return since != 0 && now-since > stallTicks }
	reading, writing := overdue(p.reading.Load()), overdue(p.writing.Load())
	if !reading && !writing {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.ended {
		p.result = stalled
		// A write may be blocked while the server discards the rest of the body, so reads are cut off in both
		// cases.
		p.setDeadlines(time.Unix(1, 0), true, writing)
		if !writing {
			p.setDeadlines(time.Now().Add(p.gate.limits.Stall), false, true)
		}
	}
}

// setDeadlines ignores errors, which mean that the client has gone.
func (p *pass) setDeadlines(at time.Time, read, write bool) {
	control := http.NewResponseController(p.response.ResponseWriter)
	if read {
		_ = control.SetReadDeadline(at)
	}
	if write {
		_ = control.SetWriteDeadline(at)
	}
}

// body wraps a request's body. It counts the bytes read against the memory limit, and records for
// the sweep when a read is waiting.
type body struct {
	io.ReadCloser
	pass        *pass
	began, size int64
	// isTransfer is set for a transfer, which stalls only if one read takes too long. Any other body
	// must arrive whole within Limits.Stall. finished is set at the body's end.
	isTransfer, finished atomic.Bool
}

func (b *body) Read(buffer []byte) (int, error) {
	since := b.began
	if b.isTransfer.Load() {
		since = b.pass.gate.tick.Load()
	}
	b.pass.reading.Store(since)
	n, err := b.ReadCloser.Read(buffer)
	b.pass.reading.Store(0)
	b.size += int64(n)
	if refused := b.pass.hold(b.size); refused != nil {
		return 0, refused
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return n, refusal.InvalidRequest.New("the request's body did not arrive within %s, and nothing was done; send it again", b.pass.gate.limits.Stall)
	}
	if errors.Is(err, io.EOF) {
		b.finished.Store(true)
	}
	return n, err
}

// Close leaves the body to the server, which skips the rest under a deadline.
func (*body) Close() error { return nil }

// response wraps a ResponseWriter. It records the status, and records for the sweep when a write is waiting.
type response struct {
	http.ResponseWriter
	pass   *pass
	status int
}

func (r *response) Unwrap() http.ResponseWriter { return r.ResponseWriter }

func (r *response) WriteHeader(status int) {
	r.status = status
	r.ResponseWriter.WriteHeader(status)
}

func (r *response) Write(data []byte) (written int, err error) {
	defer r.pass.writing.Store(0)
	for {
		r.pass.writing.Store(r.pass.gate.tick.Load())
		n, err := r.ResponseWriter.Write(data[written:min(len(data), written+writeBytes)])
		if written += n; err != nil || written == len(data) {
			return written, err
		}
	}
}

func (r *response) Flush() { _ = r.FlushError() } // the next write fails too

func (r *response) FlushError() error {
	r.pass.writing.Store(r.pass.gate.tick.Load())
	defer r.pass.writing.Store(0)
	return http.NewResponseController(r.ResponseWriter).Flush()
}
