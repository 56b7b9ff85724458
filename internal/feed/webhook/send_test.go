package webhook

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/assize/assize/internal/feed"
)

func TestAnAttemptIsGuardedAndBounded(t *testing.T) {
	var requests atomic.Int64
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		switch r.URL.Path {
		case "/moved":
			http.Redirect(w, r, "/", http.StatusTemporaryRedirect)
		case "/endless":
			for err := error(nil); err == nil; {
				_, err = w.Write(make([]byte, 4096))
			}
		case "/headers":
			w.Header().Set("Padding", strings.Repeat("a", 2*maxResponseBytes))
		case "/echo":
			if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
				fmt.Fprintf(conn, "%s\r\n\r\n", r.URL)
				conn.Close()
			}
		}
	}))
	defer receiver.Close()
	loopback := []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}
	for _, c := range []struct {
		url      string
		allow    []netip.Prefix
		want     string
		requests int64
	}{
		{receiver.URL, nil, "not public", 0},
		{strings.Replace(receiver.URL, "127.0.0.1", "localhost", 1), nil, "not public", 0},
		{receiver.URL, loopback, "", 1},
		{receiver.URL + "/moved", loopback, "redirects are not followed", 1},
		{receiver.URL + "/endless", loopback, "", 1},
		{receiver.URL + "/headers", loopback, "too large", 1},
		{receiver.URL + "/echo?hush", loopback, "not HTTP", 1},
	} {
		s := &Service{transport: newTransport(c.allow)}
		got := s.send(t.Context(), endpoint{URL: c.url, Secret: "whsec_c2VjcmV0"}, &feed.Event{ID: "evt_1"}).problem
		if made := requests.Swap(0); (got == "") != (c.want == "") || !strings.Contains(got, c.want) || strings.Contains(got, "hush") || made != c.requests {
			t.Errorf("%s: got %q in %d requests, want %q in %d", c.url, got, made, c.want, c.requests)
		}
	}
}

func TestRetryAfterIsSecondsOrADateAndIsCapped(t *testing.T) {
	now := time.Date(2026, time.March, 2, 9, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		value, date string
		want        time.Duration
	}{
		{"120", "", 2 * time.Minute},
		{"3601", "", time.Hour},
		{"99999999999999999999999", "", time.Hour},
		{"Mon, 02 Mar 2026 09:10:00 GMT", "", 10 * time.Minute},
		{"Monday, 02-Mar-26 09:10:00 GMT", "never", 10 * time.Minute},
		{"Mon, 02 Mar 2026 07:10:00 GMT", "Mon, 02 Mar 2026 07:05:00 GMT", 5 * time.Minute},
		{"Fri, 31 Dec 9999 23:59:59 GMT", "", time.Hour},
		{"Mon, 02 Mar 2026 08:00:00 GMT", "", 0},
		{"", "", 0}, {"0", "", 0}, {"-5", "", 0}, {"soon", "", 0},
	} {
		if got := retryAfter(http.Header{"Retry-After": {c.value}, "Date": {c.date}}, now); got != c.want {
			t.Errorf("%q on %q gives %s, want %s", c.value, c.date, got, c.want)
		}
	}
}
