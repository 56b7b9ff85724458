package server_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/projection"
	"github.com/assize/assize/internal/server"
	. "github.com/assize/assize/internal/server/servertest"
	"github.com/assize/assize/internal/signing"
	"github.com/assize/assize/internal/store"
	"github.com/assize/assize/internal/store/storetest"
)

// childDataDir makes the test binary serve that directory until its input closes.
const childDataDir = "ASSIZE_TEST_SERVE"

// childNATSListen is where that engine admits subscribers, if anywhere.
const childNATSListen = "ASSIZE_TEST_NATS_LISTEN"

func TestMain(m *testing.M) {
	dir := os.Getenv(childDataDir)
	if dir == "" {
		os.Exit(m.Run())
	}
	options := server.Options{DataDir: dir, Listen: "127.0.0.1:0", Now: new(Clock).Now, NATSListen: os.Getenv(childNATSListen)}
	AllowLoopbackWebhooks(&options)
	engine, err := server.Start(context.Background(), options)
	if err != nil {
		panic(err)
	}
	fmt.Println(engine.URL())
	bufio.NewScanner(os.Stdin).Scan()
}

// startChild serves a directory from a second process, which the test can kill.
// Each of env is a further variable for that process, as NAME=VALUE.
func startChild(t *testing.T, dir string, env ...string) (child *exec.Cmd, url string) {
	t.Helper()
	if testing.Short() {
		t.Skip("-short leaves out the tests that run an engine in a second process")
	}
	child = exec.CommandContext(t.Context(), os.Args[0])
	child.Env, child.Stderr = slices.Concat(os.Environ(), env, []string{childDataDir + "=" + dir}), t.Output()
	Must(child.StdinPipe())(t)
	output := Must(child.StdoutPipe())(t)
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	return child, strings.TrimSpace(Must(bufio.NewReader(output).ReadString('\n'))(t))
}

// answers returns all that the view tells the admin and the reviewers.
func answers(t *testing.T, admin *Client, panel []*Client) (all []proto.Message) {
	t.Helper()
	ctx := t.Context()
	for _, filter := range []*v1.ProcessFilter{nil, {Status: aggregate.Running}, {Outcome: ev.Outcome_OUTCOME_ACCEPT}, {ReviewerUserId: panel[0].ID}} {
		for request := (&v1.ListProcessesRequest{Filter: filter, PageSize: 30}); ; {
			page := Must(admin.ListProcesses(ctx, request))(t)
			if all, request.PageToken = append(all, page), page.NextPageToken; request.PageToken == "" {
				break
			}
		}
	}
	all = append(all, Must(admin.ListOpenNodes(ctx, &v1.ListOpenNodesRequest{PageSize: 1000}))(t))
	for _, reviewer := range panel {
		all = append(all, Must(reviewer.PickReview(ctx, new(v1.PickReviewRequest)))(t), Must(reviewer.ListMyAssignments(ctx, &v1.ListMyAssignmentsRequest{PageSize: 1000}))(t))
	}
	return all
}

func sameAnswers(t *testing.T, got, want []proto.Message) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%d answers, want %d", len(got), len(want))
	}
	for i := range want {
		if !proto.Equal(got[i], want[i]) {
			t.Fatalf("answer %d is\n%v\nwant\n%v", i, got[i], want[i])
		}
	}
}

func TestAKillUnderLoadLosesNothingAndARebuiltViewAnswersTheSame(t *testing.T) {
	t.Parallel()
	const workers, killAfter = 20, 600
	e := Start(t)
	panel, protocolID := e.Reviewers(3), e.Publish(PanelOf(3))
	e.Stop()
	child, url := startChild(t, e.Options.DataDir)
	if _, err := server.Start(t.Context(), e.Options); !errors.Is(err, store.ErrLocked) {
		t.Errorf("a second process on the directory got %v", err)
	}
	remote := func(client *Client) *Client { return NewClient(func() string { return url }, client.Token) }
	acks := make(chan Acknowledged)
	var load sync.WaitGroup
	for worker := range workers {
		load.Go(func() {
			RunProcesses(t.Context(), remote(e.Admin), []*Client{remote(panel[0]), remote(panel[1]), remote(panel[2])}, protocolID, fmt.Sprint(worker), acks)
		})
	}
	go func() { load.Wait(); close(acks) }()
	var promised []Acknowledged
	for ack := range acks {
		if promised = append(promised, ack); len(promised) == killAfter {
			if err := child.Process.Kill(); err != nil {
				t.Error(err)
			}
		}
	}
	if len(promised) < killAfter {
		t.Fatalf("the load stopped by itself after %d commands", len(promised))
	}
	_ = child.Wait() // it was killed

	e.Restart()
	recorded := map[Acknowledged]bool{}
	for _, ack := range promised {
		if ack.AssignmentID != "" {
			continue
		}
		recorded[ack] = true
		for _, assignment := range Must(e.Admin.ReplayProcess(t.Context(), &v1.ReplayProcessRequest{ProcessId: ack.ProcessID}))(t).Process.Assignments {
			recorded[Acknowledged{ProcessID: ack.ProcessID, AssignmentID: assignment.Id, Answered: false}] = true
			recorded[Acknowledged{ProcessID: ack.ProcessID, AssignmentID: assignment.Id, Answered: assignment.Answer != nil}] = true
		}
	}
	for _, ack := range promised {
		if !recorded[ack] {
			t.Errorf("lost %+v", ack)
		}
	}

	e.AuditClean()

	before, view := answers(t, e.Admin, panel), filepath.Join(e.Options.DataDir, projection.File)
	for _, spoil := range []func() error{
		func() error { return nil },
		func() error { return os.Remove(view) },
		func() error { return os.WriteFile(view, []byte("not a database"), 0o600) },
	} {
		e.Stop()
		if err := spoil(); err != nil {
			t.Fatal(err)
		}
		e.Restart()
		sameAnswers(t, answers(t, e.Admin, panel), before)
	}
}

