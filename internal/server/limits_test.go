package server_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect/v2"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/structpb"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/gate"
	"github.com/assize/assize/internal/server"
	. "github.com/assize/assize/internal/server/servertest"
)

func limited(change func(*gate.Limits)) func(*server.Options) {
	return func(o *server.Options) {
		o.Limits = gate.Defaults()
		change(&o.Limits)
	}
}

// fetch makes a request with headers in pairs, and follows no redirect.
func fetch(t *testing.T, method, url string, body io.Reader, headers ...string) (int, http.Header, string) {
	t.Helper()
	request := Must(http.NewRequestWithContext(t.Context(), method, url, body))(t)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode, response.Header, string(Must(io.ReadAll(response.Body))(t))
}

func scrape(t *testing.T, url, dataDir string) string {
	t.Helper()
	token := strings.TrimSpace(string(Must(os.ReadFile(filepath.Join(dataDir, server.MetricsTokenFile)))(t)))
	_, _, text := fetch(t, http.MethodGet, url+"/metrics", nil, "Authorization", "Bearer "+token)
	return text
}

func awaitMetric(t *testing.T, e *Engine, line string) {
	t.Helper()
	Await(t, line, func() bool { return strings.Contains(scrape(t, e.URL(), e.Options.DataDir), "\n"+line) })
}

func sessionOf(t *testing.T, e *Engine, user *Client) (link, cookie string) {
	t.Helper()
	link = Must(e.Admin.CreateSignInLink(t.Context(), &v1.CreateSignInLinkRequest{UserId: user.ID}))(t).Url
	_, header, _ := fetch(t, http.MethodPost, link, nil)
	cookie, _, _ = strings.Cut(header.Get("Set-Cookie"), ";")
	return link, cookie
}

const withheld = `{"name": "Spring"}`

// halfSent sends a call but for its body, which is withheld.
func halfSent(t *testing.T, e *Engine, caller *Client, procedure string) net.Conn {
	t.Helper()
	conn := Must(net.Dial("tcp", strings.TrimPrefix(e.URL(), "http://")))(t)
	t.Cleanup(func() { _ = conn.Close() })
	Must(fmt.Fprintf(conn, "POST /assize.v1.%s HTTP/1.1\r\nHost: engine\r\nConnection: close\r\nAuthorization: Bearer %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n", procedure, caller.Token, len(withheld)))(t)
	return conn
}

func TestAThousandSimultaneousCommandsSucceed(t *testing.T) {
	e := Start(t)
	protocolID, begin := e.Publish(panelOf(1)), make(chan struct{})
	var calls errgroup.Group
	for i := range 1000 {
		calls.Go(func() error {
			<-begin
			_, err := e.Admin.StartProcess(t.Context(), &v1.StartProcessRequest{ProtocolId: protocolID, Subject: &v1.Subject{Id: fmt.Sprint(i), Title: "A paper", NoSubmitter: true}})
			return err
		})
	}
	close(begin)
	Must(0, calls.Wait())(t)
	awaitMetric(t, e, "assize_open_nodes 1000\n")
	http.DefaultClient.CloseIdleConnections()
}

