package access_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect/v2"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/run"
	"github.com/assize/assize/internal/feed"
	. "github.com/assize/assize/internal/server/servertest"
)

func TestARunningProcessIsClosedToReviewersWhateverElseTheyAre(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	panel, sam := e.Reviewers(2), e.User("Sam", "submitter")
	both, former := e.User("Both", "reviewer", "auditor", "admin"), e.User("Former", "reviewer", "auditor")
	platform, auditor := e.User("Platform", "platform"), e.User("Auditor", "auditor")
	id := e.Begin(e.Publish(Escalation(t)), &v1.Subject{Id: "s", SubmitterUserId: sam.ID, AttemptNotes: "NOTES", CampaignId: e.Campaign(panel[0], panel[1], former)})
	e.Review(panel[0], id, "panel", Pass)
	e.Review(panel[1], id, "panel", Fail)
	e.Review(former, id, "panel", Uncertain)
	Must(e.Admin.UpdateUser(ctx, &v1.UpdateUserRequest{UserId: former.ID, RemoveRoles: []string{"reviewer"}}))(t)

	seen := func(by *Client) string {
		return Must(by.GetProcess(ctx, &v1.GetProcessRequest{ProcessId: id}))(t).String() + Must(by.ListProcesses(ctx, new(v1.ListProcessesRequest)))(t).String()
	}
	found := func(by *Client) int {
		bySubmitter := Must(by.ListProcesses(ctx, &v1.ListProcessesRequest{Filter: &v1.ProcessFilter{SubmitterUserId: sam.ID}}))(t)
		byReviewer := Must(by.ListProcesses(ctx, &v1.ListProcessesRequest{Filter: &v1.ProcessFilter{ReviewerUserId: panel[0].ID}}))(t)
		return len(bySubmitter.Processes) + len(byReviewer.Processes)
	}
	check := func(by *Client, people, answers bool) {
		t.Helper()
		text := seen(by)
		for marker, want := range map[string]bool{sam.ID: people, panel[0].ID: people, "NOTES": people, `"fail"`: answers, "OUTCOME_": answers} {
			if strings.Contains(text, marker) != want {
				t.Errorf("showing %s should be %v in %s", marker, want, text)
			}
		}
		if got := found(by); (got == 2) != people || (got == 0) == people {
			t.Errorf("filters on people found %d", got)
		}
	}
	for _, closed := range []*Client{both, former} {
		check(closed, false, false)
		Refused(closed.ListProcessEvents(ctx, &v1.ListProcessEventsRequest{ProcessId: id}))(t, connect.CodePermissionDenied, "blinded")
		Refused(closed.ReplayProcess(ctx, &v1.ReplayProcessRequest{ProcessId: id}))(t, connect.CodePermissionDenied, "blinded")
	}
	for _, guess := range []string{sam.ID, panel[0].ID} {
		repeat := &v1.StartProcessRequest{ProtocolId: e.Process(id).ProtocolId, Subject: &v1.Subject{
			Id: "s", Title: "s", SubmitterUserId: guess, AttemptNotes: "NOTES", CampaignId: e.Process(id).Subject.CampaignId,
		}}
		Refused(both.StartProcess(ctx, repeat))(t, connect.CodePermissionDenied, "blinded")
	}
	Refused(both.ListOpenNodes(ctx, new(v1.ListOpenNodesRequest)))(t, connect.CodePermissionDenied, "blinded")
	Refused(both.CreateWebhook(ctx, &v1.CreateWebhookRequest{Url: "https://hooks.invalid/"}))(t, connect.CodePermissionDenied, "blinded")
	Refused(Must(both.Watch(ctx, new(v1.WatchRequest)))(t).Receive())(t, connect.CodePermissionDenied, "blinded")
	Refused(both.TakeBackup(ctx))(t, connect.CodePermissionDenied, "blinded")
	check(platform, true, false)
	check(auditor, true, true)

	e.Review(both, id, "expert", Pass)
	for _, anyone := range []*Client{both, former, platform, auditor} {
		check(anyone, true, true)
	}
}

