package command_test

import (
	"slices"
	"strings"
	"testing"

	"connectrpc.com/connect/v2"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/run"
	"github.com/assize/assize/internal/command"
	"github.com/assize/assize/internal/crash"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/repository"
	. "github.com/assize/assize/internal/server/servertest"
	"github.com/assize/assize/internal/store"
	"github.com/assize/assize/internal/store/storetest"
)

// onDisk returns those of the markers that some file in the data directory holds.
func onDisk(t *testing.T, e *Engine, markers ...string) []string {
	t.Helper()
	return slices.DeleteFunc(slices.Clone(markers), func(marker string) bool { return len(FilesHolding(t, e.Options.DataDir, marker)) == 0 })
}

// goneFromDisk fails unless erase takes the markers off the disk, and leaves kept there.
func goneFromDisk(t *testing.T, e *Engine, markers []string, kept string, erase func()) {
	t.Helper()
	if found := onDisk(t, e, markers...); !slices.Equal(found, markers) {
		t.Fatalf("before the erasure, the search finds only %q of %q", found, markers)
	}
	for _, step := range []func(){erase, e.Stop, e.Restart} {
		step()
		if found := onDisk(t, e, append(markers, kept)...); !slices.Equal(found, []string{kept}) {
			t.Fatalf("the data directory holds %q, want only %q", found, kept)
		}
	}
}

func TestAnErasedUserIsGoneFromDiskAndEveryRecordVerifies(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	sync := &v1.SyncUserRequest{ExternalId: "marked-external", DisplayName: "marked-old-name", Email: "marked-mail@example.org", Roles: []string{"reviewer"}}
	id := Must(e.Admin.SyncUser(ctx, sync))(t).User.Id
	sync.DisplayName = "marked-name"
	Must(e.Admin.SyncUser(ctx, sync))(t)
	Must(e.Admin.SyncUser(ctx, &v1.SyncUserRequest{ExternalId: "kept-external", DisplayName: "Cleo", Roles: []string{"reviewer"}}))(t)
	ana := e.Client(Must(e.Admin.CreateToken(ctx, &v1.CreateTokenRequest{UserId: id, Label: "marked-label"}))(t).Token)
	ana.ID = id
	Must(e.Admin.CreateSignInLink(ctx, &v1.CreateSignInLinkRequest{UserId: id}))(t)
	ben, protocolID := e.User("Ben"), e.Publish(PanelOf(1))
	campaign := e.Campaign(ana, ben)
	answered, held := e.Begin(protocolID, &v1.Subject{Id: "answered", CampaignId: campaign}), e.Begin(protocolID, &v1.Subject{Id: "held"})
	e.Review(ana, answered, "panel", Pass)
	claim := e.Claim(ana, held, "panel").Assignment
	Must(ana.SaveDraft(ctx, &v1.SaveDraftRequest{ProcessId: held, AssignmentId: claim.Id, Draft: &v1.Draft{RationaleMd: "marked-draft"}}))(t)

	erase := &v1.EraseUserRequest{UserId: id}
	Refused(ben.EraseUser(ctx, erase))(t, connect.CodePermissionDenied, "wrong_role")
	Refused(e.Admin.EraseUser(ctx, &v1.EraseUserRequest{UserId: e.Admin.Actor(t).UserId}))(t, connect.CodeFailedPrecondition, "last_admin")
	goneFromDisk(t, e, []string{"marked-external", "marked-name", "marked-mail", "marked-label", "marked-draft", "marked-"}, "kept-external", func() {
		for _, released := range []uint32{1, 0} {
			if got := Must(e.Admin.EraseUser(ctx, erase))(t); got.ClaimsReleased != released || got.User.ErasedAt == nil || got.User.DisplayName != identity.ErasedName || got.User.Roles != nil {
				t.Errorf("the erasure gives %v", got)
			}
		}
	})

	Refused(ana.GetCaller(ctx, new(v1.GetCallerRequest)))(t, connect.CodeUnauthenticated, "unauthenticated")
	if got := Must(e.Admin.GetCampaign(ctx, &v1.GetCampaignRequest{CampaignId: campaign}))(t).Campaign.ReviewerUserIds; !slices.Equal(got, []string{ben.ID}) {
		t.Errorf("the campaign has %q", got)
	}
	if got := Must(e.Admin.GetStatistics(ctx, new(v1.GetStatisticsRequest)))(t).Reviewers; len(got) != 1 || got[0].Name != identity.ErasedName {
		t.Errorf("the statistics show %v", got)
	}
	const state = connect.CodeFailedPrecondition
	Refused(e.Admin.CreateUser(ctx, &v1.CreateUserRequest{Id: id, DisplayName: "marked-again"}))(t, state, "erased")
	Refused(e.Admin.UpdateUser(ctx, &v1.UpdateUserRequest{UserId: id, DisplayName: new("marked-again")}))(t, state, "erased")
	Refused(e.Admin.UpdateUser(ctx, &v1.UpdateUserRequest{UserId: id, AddRoles: []string{"reviewer"}}))(t, state, "erased")
	Refused(e.Admin.CreateToken(ctx, &v1.CreateTokenRequest{UserId: id, Label: "marked-again"}))(t, state, "erased")
	Refused(e.Admin.CreateSignInLink(ctx, &v1.CreateSignInLinkRequest{UserId: id}))(t, state, "erased")
	Refused(e.Admin.UpdateCampaignReviewers(ctx, &v1.UpdateCampaignReviewersRequest{CampaignId: campaign, AddUserIds: []string{id}}))(t, state, "erased")
	if found := onDisk(t, e, "marked-"); len(found) > 0 {
		t.Error("a refused request left its text on disk")
	}
	if again := Must(e.Admin.SyncUser(ctx, sync))(t).User.Id; again == id {
		t.Error("a sync revived the id")
	}

	e.Review(ben, held, "panel", Fail)
	released := e.Commits(held)[2].Events[0].GetClaimReleased()
	if released.GetCause() != ev.ReleaseCause_RELEASE_CAUSE_USER_ERASED || e.Process(held).Assignments[0].Status != aggregate.Closed {
		t.Errorf("the claim ended with %v, as %v", released, e.Process(held).Assignments[0])
	}
	e.ExportVerified(answered)
	e.ExportVerified(held)
	e.AuditClean()
}

