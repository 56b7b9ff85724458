package cli

import (
	"context"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/cli/remote"
	"github.com/assize/assize/internal/quote"
)

type processCancelCmd struct {
	Process *nonEmpty     `arg:"" optional:"" name:"process-id" help:"One process. Without it, the running ones that the filters select."`
	Reason  string        `required:"" placeholder:"TEXT" help:"Why, for the record."`
	Yes     bool          `help:"Confirm a cancellation by filter. Without it, the processes are only counted."`
	Filter  processFilter `embed:""`
}

func (c *processCancelCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	filter, err := c.Filter.resolve(ctx, a, api)
	switch {
	case err != nil:
		return err
	case c.Process != nil && proto.Size(filter) > 0:
		return usageErrorf("name one process or pass filters, not both")
	case c.Process != nil:
		res, err := api.Processes.CancelProcess(ctx, &assizev1.CancelProcessRequest{ProcessId: string(*c.Process), Reason: c.Reason})
		return a.show(res, err, func() { a.out.Linef("Cancelled %s.", res.GetProcess().GetId()) })
	case filter.Outcome != 0 || (filter.Status != 0 && filter.Status != aggregate.Running):
		return usageErrorf("only running processes can be cancelled: leave out --status and --outcome")
	}
	filter.Status = aggregate.Running
	running, err := allProcesses(ctx, api, filter)
	if err != nil {
		return err
	}
	if !c.Yes && len(running) > 0 {
		return usageErrorf("this would cancel %s; pass --yes to do it", quote.Count(len(running), "running process"))
	}
	var ended atomic.Uint64
	cancelled := make([]*assizev1.CancelProcessResponse, len(running))
	err = a.inParallel(ctx, "Cancelling", len(running), func(ctx context.Context, i int) (err error) {
		cancelled[i], err = api.Processes.CancelProcess(ctx, &assizev1.CancelProcessRequest{ProcessId: running[i].GetId(), Reason: c.Reason})
		if refusalOf(err).GetReason() == "process_finished" {
			ended.Add(1)
			return nil
		}
		return err
	})
	done := 0
	for _, res := range cancelled {
		if res != nil {
			done++
			_ = a.show(res, nil, func() { a.out.Linef("%s", res.GetProcess().GetId()) }) // it returns only the error that it is given
		}
	}
	a.notes.Linef("Cancelled %s%s.", quote.Count(done, "process"), textIf(ended.Load() > 0, "; "+number(ended.Load())+" had ended"))
	return err
}
