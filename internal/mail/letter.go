package mail

import (
	"crypto/rand"
	"embed"
	html "html/template"
	netmail "net/mail"
	"strings"
	text "text/template"
	"time"

	"github.com/dustin/go-humanize"
	gomail "github.com/wneessen/go-mail"

	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/quote"
)

//go:embed letter.txt letter.html
var files embed.FS

var (
	textLayout = text.Must(text.ParseFS(files, "letter.txt"))
	htmlLayout = html.Must(html.ParseFS(files, "letter.html"))
)

// A letter is what one mail says. The reader's own name is the only text in it that a user wrote.
type letter struct {
	Subject    string
	Paragraphs []string
	// Action names the Link. Footnote follows it.
	Action, Link, Footnote string
	// Unsubscribe is the address that stops such mails, or "".
	Unsubscribe string

	// deadline is the one that the letter names, or zero.
	deadline       time.Time
	to             identity.Addressee
	unsubscribeKey string
}

// Name returns the reader's name as one line.
func (l *letter) Name() string {
	return quote.Line(strings.Join(strings.Fields(l.to.DisplayName), " "))
}

func (l *letter) message(from *netmail.Address) (*gomail.Msg, error) {
	message := gomail.NewMsg(gomail.WithNoDefaultUserAgent())
	message.FromMailAddress(from)
	message.ToMailAddress(&netmail.Address{Name: l.Name(), Address: l.to.Email})
	message.Subject(l.Subject)
	message.SetMessageIDWithValue(strings.ToLower(rand.Text()) + "@" + domainOf(from))
	message.SetGenHeader("Auto-Submitted", "auto-generated")
	if l.Unsubscribe != "" {
		message.SetListUnsubscribe(l.Unsubscribe)
		message.SetListUnsubscribePost()
	}
	if err := message.SetBodyTextTemplate(textLayout, l); err != nil {
		return nil, err
	}
	return message, message.AddAlternativeHTMLTemplate(htmlLayout, l)
}

func domainOf(address *netmail.Address) string {
	return address.Address[strings.LastIndexByte(address.Address, '@')+1:]
}

// when writes a deadline. The engine does not know its reader's time zone, so it also says how far off that is.
func when(deadline, now time.Time) string {
	return deadline.UTC().Format("Monday 2 January, 15:04 UTC") + " (" + humanize.RelTime(deadline, now, "ago", "from now") + ")"
}
