package audit

import (
	"cmp"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate/directory"
)

// A Credential is the token with which an answer was given.
type Credential struct {
	directory.Token
	// DelegateID is set if a delegate gave the answer for its reviewer. The token is then the delegate's.
	DelegateID string
	// Synced is set if a platform keeps the reviewer's address.
	Synced bool
}

// CredentialOf returns the credential of a commit's actor, if the directory has its token.
func CredentialOf(dir *directory.State, actor *ev.Actor) (_ Credential, known bool) {
	token, err := dir.Token(actor.GetTokenId())
	if err != nil {
		return Credential{}, false
	}
	return Credential{*token, actor.DelegateUserId, dir.IsSynced(actor.UserId)}, true
}

// credential says how the session or the token began, if the event is a person's answer.
func (n Narrator) credential(event *ev.Event) string {
	c, known := n.Credentials[cmp.Or(event.GetResponseSubmitted().GetAssignmentId(), event.GetAnswerCarried().GetAssignmentId())]
	if !known || n.Name == nil {
		return ""
	}
	if c.DelegateID != "" {
		return "through the delegate " + n.Name(c.DelegateID)
	}
	with := "with an API token"
	if c.Browser {
		with = "signed in with a link"
	}
	switch c.Source {
	case directory.FromMail:
		return "signed in by mail" + n.addressCaveat(c)
	case directory.FromSingleSignOn:
		return "signed in by single sign-on" + n.addressCaveat(c)
	case directory.FromSelf:
		return with + " of their own making"
	case directory.FromOperator:
		return with + " from the operator"
	case directory.FromDelegate:
		return with + " from the delegate " + n.Name(c.MakerID)
	}
	return with + " from an admin, " + n.Name(c.MakerID)
}

// addressCaveat says who, apart from the reviewer, had a say in which address or account could sign in.
func (n Narrator) addressCaveat(c Credential) (text string) {
	if c.Synced {
		text += "; a platform keeps their address"
	}
	if !c.SignInChangedAt.IsZero() {
		text += "; an admin changed their address or account at " + n.instant(c.SignInChangedAt)
	}
	return text
}
