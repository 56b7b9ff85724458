package identity

import (
	"context"
	"time"
)

// A Mailbox is what the engines remember about the mail to one user. It holds no link and no text of
// a mail: those are made as it is sent.
type Mailbox struct {
	// Reminders is nil until the user is invited by mail, or chooses.
	Reminders *bool `json:"reminders,omitempty"`
	// UnsubscribeKey is in each reminder, and can only stop them.
	UnsubscribeKey string `json:"unsubscribe_key,omitempty"`
	// LinksAskedAt is when the latest sign-in links were asked for, oldest first.
	LinksAskedAt [3]time.Time `json:"links_asked_at,omitzero"`

	SignIn     Delivery `json:"sign_in,omitzero"`
	Invitation Delivery `json:"invitation,omitzero"`
	Reminder   Delivery `json:"reminder,omitzero"`
	Nudge      Delivery `json:"nudge,omitzero"`
	Deadlines  Delivery `json:"deadlines,omitzero"`

	// Erased is set in the otherwise empty mailbox of an erased user.
	Erased bool `json:"erased,omitempty"`
}

// WantsReminders reports whether the user was invited by mail or asked for reminders, and has not stopped them.
func (m Mailbox) WantsReminders() bool { return m.Reminders != nil && *m.Reminders }

// A Delivery is the state of one kind of mail to one user.
type Delivery struct {
	// AskedAt is when someone last asked for it. Queued is set from then until it is handed over or given up.
	AskedAt time.Time `json:"asked_at,omitzero"`
	Queued  bool      `json:"queued,omitempty"`
	// SentAt is when it was last handed to the mail server. Confirmed is set if the server is known to have taken it.
	SentAt    time.Time `json:"sent_at,omitzero"`
	Confirmed bool      `json:"confirmed,omitempty"`
	// AddressHash is of the address that it was handed over for.
	AddressHash []byte `json:"address_sha256,omitempty"`
	// Deadline is the one that it named.
	Deadline time.Time `json:"deadline,omitzero"`
	// Problem says why the last attempt failed. Failures counts such attempts in a row, and RetryAt is the time of the next.
	Problem  string    `json:"problem,omitempty"`
	Failures int       `json:"failures,omitempty"`
	RetryAt  time.Time `json:"retry_at,omitzero"`
}

// Mailbox returns a user's mailbox, which is empty if they have had no mail.
func (s *Service) Mailbox(ctx context.Context, userID string) (Mailbox, error) {
	box, _, err := s.mailboxes.find(ctx, userID)
	return box, err
}

// EachMailbox visits every mailbox, some perhaps twice.
func (s *Service) EachMailbox(ctx context.Context, visit func(userID string, box Mailbox)) error {
	return s.mailboxes.scan(ctx, visit)
}

// ChangeMailbox edits a mailbox and stores the result. If another engine changes the mailbox first,
// edit is called again. It must replace a pointer or a slice, and not write through it.
func (s *Service) ChangeMailbox(ctx context.Context, userID string, edit func(*Mailbox) error) error {
	return s.mailboxes.change(ctx, userID, func(box *Mailbox) error {
		if box.Erased {
			return errErased()
		}
		return edit(box)
	})
}
