package servertest

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/server"
)

// PostJSON calls an RPC with JSON text, as curl would. The procedure is a name
// such as "ReviewService/PickReview".
func PostJSON(tb testing.TB, url, token, procedure, body string) (status int, reply string) {
	tb.Helper()
	request := Must(http.NewRequestWithContext(tb.Context(), http.MethodPost, url+"/assize.v1."+procedure, strings.NewReader(body)))(tb)
	request.Header.Set("Content-Type", "application/json")
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		tb.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode, string(Must(io.ReadAll(response.Body))(tb))
}

// Fetch makes a request, and returns the status, header and body of the response.
// It follows no redirect. The headers are given as pairs of name and value.
func Fetch(tb testing.TB, method, url string, body io.Reader, headers ...string) (int, http.Header, string) {
	tb.Helper()
	request := Must(http.NewRequestWithContext(tb.Context(), method, url, body))(tb)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		tb.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode, response.Header, string(Must(io.ReadAll(response.Body))(tb))
}

// WantResponse makes a request, and fails the test unless the response has the
// status and its body contains part. The headers are given as for Fetch.
func WantResponse(tb testing.TB, method, url, body string, status int, part string, headers ...string) {
	tb.Helper()
	request := Must(http.NewRequestWithContext(tb.Context(), method, url, strings.NewReader(body)))(tb)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		tb.Fatal(err)
	}
	defer response.Body.Close()
	if reply := string(Must(io.ReadAll(response.Body))(tb)); response.StatusCode != status || !strings.Contains(reply, part) {
		tb.Fatalf("%s %s: got %d %.200q, want %d with %q", method, url, response.StatusCode, reply, status, part)
	}
}

// SignIn uses a new sign-in link of the user, and returns the link and the
// session's cookie.
func (e *Engine) SignIn(user *Client) (link, cookie string) {
	e.tb.Helper()
	link = Must(e.Admin.CreateSignInLink(e.tb.Context(), &v1.CreateSignInLinkRequest{UserId: user.ID}))(e.tb).Url
	_, header, _ := Fetch(e.tb, http.MethodPost, link, nil)
	cookie, _, _ = strings.Cut(header.Get("Set-Cookie"), ";")
	return link, cookie
}

// WithheldBody is the body that SendWithoutBody announces and does not send.
const WithheldBody = `{"name": "Spring"}`

// SendWithoutBody sends only the headers of a call. The call stays open until the
// test writes WithheldBody to the connection, or closes it.
func (e *Engine) SendWithoutBody(caller *Client, procedure string) net.Conn {
	e.tb.Helper()
	conn := Must(net.Dial("tcp", strings.TrimPrefix(e.URL(), "http://")))(e.tb)
	e.tb.Cleanup(func() { _ = conn.Close() })
	Must(fmt.Fprintf(conn, "POST /assize.v1.%s HTTP/1.1\r\nHost: engine\r\nConnection: close\r\nAuthorization: Bearer %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n", procedure, caller.Token, len(WithheldBody)))(e.tb)
	return conn
}

// ScrapeMetrics returns the metrics of the server at url, using the token in its
// data directory.
func ScrapeMetrics(tb testing.TB, url, dataDir string) string {
	tb.Helper()
	token := strings.TrimSpace(string(Must(os.ReadFile(filepath.Join(dataDir, server.MetricsTokenFile)))(tb)))
	_, _, text := Fetch(tb, http.MethodGet, url+"/metrics", nil, "Authorization", "Bearer "+token)
	return text
}

// AwaitMetric waits until a line of the engine's metrics starts with line.
func (e *Engine) AwaitMetric(line string) {
	e.tb.Helper()
	Await(e.tb, line, func() bool { return strings.Contains(ScrapeMetrics(e.tb, e.URL(), e.Options.DataDir), "\n"+line) })
}