func TestAnErasedFileIsGoneFromDiskAndSaysSo(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	content := []byte("marked-start" + strings.Repeat(".", 1<<20) + "marked-end")
	file, kept := e.Upload("paper.txt", "text/plain", content), e.Upload("data.txt", "text/plain", []byte("kept-file"))
	ana, protocolID := e.User("Ana"), e.Publish(PanelOf(1))
	subject := &v1.Subject{Id: "s", Artifacts: []*ev.Artifact{file, kept}}
	id := e.Begin(protocolID, subject)
	uri := e.Claim(ana, id, "panel").Bundle.Materials[0].Uri

	erase := &v1.EraseFileRequest{Sha256: file.Sha256}
	Refused(e.User("Site", "platform").EraseFile(ctx, erase))(t, connect.CodePermissionDenied, "wrong_role")
	Refused(e.Admin.EraseFile(ctx, &v1.EraseFileRequest{Sha256: strings.Repeat("0", 64)}))(t, connect.CodeNotFound, "not_found")
	if found := onDisk(t, e, "marked-start", "marked-end"); len(found) > 0 {
		t.Errorf("%q is on disk in the clear", found)
	}
	dir := e.Options.DataDir
	goneFromDisk(t, e, []string{storetest.FileKey(t, dir, file.Sha256)}, storetest.FileKey(t, dir, kept.Sha256), func() {
		Must(e.Admin.EraseFile(ctx, erase))(t)
		Must(e.Admin.EraseFile(ctx, erase))(t)
		Refused(e.Admin.Upload(ctx, content))(t, connect.CodeFailedPrecondition, "erased")
	})

	Refused(ana.Read(ctx, uri))(t, connect.CodeFailedPrecondition, "erased")
	Refused(ana.CreateDownloadLink(ctx, &v1.CreateDownloadLinkRequest{Uri: uri}))(t, connect.CodeFailedPrecondition, "erased")
	if again := e.Begin(protocolID, subject); again != id {
		t.Errorf("repeating the start gives %s", again)
	}
	subject.Id = "another"
	Refused(e.Admin.StartProcess(ctx, &v1.StartProcessRequest{ProtocolId: protocolID, Subject: subject}))(t, connect.CodeInvalidArgument, "invalid_subject", "/artifacts/0/sha256", "erased")
	e.Review(ana, id, "panel", Pass)
	files := e.ExportVerified(id).Files
	if _, has := files[kept.Sha256]; !has || len(files) != 1 {
		t.Errorf("the record holds %v", files)
	}
	e.AuditClean()
}

