package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/cli/console"
	"github.com/assize/assize/internal/cli/remote"
	"github.com/assize/assize/internal/quote"
)

type replayCmd struct {
	Process string `arg:"" name:"process-id" help:"The process."`

	UntilEvent   *uint32    `xor:"until" placeholder:"N" help:"Stop after this event, counted from 1."`
	UntilTime    *time.Time `xor:"until" placeholder:"TIME" help:"Stop at this instant, such as 2030-01-31T12:00:00Z."`
	ForSubmitter bool       `help:"Give the submitter's version: the outcome, and each report's rationale and the fields that reducers read. It names no reviewer."`
	Field        []string   `sep:"none" placeholder:"NAME" help:"With --for-submitter, one more response field to give. Repeat it for several."`
}

func (*replayCmd) Help() string {
	return "The engine decides every commit of the process again, and fails if one differs from the log. It needs the auditor role; a platform may ask --for-submitter of a finished process."
}

func (c *replayCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	request := &assizev1.ReplayProcessRequest{ProcessId: c.Process, ForSubmitter: c.ForSubmitter, Fields: c.Field}
	if len(c.Field) > 0 && !c.ForSubmitter {
		return usageErrorf("--field goes with --for-submitter")
	}
	if c.UntilEvent != nil {
		if request.UntilEvent = *c.UntilEvent; request.UntilEvent == 0 {
			return usageErrorf("--until-event counts from 1")
		}
	}
	if c.UntilTime != nil {
		request.UntilTime = timestamppb.New(*c.UntilTime)
	}
	res, err := api.Processes.ReplayProcess(ctx, request)
	return a.show(res, err, func() { printReplay(a.out, res) })
}

func printReplay(out *console.Console, replay *assizev1.ReplayProcessResponse) {
	process := replay.GetProcess()
	out.Fields("Process", process.GetId(), "Subject", process.GetSubject().GetTitle(), "Protocol", process.GetProtocolHash())
	out.Blank()
	out.Table(replayTable(replay.GetSteps()))
	out.Section("Why", strings.Join(replay.GetWhy(), "\n"))
	if process.GetSight() == access.Submitter {
		for _, given := range process.GetAssignments() {
			answer := given.GetAnswer()
			out.Section(fmt.Sprintf("Report from %s, seat %d", given.GetNodeId(), given.GetSeat()), answerText(inline(answer.GetResponse()), answer.GetRationaleMd(), nil, nil))
		}
	}
	out.Blank()
	out.Fields("Recomputed", processStatusText(process), "Checked", quote.Count(replay.GetCommits(), "commit")+" decided again, and equal to the log")
}

func replayTable(steps []*assizev1.ReplayStep) *console.Table {
	table := console.NewTable("#", "TIME", "WHAT HAPPENED")
	var commit uint64
	for _, step := range steps {
		table.Add(number(step.GetEvent()), textIf(step.GetCommit() != commit, formatTime(step.GetTime())), step.GetText()+textIf(step.GetCredential() != "", " ("+step.GetCredential()+")"))
		commit = step.GetCommit()
	}
	return table
}
