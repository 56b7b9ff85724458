package mail_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/emersion/go-smtp"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/server"
	. "github.com/assize/assize/internal/server/servertest"
	"github.com/assize/assize/internal/store/storetest"
)

const day = 24 * time.Hour

func monthLong(seats int) string {
	return strings.Replace(PanelOf(seats), "hours: 72", "hours: 720", 1)
}

// inbox returns a function that gives the mails since it was last called, each as its address and its subject, sorted.
func inbox(post *MailServer) func() []string {
	read := len(post.Mails())
	return func() (lines []string) {
		for _, got := range post.Mails()[read:] {
			lines, read = append(lines, strings.TrimSuffix(got.To, "@example.org")+": "+got.Header.Get("Subject")), read+1
		}
		slices.Sort(lines)
		return lines
	}
}

func wantMails(t *testing.T, got []string, want ...string) {
	t.Helper()
	if slices.Sort(want); !slices.Equal(got, want) {
		t.Fatalf("got %d mails, and want %d:\n%.500s\n%.500s", len(got), len(want), strings.Join(got, "; "), strings.Join(want, "; "))
	}
}

func form(t *testing.T, url, cookie, body string) (status int, page string) {
	t.Helper()
	status, _, page = Fetch(t, http.MethodPost, url, strings.NewReader(body), "Cookie", cookie, "Content-Type", "application/x-www-form-urlencoded")
	return status, page
}

func TestAThousandReviewersOnTwoEnginesGetOneReminderADayUntilTheyAreDone(t *testing.T) {
	t.Parallel()
	post, ctx := StartMailServer(t), t.Context()
	e := Start(t, post.Use, func(o *server.Options) { o.NATSURL = storetest.Server(t) })
	other, news := e.Beside(), inbox(post)
	// Each group of 25 has one process, with a seat for each of them.
	const groups, size = 40, 25
	protocol := e.Publish(strings.Replace(monthLong(size), "any_participant", "campaign_reviewers", 1))
	var ids, processes []string
	for i := range groups * size {
		ids = append(ids, Must(e.Admin.CreateUser(ctx, &v1.CreateUserRequest{DisplayName: "R", Email: fmt.Sprint(i, "@example.org")}))(t).User.Id)
	}
	to := func(first int, subject string) (lines []string) {
		for i := first; i < len(ids); i++ {
			lines = append(lines, fmt.Sprint(i, ": ", subject))
		}
		return lines
	}
	Must(e.Admin.InviteUsers(ctx, &v1.InviteUsersRequest{UserIds: ids}))(t)
	e.AdvanceAndMail(time.Minute, other)
	wantMails(t, news(), to(0, "You are invited to review")...)
	for group := range slices.Chunk(ids, size) {
		campaign := Must(e.Admin.CreateCampaign(ctx, &v1.CreateCampaignRequest{Name: "C", ReviewerUserIds: group}))(t).Campaign.Id
		processes = append(processes, e.Begin(protocol, &v1.Subject{Id: campaign, CampaignId: campaign}))
	}

	done := 0
	for range 3 {
		e.AdvanceAndMail(time.Minute, other)
		wantMails(t, news(), to(done, "1 review is waiting for you")...)
		other.Stop()
		other.Restart()
		e.AdvanceAndMail(12*time.Hour, other)
		for until := done + 30; done < until; done++ {
			e.Review(e.Client(Must(e.Admin.CreateToken(ctx, &v1.CreateTokenRequest{UserId: ids[done]}))(t).Token), processes[done/size], "panel", Pass)
		}
		e.AdvanceAndMail(12*time.Hour-time.Minute, other)
		wantMails(t, news())
	}
	for _, id := range processes[done/size:] {
		Must(e.Admin.CancelProcess(ctx, &v1.CancelProcessRequest{ProcessId: id, Reason: "Over"}))(t)
	}
	e.AdvanceAndMail(day, other)
	wantMails(t, news())
}

