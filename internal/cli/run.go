package cli

import (
	"context"

	eventsv1 "github.com/assize/assize/gen/assize/events/v1"
	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/cli/console"
	"github.com/assize/assize/internal/cli/remote"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/quote"
)

type runCmd struct {
	Start  runStartCmd  `cmd:"" help:"Start a contract on a subject, and print the run's id."`
	Report runReportCmd `cmd:"" help:"Report the program or external stage at which a run waits."`
	Get    runGetCmd    `cmd:"" help:"Show a run and its stages."`
	List   runListCmd   `cmd:"" help:"List runs, newest first."`
	Cancel runCancelCmd `cmd:"" help:"End a run, and the process that it waits for."`
	Replay runReplayCmd `cmd:"" help:"Tell the story of a run, and decide it and its processes again."`
}

type runArg struct {
	ID string `arg:"" name:"run-id" help:"The run."`
}

type runStartCmd struct {
	Contract nonEmpty   `arg:"" name:"contract-id" help:"The contract."`
	Start    startFlags `embed:""`
}

func (c *runStartCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	subject, err := c.Start.subject(a)
	if err != nil {
		return err
	}
	if err := c.Start.Files.addTo(ctx, a, api, subject); err != nil {
		return err
	}
	res, err := api.Contracts.StartRun(ctx, &assizev1.StartRunRequest{ContractId: string(c.Contract), IdempotencyKey: c.Start.Key, Subject: subject})
	return a.show(res, err, func() {
		a.warn(res.GetWarnings())
		a.created(res.GetRun().GetId(), "%sThe run is %s.", textIf(!res.GetCreated(), "It was started before. "), runStatusText(res.GetRun()))
		a.hint("Follow it", "run", "get", res.GetRun().GetId())
	})
}

type runReportCmd struct {
	Which         runArg   `embed:""`
	Stage         string   `arg:"" help:"The stage's key."`
	Result        string   `arg:"" enum:"pass,fail,undetermined" help:"pass, fail or undetermined."`
	StageEvidence string   `placeholder:"JSON" help:"Any YAML or JSON. Later reviewers see it on nodes with stage_evidence: true."`
	Evidence      []string `sep:"none" placeholder:"[KEY=]FILE" help:"Upload a file as evidence. Repeatable."`
}

func (c *runReportCmd) Run(ctx context.Context, a *app, api *remote.Client) (err error) {
	request := &assizev1.ReportStageRequest{RunId: c.Which.ID, StageKey: c.Stage, Result: fromWord[eventsv1.StageResult](c.Result)}
	if request.Evidence, err = a.value("--stage-evidence", c.StageEvidence); err != nil {
		return err
	}
	for _, file := range c.Evidence {
		artifact, err := a.attach(ctx, api, file)
		if err != nil {
			return err
		}
		request.Artifacts = append(request.Artifacts, artifact)
	}
	res, err := api.Contracts.ReportStage(ctx, request)
	return a.show(res, err, func() { printRun(a.out, res.GetRun()) })
}

type runGetCmd struct {
	Which runArg `embed:""`
}

func (c *runGetCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	res, err := api.Contracts.GetRun(ctx, &assizev1.GetRunRequest{RunId: c.Which.ID})
	return a.show(res, err, func() { printRun(a.out, res.GetRun()) })
}

type runListCmd struct {
	Status    *string `enum:"running,verified,refuted,undetermined,cancelled" placeholder:"STATUS" help:"Only with this status: ${enum}."`
	Contract  string  `placeholder:"ID" help:"Only of this contract."`
	SubjectID string  `placeholder:"ID" help:"Only on this subject."`
	Stage     string  `placeholder:"KEY" help:"Only those that wait at, or ended at, this stage."`
	Page      paging  `embed:""`
}

func (c *runListCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	request := &assizev1.ListRunsRequest{ContractId: c.Contract, SubjectId: c.SubjectID, StageKey: c.Stage}
	if c.Status != nil {
		request.Status = fromWord[eventsv1.RunStatus](*c.Status)
	}
	res, err := fetchPages(c.Page, (*assizev1.ListRunsResponse).GetRuns, func(size uint32, token string) (*assizev1.ListRunsResponse, error) {
		request.PageSize, request.PageToken = size, token
		return api.Contracts.ListRuns(ctx, request)
	})
	return a.showPages(res, err, func() {
		table := console.NewTable("ID", "STATUS", "STAGE", "STARTED", "SUBJECT")
		for _, run := range res.GetRuns() {
			table.Add(run.GetId(), events.Word(run.GetStatus()), run.GetStageKey(), formatTime(run.GetStartedAt()), title(run.GetSubject().GetTitle()))
		}
		a.list(table, "There are no such runs.")
	})
}

type runCancelCmd struct {
	Which  runArg `embed:""`
	Reason string `required:"" placeholder:"TEXT" help:"Why. It is permanent."`
}

func (c *runCancelCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	res, err := api.Contracts.CancelRun(ctx, &assizev1.CancelRunRequest{RunId: c.Which.ID, Reason: c.Reason})
	return a.show(res, err, func() { printRun(a.out, res.GetRun()) })
}

type runReplayCmd struct {
	Which runArg `embed:""`
}

func (c *runReplayCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	res, err := api.Contracts.ReplayRun(ctx, &assizev1.ReplayRunRequest{RunId: c.Which.ID})
	return a.show(res, err, func() {
		a.out.Table(replayTable(res.GetSteps()))
		a.out.Blank()
		a.out.Fields("Recomputed", runStatusText(res.GetRun()), "Checked", quote.Count(res.GetCommits(), "commit")+" decided again, and equal to the log")
	})
}

func runStatusText(run *assizev1.Run) string {
	return joinNonEmpty(", ", events.Word(run.GetStatus())+" at stage "+run.GetStageKey(), run.GetReason())
}

func printRun(out *console.Console, run *assizev1.Run) {
	out.Fields("Run", run.GetId(), "Status", runStatusText(run), "Subject", run.GetSubject().GetTitle(), "Contract", run.GetContractId())
	out.Blank()
	table := console.NewTable("STAGE", "KIND", "RESULT", "DETAIL")
	for _, stage := range run.GetStages() {
		waiting := run.GetEndedAt() == nil && stage.GetKey() == run.GetStageKey()
		table.Add(stage.GetKey(), stage.GetKind(), events.Word(stage.GetResult())+textIf(waiting, "waiting"), title(joinNonEmpty(", ", stage.GetProcessId(), inline(stage.GetEvidence()))))
	}
	out.Table(table)
}
