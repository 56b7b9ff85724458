package mail_test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/emersion/go-smtp"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/mail"
	"github.com/assize/assize/internal/server"
	. "github.com/assize/assize/internal/server/servertest"
)

func invite(t *testing.T, e *Engine, user *Client) {
	Must(e.Admin.InviteUsers(t.Context(), &v1.InviteUsersRequest{UserIds: []string{user.ID}}))(t)
}

// awaitInvitation waits until a user's invitation, written as its status and its problems, holds the text.
func awaitInvitation(t *testing.T, e *Engine, user *Client, text string) {
	t.Helper()
	Await(t, "the invitation is "+text, func() bool {
		listed := Must(e.Admin.ListInvitations(t.Context(), &v1.ListInvitationsRequest{UserIds: []string{user.ID}}))(t)
		return strings.Contains(events.Word(listed.Invitations[0].Status)+": "+listed.Invitations[0].Problem+listed.ServerProblem, text)
	})
}

func TestEachInvitationHasItsOwnOutcome(t *testing.T) {
	t.Parallel()
	keepLog, logged := KeepLog(t)
	post, ctx := StartMailServer(t), t.Context()
	e := Start(t, post.Use, keepLog)
	post.Hook(func(step, to string) error {
		if code := map[string]int{"to unknown@example.org": 550, "data spam@example.org": 554, "to grey@example.org": 451}[step+" "+to]; code != 0 {
			return &smtp.SMTPError{Code: code, Message: "not for " + to}
		}
		return nil
	})
	left, grey := e.Person("Left"), e.Person("Grey")
	Must(e.Admin.DeactivateUser(ctx, &v1.DeactivateUserRequest{UserId: left.ID}))(t)
	e.Person("Twin")
	var outcomes []string
	for _, one := range e.Invite(e.Person("Unknown").ID, e.Person("Spam").ID, grey.ID, e.User("Nowhere").ID, left.ID, e.Person("Twin").ID, e.Person("Ana").ID) {
		outcomes = append(outcomes, one.Name+" "+events.Word(one.Status)+": "+one.Problem)
	}
	WantMentions(t, outcomes, "Unknown failed", "550", "not for unknown@example.org", "Spam failed", "Grey queued", "451", "Nowhere failed", "has no address",
		"Left failed", "is deactivated", "Twin failed: several users", "Ana sent")
	Refused(e.Admin.InviteUsers(ctx, &v1.InviteUsersRequest{UserIds: []string{grey.ID, "usr_0000nobody"}}))(t, connect.CodeNotFound, "not_found")
	Refused(Start(t).Admin.InviteUsers(ctx, new(v1.InviteUsersRequest)))(t, connect.CodeFailedPrecondition, "not_set_up", "--smtp")
	for _, result := range []string{"ok", "deferred", "refused"} {
		e.AwaitMetric(fmt.Sprintf(`assize_mails_total{kind="invitation",result=%q}`, result))
	}

	e.Stop()
	post.Hook(nil)
	e.Restart()
	e.AdvanceAndMail(time.Minute)
	if mails := post.Mails(); len(mails) != 2 || mails[1].To != "grey@example.org" {
		t.Errorf("there are %d mails, the last to %s", len(mails), mails[len(mails)-1].To)
	}
	e.Stop()
	if text := logged(); !strings.Contains(text, "result=refused code=550") || strings.Contains(text, "@example.org") || strings.Contains(text, "sign-in/") {
		t.Errorf("the log is:\n%s", text)
	}
}

