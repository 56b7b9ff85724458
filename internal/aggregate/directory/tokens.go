package directory

import (
	"slices"
	"time"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
)

// Token is a credential without its secret. A zero time means never.
type Token struct {
	ID, UserID                      string
	ReviewOnly, Browser             bool
	CreatedAt, ExpiresAt, RevokedAt time.Time
	// Parent is the expiring token that this one was issued with, or nil. This token stops working
	// when its parent does.
	Parent *Token
	Source Source
	// MakerID is the user who issued it, or "" if the engine did.
	MakerID string
	// SignInChangedAt is when an admin had last changed who can sign in as its user, or zero.
	SignInChangedAt time.Time

	// byAddress is set for a session that began by mail or single sign-on, and for what its user made with it.
	byAddress bool
}

// A Source says where a token came from.
type Source string

// The sources. FromOperator is a first start or a recovery.
const (
	FromOperator     Source = "operator"
	FromAdmin        Source = "admin"
	FromDelegate     Source = "delegate"
	FromSelf         Source = "self"
	FromMail         Source = "mail"
	FromSingleSignOn Source = "single_sign_on"
)

func (d *State) sourceOf(issued *ev.TokenIssued, maker *ev.Actor) Source {
	switch {
	case issued.SignIn == ev.SignIn_SIGN_IN_MAIL:
		return FromMail
	case issued.SignIn == ev.SignIn_SIGN_IN_PROVIDER:
		return FromSingleSignOn
	case maker == nil:
		return FromOperator
	case maker.UserId == issued.UserId:
		return FromSelf
	case d.RolesOf(maker.UserId)&(Admin|Delegate) == Delegate:
		return FromDelegate
	}
	return FromAdmin
}

// Ends returns the earlier expiry and the earlier revocation of the token and its parent.
func (t *Token) Ends() (expires, revoked time.Time) {
	if t.Parent == nil {
		return t.ExpiresAt, t.RevokedAt
	}
	return events.Earliest(t.ExpiresAt, t.Parent.ExpiresAt), events.Earliest(t.RevokedAt, t.Parent.RevokedAt)
}

// Works reports whether a token is neither revoked nor expired.
func (t *Token) Works(now time.Time) bool {
	expires, revoked := t.Ends()
	return revoked.IsZero() && (expires.IsZero() || now.Before(expires))
}

// Carries returns those of its user's roles that the token may use.
func (t *Token) Carries(roles Roles) Roles {
	if t.ReviewOnly {
		return roles & Reviewer
	}
	return roles
}

// Token returns a token, or refuses the id.
func (d *State) Token(id string) (*Token, error) {
	if token := d.tokens[id]; token != nil {
		return token, nil
	}
	if !events.TokenID.Fits(id) { // not quoted: it may be the secret
		return nil, refusal.InvalidRequest.New("a token is named by its id, which starts with %s, and not by its secret; list the user's tokens to find it", events.TokenID)
	}
	return nil, refusal.Unknown("token", id)
}

// WorkingTokens counts those of a user's tokens that work.
func (d *State) WorkingTokens(userID string, now time.Time) (count int) {
	if user := d.users[userID]; user != nil {
		for _, token := range user.Tokens {
			if token.Works(now) {
				count++
			}
		}
	}
	return count
}

// IssueToken records a new token.
func (d *State) IssueToken(issued *ev.TokenIssued) ([]*ev.Event, error) {
	user, err := d.Active(issued.UserId)
	if err != nil {
		return nil, err
	}
	if d.tokens[issued.TokenId] != nil {
		return nil, nil
	}
	if issued.ReviewOnly && user.Roles&Reviewer == 0 {
		return nil, refusal.InvalidRequest.New("%s lacks the reviewer role, so a review-only token could do nothing", user.ID)
	}
	return events.Wrap(issued), nil
}

// ParentFor returns the token that limits the life of anything created with the given token, or
// nil if there is no limit. An expiring API token is its own limit. A token that has a parent
// passes that parent on. An admin's token sets no limit.
func (d *State) ParentFor(tokenID string) *Token {
	switch maker := d.tokens[tokenID]; {
	case maker == nil || maker.Carries(d.RolesOf(maker.UserID))&Admin != 0:
		return nil
	case maker.Parent != nil || maker.Browser || maker.ExpiresAt.IsZero():
		return maker.Parent
	default:
		return maker
	}
}

