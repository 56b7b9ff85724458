//go:build linux

package faulttest

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	. "github.com/assize/assize/internal/server/servertest"
)

// A link is a proxy to one port of a child, wherever the child now listens. When
// cut it drops what is sent and closes nothing, as a failed network does.
type link struct {
	address string
	cut     atomic.Bool

	mu   sync.Mutex
	open map[net.Conn]bool
}

func newLink(t *testing.T, target func() string) *link {
	listener := Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	l := &link{address: listener.Addr().String(), open: map[net.Conn]bool{}}
	t.Cleanup(func() {
		_ = listener.Close()
		l.mend()
	})
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			go l.carry(near, target())
		}
	}()
	return l
}

func (l *link) carry(near net.Conn, target string) {
	defer near.Close()
	if target == "" {
		return
	}
	far, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	l.mu.Lock()
	l.open[near] = true
	l.mu.Unlock()
	var directions sync.WaitGroup
	for from, to := range map[net.Conn]net.Conn{near: far, far: near} {
		directions.Go(func() {
			_, _ = io.Copy(lossy{l, to}, from) // ends when either side closes
			if from == near || !l.cut.Load() {
				_ = to.Close()
			}
		})
	}
	directions.Wait()
	_ = far.Close()
	l.mu.Lock()
	delete(l.open, near)
	l.mu.Unlock()
}

// mend resets the connections, which have lost bytes, and lets new ones through.
func (l *link) mend() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for conn := range l.open {
		_ = conn.Close()
	}
	l.cut.Store(false)
}

type lossy struct {
	link *link
	to   io.Writer
}

func (w lossy) Write(data []byte) (int, error) {
	if w.link.cut.Load() {
		return len(data), nil
	}
	return w.to.Write(data)
}
