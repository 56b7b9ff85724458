package server_test

import (
	"bytes"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"

	connectv1 "connectrpc.com/connect"
	"connectrpc.com/connect/v2"
	"connectrpc.com/grpchealth"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/server"
	. "github.com/assize/assize/internal/server/servertest"
	"github.com/assize/assize/internal/store/storetest"
)

func TestNeitherTheLogNorTheMetricsHoldASecretOrAnAnswer(t *testing.T) {
	t.Parallel()
	logFile := Must(os.Create(filepath.Join(t.TempDir(), "log")))(t)
	t.Cleanup(func() { _ = logFile.Close() })
	e, ctx := Start(t, func(o *server.Options) {
		o.Logger = slog.New(slog.NewJSONHandler(logFile, &slog.HandlerOptions{Level: slog.LevelDebug}))
		o.WebhookAllow, o.NATSListen = []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}, "127.0.0.1:0"
	}), t.Context()
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "MARKER-reply", http.StatusBadGateway) }))
	defer endpoint.Close()
	hook := Must(e.Admin.CreateWebhook(ctx, &v1.CreateWebhookRequest{Url: strings.Replace(endpoint.URL, "//", "//site:MARKER-password@", 1) + "/MARKER-path?key=MARKER-key"}))(t)

	ana := e.User("MARKER-name")
	id := e.Begin(e.Publish(PanelOf(1)), &v1.Subject{Id: "MARKER-subject", Artifacts: []*ev.Artifact{e.Upload("MARKER-key", "text/plain", []byte("MARKER-file"))}})
	assignment := e.Claim(ana, id, "panel").Assignment.Id
	uri := Must(e.Admin.ListMaterials(ctx, &v1.ListMaterialsRequest{ProcessId: id}))(t).Materials[0].Uri
	download := Must(ana.CreateDownloadLink(ctx, &v1.CreateDownloadLinkRequest{Uri: uri}))(t).Url
	WantResponse(t, http.MethodGet, download, "", http.StatusOK, "MARKER-file")
	link, cookie := e.SignIn(ana)
	for _, url := range []string{link, link + "/more", download + "x", e.URL() + "/MARKER-path?MARKER-query", e.URL() + "/assize.v1.ReviewService/MARKER"} {
		Fetch(t, http.MethodGet, url, nil)
		Fetch(t, "MARKER", url, nil)
	}
	Fetch(t, http.MethodPost, e.URL()+"/reviews/"+id+"/"+assignment, strings.NewReader("MARKER=%zz"), "Cookie", cookie, "Content-Type", "application/x-www-form-urlencoded")
	for _, tool := range []string{"MARKER-tool", "submit_review"} {
		Fetch(t, http.MethodPost, e.URL()+"/mcp", strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"`+tool+`","arguments":{"MARKER":1}}}`),
			"Authorization", "Bearer "+ana.Token, "Content-Type", "application/json", "Accept", "application/json, text/event-stream")
	}
	PostJSON(t, e.URL(), "MARKER-token", "DirectoryService/GetCaller", "{}")
	PostJSON(t, e.URL(), ana.Token, "ReviewService/SubmitReview", `{"MARKER`)
	submit := &v1.SubmitReviewRequest{ProcessId: id, AssignmentId: assignment, ResponseJson: `{"verdict":"MARKER-answer"}`, RationaleMd: "MARKER-rationale"}
	Refused(ana.SubmitReview(ctx, submit))(t, connect.CodeInvalidArgument, "invalid_response")
	submit.ResponseJson = `{"verdict":"pass","note":"MARKER-answer"}`
	Must(ana.SubmitReview(ctx, submit))(t)
	Await(t, "a delivery has failed", func() bool { return strings.Contains(string(Must(os.ReadFile(logFile.Name()))(t)), "delivery failed") })
	e.AwaitMetric(`assize_deliveries_total{result="failed",transport="webhook"}`)
	e.AwaitMetric(`assize_deliveries_total{result="ok",transport="jetstream"}`)
	e.AwaitMetric(`assize_requests_total{call="mcp submit_review",result="invalid_request"}`)
	metrics := ScrapeMetrics(t, e.URL(), e.Options.DataDir)
	e.Stop()

	log := string(Must(os.ReadFile(logFile.Name()))(t))
	for _, refusal := range []string{`"call":"SubmitReview","reason":"invalid_response"`, `"call":"GET /reviews/sign-in/{secret}"`, `{ticket}"`} {
		if !strings.Contains(log, refusal) {
			t.Errorf("the log lacks %s:\n%s", refusal, log)
		}
	}
	if strings.Contains(log, "ClaimReview") {
		t.Errorf("a success was logged:\n%s", log)
	}
	_, session, _ := strings.Cut(cookie, "=")
	for _, secret := range []string{"MARKER", "verdict", e.Admin.Token, ana.Token, path.Base(link), path.Base(download), session, hook.Secret} {
		if strings.Contains(log+metrics, secret) {
			t.Errorf("%q is in the log or the metrics:\n%s", secret, log)
		}
	}
	for _, telling := range []string{id, ana.ID, "panel", "accept"} {
		if strings.Contains(metrics, telling) {
			t.Errorf("%q is in the metrics", telling)
		}
	}
}