func TestAFinishedProcessIsClosedToItsNextReviewerUntilTheyAreDone(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	both, protocolID := e.User("Both", "reviewer", "auditor", "platform"), e.Publish(PanelOf(1))
	first := e.BeginAndAnswer(protocolID, "s", e.Reviewers(1), Pass)
	unrelated := Must(e.Admin.PublishProtocol(ctx, &v1.PublishProtocolRequest{Slug: "other", Source: PanelOf(3)}))(t).Protocol.Id
	e.Begin(unrelated, &v1.Subject{Id: "s"})
	get := func() *v1.Process {
		return Must(both.GetProcess(ctx, &v1.GetProcessRequest{ProcessId: first}))(t).Process
	}
	if got := get(); got.Sight != access.Everything {
		t.Errorf("another protocol's process with the same subject id closes it: %v", got)
	}
	subject := &v1.Subject{Id: "s", Title: "s", NoSubmitter: true}
	second := Must(e.Admin.StartProcess(ctx, &v1.StartProcessRequest{ProtocolId: protocolID, IdempotencyKey: "again", Subject: subject}))(t).Process.Id
	if got := get(); got.Sight != access.Outline || got.Status != aggregate.Running || got.Outcome != 0 || got.EndedAt != nil || got.Assignments != nil {
		t.Errorf("during the second review it is %v", got)
	}
	running := &v1.ProcessFilter{Status: aggregate.Running, ProtocolId: protocolID}
	if listed := Must(both.ListProcesses(ctx, &v1.ListProcessesRequest{Filter: running}))(t).Processes; len(listed) != 2 {
		t.Errorf("the filter disagrees with the status that is shown: %v", listed)
	}
	if counted := Must(both.GetStatistics(ctx, new(v1.GetStatisticsRequest)))(t); len(counted.Protocols) > 0 {
		t.Errorf("the statistics are %v", counted)
	}
	Refused(both.StartProcess(ctx, &v1.StartProcessRequest{ProtocolId: protocolID, Subject: subject}))(t, connect.CodePermissionDenied, "blinded")
	e.Review(both, second, "panel", Fail)
	if got := get(); got.Sight != access.Everything || got.Outcome != ev.Outcome_OUTCOME_ACCEPT {
		t.Errorf("after it, it is %v", got)
	}
}

func TestAClosedProcessCannotBeCopiedIntoAnAuditOrARetry(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	both, protocolID := e.User("Both", "reviewer", "platform"), e.Publish(PanelOf(1))
	late := e.Begin(protocolID, &v1.Subject{Id: "late"})
	e.Clock.Advance(1000 * time.Hour)
	Await(t, "the deadline", func() bool { return e.Process(late).Status == aggregate.Inconclusive })
	decided := e.BeginAndAnswer(protocolID, "decided", e.Reviewers(1), Pass)
	auditing := strings.Replace(PanelOf(1), "acceptance", "audit", 1)
	Must(e.Admin.StartAuditSample(ctx, &v1.StartAuditSampleRequest{ProtocolId: e.Publish(auditing), Size: 2, Seed: "s"}))(t)
	sample := &v1.StartAuditSampleRequest{ProtocolId: e.Publish(strings.Replace(auditing, "A panel", "Another", 1)), Size: 2, Seed: "s"}
	Refused(both.StartAuditSample(ctx, sample))(t, connect.CodePermissionDenied, "blinded", "no audit was started")
	for _, id := range []string{late, decided} { // the refusal is the same, however it ended
		Refused(both.RetryProcess(ctx, &v1.RetryProcessRequest{ProcessId: id}))(t, connect.CodePermissionDenied, "blinded")
	}
	_, err := both.CancelProcess(ctx, &v1.CancelProcessRequest{ProcessId: late, Reason: "Withdrawn."})
	if err == nil || strings.Contains(err.Error(), "inconclusive") {
		t.Errorf("cancelling it gave %v", err)
	}
	if listed := Must(e.Admin.ListProcesses(ctx, new(v1.ListProcessesRequest)))(t).Processes; len(listed) != 4 {
		t.Errorf("there are %d processes", len(listed))
	}
	successor := Must(e.Admin.RetryProcess(ctx, &v1.RetryProcessRequest{ProcessId: late}))(t).Started.Process.Id
	if again := Must(both.RetryProcess(ctx, &v1.RetryProcessRequest{ProcessId: late}))(t).Started; again.Process.Id != successor || again.Process.Sight != access.Outline {
		t.Errorf("a repeat gave %v", again)
	}
}