func TestOverloadIsRefusedAtEveryDoor(t *testing.T) {
	e, ctx := Start(t, limited(func(l *gate.Limits) { l.Open[gate.Call] = 4 })), t.Context()
	ana, ben, cy := e.User("Ana"), e.User("Ben"), e.User("Cy")
	_, cookie := sessionOf(t, e, cy)
	held := []net.Conn{halfSent(t, e, ana, "DirectoryService/GetCaller"), halfSent(t, e, ana, "ReportService/GetStatistics")}
	awaitMetric(t, e, `assize_requests_open{class="calls"} 2`)
	Refused(ana.GetCaller(ctx, new(v1.GetCallerRequest)))(t, connect.CodeResourceExhausted, "overloaded", "one caller may have 2 calls")
	Must(ben.GetCaller(ctx, new(v1.GetCallerRequest)))(t)

	held = append(held, halfSent(t, e, ben, "DirectoryService/GetCaller"), halfSent(t, e, ben, "DirectoryService/GetCaller"))
	awaitMetric(t, e, `assize_requests_open{class="calls"} 4`)
	Refused(cy.GetCaller(ctx, new(v1.GetCallerRequest)))(t, connect.CodeResourceExhausted, "overloaded", "no room for more calls")
	wantTransfer(t, http.MethodPost, e.URL()+"/mcp", "{}", http.StatusTooManyRequests, "overloaded: ", "Authorization", "Bearer "+cy.Token)
	wantTransfer(t, http.MethodPost, e.URL()+"/reviews/next", "", http.StatusTooManyRequests, "no room for more calls", "Cookie", cookie)
	wantTransfer(t, http.MethodGet, e.URL()+"/healthz", "", http.StatusOK, "ok")

	for _, conn := range held {
		_ = conn.Close()
	}
	awaitMetric(t, e, `assize_requests_open{class="calls"} 0`)
	Must(ana.GetCaller(ctx, new(v1.GetCallerRequest)))(t)
}

func TestBytesAreCountedAfterDecompression(t *testing.T) {
	named := func(size int) string { return `{"display_name": "Ana"` + strings.Repeat(" ", size) + "}" }
	zipped := func(text string) string {
		var out bytes.Buffer
		writer := gzip.NewWriter(&out)
		Must(io.WriteString(writer, text))(t)
		Must(0, writer.Close())(t)
		return out.String()
	}
	create := func(e *Engine, body, encoding string, status int, part string) {
		t.Helper()
		wantTransfer(t, http.MethodPost, e.URL()+"/assize.v1.DirectoryService/CreateUser", body, status, part,
			"Authorization", "Bearer "+e.Admin.Token, "Content-Type", "application/json", "Content-Encoding", encoding)
	}
	create(Start(t), zipped(named(20<<20)), "gzip", http.StatusTooManyRequests, "too_large: ")

	e := Start(t, limited(func(l *gate.Limits) { l.Bytes = 100_000 }))
	create(e, zipped(named(40_000)), "gzip", http.StatusOK, "usr_")
	create(e, zipped(named(60_000)), "gzip", http.StatusTooManyRequests, "overloaded: ")
	create(e, named(60_000), "identity", http.StatusTooManyRequests, "overloaded: ")
	wantTransfer(t, http.MethodPost, e.URL()+"/mcp", named(60_000), http.StatusTooManyRequests, "overloaded: ", "Authorization", "Bearer "+e.Admin.Token)
	wantTransfer(t, http.MethodPost, e.URL()+"/reviews/next", named(60_000), http.StatusTooManyRequests, "50000 bytes", "Content-Type", "application/x-www-form-urlencoded")
	e.Upload("paper", "text/plain", make([]byte, 3<<20))
	awaitMetric(t, e, `assize_request_bytes_held{class="calls"} 0`)
}

func TestARequestOfTooManyValuesIsRefusedBeforeItIsDecoded(t *testing.T) {
	e := Start(t)
	many := "[" + strings.Repeat("1,", 100_000) + "1]"
	wantTransfer(t, http.MethodPost, e.URL()+"/mcp", `{"params":`+many+"}", http.StatusRequestEntityTooLarge, "100000 values", "Authorization", "Bearer "+e.Admin.Token)
	for subject, refused := range map[string]bool{`{"prior_scores":{"a":` + many + "}}": true, `{"body_md":"\"` + many + `"}`: false} {
		if _, reply := post(t, e.URL(), e.Admin.Token, "ProcessService/StartProcess", `{"subject":`+subject+"}"); strings.Contains(reply, "100000 values") != refused {
			t.Errorf("%.20s gave %s", subject, reply)
		}
	}
	scores := Must(structpb.NewValue(make([]any, 100_000)))(t)
	Refused(e.Admin.StartProcess(t.Context(), &v1.StartProcessRequest{Subject: &v1.Subject{PriorScores: scores}}))(t, connect.CodeResourceExhausted, "too_large", "100000 values")
}