func TestMailWaitsForAServerThatIsDownAndIsThenSentOnce(t *testing.T) {
	t.Parallel()
	post := StartMailServer(t)
	e := Start(t, post.Use)
	ana, late, gone := e.Person("Ana"), e.Person("Late"), e.Person("Gone")
	post.Stop()
	invite(t, e, late)
	e.Clock.Advance(72 * time.Hour)
	for _, user := range []*Client{ana, ana, gone} {
		invite(t, e, user)
	}
	awaitInvitation(t, e, ana, "queued: connect to "+post.Address)
	e.AwaitMetric(`assize_mails_total{kind="invitation",result="unreachable"}`)
	Must(e.Admin.EraseUser(t.Context(), &v1.EraseUserRequest{UserId: gone.ID}))(t)
	e.Stop()
	post = StartMailServer(t)
	post.Use(&e.Options)
	e.Restart()
	e.AdvanceAndMail(time.Minute)
	awaitInvitation(t, e, late, "failed: the mail server could not be reached in time")
	if mails := post.Mails(); len(mails) != 1 || mails[0].To != "ana@example.org" {
		t.Errorf("the mails are %v", mails)
	}
}

func TestAServerThatHangsDelaysNoCommandAndGetsNoMailTwice(t *testing.T) {
	t.Parallel()
	// Before it has the mail, it is sent again after the restart. Afterwards it is not.
	for _, step := range []string{"to", "taken"} {
		post, hanging := StartMailServer(t), make(chan struct{})
		e := Start(t, post.Use)
		post.Hook(func(at, to string) error {
			if at == step && to == "ana@example.org" {
				close(hanging)
				<-t.Context().Done()
			}
			return nil
		})
		ana := e.Person("Ana")
		invite(t, e, ana)
		<-hanging
		e.BeginAndAnswer(e.Publish(PanelOf(1)), "s", []*Client{e.Person("Ben")}, Pass)
		before := len(post.Mails())
		WantResponse(t, http.MethodPost, e.URL()+"/reviews/sign-in", "email=ben@example.org", http.StatusOK, "on its way", "Content-Type", "application/x-www-form-urlencoded")
		post.Await(before + 1)
		e.Stop()
		post.Hook(nil)
		e.Restart()
		e.AdvanceAndMail(time.Minute)
		awaitInvitation(t, e, ana, map[string]string{"to": "sent", "taken": "unconfirmed"}[step])
		if count := len(post.Mails()); count != 2 {
			t.Errorf("after hanging at %q, the server has %d mails", step, count)
		}
		_, cookie := e.SignIn(ana)
		WantResponse(t, http.MethodGet, e.URL()+"/reviews/reminders", "", http.StatusOK, "Reminders are on", "Cookie", cookie)
	}
}

func TestAReplyAboutTheWholeServerCostsNoMail(t *testing.T) {
	t.Parallel()
	post := StartMailServer(t)
	e := Start(t, post.Use)
	for i, code := range []int{421, 530} {
		post.Hook(func(step, _ string) error {
			return map[string]error{"to": &smtp.SMTPError{Code: code, Message: "no"}}[step]
		})
		user := e.Person(fmt.Sprint("User", code))
		invite(t, e, user)
		awaitInvitation(t, e, user, fmt.Sprint("queued: ", code))
		post.Hook(nil)
		post.Await(i + 1)
	}
}

