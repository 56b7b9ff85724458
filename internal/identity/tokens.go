package identity

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"strings"
	"time"

	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/store"
)

// secretPrefix lets secret scanners recognise a token. After it come the
// token's id, a hyphen and 130 random bits.
const secretPrefix = "assize-"

type tokenRecord struct {
	Hash  []byte `json:"sha256"`
	Label string `json:"label,omitempty"`
}

func digest(secret string) []byte {
	sum := sha256.Sum256([]byte(secret))
	return sum[:]
}

// NewSecret makes the secret of a token and keeps only its hash. The token
// works once the directory has recorded its issue.
func (s *Service) NewSecret(ctx context.Context, tokenID, label string) (string, error) {
	secret := secretPrefix + tokenID + "-" + strings.ToLower(rand.Text())
	return secret, s.tokens.put(ctx, tokenID, tokenRecord{digest(secret), label}, 0)
}

// Label returns what a token was called when it was made.
func (s *Service) Label(ctx context.Context, tokenID string) (string, error) {
	record, _, err := s.tokens.get(ctx, tokenID)
	if errors.Is(err, store.ErrNotFound) {
		return "", nil
	}
	return record.Label, err
}

// Bearer authenticates the value of an Authorization header.
func (s *Service) Bearer(ctx context.Context, header string) (Caller, error) {
	scheme, secret, _ := strings.Cut(header, " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return Caller{}, errNoToken()
	}
	return s.Authenticate(ctx, strings.TrimSpace(secret))
}

// Authenticate returns the caller whose token has this secret.
func (s *Service) Authenticate(ctx context.Context, secret string) (Caller, error) {
	tokenID, _, _ := strings.Cut(strings.TrimPrefix(secret, secretPrefix), "-")
	if !events.TokenID.Fits(tokenID) {
		return Caller{}, errUnknownToken()
	}
	hash, cached := s.tokenHashes.Get(tokenID)
	if !cached {
		record, _, err := s.tokens.get(ctx, tokenID)
		if errors.Is(err, store.ErrNotFound) {
			return Caller{}, errUnknownToken()
		} else if err != nil {
			return Caller{}, err
		}
		hash = record.Hash
		s.tokenHashes.Add(strings.Clone(tokenID), hash)
	}
	if subtle.ConstantTimeCompare(hash, digest(secret)) != 1 {
		return Caller{}, errUnknownToken()
	}
	return s.holder(ctx, tokenID)
}

// holder returns the caller of a token that is neither revoked nor expired.
func (s *Service) holder(ctx context.Context, tokenID string) (caller Caller, err error) {
	err = s.reader.Directory.Read(ctx, func(dir *directory.State) error {
		token, err := dir.Token(tokenID)
		switch {
		case err != nil:
			return errUnknownToken()
		case !token.RevokedAt.IsZero():
			return refusal.Unauthenticated.New("this token was revoked at %s; ask for a new one", token.RevokedAt.Format(time.RFC3339))
		case !token.ExpiresAt.IsZero() && !s.now().Before(token.ExpiresAt):
			return refusal.Unauthenticated.New("this token expired at %s; ask for a new one", token.ExpiresAt.Format(time.RFC3339))
		}
		caller = Caller{UserID: token.UserID, TokenID: token.ID, Roles: dir.RolesOf(token.UserID), ReviewOnly: token.ReviewOnly}
		if token.ReviewOnly {
			caller.Roles &= directory.Reviewer
		}
		return nil
	})
	return caller, err
}

func errUnknownToken() error {
	return refusal.Unauthenticated.New("this engine does not know that token; check that it was copied whole, and is for this server")
}
