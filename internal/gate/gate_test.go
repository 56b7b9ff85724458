package gate

import (
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/assize/assize/internal/aggregate/refusal"
)

// rig is a guarded server whose stall clock the test moves.
type rig struct {
	*Gate
	*httptest.Server
	t *testing.T
	// ended has each handler's result.
	ended chan error
}

func newRig(t *testing.T, limits Limits, http2 bool, handle func(http.ResponseWriter, *http.Request) error) rig {
	r := rig{Gate: New(limits, slog.New(slog.DiscardHandler)), t: t, ended: make(chan error, 8)}
	r.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) { r.ended <- handle(w, request) }))
	r.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelWarn)
	r.Guard(r.Config)
	if r.EnableHTTP2 = http2; http2 {
		r.StartTLS()
	} else {
		r.Start()
	}
	t.Cleanup(r.Close)
	return r
}

func overBoth(t *testing.T, test func(t *testing.T, http2 bool)) {
	t.Run("HTTP1", func(t *testing.T) { test(t, false) })
	t.Run("HTTP2", func(t *testing.T) { test(t, true) })
}

func (r rig) post(body io.Reader) *http.Response {
	request, _ := http.NewRequestWithContext(r.t.Context(), http.MethodPost, r.URL, body)
	response, err := r.Client().Do(request)
	if err != nil {
		return &http.Response{Body: http.NoBody}
	}
	return response
}

func (r rig) pass(ticks int) {
	for range ticks {
		r.sweep()
	}
}

// untilEnded lets time pass until a handler returns.
func (r rig) untilEnded() error {
	for ticks := time.Tick(time.Millisecond); ; r.sweep() {
		select {
		case err := <-r.ended:
			return err
		case <-ticks:
		}
	}
}

func (r rig) awaitReading() {
	for !slices.ContainsFunc(r.underWay(), func(p *pass) bool { return p.reading.Load() != 0 }) {
		runtime.Gosched()
	}
}

func TestOnlyATransferMayTrickleAndNoBodyMayStall(t *testing.T) {
	overBoth(t, func(t *testing.T, http2 bool) {
		for _, test := range []struct {
			class            Class
			pauses           int
			finishes, wantOK bool
		}{{Transfer, 10, true, true}, {Transfer, 1, false, false}, {Call, 1, true, true}, {Call, 2, false, false}} {
			took := make(chan struct{}, 16)
			r := newRig(t, Defaults(), http2, func(_ http.ResponseWriter, request *http.Request) error {
				err := Admit(request.Context(), test.class, "ana")
				for err == nil {
					_, err = request.Body.Read(make([]byte, 1))
					took <- struct{}{}
				}
				return err
			})
			body, sender := io.Pipe()
			go func() { _ = r.post(body).Body.Close() }()
			for pause := range test.pauses {
				if pause > 0 {
					_, _ = sender.Write([]byte("x"))
					<-took
				}
				r.awaitReading()
				r.pass(stallTicks - 1)
			}
			if test.finishes {
				_ = sender.Close()
			} else if test.class == Transfer {
				r.pass(2)
			}
			if err := <-r.ended; errors.Is(err, io.EOF) != test.wantOK || errors.Is(err, refusal.InvalidRequest) == test.wantOK {
				t.Errorf("%+v ended with %v", test, err)
			}
			_ = sender.Close()
		}
	})
}

func TestAClientThatStopsReadingIsCutOff(t *testing.T) {
	overBoth(t, func(t *testing.T, http2 bool) {
		r := newRig(t, Defaults(), http2, func(w http.ResponseWriter, _ *http.Request) error {
			_, err := w.Write(make([]byte, 64<<20))
			return err
		})
		defer r.post(nil).Body.Close()
		if err := r.untilEnded(); err == nil {
			t.Error("the whole response was written")
		}
	})
}

func TestASlowDownloadAndAQuietStreamSurvive(t *testing.T) {
	overBoth(t, func(t *testing.T, http2 bool) {
		const size, piece = 256 << 20, 16 << 20
		speak := make(chan struct{})
		r := newRig(t, Defaults(), http2, func(w http.ResponseWriter, _ *http.Request) error {
			w.(http.Flusher).Flush()
			<-speak
			_, err := w.Write(make([]byte, size))
			return err
		})
		response := r.post(nil)
		defer response.Body.Close()
		for r.underWay()[0].writing.Load() != 0 {
			runtime.Gosched()
		}
		r.pass(100 * stallTicks)
		close(speak)
		for range size / piece {
			if _, err := io.CopyN(io.Discard, response.Body, piece); err != nil {
				t.Fatal(err)
			}
			r.pass(stallTicks / 3)
		}
		if err := <-r.ended; err != nil {
			t.Error(err)
		}
	})
}

func TestSilentAndIdleConnectionsAreClosed(t *testing.T) {
	limits := Defaults()
	limits.Header, limits.Idle = 200*time.Millisecond, 20*time.Millisecond
	r := newRig(t, limits, false, func(http.ResponseWriter, *http.Request) error { return nil })
	for _, sent := range []string{"", "GET / HTTP/1.1\r\nHost: a", "GET / HTTP/1.1\r\nHost: a\r\n\r\n"} {
		conn, err := net.Dial("tcp", r.Listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		_, _ = io.WriteString(conn, sent)
		_ = conn.SetReadDeadline(time.Now().Add(time.Minute))
		if _, err := io.ReadAll(conn); errors.Join(err, conn.Close()) != nil {
			t.Errorf("after %q: %v", sent, err)
		}
	}
}

func TestAPanicEndsOneRequestAndFreesItsPlaceInTheLimit(t *testing.T) {
	overBoth(t, func(t *testing.T, http2 bool) {
		limits := Defaults()
		limits.Open[Call] = 2
		r := newRig(t, limits, http2, func(_ http.ResponseWriter, request *http.Request) error {
			err := Admit(request.Context(), Call, "ana")
			if request.ContentLength > 0 {
				panic("a fault")
			}
			return err
		})
		_ = r.post(strings.NewReader("x")).Body.Close()
		_ = r.post(nil).Body.Close()
		if err := <-r.ended; err != nil {
			t.Error(err)
		}
	})
}

// open is a response on a connection, which takes deadlines.
type open struct{ *httptest.ResponseRecorder }

func (open) SetWriteDeadline(time.Time) error { return nil }

func BenchmarkCall(b *testing.B) {
	g, w := New(Defaults(), slog.New(slog.DiscardHandler)), open{httptest.NewRecorder()}
	request := httptest.NewRequestWithContext(b.Context(), http.MethodPost, "/", nil)
	door := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		Name(r.Context(), "SubmitReview")
		if err := errors.Join(Admit(r.Context(), Arrival, ""), Admit(r.Context(), Call, "ana"), passOf(r.Context()).hold(300)); err != nil {
			b.Fatal(err)
		}
	})
	for b.Loop() {
		g.serve(door, w, request)
	}
}