func TestTwoEnginesAndAProjectorShareOneLog(t *testing.T) {
	t.Parallel()
	natsURL, ctx := storetest.Server(t), t.Context()
	e := Start(t, func(o *server.Options) { o.NATSURL = natsURL })
	another := func(start func(context.Context, server.Options) (*server.Server, error)) func(*Client) *Client {
		options := e.Options
		options.DataDir, options.KeyFile = t.TempDir(), filepath.Join(options.DataDir, signing.KeyFile)
		started := Must(start(ctx, options))(t)
		t.Cleanup(func() { Must(0, started.Close())(t) })
		return func(client *Client) *Client {
			remote := NewClient(started.URL, client.Token)
			remote.ID = client.ID
			return remote
		}
	}
	second, projector := another(server.Start), another(server.StartProjector)
	panel := e.Reviewers(4)
	protocolID := e.Publish(PanelOf(3))
	id := e.Begin(protocolID, &v1.Subject{Id: "s"})
	e.Begin(protocolID, &v1.Subject{Id: "open"})

	// Each engine's copy of the process is stale by its next command.
	e.Claim(panel[0], id, "panel")
	claim := e.Claim(second(panel[1]), id, "panel").Assignment
	e.Claim(panel[2], id, "panel")
	Refused(second(panel[3]).ClaimReview(ctx, &v1.ClaimReviewRequest{ProcessId: id, NodeId: "panel"}))(t, connect.CodeFailedPrecondition, "no_open_seat")
	Must(panel[1].DeclineReview(ctx, &v1.DeclineReviewRequest{ProcessId: id, AssignmentId: claim.Id}))(t)
	e.Review(second(panel[3]), id, "panel", Pass)
	e.Review(panel[0], id, "panel", Pass)
	e.Review(second(panel[2]), id, "panel", Fail)

	want := answers(t, e.Admin, panel)
	for _, via := range []func(*Client) *Client{second, projector} {
		sameAnswers(t, answers(t, via(e.Admin), []*Client{via(panel[0]), via(panel[1]), via(panel[2]), via(panel[3])}), want)
	}
	if got := Must(projector(e.Admin).GetProcess(ctx, &v1.GetProcessRequest{ProcessId: id}))(t).Process; got.Outcome != ev.Outcome_OUTCOME_ACCEPT {
		t.Errorf("the projector shows %v", got)
	}
	Refused(projector(e.Admin).CancelProcess(ctx, &v1.CancelProcessRequest{ProcessId: id}))(t, connect.CodeFailedPrecondition, "read_only")
}

func TestAnEngineStopsAtACommitThatItCannotRead(t *testing.T) {
	t.Parallel()
	natsURL, ctx := storetest.Server(t), t.Context()
	e := Start(t, func(o *server.Options) { o.NATSURL = natsURL })
	st := Must(store.Open(ctx, store.Options{Dir: t.TempDir(), URL: natsURL}))(t)
	defer st.Close()
	Must(st.Log().Append(ctx, "process.rpr_0000000000", 0, Must(proto.Marshal(&ev.Commit{FormatVersion: 99}))(t)))(t)
	if err := e.Wait(ctx); err == nil || !strings.Contains(err.Error(), "format version 99") {
		t.Errorf("the engine stopped with %v", err)
	}
	e.Stop()
	if _, err := server.Start(ctx, e.Options); err == nil || !strings.Contains(err.Error(), "format version 99") {
		t.Errorf("starting again gave %v", err)
	}
}