func TestRemindersGoOnlyToThoseWhoWereInvitedOrAsked(t *testing.T) {
	t.Parallel()
	post, ctx := StartMailServer(t), t.Context()
	e := Start(t, post.Use)
	ana, ben, declined, left := e.Person("Ana"), e.Person("Ben"), e.Person("Declined"), e.Person("Left")
	e.Person("Uninvited")
	Must(e.Admin.SyncUser(ctx, &v1.SyncUserRequest{ExternalId: "s", DisplayName: "Synced", Email: "synced@example.org", Roles: []string{"reviewer"}}))(t)
	early := e.Begin(e.Publish(monthLong(3)), &v1.Subject{Id: "early"})
	e.Invite(ana.ID, declined.ID, left.ID)
	WantMentions(t, []string{post.Await(1).Text}, "1 review is waiting for you. Its deadline is Wednesday 1 April, 09:00 UTC")
	e.Decline(declined, early, "panel")
	Must(e.Admin.DeactivateUser(ctx, &v1.DeactivateUserRequest{UserId: left.ID}))(t)
	news := inbox(post)
	e.AdvanceAndMail(day - time.Minute)
	wantMails(t, news()) // the invitation was that day's reminder
	e.AdvanceAndMail(time.Minute)
	wantMails(t, news(), "ana: 1 review is waiting for you")

	reminder := post.Await(4)
	stop := strings.Trim(reminder.Header.Get("List-Unsubscribe"), "<>")
	if reminder.Link() != e.URL()+"/reviews" || reminder.Header.Get("List-Unsubscribe-Post") != "List-Unsubscribe=One-Click" || !strings.Contains(reminder.Text, stop) || !strings.Contains(reminder.HTML, stop) {
		t.Errorf("the reminder is:\n%s", reminder.Raw)
	}
	WantResponse(t, http.MethodPost, stop+"X", "", http.StatusNotFound, "not copied whole")
	WantResponse(t, http.MethodPost, strings.Replace(stop, ana.ID, declined.ID, 1), "", http.StatusNotFound, "not copied whole")
	for range 2 {
		WantResponse(t, http.MethodGet, stop, "", http.StatusOK, "Stop reminders?")
	}
	if status, _, page := Fetch(t, http.MethodPost, stop, strings.NewReader("List-Unsubscribe=One-Click"), "Sec-Fetch-Site", "cross-site"); status != http.StatusOK || !strings.Contains(page, "Reminders are off") {
		t.Errorf("unsubscribing gave %d %s", status, page)
	}
	e.Invite(ana.ID)
	_, cookie := e.SignIn(ben)
	WantResponse(t, http.MethodGet, e.URL()+"/reviews/reminders", "", http.StatusOK, "Reminders are off", "Cookie", cookie)
	form(t, e.URL()+"/reviews/reminders", cookie, "reminders=on")
	e.Begin(e.Publish(monthLong(2)), &v1.Subject{Id: "late"})
	e.AdvanceAndMail(day)
	wantMails(t, news(), "ana: You are invited to review", "ben: 2 reviews are waiting for you", "declined: 1 review is waiting for you")
}

func TestAReminderThatIsPutOffIsTriedAgainAndOneThatIsRefusedWaitsADay(t *testing.T) {
	t.Parallel()
	post := StartMailServer(t)
	e := Start(t, post.Use)
	ana, ben := e.Person("Ana"), e.Person("Ben")
	e.Invite(ana.ID, ben.ID)
	tried, news := make(chan string, 2), inbox(post)
	post.Hook(func(step, to string) error {
		if step != "to" {
			return nil
		}
		tried <- to
		return &smtp.SMTPError{Code: map[string]int{"ana@example.org": 452, "ben@example.org": 550}[to], Message: "secretreply"}
	})
	e.Begin(e.Publish(monthLong(2)), &v1.Subject{Id: "s"})
	e.Clock.Advance(time.Minute)
	_, _ = <-tried, <-tried
	e.Stop()
	post.Hook(nil)
	e.Restart()
	e.AdvanceAndMail(time.Minute)
	wantMails(t, news(), "ana: 1 review is waiting for you")

	if len(FilesHolding(t, e.Options.DataDir, "secretreply")) == 0 {
		t.Fatal("the search finds nothing even before the erasure")
	}
	Must(e.Admin.EraseUser(t.Context(), &v1.EraseUserRequest{UserId: ben.ID}))(t)
	for _, text := range []string{"secretreply", "ben@example.org", `"mailed":{"user_id":"` + ben.ID} {
		if found := FilesHolding(t, e.Options.DataDir, text); len(found) > 0 {
			t.Errorf("%s is still in %v", text, found)
		}
	}
}

