package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/cli/console"
	"github.com/assize/assize/internal/cli/remote"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/quote"
)

type processCmd struct {
	Start  processStartCmd  `cmd:"" help:"Start a protocol on a subject, and print the process's id."`
	Get    processGetCmd    `cmd:"" help:"Show a process, with its nodes and assignments."`
	List   processListCmd   `cmd:"" help:"List processes, newest first."`
	Cancel processCancelCmd `cmd:"" help:"End running processes without an outcome."`
	Events processEventsCmd `cmd:"" help:"List a process's commits as the log holds them."`
}

type processGetCmd struct {
	Process string `arg:"" name:"process-id" help:"The process."`
}

func (c *processGetCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	res, err := api.Processes.GetProcess(ctx, &assizev1.GetProcessRequest{ProcessId: c.Process})
	return a.show(res, err, func() {
		process, subject := res.GetProcess(), res.GetProcess().GetSubject()
		a.out.Fields("Process", process.GetId(), "Status", processStatusText(process),
			"Subject", subject.GetTitle(), "Subject id", subject.GetId(), "Submitter", subject.GetSubmitterUserId(),
			"Organization", subject.GetOrganizationId(), "Campaign", subject.GetCampaignId(), "Protocol", process.GetProtocolId(),
			"Conflicted", strings.Join(subject.GetConflictedUserIds(), ", "), "Audits", subject.GetAuditedProcessId(),
			"Retry of", retryText(subject.GetRetriedProcessId(), process.GetRetry().GetUserId(), process.GetRetry().GetReason()),
			"Earlier", strings.Join(process.GetEarlierProcessIds(), ", "),
			"Replaced by", retryText(process.GetReplacedByProcessId(), process.GetReplacingRetry().GetUserId(), process.GetReplacingRetry().GetReason()),
			"Started", formatTime(process.GetStartedAt()), "Ended", formatTime(process.GetEndedAt()))
		a.out.Blank()
		a.out.Table(nodeTable(process))
		for _, table := range []*console.Table{assignmentTable(process), earlierAnswerTable(process)} {
			if !table.Empty() {
				a.out.Blank()
				a.out.Table(table)
			}
		}
		if note, ok := sightNotes[process.GetSight()]; ok {
			a.notes.Linef("%s", note)
		}
	})
}

// processStatusText returns a process's status with its outcome and cause.
func processStatusText(process *assizev1.Process) string {
	return joinNonEmpty(", ", events.Word(process.GetStatus()), events.Word(process.GetOutcome()),
		textIf(process.GetDecidingNodeId() != "", "decided by "+process.GetDecidingNodeId()), process.GetReason())
}

// retryText says who asked for a retry, and why.
func retryText(processID, userID, reason string) string {
	return processID + textIf(userID != "", ", by "+userID) + textIf(reason != "", quote.Sprintf(": %q", reason))
}

// sightNotes say why a reader was shown less than their role would give.
var sightNotes = map[assizev1.Sight]string{
	access.Outline:   "Because you review, the rest is closed to you while this process, or a related one, runs.",
	access.Nodes:     "Because you submitted this subject or are conflicted on it, its reviews are closed to you until it ends.",
	access.Submitter: "Because you submitted this subject or are conflicted on it, this is the submitter's version.",
}

func nodeTable(process *assizev1.Process) *console.Table {
	completed := map[string]int{}
	for _, assignment := range process.GetAssignments() {
		if assignment.GetStatus() == assizev1.AssignmentStatus_ASSIGNMENT_STATUS_COMPLETED {
			completed[assignment.GetNodeId()]++
		}
	}
	table := console.NewTable("NODE", "STATUS", "DETAIL")
	for _, node := range process.GetNodes() {
		table.Add(node.GetId(), events.Word(node.GetStatus()), joinNonEmpty(", ",
			textIf(node.GetSeats() > 0 && process.GetSight() != access.Nodes, fmt.Sprintf("%d of %s", completed[node.GetId()], quote.Count(node.GetSeats(), "review"))),
			textIf(node.GetStatus() == assizev1.NodeStatus_NODE_STATUS_OPEN, timeLeft(node.GetDeadline())+" left"),
			events.Word(node.GetOutcome()),
			textIf(node.GetAggregate() != "", "on "+node.GetAggregate()),
			textIf(node.GetChosenNodeId() != "", "from "+node.GetChosenNodeId())))
	}
	return table
}

