// Package identity owns what must be erasable about people, their names,
// addresses, token hashes, sessions and drafts, and turns a credential into a caller.
package identity

import (
	"cmp"
	"context"
	"crypto/rand"
	"strings"
	"time"

	"github.com/oklog/ulid/v2"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
)

// Caller is who makes a request.
type Caller struct {
	UserID, TokenID string
	// Roles are those of the user that the token carries.
	Roles directory.Roles
	// ReviewOnly marks a credential that may review and do nothing else.
	ReviewOnly bool
	// DelegateID is set when a delegate acts for the user. The token is then the delegate's.
	DelegateID string
}

// Actor returns the caller as a commit names them.
func (c Caller) Actor() *ev.Actor {
	return &ev.Actor{UserId: c.UserID, TokenId: c.TokenID, DelegateUserId: c.DelegateID}
}

// Sender returns the user whose token the request carries.
func (c Caller) Sender() string { return cmp.Or(c.DelegateID, c.UserID) }

// Reader returns the caller as the blinding rules see them.
func (c Caller) Reader() aggregate.Reader { return aggregate.Reader{UserID: c.UserID, Roles: c.Roles} }

// Require refuses a caller who has none of the roles.
func (c Caller) Require(roles directory.Roles) error {
	if c.Roles.Grants(roles) {
		return nil
	}
	has := "no role"
	if c.Roles != 0 {
		has = strings.Join(c.Roles.Names(), ", ")
	}
	needs := roles.Names()
	if last := len(needs) - 1; last > 0 {
		needs = []string{strings.Join(needs[:last], ", "), needs[last]}
	}
	holder := "your token"
	if c.DelegateID != "" {
		holder = "a call for " + c.UserID
	}
	return refusal.WrongRole.New("this needs the %s role, and %s has %s", strings.Join(needs, " or "), holder, has)
}

// Manages reports whether the caller may see and revoke a token: an admin any,
// and a user their own, though a review-only credential only its like.
func (c Caller) Manages(token *directory.Token) bool {
	return c.Roles.Grants(directory.Admin) || (token.UserID == c.UserID && (token.ReviewOnly || !c.ReviewOnly))
}

type callerKey struct{}

// WithCaller returns a context in which use cases act for the caller. Only a
// door that has authenticated the request calls it.
func WithCaller(ctx context.Context, caller Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, caller)
}

// CallerOf returns the context's caller, whatever their roles.
func CallerOf(ctx context.Context) (Caller, error) {
	caller, ok := ctx.Value(callerKey{}).(Caller)
	if !ok {
		return Caller{}, errNoToken()
	}
	return caller, nil
}

// InPerson returns the context's caller, unless a delegate acts for them. It
// guards a user's credentials, which would outlast the delegate's own.
func InPerson(ctx context.Context) (Caller, error) {
	caller, err := CallerOf(ctx)
	if caller.DelegateID != "" {
		return Caller{}, refusal.WrongRole.New("a call with %s may review, and cannot make, list or revoke tokens and sign-in links", ActAsHeader)
	}
	return caller, err
}

// Require returns the context's caller if they have one of the roles.
func Require(ctx context.Context, roles directory.Roles) (Caller, error) {
	caller, err := CallerOf(ctx)
	if err != nil {
		return caller, err
	}
	return caller, caller.Require(roles)
}

// RequireUnblinded is Require for something that tells of every running process, which what names.
func RequireUnblinded(ctx context.Context, roles directory.Roles, what string) error {
	caller, err := Require(ctx, roles)
	if err != nil {
		return err
	}
	return caller.Reader().CheckNotReviewer(what)
}

func errNoToken() error {
	return refusal.Unauthenticated.New("no token was given; send the header Authorization: Bearer TOKEN")
}

// NewID returns a fresh id: the prefix and a lower-case ULID.
func NewID(prefix events.Prefix, now time.Time) string {
	return string(prefix) + strings.ToLower(ulid.MustNew(ulid.Timestamp(now), rand.Reader).String())
}