func (d *State) applyIssue(issued *ev.TokenIssued, maker *ev.Actor, at time.Time) (fits bool) {
	user := d.users[issued.UserId]
	if user == nil {
		return false
	}
	token := &Token{
		ID: issued.TokenId, UserID: user.ID, ReviewOnly: issued.ReviewOnly, Browser: issued.Browser, CreatedAt: at,
		Parent: d.ParentFor(maker.GetTokenId()), Source: d.sourceOf(issued, maker), MakerID: maker.GetUserId(), SignInChangedAt: user.signInChangedAt,
	}
	switch madeWith := d.tokens[maker.GetTokenId()]; token.Source {
	case FromMail, FromSingleSignOn:
		token.byAddress = true
	case FromSelf:
		token.byAddress = madeWith != nil && madeWith.byAddress
	case FromDelegate:
		d.users[maker.UserId].delegated = append(d.users[maker.UserId].delegated, token)
	}
	if issued.ExpiresAt != nil {
		token.ExpiresAt = issued.ExpiresAt.AsTime()
	}
	d.tokens[token.ID], user.Tokens = token, append(user.Tokens, token)
	return true
}

// RevokeToken ends a token. A repeat gives no events.
func (d *State) RevokeToken(id string) ([]*ev.Event, error) {
	token, err := d.Token(id)
	if err != nil || !token.RevokedAt.IsZero() {
		return nil, err
	}
	return events.Wrap(&ev.TokenRevoked{TokenId: id}), nil
}

func revoke(tokens []*Token, at time.Time) {
	for _, token := range tokens {
		if token.RevokedAt.IsZero() {
			token.RevokedAt = at
		}
	}
}

func (u *User) revokeTokens(at time.Time) {
	u.Lockouts++
	revoke(slices.Concat(u.Tokens, u.delegated), at)
}

// changeSignIn revokes the tokens that came from the user's old address or account, because that may
// have been someone else's.
func (u *User) changeSignIn(changed *ev.SignInChanged, at time.Time) {
	u.Lockouts++
	if !changed.Synced {
		u.signInChangedAt = at
	}
	revoke(slices.DeleteFunc(slices.Clone(u.Tokens), func(token *Token) bool { return !token.byAddress }), at)
}

// RecoverAdmin issues a token to someone who is an admin already.
func (d *State) RecoverAdmin(recovered *ev.AdminRecovered) ([]*ev.Event, error) {
	if len(d.Users) == 0 {
		return nil, refusal.NotFound.New("this log has no admin yet; `engine serve` makes the first")
	}
	user, err := d.Active(recovered.UserId)
	switch {
	case err != nil:
		return nil, err
	case user.Roles&Admin == 0:
		return nil, refusal.WrongRole.New("%s is not an admin, and a recovery makes none; name one, such as %s", user.ID, d.OldestAdmin())
	case d.tokens[recovered.TokenId] != nil:
		return nil, nil
	}
	return events.Wrap(recovered), nil
}

func (d *State) applyRecovery(recovered *ev.AdminRecovered, at time.Time) (fits bool) {
	if user := d.users[recovered.UserId]; user != nil && recovered.RevokeOthers {
		user.revokeTokens(at)
	}
	return d.applyIssue(&ev.TokenIssued{TokenId: recovered.TokenId, UserId: recovered.UserId}, nil, at)
}

// Show returns the token as the API shows it, without the label, which the log does not hold.
func (t *Token) Show() *v1.TokenInfo {
	expires, revoked := t.Ends()
	return &v1.TokenInfo{
		Id: t.ID, UserId: t.UserID, ReviewOnly: t.ReviewOnly, Browser: t.Browser, Source: string(t.Source),
		CreatedAt: events.Stamp(t.CreatedAt), ExpiresAt: events.Stamp(expires), RevokedAt: events.Stamp(revoked),
	}
}

// WorkedAt reports whether the token had neither been revoked nor expired before the given time.
// It ignores the token's parent.
func (t *Token) WorkedAt(at time.Time) bool {
	notBefore := func(end time.Time) bool { return end.IsZero() || !end.Before(at) }
	return notBefore(t.RevokedAt) && notBefore(t.ExpiresAt)
}
