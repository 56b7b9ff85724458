package gate_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net"
	"net/http"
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

// This test does not run in parallel, because it closes the idle connections that all tests share.
func TestAThousandSimultaneousCommandsSucceed(t *testing.T) {
	e := Start(t)
	protocolID, begin := e.Publish(PanelOf(1)), make(chan struct{})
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
	e.AwaitMetric("assize_open_nodes 1000\n")
	http.DefaultClient.CloseIdleConnections()
}

func TestOverloadIsRefusedAtEveryDoor(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t, limited(func(l *gate.Limits) { l.Open[gate.Call] = 4 })), t.Context()
	ana, ben, cy := e.User("Ana"), e.User("Ben"), e.User("Cy")
	_, cookie := e.SignIn(cy)
	held := []net.Conn{e.SendWithoutBody(ana, "DirectoryService/GetCaller"), e.SendWithoutBody(ana, "ReportService/GetStatistics")}
	e.AwaitMetric(`assize_requests_open{class="calls"} 2`)
	Refused(ana.GetCaller(ctx, new(v1.GetCallerRequest)))(t, connect.CodeResourceExhausted, "overloaded", "one caller may have 2 calls")
	Must(ben.GetCaller(ctx, new(v1.GetCallerRequest)))(t)

	held = append(held, e.SendWithoutBody(ben, "DirectoryService/GetCaller"), e.SendWithoutBody(ben, "DirectoryService/GetCaller"))
	e.AwaitMetric(`assize_requests_open{class="calls"} 4`)
	Refused(cy.GetCaller(ctx, new(v1.GetCallerRequest)))(t, connect.CodeResourceExhausted, "overloaded", "limit of concurrent calls")
	WantResponse(t, http.MethodPost, e.URL()+"/mcp", "{}", http.StatusTooManyRequests, "overloaded: ", "Authorization", "Bearer "+cy.Token)
	WantResponse(t, http.MethodPost, e.URL()+"/reviews/next", "", http.StatusTooManyRequests, "limit of concurrent calls", "Cookie", cookie)
	WantResponse(t, http.MethodGet, e.URL()+"/healthz", "", http.StatusOK, "ok")

	for _, conn := range held {
		_ = conn.Close()
	}
	e.AwaitMetric(`assize_requests_open{class="calls"} 0`)
	Must(ana.GetCaller(ctx, new(v1.GetCallerRequest)))(t)
}

func TestBytesAreCountedAfterDecompression(t *testing.T) {
	t.Parallel()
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
		WantResponse(t, http.MethodPost, e.URL()+"/assize.v1.DirectoryService/CreateUser", body, status, part,
			"Authorization", "Bearer "+e.Admin.Token, "Content-Type", "application/json", "Content-Encoding", encoding)
	}
	create(Start(t), zipped(named(20<<20)), "gzip", http.StatusTooManyRequests, "too_large: ")

	e := Start(t, limited(func(l *gate.Limits) { l.Bytes = 100_000 }))
	create(e, zipped(named(40_000)), "gzip", http.StatusOK, "usr_")
	create(e, zipped(named(60_000)), "gzip", http.StatusTooManyRequests, "overloaded: ")
	create(e, named(60_000), "identity", http.StatusTooManyRequests, "overloaded: ")
	WantResponse(t, http.MethodPost, e.URL()+"/mcp", named(60_000), http.StatusTooManyRequests, "overloaded: ", "Authorization", "Bearer "+e.Admin.Token)
	WantResponse(t, http.MethodPost, e.URL()+"/reviews/next", named(60_000), http.StatusTooManyRequests, "50000 bytes", "Content-Type", "application/x-www-form-urlencoded")
	e.Upload("paper", "text/plain", make([]byte, 3<<20))
	e.AwaitMetric(`assize_request_bytes_held{class="calls"} 0`)
}