func TestARetryTellsNobodyMoreThanTheyCouldRead(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	ana, platform, party := e.User("Ana"), e.User("Platform", "platform"), e.User("Party", "platform", "auditor")
	id := e.Begin(e.Publish(PanelOf(3)), &v1.Subject{Id: "s", SubmitterUserId: party.ID})
	e.Review(ana, id, "panel", Pass)
	request := &v1.RetryProcessRequest{ProcessId: id, ProtocolId: e.Publish(PanelOf(1)), Reason: "R", DryRun: true}
	for caller, want := range map[*Client]ev.Outcome{e.Admin: ev.Outcome_OUTCOME_ACCEPT, platform: 0} {
		if got := Must(caller.RetryProcess(ctx, request))(t).Started.Process; got.Outcome != want || got.Nodes[1].Outcome != want || len(got.Assignments) != 1 {
			t.Errorf("a dry run gave %v, want the outcome %v", got, want)
		}
	}

	// Whether a retry without someone's answer changes anything would say whether they reviewed.
	for _, guess := range []string{ana.ID, platform.ID} {
		request := &v1.RetryProcessRequest{ProcessId: id, Reason: "R", DropUserIds: []string{guess}, DryRun: true}
		Refused(party.RetryProcess(ctx, request))(t, connect.CodePermissionDenied, "blinded")
	}
	request = &v1.RetryProcessRequest{ProcessId: id, Reason: "R", DropUserIds: []string{ana.ID}}
	next := Must(platform.RetryProcess(ctx, request))(t).Started.Process.Id
	Refused(party.RetryProcess(ctx, request))(t, connect.CodePermissionDenied, "blinded")
	e.Clock.Advance(100 * time.Hour)
	Await(t, "the deadline", func() bool { return e.Process(next).Status == aggregate.Inconclusive })
	last := Must(party.RetryProcess(ctx, &v1.RetryProcessRequest{ProcessId: next}))(t)
	for _, id := range []string{id, next} {
		if seen := fmt.Sprint(last, Must(party.GetProcess(ctx, &v1.GetProcessRequest{ProcessId: id}))(t), Must(party.ReplayProcess(ctx, &v1.ReplayProcessRequest{ProcessId: id}))(t)); strings.Contains(seen, ana.ID) || strings.Contains(seen, "Ana") {
			t.Errorf("the submitter saw %s", seen)
		}
	}
}

func TestNobodyCancelsToLookAndThenResumes(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	ana, both, party := e.User("Ana"), e.User("Both", "reviewer", "platform"), e.User("Party", "platform")
	for _, curious := range []*Client{both, party} {
		id := e.Begin(e.Publish(PanelOf(3)), &v1.Subject{Id: curious.ID, SubmitterUserId: party.ID})
		e.Review(ana, id, "panel", Pass)
		Must(curious.CancelProcess(ctx, &v1.CancelProcessRequest{ProcessId: id, Reason: "A look"}))(t)
		request := &v1.RetryProcessRequest{ProcessId: id, Reason: "R"}
		Refused(curious.RetryProcess(ctx, request))(t, connect.CodePermissionDenied, "blinded", "afresh")
		request.Fresh = true
		Must(curious.RetryProcess(ctx, request))(t)
	}
}