func TestMailNeedsTLSBeyondOneAddress(t *testing.T) {
	t.Parallel()
	// Its certificate is for 127.0.0.1, and not for localhost.
	https := httptest.NewTLSServer(http.NotFoundHandler())
	https.Close()
	roots, secure := x509.NewCertPool(), &tls.Config{Certificates: https.TLS.Certificates}
	roots.AddCert(https.Certificate())
	plain, upgrading := StartMailServer(t), StartMailServer(t, func(s *smtp.Server) { s.TLSConfig = secure })
	encrypted := ServeMail(t, Must(tls.Listen("tcp", "127.0.0.1:0", secure))(t), func(s *smtp.Server) { s.AllowInsecureAuth = true })
	for _, c := range []struct {
		server                 *MailServer
		address, password, was string
		roots                  *x509.CertPool
	}{
		{plain, "smtp://localhost", "", "does not support STARTTLS", roots},
		{upgrading, "smtp://me@localhost", MailPassword, "certificate", roots},
		{upgrading, "smtp://me@127.0.0.1", MailPassword, "sent", nil},
		{encrypted, "smtps://me@127.0.0.1", MailPassword, "certificate", x509.NewCertPool()},
		{encrypted, "smtps://me@127.0.0.1", "wrong", "Authentication failed", roots},
		{encrypted, "smtps://me@127.0.0.1", MailPassword, "sent", roots},
	} {
		_, port, _ := net.SplitHostPort(c.server.Address)
		e := Start(t, func(o *server.Options) {
			o.PublicURL, o.MailServer = "https://reviews.example.org", Must(mail.ParseServer(c.address+":"+port, c.password, "reviews@example.org"))(t)
			o.MailServer.Roots = c.roots
		})
		ana, before := e.Person("Ana"), len(c.server.Mails())
		invite(t, e, ana)
		if awaitInvitation(t, e, ana, c.was); (len(c.server.Mails()) > before) != (c.was == "sent") {
			t.Errorf("through %s, the mails went from %d to %d", c.address, before, len(c.server.Mails()))
		}
		e.Stop()
	}
}

func TestSettingsThatCannotWorkAreRefused(t *testing.T) {
	t.Parallel()
	for _, c := range [][4]string{
		{"mail.example.org:587", "", "a@example.org", "must be smtp://"},
		{"smtp://mail.example.org?tls=no", "", "a@example.org", "must be smtp://"},
		{"smtp://mail.example.org:70000", "", "a@example.org", "port"},
		{"smtp://me:hunter2@mail.example.org", "", "a@example.org", "put it in ASSIZE_SMTP_PASSWORD"},
		{"smtp://me@mail.example.org", "", "a@example.org", "must hold their password"},
		{"smtp://mail.example.org", "hunter2", "a@example.org", "must name its user"},
		{"smtp://mail.example.org", "", "a@example.org\r\nBcc: b@example.org", "--mail-from must be an address"},
	} {
		if _, err := mail.ParseServer(c[0], c[1], c[2]); err == nil || !strings.Contains(err.Error(), c[3]) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gave %v", c, err)
		}
	}
}

func TestANameStaysText(t *testing.T) {
	t.Parallel()
	post := StartMailServer(t)
	e := Start(t, post.Use)
	for i, name := range []string{
		"Ana\r\nBcc: other@example.org\r\n\r\nhttp://elsewhere.example", `"Ben" <other@example.org>, <a href="//elsewhere.example">{{.Link}}</a>\`,
		"=?utf-8?q?Cy=0D=0ABcc=3A_other=40example=2Eorg?=", "Dee\n.\nQUIT\u2028\u202e\x00", strings.Repeat("語", 200), `Zoë "Z" O'Neil, Jr. <z@example.org>\`,
	} {
		address := fmt.Sprintf("user%d@example.org", i)
		e.Invite(Must(e.Admin.CreateUser(t.Context(), &v1.CreateUserRequest{DisplayName: name, Email: address}))(t).User.Id)
		got := post.Await(i + 1)
		to := Must(got.Header.AddressList("To"))(t)
		if got.To != address || len(to) != 1 || to[0].Address != address || strings.ContainsAny(to[0].Name, "\r\n") || got.Header.Get("Bcc") != "" {
			t.Errorf("the mail for %q went to %s, as %v", name, got.To, to)
		}
		greeting, _, _ := strings.Cut(got.Text, "\r\n")
		if !strings.HasSuffix(greeting, ",") || !strings.HasPrefix(got.Link(), e.URL()) || strings.Count(got.HTML, "<a ") != 1 || strings.ContainsAny(got.Text+got.HTML, "\u2028\u202e\x00") {
			t.Errorf("the mail for %q is:\n%s\n%s", name, got.Text, got.HTML)
		}
	}
}
