package cli

import (
	"context"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/cli/console"
	"github.com/assize/assize/internal/cli/remote"
)

type replayCmd struct {
	Process string `arg:"" name:"process-id" help:"The process."`
}

func (*replayCmd) Help() string {
	return "The engine decides every commit of the process again, and fails if one differs from the log. It needs the auditor role."
}

func (c *replayCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	res, err := api.Processes.ReplayProcess(ctx, &assizev1.ReplayProcessRequest{ProcessId: c.Process})
	return a.show(res, err, func() { printReplay(a.out, res) })
}

func printReplay(out *console.Console, replay *assizev1.ReplayProcessResponse) {
	process := replay.GetProcess()
	out.Fields("Process", process.GetId(), "Subject", process.GetSubject().GetTitle(), "Protocol", process.GetProtocolHash())
	out.Blank()
	table := console.NewTable("#", "TIME", "WHAT HAPPENED")
	var commit uint64
	for _, step := range replay.GetSteps() {
		table.Add(number(step.GetEvent()), only(step.GetCommit() != commit, moment(step.GetTime())), step.GetText())
		commit = step.GetCommit()
	}
	out.Table(table)
	out.Blank()
	out.Fields("Recomputed", standing(process), "Checked", count(replay.GetCommits(), "commit")+" decided again, and equal to the log")
}
