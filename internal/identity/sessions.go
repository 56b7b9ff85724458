package identity

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"time"

	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate/directory"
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

// NewSession makes the secret of a session for a browser's token that has no link.
func (s *Service) NewSession(ctx context.Context, tokenID string, until time.Time) (string, error) {
	return s.createRecord(ctx, tokenID, tokenRecord{Use: sessionUse, Until: until, TicketKey: []byte(rand.Text())})
}

// LinkPath is what comes between the engine's address and a link's secret.
const LinkPath = "/reviews/sign-in/"

// A Link is a sign-in link in the hands of one browser.
type Link struct {
	Secret string
	// BrowserKey is a random text that only that browser has, or empty. With the same key a link opens
	// the same session again, so that a browser which missed the reply is not locked out.
	BrowserKey string
}

// MinBrowserKey is the length of what rand.Text returns.
const MinBrowserKey = 26

func (l Link) sessionSecret() string {
	if len(l.BrowserKey) < MinBrowserKey {
		return newSecret(tokenIDOf(l.Secret))
	}
	return secretPrefix + tokenIDOf(l.Secret) + "-" + hex.EncodeToString(digest(l.Secret+" "+l.BrowserKey))
}

// A Peek says whom a link would sign in.
type Peek struct {
	UserID, TokenID string
	// Mailed is set for a mailed link that has not been used. The log may not have its token yet.
	Mailed bool
}

// PeekLink checks a link without using it up.
func (s *Service) PeekLink(ctx context.Context, link Link) (Peek, error) {
	if opened, err := s.browser(ctx, link.sessionSecret(), sessionUse); err == nil {
		return Peek{UserID: opened.caller.UserID, TokenID: opened.caller.TokenID}, nil
	}
	unused, err := s.browser(ctx, link.Secret, linkUse)
	return Peek{unused.caller.UserID, unused.caller.TokenID, unused.mailed}, err
}

// OpenSession uses a link up, and returns the secret of the session that it opens. The session of a
// mailed link works once the directory has recorded its token.
func (s *Service) OpenSession(ctx context.Context, link Link) (secret string, expires time.Time, err error) {
	secret = link.sessionSecret()
	unused, err := s.browser(ctx, link.Secret, linkUse)
	if err != nil {
		if opened, notOpened := s.browser(ctx, secret, sessionUse); notOpened == nil {
			return secret, opened.until, nil
		}
		return "", time.Time{}, err
	}
	expires = events.Earliest(s.now().Add(SessionLength), unused.caller.Until)
	err = s.tokens.put(ctx, unused.caller.TokenID, tokenRecord{Hash: digest(secret), TicketKey: []byte(rand.Text()), Use: sessionUse, Until: expires}, unused.revision)
	if errors.Is(err, store.ErrConflict) { // the link was used meanwhile, or only moved by a scrub
		return s.OpenSession(ctx, link)
	}
	return secret, expires, err
}

// IsLinkOf reports whether a link, which may be used or expired, was made for a user.
func (s *Service) IsLinkOf(ctx context.Context, link Link, userID string) (is bool, err error) {
	if record, _, err := s.record(ctx, tokenIDOf(link.Secret)); err == nil && record.Mailed != nil {
		return record.Mailed.UserID == userID, nil
	}
	err = s.repository.Directory.Read(ctx, func(dir *directory.State) error {
		token, unknown := dir.Token(tokenIDOf(link.Secret))
		is = unknown == nil && token.UserID == userID
		return nil
	})
	return is, err
}

// Realm returns a short name that the engines of one log share, and that other engines do not.
func (s *Service) Realm(ctx context.Context) (realm string, err error) {
	err = s.repository.Directory.Read(ctx, func(dir *directory.State) error {
		if len(dir.Users) > 0 {
			realm = hex.EncodeToString(digest(dir.Users[0].ID)[:4])
		}
		return nil
	})
	return realm, err
}

// Session returns the caller of a browser's session.
func (s *Service) Session(ctx context.Context, secret string) (access.Caller, error) {
	opened, err := s.browser(ctx, secret, sessionUse)
	return opened.caller, err
}

// browserToken is a link or a session that works.
type browserToken struct {
	caller   access.Caller
	until    time.Time
	revision uint64
	mailed   bool
}

func (s *Service) browser(ctx context.Context, secret, use string) (browserToken, error) {
	tokenID := tokenIDOf(secret)
	record, revision, err := s.record(ctx, tokenID)
	token := browserToken{until: record.Until, revision: revision, mailed: record.Mailed != nil}
	switch {
	case err != nil:
	case record.Use != use || !matches(record.Hash, secret) || !s.now().Before(record.Until):
		err = errUnknownToken()
	case token.mailed:
		token.caller, err = access.Caller{UserID: record.Mailed.UserID, TokenID: tokenID}, s.checkMailed(ctx, secret, record.Mailed)
	default:
		token.caller, err = s.holder(ctx, tokenID)
	}
	if errors.Is(err, refusal.Unauthenticated) {
		err = errBrowser(use)
	}
	return token, err
}

func errBrowser(use string) error {
	if use == linkUse {
		return refusal.Unauthenticated.New("this sign-in link has been used, has expired, or was not copied whole; ask for a new one")
	}
	return refusal.Unauthenticated.New("you are signed out")
}