func TestMetricsFollowTheWork(t *testing.T) {
	t.Parallel()
	nats := storetest.Server(t)
	e := Start(t, func(o *server.Options) { o.NATSURL = nats })
	ana := e.User("Ana")
	WantResponse(t, http.MethodGet, e.URL()+"/metrics", "", http.StatusUnauthorized, server.MetricsTokenFile, "Authorization", "Bearer "+ana.Token)
	e.Claim(ana, e.Begin(e.Publish(PanelOf(3)), &v1.Subject{Id: "s"}), "panel")
	for _, line := range []string{
		`assize_open_seats{state="free"} 2`, `assize_open_seats{state="held"} 1`, "assize_nodes_near_deadline 0", "assize_view_lag_commits 0", "assize_log_up 1",
		`assize_requests_total{call="ClaimReview",result="ok"}`, `assize_request_seconds_count{call="StartProcess"}`, "assize_conflicts_total", "go_goroutines",
	} {
		e.AwaitMetric(line)
	}
	lateness := func() string {
		_, rest, _ := strings.Cut(ScrapeMetrics(t, e.URL(), e.Options.DataDir), "\nassize_timer_lateness_seconds_sum ")
		return strings.Fields(rest)[0]
	}
	before := lateness()
	e.Clock.Advance(49 * time.Hour)
	e.AwaitMetric("assize_nodes_near_deadline 1")
	e.AwaitMetric(`assize_open_seats{state="free"} 3`)
	Await(t, "the lapse counts as late", func() bool { return lateness() != before })

	options := server.Options{DataDir: t.TempDir(), Listen: "127.0.0.1:0", NATSURL: nats, Logger: e.Options.Logger}
	projector := Must(server.StartProjector(t.Context(), options))(t)
	defer func() { Must(0, projector.Close())(t) }()
	if text := ScrapeMetrics(t, projector.URL(), options.DataDir); !strings.Contains(text, "\nassize_open_nodes 1\n") {
		t.Errorf("the projector gives %s", text)
	}
}

// grpcHealth returns a client that speaks gRPC, and has no token.
func grpcHealth(t *testing.T, url string) *grpchealth.Client {
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	t.Cleanup(transport.CloseIdleConnections)
	return grpchealth.NewClient(&http.Client{Transport: transport}, url, connectv1.WithGRPC())
}

func TestEnginesAndProjectorsAnswerGRPCsHealthCheck(t *testing.T) {
	t.Parallel()
	nats := storetest.Server(t)
	e := Start(t, func(o *server.Options) { o.NATSURL = nats })
	projector := Must(server.StartProjector(t.Context(), server.Options{DataDir: t.TempDir(), Listen: "127.0.0.1:0", NATSURL: nats, Logger: e.Options.Logger}))(t)
	t.Cleanup(func() { Must(0, projector.Close())(t) })
	for _, url := range []string{e.URL(), projector.URL()} {
		health := grpcHealth(t, url)
		for _, service := range []string{"", "assize.v1.ProcessService"} {
			if got := Must(health.Check(t.Context(), &grpchealth.CheckRequest{Service: service}))(t).Status; got != grpchealth.StatusServing {
				t.Errorf("%q is %v", service, got)
			}
		}
		for service, want := range map[string]connectv1.Code{"other.Service": connectv1.CodeNotFound, strings.Repeat("a", 2<<10): connectv1.CodeResourceExhausted} {
			if _, err := health.Check(t.Context(), &grpchealth.CheckRequest{Service: service}); connectv1.CodeOf(err) != want {
				t.Errorf("got %v, want %v", err, want)
			}
		}
	}
}

// This test does not run in parallel, because another test could take the port that it waits to see closed.
func TestShutdownFailsHealthAndFinishesCommandsInFlight(t *testing.T) {
	e := Start(t, func(o *server.Options) { o.Drain = 2 * time.Second })
	inFlight := e.SendWithoutBody(e.Admin, "DirectoryService/CreateCampaign")
	e.AwaitMetric(`assize_requests_open{class="calls"} 1`)
	health := grpcHealth(t, e.URL())
	watch := health.Watch(t.Context(), new(grpchealth.CheckRequest))
	wantNext := func(want grpchealth.Status) {
		if event := <-watch; event.Response == nil || event.Response.Status != want {
			t.Errorf("the watch of health gives %+v, want %v", event, want)
		}
	}
	wantNext(grpchealth.StatusServing)
	go e.Stop()
	Await(t, "health fails", func() bool {
		status, _, _ := Fetch(t, http.MethodGet, e.URL()+"/healthz", nil)
		return status == http.StatusServiceUnavailable
	})
	if got := Must(health.Check(t.Context(), new(grpchealth.CheckRequest)))(t).Status; got != grpchealth.StatusNotServing {
		t.Errorf("gRPC's check gives %v", got)
	}
	wantNext(grpchealth.StatusNotServing)
	if event, open := <-watch; open {
		t.Errorf("the watch was not ended in good order: %+v", event)
	}
	Await(t, "the port closes", func() bool {
		conn, err := net.Dial("tcp", inFlight.RemoteAddr().String())
		return err != nil || conn.Close() != nil
	})
	Must(io.WriteString(inFlight, WithheldBody))(t)
	if reply := Must(io.ReadAll(inFlight))(t); !bytes.HasPrefix(reply, []byte("HTTP/1.1 200")) {
		t.Errorf("got %s", reply)
	}
}