func TestOneCallerCannotTakeAllTheStreams(t *testing.T) {
	e, ctx := Start(t, limited(func(l *gate.Limits) { l.Open[gate.Watch], l.Open[gate.Transfer], l.Open[gate.Report] = 2, 0, 0 })), t.Context()
	watch := func(platform *Client) (*v1.WatchResponse, error) {
		stream := Must(platform.Watch(ctx, new(v1.WatchRequest)))(t)
		t.Cleanup(func() { _ = stream.Close() })
		return stream.Receive()
	}
	first, second, auditor := e.User("First", "platform"), e.User("Second", "platform"), e.User("Cy", "auditor")
	Must(watch(first))(t)
	Refused(watch(first))(t, connect.CodeResourceExhausted, "overloaded", "1 watches")
	Must(watch(second))(t)
	Refused(watch(e.Admin))(t, connect.CodeResourceExhausted, "overloaded", "no room")

	_, cookie := sessionOf(t, e, auditor)
	Refused(auditor.GetStatistics(ctx, new(v1.GetStatisticsRequest)))(t, connect.CodeResourceExhausted, "overloaded", "reports")
	wantTransfer(t, http.MethodGet, e.URL()+"/audit/statistics", "", http.StatusTooManyRequests, "reports", "Cookie", cookie)
	Refused(first.Upload(ctx, []byte("x")))(t, connect.CodeResourceExhausted, "overloaded", "transfers")
	wantTransfer(t, http.MethodPost, e.URL()+"/artifacts", "x", http.StatusTooManyRequests, "transfers", "Authorization", "Bearer "+first.Token)
	wantTransfer(t, http.MethodGet, e.URL()+"/reviews/material", "", http.StatusTooManyRequests, "transfers", "Cookie", cookie)
}

func TestBeyondTheConnectionsOnlyHealthAndMetricsAnswer(t *testing.T) {
	e := Start(t, limited(func(l *gate.Limits) { l.Connections = 1 }))
	held := halfSent(t, e, e.Admin, "DirectoryService/GetCaller")
	awaitMetric(t, e, `assize_requests_open{class="calls"} 1`)
	Refused(e.Admin.GetCaller(t.Context(), new(v1.GetCallerRequest)))(t, connect.CodeResourceExhausted, "overloaded", "connections")
	wantTransfer(t, http.MethodGet, e.URL()+"/healthz", "", http.StatusOK, "ok")
	_ = held.Close()
	Await(t, "there is room again", func() bool {
		_, err := e.Admin.GetCaller(t.Context(), new(v1.GetCallerRequest))
		return err == nil
	})
}

func TestAStalledBodyIsToldWhy(t *testing.T) {
	e := Start(t, limited(func(l *gate.Limits) { l.Stall = 500 * time.Millisecond }))
	if reply := Must(io.ReadAll(halfSent(t, e, e.Admin, "DirectoryService/GetCaller")))(t); !bytes.Contains(reply, []byte("did not arrive within 500ms")) {
		t.Errorf("got %s", reply)
	}
}

func TestShutdownFailsHealthAndFinishesCommandsInFlight(t *testing.T) {
	e := Start(t, func(o *server.Options) { o.Drain = 2 * time.Second })
	inFlight := halfSent(t, e, e.Admin, "DirectoryService/CreateCampaign")
	awaitMetric(t, e, `assize_requests_open{class="calls"} 1`)
	go e.Stop()
	Await(t, "health fails", func() bool {
		status, _, _ := fetch(t, http.MethodGet, e.URL()+"/healthz", nil)
		return status == http.StatusServiceUnavailable
	})
	Await(t, "the port closes", func() bool {
		conn, err := net.Dial("tcp", inFlight.RemoteAddr().String())
		return err != nil || conn.Close() != nil
	})
	Must(io.WriteString(inFlight, withheld))(t)
	if reply := Must(io.ReadAll(inFlight))(t); !bytes.HasPrefix(reply, []byte("HTTP/1.1 200")) {
		t.Errorf("got %s", reply)
	}
}