func TestAnOrganizerNudgesEachPersonAtMostOnceADay(t *testing.T) {
	t.Parallel()
	post := StartMailServer(t)
	e := Start(t, post.Use)
	ana, ben, done := e.Person("Ana"), e.Person("Ben"), e.Person("Done")
	e.Person("Uninvited")
	e.BeginAndAnswer(e.Publish(monthLong(4)), "s", []*Client{done}, Pass)
	e.Invite(ana.ID, ben.ID, done.ID)
	_, cookie := e.SignIn(e.User("Organizer", "platform"))
	news, page := inbox(post), e.URL()+"/progress/nudge"
	WantResponse(t, http.MethodGet, e.URL()+"/progress", "", http.StatusOK, "/progress/nudge?reviewer="+ana.ID, "Cookie", cookie)
	for _, text := range []string{"Nudge 2 people", "1 person gets no reminders"} {
		WantResponse(t, http.MethodGet, page, "", http.StatusOK, text, "Cookie", cookie)
	}
	e.AdvanceAndMail(12 * time.Hour)
	const nudge = ": From the organizers: 1 review is waiting for you"
	post.Hook(func(step, _ string) error {
		return map[string]error{"to": &smtp.SMTPError{Code: 550, Message: "no"}}[step]
	})
	form(t, page, cookie, "reviewer=Ana")
	e.AdvanceAndMail(time.Minute)
	WantResponse(t, http.MethodGet, page, "", http.StatusOK, "refused the last nudge to 1 person", "Cookie", cookie)
	post.Hook(nil)
	form(t, page, cookie, "reviewer=Ana")
	e.AdvanceAndMail(time.Minute)
	wantMails(t, news(), "ana"+nudge)
	for range 2 {
		form(t, page, cookie, "")
		e.AdvanceAndMail(time.Minute)
	}
	wantMails(t, news(), "ben"+nudge)
	WantResponse(t, http.MethodGet, page, "", http.StatusOK, "2 people have been nudged", "Cookie", cookie)
	e.AdvanceAndMail(23 * time.Hour)
	wantMails(t, news()) // a nudge stands in for the next reminder

	_, cookie = e.SignIn(e.User("Both", "platform", "reviewer"))
	if status, _ := form(t, page, cookie, ""); status != http.StatusForbidden {
		t.Errorf("an organizer who reviews got %d", status)
	}
}

func TestOrganizersAreWarnedBeforeADeadlinePasses(t *testing.T) {
	t.Parallel()
	post, ctx := StartMailServer(t), t.Context()
	e := Start(t, post.Use)
	e.Reviewers(1)
	e.Person("Uninvited", "platform")
	author := e.Person("Author", "platform")
	synced := Must(e.Admin.SyncUser(ctx, &v1.SyncUserRequest{ExternalId: "s", DisplayName: "Synced", Email: "synced@example.org", Roles: []string{"reviewer"}}))(t).User.Id
	e.Invite(e.Person("Chair", "platform").ID, author.ID, synced)
	// A delegate sets this organizer's address, so it gets nothing that only an organizer may know.
	e.SetRoles(&Client{ID: synced}, "platform")
	news := inbox(post)
	e.Begin(e.Publish(PanelOf(1)), &v1.Subject{Id: "slow", SubmitterUserId: author.ID})
	e.AdvanceAndMail(time.Hour)
	wantMails(t, news())
	e.AdvanceAndMail(7 * time.Hour) // a tenth of its time has gone, and nothing has been decided
	wantMails(t, news(), "chair: 1 process is likely to miss its deadline")
	WantMentions(t, []string{post.Await(4).Text}, "1 process will run out of time at the present pace", "Thursday 5 March, 09:00 UTC (2 days from now)", e.URL()+"/progress")
	e.AdvanceAndMail(4 * time.Hour)
	wantMails(t, news())

	e.Begin(e.Publish(strings.Replace(PanelOf(3), "hours: 72", "hours: 6", 1)), &v1.Subject{Id: "urgent"})
	e.AdvanceAndMail(time.Minute)
	wantMails(t, news(), "author: 1 process is likely to miss its deadline", "chair: 2 processes are likely to miss their deadlines")
	e.AdvanceAndMail(4 * time.Hour)
	wantMails(t, news())
	e.AdvanceAndMail(20 * time.Hour)
	wantMails(t, news(), "chair: 1 process is likely to miss its deadline")
}

func TestARefusedSignInLinkLeavesAnInvitationsRemindersOn(t *testing.T) {
	t.Parallel()
	post := StartMailServer(t)
	e := Start(t, post.Use)
	ana, held, release := e.Person("Ana"), make(chan struct{}), make(chan struct{})
	post.Hook(func(step, _ string) error {
		if step != "to" {
			return nil
		}
		close(held)
		select {
		case <-release:
		case <-t.Context().Done():
		}
		return &smtp.SMTPError{Code: 550, Message: "no"}
	})
	form(t, e.URL()+"/reviews/sign-in", "", "email=ana@example.org")
	<-held
	post.Hook(nil)
	e.Invite(ana.ID)
	close(release)
	e.AdvanceAndMail(time.Minute)
	_, cookie := e.SignIn(ana)
	WantResponse(t, http.MethodGet, e.URL()+"/reviews/reminders", "", http.StatusOK, "Reminders are on", "Cookie", cookie)
}
