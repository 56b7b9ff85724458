// Command temporal is the panel as a Temporal application: the HTTP API and the
// worker in one process, which lets it use eager workflow start.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"net"
	"os"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	tlog "go.temporal.io/sdk/log"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"

	"github.com/assize/assize/bench/panel"
)

const queue = "panel"

var logger = tlog.NewStructuredLogger(slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})))

func main() {
	port := flag.String("port", "", "the server's port on 127.0.0.1")
	addrFile := flag.String("addr-file", "", "serve: where to write the API's address")
	pollers := flag.Int("pollers", 16, "serve: workflow task pollers")
	flag.Parse()
	var err error
	switch flag.Arg(0) {
	case "free-port":
		err = freePort()
	case "serve":
		err = serve(dial(*port), *addrFile, *pollers)
	case "replay":
		err = replay(dial(*port))
	default:
		err = errors.New("usage: temporal [flags] free-port|serve|replay")
	}
	if err != nil {
		log.Fatal(err)
	}
}

func freePort() error {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Println(l.Addr().(*net.TCPAddr).Port)
	return l.Close()
}

// dial polls the port itself, to keep gRPC's backoff out of the start-up time.
func dial(port string) client.Client {
	addr := net.JoinHostPort("127.0.0.1", port)
	for end := time.Now().Add(30 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		conn, err := net.Dial("tcp", addr)
		if err == nil {
			conn.Close()
			var c client.Client
			if c, err = client.Dial(client.Options{HostPort: addr, Logger: logger}); err == nil {
				return c
			}
		}
		if time.Now().After(end) {
			log.Fatal(err)
		}
	}
}

func serve(c client.Client, addrFile string, pollers int) error {
	w := worker.New(c, queue, worker.Options{
		MaxConcurrentWorkflowTaskPollers: pollers,
		LocalActivityWorkerOnly:          true, // no activities, so no activity pollers
	})
	w.RegisterWorkflow(Panel)
	if err := w.Start(); err != nil {
		return err
	}
	return panel.Serve(engine{c}, addrFile)
}

type engine struct{ c client.Client }

func (e engine) Start(ctx context.Context, id string, s panel.Start) (panel.Reply, error) {
	_, err := e.c.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID:                    id,
		TaskQueue:             queue,
		EnableEagerStart:      true,
		WorkflowIDReusePolicy: enums.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE,

		WorkflowExecutionErrorWhenAlreadyStarted: true,
	}, Panel, s)
	return panel.Reply{}, translate(err)
}

func (e engine) Claim(ctx context.Context, id string, c panel.Claim) (panel.Reply, error) {
	return e.update(ctx, id, "claim", c)
}

func (e engine) Submit(ctx context.Context, id string, r panel.Response) (panel.Reply, error) {
	return e.update(ctx, id, "submit", r)
}

func (e engine) Status(ctx context.Context, id string, _ struct{}) (out panel.Reply, _ error) {
	v, err := e.c.QueryWorkflow(ctx, id, "", "status")
	if err == nil {
		err = v.Get(&out)
	}
	return out, translate(err)
}

func (e engine) update(ctx context.Context, id, name string, arg any) (out panel.Reply, _ error) {
	h, err := e.c.UpdateWorkflow(ctx, client.UpdateWorkflowOptions{
		WorkflowID:   id,
		UpdateName:   name,
		Args:         []any{arg},
		WaitForStage: client.WorkflowUpdateStageCompleted,
	})
	if err == nil {
		err = h.Get(ctx, &out)
	}
	return out, translate(err)
}

func translate(err error) error {
	if app, ok := errors.AsType[*temporal.ApplicationError](err); ok && app.Type() == refusedType {
		return panel.Refusal(app.Message())
	}
	if errors.As(err, new(*serviceerror.NotFound)) || temporal.IsWorkflowExecutionAlreadyStartedError(err) {
		return panel.Refusal(err.Error())
	}
	return err
}

// replay fetches up to 200 of the histories that the load left (p1, p2, ...),
// then replays them from memory on one goroutine for three seconds.
func replay(c client.Client) error {
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	var all []*history.History
	var events, size int
fetch:
	for i := 1; i <= 200; i++ {
		h := &history.History{}
		it := c.GetWorkflowHistory(ctx, fmt.Sprint("p", i), "", false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
		for it.HasNext() {
			ev, err := it.Next()
			if errors.As(err, new(*serviceerror.NotFound)) && len(all) > 0 {
				break fetch
			} else if err != nil {
				return err
			}
			h.Events = append(h.Events, ev)
		}
		all, events, size = append(all, h), events+len(h.Events), size+h.Size()
	}

	r := worker.NewWorkflowReplayer()
	r.RegisterWorkflow(Panel)
	n, began := 0, time.Now()
	for ; n < 1e6 && time.Since(began) < 3*time.Second; n++ {
		if err := r.ReplayWorkflowHistory(logger, all[n%len(all)]); err != nil {
			return err
		}
	}
	fmt.Printf("%s\n", panel.JSON(map[string]int{
		"replay_processes_per_s":    int(float64(n) / time.Since(began).Seconds()),
		"events_per_process":        events / len(all),
		"history_bytes_per_process": size / len(all),
	}))
	return nil
}