func assignmentTable(process *assizev1.Process) *console.Table {
	table := console.NewTable("ASSIGNMENT", "NODE", "SEAT", "REVIEWER", "STATUS", "DETAIL")
	for _, held := range process.GetAssignments() {
		table.Add(held.GetId(), held.GetNodeId(), number(held.GetSeat()), held.GetUserId()+title(aggregate.DescribeModel(held.GetHosted())), events.Word(held.GetStatus()),
			title(joinNonEmpty(", ", holdLeft(held), textIf(held.GetCarriedFromProcessId() != "", "carried"), inline(held.GetAnswer().GetResponse()), held.GetDeclineReason(), aggregate.DescribeFailure(held.GetFailure()))))
	}
	return table
}

func earlierAnswerTable(process *assizev1.Process) *console.Table {
	table := console.NewTable("EARLIER ANSWER", "NODE", "REVIEWER", "WHAT BECAME OF IT")
	for _, answer := range process.GetEarlierAnswers() {
		table.Add(answer.GetAssignmentId(), answer.GetNodeId(), cmp.Or(answer.GetUserId(), "hosted"), aggregate.Fate(answer))
	}
	return table
}

// holdLeft returns the time left on a claim, or "" if the seat is not held.
func holdLeft(assignment *assizev1.Assignment) string {
	return textIf(isHeld(assignment), timeLeft(assignment.GetHoldUntil())+" left")
}

func isHeld(assignment *assizev1.Assignment) bool {
	return assignment.GetStatus() == assizev1.AssignmentStatus_ASSIGNMENT_STATUS_CLAIMED
}

type processListCmd struct {
	Filter  processFilter `embed:""`
	Current bool          `help:"Leave out processes that were replaced, as reports do."`
	Page    paging        `embed:""`
}

func (c *processListCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	filter, err := c.Filter.resolve(ctx, a, api)
	if err != nil {
		return err
	}
	filter.CurrentOnly = c.Current
	res, err := listProcesses(ctx, api, filter, c.Page)
	return a.showPages(res, err, func() {
		table := console.NewTable("ID", "STATUS", "OUTCOME", "STARTED", "SUBJECT ID", "TITLE")
		for _, p := range res.GetProcesses() {
			table.Add(p.GetId(), events.Word(p.GetStatus())+textIf(p.GetReplacedByProcessId() != "", " (replaced)"), events.Word(p.GetOutcome()), formatTime(p.GetStartedAt()),
				title(p.GetSubject().GetId()), title(p.GetSubject().GetTitle()))
		}
		a.list(table, "No processes match.")
	})
}

func listProcesses(ctx context.Context, api *remote.Client, filter *assizev1.ProcessFilter, flags paging) (*assizev1.ListProcessesResponse, error) {
	return fetchPages(flags, (*assizev1.ListProcessesResponse).GetProcesses, func(size uint32, token string) (*assizev1.ListProcessesResponse, error) {
		return api.Processes.ListProcesses(ctx, &assizev1.ListProcessesRequest{Filter: filter, PageSize: size, PageToken: token})
	})
}

func allProcesses(ctx context.Context, api *remote.Client, filter *assizev1.ProcessFilter) ([]*assizev1.Process, error) {
	res, err := listProcesses(ctx, api, filter, paging{All: true})
	return res.GetProcesses(), err
}

// eventWidth is the maximum width of an event's fields in the table.
const eventWidth = 100

type processEventsCmd struct {
	Process string `arg:"" name:"process-id" help:"The process."`
	Page    paging `embed:""`
}

func (*processEventsCmd) Help() string {
	return "The table shortens long events; --json has them whole. --limit counts commits. For the same in plain words, use replay."
}

func (c *processEventsCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	res, err := fetchPages(c.Page, (*assizev1.ListProcessEventsResponse).GetCommits, func(size uint32, token string) (*assizev1.ListProcessEventsResponse, error) {
		return api.Processes.ListProcessEvents(ctx, &assizev1.ListProcessEventsRequest{ProcessId: c.Process, PageSize: size, PageToken: token})
	})
	return a.showPages(res, err, func() {
		table := console.NewTable("COMMIT", "TIME", "ACTOR", "EVENT", "FIELDS")
		for _, commit := range res.GetCommits() {
			for i, event := range commit.GetEvents() {
				// An event has one field set, which names its kind.
				event.ProtoReflect().Range(func(kind protoreflect.FieldDescriptor, fields protoreflect.Value) bool {
					table.Add(number(commit.GetVersion()), textIf(i == 0, formatTime(commit.GetTime())), textIf(i == 0, commit.GetActor().GetUserId()),
						string(kind.Name()), console.Shorten(inline(fields.Message().Interface()), eventWidth))
					return false
				})
			}
		}
		a.list(table, "There are no more commits.")
	})
}
