package webhook

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"syscall"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/assize/assize/internal/feed"
)

const (
	attemptTimeout = 15 * time.Second
	// maxResponseBytes bounds a response's headers, and how much of its body is read.
	maxResponseBytes = 64 << 10
)

var errNotPublic = errors.New("the host's address is not public; the operator can allow it with --webhook-allow")

// newTransport returns a transport that checks each address as it is dialled, so a name cannot
// resolve one way for the check and another for the request. It uses no proxy, and follows no
// redirect because it is used without an http.Client.
func newTransport(allow []netip.Prefix) *http.Transport {
	dialer := &net.Dialer{Timeout: attemptTimeout, Control: func(_, address string, _ syscall.RawConn) error {
		if dialled, err := netip.ParseAddrPort(address); err != nil || !permitted(dialled.Addr(), allow) {
			return errNotPublic
		}
		return nil
	}}
	return &http.Transport{
		DialContext: dialer.DialContext, TLSHandshakeTimeout: attemptTimeout, IdleConnTimeout: time.Minute,
		MaxResponseHeaderBytes: maxResponseBytes, DisableCompression: true,
	}
}

// A result is what came of one attempt.
type result struct {
	// problem says why it failed, and is empty if it succeeded.
	problem string
	// retryAfter is how long the endpoint asked to be sent nothing, and gone is set if it answered 410.
	retryAfter time.Duration
	gone       bool
}

// send makes one attempt.
func (s *Service) send(ctx context.Context, to endpoint, event *feed.Event) result {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	request, err := signedRequest(ctx, to, event)
	if err != nil {
		return result{problem: "the request could not be made"}
	}
	response, err := s.transport.RoundTrip(request)
	if err != nil {
		return result{problem: explain(err)}
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, maxResponseBytes) // only so that the connection can be used again
	problem := fmt.Sprintf("HTTP %d", response.StatusCode)
	switch response.StatusCode / 100 {
	case 2:
		return result{}
	case 3:
		problem += "; redirects are not followed"
	}
	return result{problem, retryAfter(response.Header, time.Now()), response.StatusCode == http.StatusGone}
}

// retryAfter returns the pause that a response asks for, up to maxRetryAfter, or 0. A date is measured
// from the response's own Date if it has one, so that the two clocks need not agree.
func retryAfter(header http.Header, now time.Time) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	until, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	if theirs, err := http.ParseTime(header.Get("Date")); err == nil {
		now = theirs
	}
	return min(max(until.Sub(now), 0), maxRetryAfter)
}

func signedRequest(ctx context.Context, to endpoint, event *feed.Event) (*http.Request, error) {
	body, err := json.Marshal(event)
	if err != nil {
		return nil, err
	}
	signer, err := standardwebhooks.NewWebhook(to.Secret)
	if err != nil {
		return nil, err
	}
	now := time.Now() // not the engine's clock, because the receiver compares it with its own
	signature, err := signer.Sign(event.ID, now, body)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, to.URL, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if user := request.URL.User; user != nil {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
	}
	request.Header.Set("Content-Type", feed.MediaType)
	request.Header.Set("User-Agent", "Assize")
	request.Header.Set(standardwebhooks.HeaderWebhookID, event.ID)
	request.Header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	request.Header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	request.Header["Idempotency-Key"] = nil // not sent, but lets the transport retry on a connection that closed while idle
	return request, nil
}

// explain describes a failed request. It never uses the error's own text, which may quote the URL
// or what the endpoint sent.
func explain(err error) string {
	if errors.Is(err, errNotPublic) {
		return errNotPublic.Error()
	}
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return "the host's name did not resolve"
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "the TLS certificate is not valid for this host, or not trusted"
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno.Error()
	}
	if failed, ok := errors.AsType[net.Error](err); ok && failed.Timeout() {
		return fmt.Sprint("no answer within ", attemptTimeout)
	}
	return "the answer was cut off, too large, or not HTTP over the URL's scheme"
}
