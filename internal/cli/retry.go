package cli

import (
	"cmp"
	"context"
	"slices"

	eventsv1 "github.com/assize/assize/gen/assize/events/v1"
	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/cli/remote"
)

type retryCmd struct {
	Under  nonEmpty      `placeholder:"PROTOCOL" help:"Another protocol of the same purpose: an id or a slug. Default: each process's own."`
	Filter processFilter `embed:""`
}

func (*retryCmd) Help() string {
	return "The new process has the same subject and files, and no answers. A process is retried at most once.\n\n" +
		"Example:\n\n    engine retry --campaign Spring"
}

func (c *retryCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	if c.Filter.Status != nil && *c.Filter.Status != "inconclusive" {
		return usageErrorf("only inconclusive processes are retried: leave out --status")
	}
	under, err := resolveProtocol(ctx, api, c.Under)
	if err != nil {
		return err
	}
	processes, err := c.retryable(ctx, a, api)
	if err != nil {
		return err
	}
	started, refused := make([]*assizev1.StartProcessResponse, len(processes)), make([][]string, len(processes))
	err = a.inParallel(ctx, "Retrying", len(processes), func(ctx context.Context, i int) error {
		res, err := api.Processes.RetryProcess(ctx, &assizev1.RetryProcessRequest{ProcessId: processes[i].Id, ProtocolId: under})
		started[i], refused[i] = res.GetStarted(), rowProblems(err)
		// An idempotency conflict means that the process was already retried under another protocol.
		if refused[i] != nil || refusalOf(err).GetReason() == "idempotency_conflict" {
			return nil
		}
		return err
	})
	a.notes.Linef("Retried %s.", count(a.showStarted(started), "inconclusive subject"))
	for i, reasons := range refused {
		for _, reason := range reasons {
			a.notes.Linef("%s: error: %s", processes[i].Id, reason)
			err = cmp.Or(err, errReported)
		}
	}
	return err
}

// retryable lists the inconclusive processes that the filter selects. It leaves out the
// stages of runs, and processes whose subject has been started again under the same
// protocol.
func (c *retryCmd) retryable(ctx context.Context, a *app, api *remote.Client) ([]*assizev1.Process, error) {
	filter, err := c.Filter.resolve(ctx, a, api)
	if err != nil {
		return nil, err
	}
	all, err := allProcesses(ctx, api, &assizev1.ProcessFilter{ProtocolId: filter.ProtocolId, CampaignId: filter.CampaignId, SubjectId: filter.SubjectId})
	if err != nil {
		return nil, err
	}
	taken, current := map[[3]string]bool{}, map[string]bool{}
	for _, p := range all { // newest first
		if key := [3]string{p.ProtocolId, p.Subject.GetId(), p.Subject.GetAuditedProcessId()}; !taken[key] && p.Status != eventsv1.ProcessStatus_PROCESS_STATUS_CANCELLED {
			taken[key], current[p.Id] = true, true
		}
	}
	filter.Status = eventsv1.ProcessStatus_PROCESS_STATUS_INCONCLUSIVE
	selected, err := allProcesses(ctx, api, filter)
	return slices.DeleteFunc(selected, func(p *assizev1.Process) bool { return !current[p.Id] || p.RunId != "" }), err
}

func allProcesses(ctx context.Context, api *remote.Client, filter *assizev1.ProcessFilter) ([]*assizev1.Process, error) {
	res, err := listProcesses(ctx, api, filter, paging{All: true})
	return res.GetProcesses(), err
}
