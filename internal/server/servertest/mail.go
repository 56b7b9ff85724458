package servertest

import (
	"cmp"
	"fmt"
	"io"
	"log"
	"mime"
	"mime/multipart"
	"net"
	netmail "net/mail"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/mail"
	"github.com/assize/assize/internal/server"
)

// A Mail is one that a MailServer has taken.
type Mail struct {
	// To is the envelope's recipient.
	To              string
	Header          netmail.Header
	Raw, Text, HTML string
}

// Link returns the first address in the plain text that stands on a line of its own.
func (m Mail) Link() string {
	return strings.TrimSpace(regexp.MustCompile(`(?m)^http\S+`).FindString(m.Text))
}

// A MailServer is an SMTP server on loopback that keeps what it is sent.
type MailServer struct {
	// Address is its host and port.
	Address string

	tb       testing.TB
	running  *smtp.Server
	listener net.Listener

	mu    sync.Mutex
	mails []Mail
	hook  func(step, to string) error
}

// MailPassword is what a MailServer takes from a user who logs in.
const MailPassword = "secretmailpassword"

// StartMailServer starts a server, after configure has changed it.
func StartMailServer(tb testing.TB, configure ...func(*smtp.Server)) *MailServer {
	return ServeMail(tb, Must(net.Listen("tcp", "127.0.0.1:0"))(tb), configure...)
}

// ServeMail is StartMailServer with a given listener, which may speak TLS.
func ServeMail(tb testing.TB, listener net.Listener, configure ...func(*smtp.Server)) *MailServer {
	m := &MailServer{Address: listener.Addr().String(), tb: tb, listener: listener}
	m.running = smtp.NewServer(smtp.BackendFunc(func(*smtp.Conn) (smtp.Session, error) { return &mailSession{server: m}, nil }))
	m.running.ErrorLog = log.New(io.Discard, "", 0)
	for _, change := range configure {
		change(m.running)
	}
	go func() { _ = m.running.Serve(listener) }()
	tb.Cleanup(m.Stop)
	return m
}

// Stop closes the server and its connections.
func (m *MailServer) Stop() { _, _ = m.running.Close(), m.listener.Close() }

// Use makes an engine send through the server.
func (m *MailServer) Use(options *server.Options) {
	options.MailServer = Must(mail.ParseServer("smtp://"+m.Address, "", "Reviews <reviews@example.org>"))(m.tb)
}

// Hook sets a function that can delay or refuse the steps "from", "to" and "data", and "taken", which
// comes after a mail has been kept and before the server says so.
func (m *MailServer) Hook(hook func(step, to string) error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.hook = hook
}

// Mails returns those so far, in order.
func (m *MailServer) Mails() []Mail {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.mails)
}

// Await returns the nth mail, counted from 1, once it has come.
func (m *MailServer) Await(n int) Mail {
	m.tb.Helper()
	Await(m.tb, fmt.Sprint("mail ", n, " comes"), func() bool { return len(m.Mails()) >= n })
	return m.Mails()[n-1]
}

type mailSession struct {
	server *MailServer
	to     string
}

func (s *mailSession) step(name string) error {
	s.server.mu.Lock()
	hook := s.server.hook
	s.server.mu.Unlock()
	if hook == nil {
		return nil
	}
	return hook(name, s.to)
}

func (*mailSession) Reset()                   {}
func (*mailSession) Logout() error            { return nil }
func (*mailSession) AuthMechanisms() []string { return []string{sasl.Plain} }

func (*mailSession) Auth(string) (sasl.Server, error) {
	return sasl.NewPlainServer(func(_, _, password string) error {
		if password != MailPassword {
			return smtp.ErrAuthFailed
		}
		return nil
	}), nil
}

func (s *mailSession) Mail(string, *smtp.MailOptions) error {
	s.to = ""
	return s.step("from")
}

func (s *mailSession) Rcpt(to string, _ *smtp.RcptOptions) error {
	s.to = strings.TrimSpace(s.to + " " + to)
	return s.step("to")
}

func (s *mailSession) Data(data io.Reader) error {
	raw, err := io.ReadAll(data)
	if err = cmp.Or(err, s.step("data")); err != nil {
		return err
	}
	taken := Mail{To: s.to, Raw: string(raw)}
	message, err := netmail.ReadMessage(strings.NewReader(taken.Raw))
	if err != nil {
		return err
	}
	taken.Header = message.Header
	_, parameters, _ := mime.ParseMediaType(message.Header.Get("Content-Type")) // without a boundary, reading a part fails
	parts := multipart.NewReader(message.Body, parameters["boundary"])
	for _, text := range []*string{&taken.Text, &taken.HTML} {
		part, err := parts.NextPart()
		if err == nil {
			raw, err = io.ReadAll(part)
		}
		if *text = string(raw); err != nil {
			return err
		}
	}
	s.server.mu.Lock()
	s.server.mails = append(s.server.mails, taken)
	s.server.mu.Unlock()
	return s.step("taken")
}

// Person creates a user whose address is their name in lower case at example.org.
func (e *Engine) Person(name string, roles ...string) *Client {
	e.tb.Helper()
	request := &v1.CreateUserRequest{DisplayName: name, Email: strings.ToLower(name) + "@example.org", Roles: roles}
	return e.clientOf(Must(e.Admin.CreateUser(e.tb.Context(), request))(e.tb).User.Id)
}

// Invite invites users, and returns their invitations once each has been sent or has met a problem.
func (e *Engine) Invite(userIDs ...string) (invitations []*v1.Invitation) {
	e.tb.Helper()
	Must(e.Admin.InviteUsers(e.tb.Context(), &v1.InviteUsersRequest{UserIds: userIDs}))(e.tb)
	Await(e.tb, "the invitations have gone", func() bool {
		invitations = Must(e.Admin.ListInvitations(e.tb.Context(), &v1.ListInvitationsRequest{UserIds: userIDs}))(e.tb).Invitations
		return !slices.ContainsFunc(invitations, func(one *v1.Invitation) bool {
			return one.Status != v1.InvitationStatus_INVITATION_STATUS_SENT && one.Problem == ""
		})
	})
	return invitations
}

// AdvanceAndMail moves the clock by at least a minute, and waits until the engine and the others that
// share its clock have sent all the mail that is then due.
func (e *Engine) AdvanceAndMail(by time.Duration, others ...*Engine) {
	e.tb.Helper()
	e.Clock.Advance(by)
	surveyed := fmt.Sprintf("assize_mail_survey_time_seconds %g\n", float64(e.Clock.Now().Unix()))
	for _, engine := range append(others, e) {
		Await(e.tb, "the mail has gone", func() bool {
			metrics := ScrapeMetrics(e.tb, engine.URL(), engine.Options.DataDir)
			return strings.Contains(metrics, surveyed) && !regexp.MustCompile(`assize_mails_queued\S* [1-9]`).MatchString(metrics)
		})
	}
}