func TestARunClosesItsSubjectsProcessesFromItsFirstCommit(t *testing.T) {
	t.Parallel()
	v, ctx := StartVerification(t, PanelOf(1)), t.Context()
	both, first := v.User("Both", "reviewer", "auditor"), v.BeginRun("s")
	process := v.ReportTests(first, run.Pass).Stages[1].ProcessId
	v.Review(v.User("Ana"), process, "panel", Fail)
	v.AwaitEnd(first)
	for i := range 10 { // most of these reads come before the view has saved the run
		second := Must(v.Admin.StartRun(ctx, &v1.StartRunRequest{ContractId: v.ContractID, IdempotencyKey: fmt.Sprint(i), Subject: &v1.Subject{Id: "s", Title: "S", NoSubmitter: true}}))(t).Run.Id
		during := Must(both.GetProcess(ctx, &v1.GetProcessRequest{ProcessId: process}))(t).Process.Sight
		Must(v.Admin.CancelRun(ctx, &v1.CancelRunRequest{RunId: second, Reason: "Withdrawn."}))(t)
		if after := Must(both.GetProcess(ctx, &v1.GetProcessRequest{ProcessId: process}))(t).Process.Sight; during != access.Outline || after != access.Everything {
			t.Fatalf("the sight is %s during the run, and %s after it", during, after)
		}
	}
}

func TestAnEndedRunIsClosedToReviewersWhileAnotherReviewsItsSubject(t *testing.T) {
	t.Parallel()
	v, ctx := StartVerification(t, PanelOf(1)), t.Context()
	both, first := v.User("Both", "reviewer", "auditor"), v.BeginRun("s")
	v.Review(v.User("Ana"), v.ReportTests(first, run.Pass).Stages[1].ProcessId, "panel", Fail)
	v.AwaitEnd(first)
	second := Must(v.Admin.StartRun(ctx, &v1.StartRunRequest{ContractId: v.ContractID, IdempotencyKey: "again", Subject: &v1.Subject{Id: "s", Title: "S", NoSubmitter: true}}))(t).Run.Id
	process := v.ReportTests(second, run.Pass).Stages[1].ProcessId
	count := func(filter *v1.ListRunsRequest) int { return len(Must(both.ListRuns(ctx, filter))(t).Runs) }
	if got := Must(both.GetRun(ctx, &v1.GetRunRequest{RunId: first}))(t).Run; got.Status != run.Running || got.Stages != nil {
		t.Errorf("the first run is %v", got)
	}
	if refuted, running := count(&v1.ListRunsRequest{Status: run.Refuted}), count(&v1.ListRunsRequest{Status: run.Running}); refuted != 0 || running != 2 {
		t.Errorf("%d are listed as refuted, and %d as running", refuted, running)
	}
	Refused(both.ReplayRun(ctx, &v1.ReplayRunRequest{RunId: first}))(t, connect.CodePermissionDenied, "blinded")
	v.Review(both, process, "panel", Pass)
	if v.AwaitEnd(second); count(&v1.ListRunsRequest{Status: run.Refuted}) != 1 {
		t.Error("the first run stays closed")
	}
}

