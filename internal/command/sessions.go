package command

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/identity"
)

// providerSessionLength is shorter than a link's session, so that someone whom the provider has
// removed soon loses access here too.
const providerSessionLength = 7 * 24 * time.Hour

// A Session is a browser's secret, and when it expires.
type Session struct {
	Secret  string
	Expires time.Time
}

// SignInWithLink uses a sign-in link up. The link is the caller's only credential.
func (s *Service) SignInWithLink(ctx context.Context, link identity.Link) (session Session, err error) {
	peek, err := s.Identity.PeekLink(ctx, link)
	if err == nil && peek.Mailed {
		_, err = s.recordSignIn(ctx, peek.TokenID, peek.UserID, ev.SignIn_SIGN_IN_MAIL, s.Now().Add(identity.SessionLength))
	}
	if err == nil && peek.Mailed { // the address's owner has used a link, so they may ask for more
		err = s.Identity.ChangeMailbox(ctx, peek.UserID, func(box *identity.Mailbox) error {
			clear(box.LinksAskedAt[:])
			return nil
		})
	}
	if err == nil {
		session.Secret, session.Expires, err = s.Identity.OpenSession(ctx, link)
	}
	return session, err
}

// SignInWithProvider opens a session for the user who is tied to an account. If nobody is, it first
// ties the account to the user who has its address. One answer opens one session.
func (s *Service) SignInWithProvider(ctx context.Context, vouch identity.Vouch) (Session, error) {
	userID, err := s.Identity.UserOfAccount(ctx, vouch.Account)
	if err == nil && userID == "" {
		var address string
		if address, err = vouch.VerifiedAddress(); err == nil {
			userID, err = s.Identity.TieAccount(ctx, vouch.Account, address)
		}
	}
	if err != nil {
		return Session{}, err
	}
	tokenID, session := vouch.TokenID, Session{Expires: s.Now().Add(providerSessionLength)}
	recorded, err := s.recordSignIn(ctx, tokenID, userID, ev.SignIn_SIGN_IN_PROVIDER, session.Expires)
	if err != nil {
		return Session{}, err
	}
	if !recorded {
		return Session{}, refusal.Unauthenticated.New("this sign-in has been used; start again")
	}
	session.Secret, err = s.Identity.NewSession(ctx, tokenID, session.Expires)
	return session, err
}

// recordSignIn issues the token of a session that began with an address. It reports false if the log had it already.
func (s *Service) recordSignIn(ctx context.Context, tokenID, userID string, how ev.SignIn, expires time.Time) (recorded bool, err error) {
	err = s.Repository.Directory.Change(ctx, nil, func(dir *directory.State) ([]*ev.Event, error) {
		caller, err := access.ByAddress(dir, userID)
		if err != nil {
			return nil, err
		}
		decided, err := dir.IssueToken(&ev.TokenIssued{
			TokenId: tokenID, UserId: userID, Browser: true, ReviewOnly: caller.ReviewOnly, SignIn: how, ExpiresAt: timestamppb.New(expires),
		})
		recorded = len(decided) > 0
		return decided, err
	})
	return recorded, err
}
