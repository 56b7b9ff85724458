package mail

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	netmail "net/mail"
	"net/url"
	"strconv"
	"strings"
	"time"

	gomail "github.com/wneessen/go-mail"
	"github.com/wneessen/go-mail/smtp"

	"github.com/assize/assize/internal/quote"
)

// PasswordVariable is the environment variable that holds the SMTP password.
const PasswordVariable = "ASSIZE_SMTP_PASSWORD"

const (
	// plainHost is the one host that mail may reach without TLS.
	plainHost   = "127.0.0.1"
	dialTimeout = 10 * time.Second
	// mailTimeout bounds the greeting with the login, and each mail.
	mailTimeout = 2 * time.Minute
	// stopTimeout is how long a mail that is under way may take once the engine stops.
	stopTimeout = 2 * time.Second
)

// A Server is an SMTP server, and how to send through it.
type Server struct {
	// Roots are the authorities of its certificate; nil means the system's.
	Roots *x509.CertPool

	host           string
	port           int
	implicitTLS    bool
	user, password string
	from           *netmail.Address
}

// ParseServer reads the operator's settings: smtp://USER@HOST:PORT or smtps://..., a password, and the sender.
func ParseServer(address, password, from string) (*Server, error) {
	parsed, err := url.Parse(address)
	if err != nil || (parsed.Scheme != "smtp" && parsed.Scheme != "smtps") || parsed.Hostname() == "" || len(parsed.Path) > 1 || parsed.RawQuery != "" {
		return nil, errors.New("--smtp must be smtp://USER@HOST:PORT for STARTTLS, or smtps://USER@HOST:PORT for TLS from the start") // not quoted: it may hold a password
	}
	s := &Server{host: parsed.Hostname(), implicitTLS: parsed.Scheme == "smtps", user: parsed.User.Username(), password: password}
	port, err := strconv.ParseUint(cmp.Or(parsed.Port(), map[string]string{"smtp": "587", "smtps": "465"}[parsed.Scheme]), 10, 16)
	switch _, hasPassword := parsed.User.Password(); {
	case err != nil || port == 0:
		return nil, errors.New("the port in --smtp must be from 1 to 65535")
	case hasPassword:
		return nil, errors.New("other users of this machine could read a password in --smtp; put it in " + PasswordVariable)
	case s.user != "" && password == "":
		return nil, errors.New("--smtp names a user, so " + PasswordVariable + " must hold their password")
	case s.user == "" && password != "":
		return nil, errors.New(PasswordVariable + " is set, so --smtp must name its user, as in smtp://USER@HOST")
	}
	s.port = int(port)
	if s.from, err = netmail.ParseAddress(from); err != nil {
		return nil, quote.Errorf("--mail-from must be an address, such as reviews@example.org or \"Reviews <reviews@example.org>\", and not %q", from)
	}
	return s, nil
}

// IsLocal reports whether the server is on this machine.
func (s *Server) IsLocal() bool { return s.host == plainHost }

// A connection is open from a worker's first mail until its queue is empty or something fails.
type connection struct {
	server *Server
	client *gomail.Client
	smtp   *smtp.Client
	// hangUp closes the socket.
	hangUp func()
}

func (c *connection) isOpen() bool { return c.smtp != nil }

func (c *connection) open(ctx context.Context) (err error) {
	s := c.server
	// Traffic within one machine cannot be intercepted on the network,
	// and a local relay's certificate is seldom valid.
	plain := s.IsLocal() && !s.implicitTLS
	secure := &tls.Config{ServerName: s.host, RootCAs: s.Roots, InsecureSkipVerify: plain}
	policy := gomail.TLSMandatory
	if plain {
		policy = gomail.TLSOpportunistic
	}
	options := []gomail.Option{
		gomail.WithPort(s.port), gomail.WithTLSPolicy(policy), gomail.WithTLSConfig(secure), gomail.WithTimeout(mailTimeout),
		gomail.WithHELO(domainOf(s.from)), gomail.WithoutNoop(), gomail.WithoutRset(),
		// The library neither closes its socket after a failure, nor stops waiting when its context ends.
		gomail.WithDialContextFunc(func(dialing context.Context, network, address string) (net.Conn, error) {
			socket, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(dialing, network, address)
			if err != nil {
				return nil, err
			}
			forget := context.AfterFunc(ctx, func() { time.AfterFunc(stopTimeout, func() { _ = socket.Close() }) })
			c.hangUp = func() { _, _ = forget(), socket.Close() }
			if s.implicitTLS {
				return tls.Client(socket, secure), nil
			}
			return socket, nil
		}),
	}
	if s.implicitTLS {
		options = append(options, gomail.WithSSL())
	}
	if s.user != "" {
		options = append(options, gomail.WithUsername(s.user), gomail.WithPassword(s.password), gomail.WithOpportunisticSMTPAuth(gomail.SMTPAuthPlain, gomail.SMTPAuthLogin))
	}
	if c.client, err = gomail.NewClient(s.host, options...); err == nil {
		c.smtp, err = c.client.DialToSMTPClientWithContext(ctx)
	}
	if err != nil {
		return fmt.Errorf("connect to %s: %w", net.JoinHostPort(s.host, strconv.Itoa(s.port)), err)
	}
	return nil
}

func (c *connection) close() {
	if c.isOpen() && c.smtp.UpdateDeadline(stopTimeout) == nil {
		_ = c.smtp.Quit() // every mail has had its answer
	}
	if c.hangUp != nil {
		c.hangUp()
	}
	c.smtp, c.hangUp = nil, nil
}

// A result is how an attempt ended. Its text is a label of the metric.
type result string

const (
	sent result = "ok"
	// deferred is a temporary refusal of one mail, and refused a permanent one.
	deferred result = "deferred"
	refused  result = "refused"
	// unconfirmed means that the whole mail was handed over, and no answer came.
	unconfirmed result = "unconfirmed"
	// unreachable is a failure that is not about one mail: the connection, the login or the sender's address.
	unreachable result = "unreachable"
)

type outcome struct {
	result  result
	problem string
	// code is that of the server's reply, or 0 if there was none.
	code int
}

// serverWide are the replies that are not about the mail that got them.
var serverWide = map[int]string{421: "the server takes no more mail for now", 530: "the server wants a login, or TLS"}

// maxProblem is how many characters of a server's reply are kept.
const maxProblem = 300

func (c *connection) send(message *gomail.Msg) outcome {
	err := c.client.SendWithSMTPClient(c.smtp, message)
	if message.IsDelivered() {
		return outcome{result: sent}
	}
	failure, _ := errors.AsType[*gomail.SendError](err)
	got := outcome{deferred, fmt.Sprintf("%.*s", maxProblem, quote.Line(serverWords(err))), failure.ErrorCode()}
	if got.code == 0 || failure.Reason == gomail.ErrSMTPData { // after any other reply, the next mail can follow
		c.close()
	}
	switch {
	case failure == nil || failure.Reason == gomail.ErrSMTPMailFrom || failure.Reason == gomail.ErrConnCheck:
		got.result = unreachable
	case serverWide[got.code] != "":
		got.result, got.problem = unreachable, fmt.Sprint(got.code, ": ", serverWide[got.code]) // its own words may name the reader
	case got.code >= 500:
		got.result = refused
	case got.code == 0 && failure.Reason == gomail.ErrSMTPDataClose:
		got.result = unconfirmed
	}
	return got
}

// serverWords cuts the list of recipients and ids off the library's error.
func serverWords(err error) string {
	words, _, _ := strings.Cut(err.Error(), ", affected ")
	return words
}
