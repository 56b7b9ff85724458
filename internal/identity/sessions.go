package identity

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/store"
)

// SessionLength is how long a browser stays signed in.
const SessionLength = 30 * 24 * time.Hour

// SessionLabel is the label of a browser's token once its sign-in link has been used.
const SessionLabel = "browser session"

// A browser's token has two secrets in turn: a sign-in link's, and then that of
// the session which the link opens. Revoking the token ends either.
const (
	linkUse    = "link"
	sessionUse = "session"
)

// NewLink makes the secret of a sign-in link for a browser's token.
func (s *Service) NewLink(ctx context.Context, tokenID string, until time.Time) (string, error) {
	return s.createRecord(ctx, tokenID, tokenRecord{Use: linkUse, Until: until})
}

// PeekLink returns whom a link would sign in, without using it up.
func (s *Service) PeekLink(ctx context.Context, secret string) (access.Caller, error) {
	caller, _, err := s.browser(ctx, secret, linkUse)
	return caller, err
}

// OpenSession uses a link up, and returns the secret of the session that it opens.
func (s *Service) OpenSession(ctx context.Context, linkSecret string) (secret string, expires time.Time, err error) {
	caller, revision, err := s.browser(ctx, linkSecret, linkUse)
	if err != nil {
		return "", time.Time{}, err
	}
	secret, expires = newSecret(caller.TokenID), events.Earliest(s.now().Add(SessionLength), caller.Until)
	err = s.tokens.put(ctx, caller.TokenID, tokenRecord{Hash: digest(secret), TicketKey: []byte(rand.Text()), Use: sessionUse, Until: expires}, revision)
	if errors.Is(err, store.ErrConflict) { // the link was used meanwhile, or only moved by a scrub
		return s.OpenSession(ctx, linkSecret)
	}
	return secret, expires, err
}

// Session returns the caller of a browser's session.
func (s *Service) Session(ctx context.Context, secret string) (access.Caller, error) {
	caller, _, err := s.browser(ctx, secret, sessionUse)
	return caller, err
}

func (s *Service) browser(ctx context.Context, secret, use string) (caller access.Caller, revision uint64, err error) {
	tokenID := tokenIDOf(secret)
	record, revision, err := s.record(ctx, tokenID)
	if err == nil && record.Use == use && matches(record.Hash, secret) && s.now().Before(record.Until) {
		caller, err = s.holder(ctx, tokenID)
	} else if err == nil {
		err = errUnknownToken()
	}
	if errors.Is(err, refusal.Unauthenticated) {
		err = errBrowser(use)
	}
	return caller, revision, err
}

func errBrowser(use string) error {
	if use == linkUse {
		return refusal.Unauthenticated.New("this sign-in link has been used, has expired, or was not copied whole; ask for a new one")
	}
	return refusal.Unauthenticated.New("you are signed out; ask for a new sign-in link")
}
