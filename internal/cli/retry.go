package cli

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/cli/remote"
	"github.com/assize/assize/internal/quote"
)

type retryCmd struct {
	Processes []string `arg:"" optional:"" name:"process-id" help:"The processes. Default: those that the filters select."`

	Reason     string   `placeholder:"TEXT" help:"Why, for the record. Required, except for inconclusive processes. The submitter may read it."`
	Under      nonEmpty `placeholder:"PROTOCOL" help:"Another protocol of the same purpose: an id or a slug. Default: each process's own."`
	Conflicted []string `user:"" sep:"none" placeholder:"USER" help:"Someone else who may not review the subject. Their answers are dropped."`
	DropAnswer []string `user:"" sep:"none" placeholder:"USER" help:"Carry all answers but this person's. They may answer again."`
	DropNode   []string `placeholder:"NODE" help:"Carry all answers but this node's."`
	Fresh      bool     `help:"Carry no answer."`
	DryRun     bool     `help:"Say what would be carried and dropped, and record nothing."`

	AnyStatus bool          `help:"Take running, completed and inconclusive processes alike."`
	Filter    processFilter `embed:""`
}

func (*retryCmd) Help() string {
	return `Each process gets one successor, with the same subject and files, new deadlines, and every answer that still stands. A running process is cancelled. Without --status or --any-status, the filters select inconclusive processes. It is safe to interrupt, and to run again.

Examples:

	engine retry --campaign Spring
	engine retry --subject-id paper-17.pdf --any-status --drop-answer Ana --reason "Wrong click"`
}

// A retryRow is one process to retry, and how that went.
type retryRow struct {
	id      string
	started *assizev1.StartProcessResponse
	// passedOver says why a retry by filter left the process as it is, and problems why it was refused.
	passedOver string
	problems   []string
}

const alreadyRetried = "already retried"

func (c *retryCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	under, err := resolveProtocol(ctx, api, c.Under)
	if err != nil {
		return err
	}
	request := &assizev1.RetryProcessRequest{
		ProtocolId: under, Reason: c.Reason, ConflictedUserIds: c.Conflicted, DropUserIds: c.DropAnswer, DropNodeIds: c.DropNode, Fresh: c.Fresh, DryRun: c.DryRun,
	}
	rows, err := c.choose(ctx, a, api, request)
	if err != nil {
		return err
	}
	err = a.inParallel(ctx, "Retrying", len(rows), func(ctx context.Context, i int) error { return c.retry(ctx, api, request, rows[i]) })
	c.report(a, rows)
	for _, row := range rows {
		for _, problem := range row.problems {
			a.notes.Linef("%s: error: %s", row.id, problem)
			err = cmp.Or(err, errReported)
		}
	}
	return err
}

// choose returns the processes that were named or else, oldest first, those that the filter selects and that have no later one.
func (c *retryCmd) choose(ctx context.Context, a *app, api *remote.Client, request *assizev1.RetryProcessRequest) (rows []*retryRow, err error) {
	filter, err := c.Filter.resolve(ctx, a, api)
	switch {
	case err != nil:
		return nil, err
	case len(c.Processes) > 0 && (proto.Size(filter) > 0 || c.AnyStatus):
		return nil, usageErrorf("name processes or pass filters, not both")
	case c.AnyStatus && filter.Status != 0:
		return nil, usageErrorf("pass --status or --any-status, not both")
	case len(c.Processes) > 0:
		for _, id := range c.Processes {
			rows = append(rows, &retryRow{id: id})
		}
		return rows, nil
	case filter.Status == 0 && !c.AnyStatus:
		filter.Status = aggregate.Inconclusive
	}
	// The newest process of a history is its current one, unless it is cancelled.
	filter.CurrentOnly = filter.Status != aggregate.Cancelled
	if filter.Status != aggregate.Inconclusive && c.Reason == "" {
		return nil, usageErrorf("say why with --reason, which only an inconclusive process can do without")
	}
	selected, err := allProcesses(ctx, api, filter)
	for _, process := range slices.Backward(selected) {
		row := &retryRow{id: process.Id}
		switch asked := aggregate.NewRetry("", cmp.Or(request.ProtocolId, process.ProtocolId), request); {
		case process.Status == aggregate.Cancelled && (filter.Status == 0 || aggregate.HasLater(process)):
			continue
		case process.RunId != "":
			row.passedOver = "in a verification run"
		// This is what makes it safe to run again: the successors match the filter too.
		case (process.Status == aggregate.Running || process.Status == aggregate.Completed) && aggregate.SameRetry(process.Retry, asked) && process.Retry.GetReason() == c.Reason:
			row.passedOver = alreadyRetried
		}
		rows = append(rows, row)
	}
	return rows, err
}