func TestARequestOfTooManyValuesIsRefusedBeforeItIsDecoded(t *testing.T) {
	t.Parallel()
	e := Start(t)
	many := "[" + strings.Repeat("1,", 100_000) + "1]"
	WantResponse(t, http.MethodPost, e.URL()+"/mcp", `{"params":`+many+"}", http.StatusRequestEntityTooLarge, "100000 values", "Authorization", "Bearer "+e.Admin.Token)
	for subject, refused := range map[string]bool{`{"prior_scores":{"a":` + many + "}}": true, `{"body_md":"\"` + many + `"}`: false} {
		if _, reply := PostJSON(t, e.URL(), e.Admin.Token, "ProcessService/StartProcess", `{"subject":`+subject+"}"); strings.Contains(reply, "100000 values") != refused {
			t.Errorf("%.20s gave %s", subject, reply)
		}
	}
	scores := Must(structpb.NewValue(make([]any, 100_000)))(t)
	Refused(e.Admin.StartProcess(t.Context(), &v1.StartProcessRequest{Subject: &v1.Subject{PriorScores: scores}}))(t, connect.CodeResourceExhausted, "too_large", "100000 values")
}

func TestOneCallerCannotTakeAllTheStreams(t *testing.T) {
	t.Parallel()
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
	Refused(watch(e.Admin))(t, connect.CodeResourceExhausted, "overloaded", "at its limit")

	_, cookie := e.SignIn(auditor)
	Refused(auditor.GetStatistics(ctx, new(v1.GetStatisticsRequest)))(t, connect.CodeResourceExhausted, "overloaded", "reports")
	WantResponse(t, http.MethodGet, e.URL()+"/audit/statistics", "", http.StatusTooManyRequests, "reports", "Cookie", cookie)
	Refused(first.Upload(ctx, []byte("x")))(t, connect.CodeResourceExhausted, "overloaded", "transfers")
	WantResponse(t, http.MethodPost, e.URL()+"/artifacts", "x", http.StatusTooManyRequests, "transfers", "Authorization", "Bearer "+first.Token)
	WantResponse(t, http.MethodGet, e.URL()+"/reviews/material", "", http.StatusTooManyRequests, "transfers", "Cookie", cookie)
}

func TestBeyondTheConnectionsOnlyHealthAndMetricsAnswer(t *testing.T) {
	t.Parallel()
	e := Start(t, limited(func(l *gate.Limits) { l.Connections = 1 }))
	held := e.SendWithoutBody(e.Admin, "DirectoryService/GetCaller")
	e.AwaitMetric(`assize_requests_open{class="calls"} 1`)
	Refused(e.Admin.GetCaller(t.Context(), new(v1.GetCallerRequest)))(t, connect.CodeResourceExhausted, "overloaded", "connections")
	WantResponse(t, http.MethodGet, e.URL()+"/healthz", "", http.StatusOK, "ok")
	_ = held.Close()
	Await(t, "there is room again", func() bool {
		_, err := e.Admin.GetCaller(t.Context(), new(v1.GetCallerRequest))
		return err == nil
	})
}

// This test does not run in parallel, because its engine gives a request only half a second.
func TestAStalledBodyIsToldWhy(t *testing.T) {
	e := Start(t, limited(func(l *gate.Limits) { l.Stall = 500 * time.Millisecond }))
	if reply := Must(io.ReadAll(e.SendWithoutBody(e.Admin, "DirectoryService/GetCaller")))(t); !bytes.Contains(reply, []byte("did not arrive within 500ms")) {
		t.Errorf("got %s", reply)
	}
}

func TestConnectionsLeaveDescriptorsForTheEnginesOwnFiles(t *testing.T) {
	t.Parallel()
	for files, want := range map[int][2]int{256: {112, 16}, 1024: {448, 64}, 4096: {2816, 256}, 9472: {8192, 256}, 1 << 20: {8192, 256}} {
		if got := gate.Defaults().Within(files); [2]int{got.Connections, got.Spare} != want {
			t.Errorf("%d files allow %d connections and %d spare ones, want %v", files, got.Connections, got.Spare, want)
		}
	}
}
