package access_test

import (
	"strings"
	"testing"

	"connectrpc.com/connect/v2"

	v1 "github.com/assize/assize/gen/assize/v1"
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