func TestAnErasureThatWasCutShortIsFinishedAtStart(t *testing.T) {
	t.Parallel()
	e := Start(t)
	ana, admin, file := e.User("marked-name"), e.Admin.Actor(t), e.Upload("paper.txt", "text/plain", []byte("marked-file"))
	id := e.Begin(e.Publish(PanelOf(1)), &v1.Subject{Id: "kept-subject"})
	e.Claim(ana, id, "panel")
	e.StopAndAppend(events.Directory, admin, events.Wrap(&ev.UserErased{UserId: ana.ID}))
	e.StopAndAppend(events.Directory, admin, events.Wrap(&ev.FileErased{Sha256: file.Sha256}))
	markers := []string{"marked-name", storetest.FileKey(t, e.Options.DataDir, file.Sha256)}
	goneFromDisk(t, e, markers, "kept-subject", func() {
		e.Restart()
		Await(t, "the markers are gone", func() bool { return len(onDisk(t, e, markers...)) == 0 })
	})
	if got := e.Process(id).Assignments[0]; got.Status != aggregate.Closed {
		t.Errorf("the claim is %v", got)
	}
	e.AuditClean()
}

func TestAnExactRepeatSucceedsAfterItsFileWasErased(t *testing.T) {
	t.Parallel()
	v, ctx := StartVerification(t, PanelOf(1)), t.Context()
	file := v.Upload("paper.txt", "text/plain", []byte("A paper."))
	file.Size = 0 // which the engine fills in
	subject := &v1.Subject{Id: "s", Title: "S", NoSubmitter: true, Artifacts: []*ev.Artifact{file}}
	process := &v1.StartProcessRequest{ProtocolId: v.Publish(PanelOf(3)), Subject: subject}
	start := &v1.StartRunRequest{ContractId: v.ContractID, Subject: subject}
	processID, runID := Must(v.Admin.StartProcess(ctx, process))(t).Process.Id, Must(v.Admin.StartRun(ctx, start))(t).Run.Id
	report := &v1.ReportStageRequest{RunId: runID, StageKey: "tests", Result: run.Pass, Artifacts: subject.Artifacts}
	Must(v.Admin.ReportStage(ctx, report))(t)

	Must(v.Admin.EraseFile(ctx, &v1.EraseFileRequest{Sha256: file.Sha256}))(t)
	if again := Must(v.Admin.StartProcess(ctx, process))(t); again.Created || again.Process.Id != processID {
		t.Errorf("the process's start gives %v", again)
	}
	if again := Must(v.Admin.StartRun(ctx, start))(t); again.Created || again.Run.Id != runID {
		t.Errorf("the run's start gives %v", again)
	}
	Must(v.Admin.ReportStage(ctx, report))(t)
	subject.Id = "new"
	Refused(v.Admin.StartProcess(ctx, process))(t, connect.CodeInvalidArgument, "invalid_subject", "erased")
}

func TestAFinishedErasureIsNotDoneAgain(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	Must(e.Admin.EraseUser(ctx, &v1.EraseUserRequest{UserId: e.User("Ana").ID}))(t)
	Must(e.Admin.EraseFile(ctx, &v1.EraseFileRequest{Sha256: e.Upload("a.txt", "text/plain", []byte("A")).Sha256}))(t)
	e.Stop()
	st := Must(store.Open(ctx, store.Options{Dir: e.Options.DataDir}))(t)
	defer st.Close()
	commands := &command.Service{Repository: repository.New(st.Log(), e.Clock.Now), Erasures: Must(st.Bucket(ctx, "erasures"))(t)}
	// The service has no files, drafts or identities, so it would panic if it tried to erase any.
	Must(0, commands.FinishErasures(ctx))(t)
	Must(0, commands.Erasures.Each(ctx, "", func(key string, _ []byte) error { return commands.Erasures.Put(ctx, key, []byte("another log")) }))(t)
	if crash.Contain(func() error { return commands.FinishErasures(ctx) })() == nil {
		t.Error("the notes of another log count")
	}
}
