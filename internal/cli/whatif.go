package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"google.golang.org/protobuf/proto"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/cli/console"
	"github.com/assize/assize/internal/cli/remote"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/protocol"
)

type whatIfCmd struct {
	Process *nonEmpty `arg:"" optional:"" name:"process-id" help:"One process. Without it, the finished processes that the filters select."`

	Under     nonEmpty          `required:"" placeholder:"FILE|PROTOCOL" help:"The other protocol: a file, - for standard input, or a published id or slug."`
	Map       map[string]string `placeholder:"NODE=RECORDED" help:"Give a node of the other protocol the answers of this recorded node."`
	Unchanged bool              `help:"List the outcomes that stay the same too."`
	Limit     uint32            `placeholder:"N" help:"How many processes to list. Default 1000, and at most 10000."`
	Filter    processFilter     `embed:""`
}

func (*whatIfCmd) Help() string {
	return `It writes nothing. Where the other protocol needs answers that nobody gave, the outcome is unknown.

Example:

	engine what-if --protocol escalation --under stricter.yaml`
}

func (c *whatIfCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	filter, err := c.Filter.resolve(ctx, a, api)
	if err != nil {
		return err
	}
	request := &assizev1.WhatIfRequest{Filter: filter, NodeMap: c.Map, IncludeUnchanged: c.Unchanged, MaxResults: c.Limit}
	if c.Process != nil {
		if request.ProcessId = string(*c.Process); proto.Size(filter) > 0 {
			return usageErrorf("name one process or pass filters, not both")
		}
	}
	in, err := c.under(ctx, a, api, request)
	if err != nil {
		return err
	}
	res, err := api.Audit.WhatIf(ctx, request)
	if a.printRefusedDocument(in, err) {
		return fmt.Errorf("%s: %s cannot be run", refusalOf(err).GetReason(), in.name)
	}
	return a.show(res, err, func() {
		printProblems(a.notes, in, serverProblems(res.GetWarnings()))
		if c.Process == nil {
			a.printWhatIfs(res)
			return
		}
		for _, result := range res.GetResults() {
			a.out.Fields("Process", result.GetProcessId(), "Subject", result.GetSubjectTitle(),
				"Recorded", recordedAs(result), "Would be", cmp.Or(events.Word(result.GetWouldBe()), "unknown"))
			a.out.Section("Missing", strings.Join(result.GetMissing(), "\n"))
			a.out.Section("Why", strings.Join(result.GetReasons(), "\n"))
		}
	})
}

// under sets the other protocol in the request. The --under value is read as a file if
// that file exists or the value looks like a path, and as an id or a slug otherwise.
func (c *whatIfCmd) under(ctx context.Context, a *app, api *remote.Client, request *assizev1.WhatIfRequest) (in input, err error) {
	name := string(c.Under)
	if info, missing := os.Stat(name); (missing != nil || info.IsDir()) && name != "-" && !strings.ContainsAny(name, `./\`) {
		request.UnderProtocolId, err = resolveProtocol(ctx, api, c.Under)
		return in, err
	}
	in, request.UnderSource, err = a.readText(name, protocol.MaxDocumentBytes)
	return in, err
}

func (a *app) printWhatIfs(res *assizev1.WhatIfResponse) {
	results := console.NewTable("ID", "SUBJECT ID", "RECORDED", "WOULD BE", "MISSING")
	for _, result := range res.GetResults() {
		results.Add(result.GetProcessId(), title(result.GetSubjectId()), recordedAs(result),
			cmp.Or(events.Word(result.GetWouldBe()), "unknown"), strings.Join(result.GetMissing(), "; "))
	}
	transitions := console.NewTable("RECORDED", "WOULD BE", "PROCESSES")
	for _, transition := range res.GetTransitions() {
		transitions.Add(cmp.Or(events.Word(transition.GetFrom()), "none"), cmp.Or(events.Word(transition.GetTo()), "unknown"), number(transition.GetCount()))
	}
	for _, table := range []*console.Table{results, transitions} {
		if !table.Empty() {
			a.out.Table(table)
			a.out.Blank()
		}
	}
	a.out.Linef("Of %d: %d changed, %d unchanged, %d unknown.", res.GetProcesses(), res.GetChanged(), res.GetUnchanged(), res.GetUnknown())
	a.noteLeftOut(res.GetLeftOut())
	if omitted := res.GetResultsOmitted(); omitted > 0 {
		a.notes.Linef("The list leaves out %d of them: raise --limit or narrow the filters.", omitted)
	}
}

func recordedAs(result *assizev1.WhatIfResult) string {
	return cmp.Or(events.Word(result.GetRecorded()), events.Word(result.GetStatus()))
}