func TestOpenNodesLeaveOutWhatTheReaderReviewedOrSubmitted(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	panel, former, sam := e.Reviewers(2), e.User("Former", "reviewer", "admin"), e.User("Sam", "platform")
	id := e.Begin(e.Publish(Escalation(t)), &v1.Subject{Id: "split", SubmitterUserId: sam.ID, CampaignId: e.Campaign(panel[0], panel[1], former)})
	other := e.Begin(e.Publish(PanelOf(1)), &v1.Subject{Id: "other"})
	e.Review(panel[0], id, "panel", Pass)
	e.Review(panel[1], id, "panel", Fail)
	e.Review(former, id, "panel", Uncertain)
	e.SetRoles(former, "admin")
	for _, reader := range []*Client{former, sam} {
		if got := Must(reader.ListOpenNodes(ctx, new(v1.ListOpenNodesRequest)))(t); got.Total != 1 || got.ClosedProcesses != 1 || len(got.Nodes) != 1 || got.Nodes[0].ProcessId != other {
			t.Errorf("the open nodes are %v", got)
		}
	}
	Refused(former.TakeBackup(ctx))(t, connect.CodePermissionDenied, "blinded")
	watch := former.WatchFeed(t, &v1.WatchRequest{FromStart: true})
	if first := watch.Take(1)[0]; first.Data.ProcessID != other {
		t.Errorf("the feed starts with %v", first)
	}
	if got := Must(sam.GetProcess(ctx, &v1.GetProcessRequest{ProcessId: id}))(t).Process; got.Sight != access.Nodes || got.Assignments != nil || got.UpdatedAt != nil {
		t.Errorf("its submitter sees %v", got)
	}
}

func TestAWatchAndAWebhookStopTellingOfNodesWhenTheirOwnerReviews(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t, AllowLoopbackWebhooks), t.Context()
	owner := e.User("Owner", "platform")
	delivered := make(chan string, 8)
	endpoint := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		delivered <- DecodeCloudEvent(t, Must(io.ReadAll(r.Body))(t)).Type
	}))
	defer endpoint.Close()
	Must(owner.CreateWebhook(ctx, &v1.CreateWebhookRequest{Url: endpoint.URL}))(t)
	all, endings := owner.WatchFeed(t, new(v1.WatchRequest)), owner.WatchFeed(t, &v1.WatchRequest{Filter: &v1.FeedFilter{Types: []string{feed.ProcessEnded}}})

	e.SetRoles(owner, "platform", "reviewer")
	e.BeginAndAnswer(e.Publish(PanelOf(1)), "s", e.Reviewers(1), Pass)
	Refused(all.Receive())(t, connect.CodePermissionDenied, "blinded")
	if got, hooked := endings.Take(1)[0].Type, <-delivered; got != feed.ProcessEnded || hooked != feed.ProcessEnded {
		t.Errorf("the watch of endings got %s, and the webhook %s", got, hooked)
	}
	if hook := Must(owner.ListWebhooks(ctx, new(v1.ListWebhooksRequest)))(t).Webhooks[0]; !hook.Blinded {
		t.Errorf("the webhook is listed as %v", hook)
	}
}

func TestAWebhookGetsAnEndingOnceItIsOpenToItsOwner(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t, AllowLoopbackWebhooks), t.Context()
	owner, ana, protocolID := e.User("Owner", "platform", "reviewer"), e.User("Ana"), e.Publish(PanelOf(1))
	delivered := make(chan string, 8)
	endpoint := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		delivered <- DecodeCloudEvent(t, Must(io.ReadAll(r.Body))(t)).Data.ProcessID
	}))
	defer endpoint.Close()
	Must(owner.CreateWebhook(ctx, &v1.CreateWebhookRequest{Url: endpoint.URL, Filter: &v1.FeedFilter{Types: []string{feed.ProcessEnded}}}))(t)
	first := e.Begin(protocolID, &v1.Subject{Id: "s"})
	second := Must(e.Admin.StartProcess(ctx, &v1.StartProcessRequest{ProtocolId: protocolID, IdempotencyKey: "again", Subject: &v1.Subject{Id: "s", Title: "s", NoSubmitter: true}}))(t).Process.Id
	e.Review(ana, first, "panel", Pass)
	other := e.BeginAndAnswer(protocolID, "other", []*Client{ana}, Pass)
	got := []string{<-delivered}
	e.Review(ana, second, "panel", Pass)
	got = append(got, <-delivered)
	e.Clock.Advance(5 * time.Minute)
	if got = append(got, <-delivered); !slices.Equal(got, []string{other, second, first}) {
		t.Errorf("the endings came as %v", got)
	}
}