// retry returns only an error that would affect the other rows too.
func (c *retryCmd) retry(ctx context.Context, api *remote.Client, request *assizev1.RetryProcessRequest, row *retryRow) error {
	if row.passedOver != "" {
		return nil
	}
	request = proto.CloneOf(request)
	request.ProcessId = row.id
	res, err := api.Processes.RetryProcess(ctx, request)
	refused, byFilter := refusalOf(err), len(c.Processes) == 0
	has := func(code string) bool {
		return slices.ContainsFunc(refused.GetProblems(), func(problem *assizev1.Problem) bool { return problem.GetCode() == code })
	}
	switch reason := refused.GetReason(); {
	case err == nil:
		if row.started = res.GetStarted(); !row.started.GetCreated() {
			row.passedOver = alreadyRetried
		}
	case len(c.Processes) == 1 && reason != "idempotency_conflict": // its usual advice is for a start
		return err
	case byFilter && has(aggregate.NoChange):
		row.passedOver = "that this would not change"
	case byFilter && (has(aggregate.NotNewest) || reason == "idempotency_conflict"):
		row.passedOver = "with a later process; to retry those that were cancelled, pass --status cancelled"
	case reason == "idempotency_conflict" || reason == "blinded" || (reason == "not_found" && !byFilter):
		row.problems = []string{refusalText(err)}
	default:
		if row.problems = rowProblems(err); row.problems == nil {
			return err
		}
	}
	return nil
}

// report prints the successors, and then what became of the answers and of the other processes.
func (c *retryCmd) report(a *app, rows []*retryRow) {
	var started []*assizev1.StartProcessResponse
	var retried, waiting int
	fates, passedOver := map[string]int{}, map[string]int{}
	for _, row := range rows {
		if row.passedOver != "" {
			passedOver[row.passedOver]++
		}
		// A process that was named is answered with its successor, new or not.
		if row.started.GetCreated() || (row.started != nil && len(c.Processes) > 0) {
			if started = append(started, row.started); a.flags.JSON {
				a.out.Message(row.started)
			} else if !c.DryRun {
				a.out.Linef("%s", row.started.GetProcess().GetId())
			}
		}
		if !row.started.GetCreated() {
			continue
		}
		retried++
		for _, answer := range row.started.GetProcess().GetEarlierAnswers() {
			if fate := aggregate.SettledFate(row.started.GetProcess(), answer); fate != "" {
				fates[fate]++
			} else {
				waiting++
			}
		}
	}
	out := a.notes
	if c.DryRun && !a.flags.JSON {
		out = a.out
	}
	a.showWarnings(started)
	if retried == 0 && len(c.Processes) == 1 && len(passedOver) == 0 {
		return // its refusal follows
	}
	out.Linef("%s %s.", cmp.Or(textIf(c.DryRun, "Would retry"), "Retried"), quote.Count(retried, "process"))
	for _, fate := range slices.Sorted(maps.Keys(fates)) {
		out.Linef("  %s %s", quote.Count(fates[fate], "answer"), fate)
	}
	if waiting > 0 {
		out.Linef("  %s kept for a node that has not opened, and carried then if it still stands", quote.Count(waiting, "answer"))
	}
	for _, why := range slices.Sorted(maps.Keys(passedOver)) {
		out.Linef("Passed over %s %s.", quote.Count(passedOver[why], "process"), why)
	}
	if len(rows) == 0 && c.Filter.Status == nil && !c.AnyStatus {
		a.notes.Linef("No inconclusive process matches. For others, pass --status or --any-status.")
	}
}
