package identity

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"strings"
	"time"

	"github.com/assize/assize/internal/access"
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
	// TicketKey signs the tickets that this token's holder asks for.
	TicketKey []byte `json:"ticket_key,omitempty"`
	// Use and Until are set for a browser's token, which is no bearer token.
	Use   string    `json:"use,omitempty"`
	Until time.Time `json:"until,omitzero"`
	// Mailed is set for a mailed link until it is used.
	Mailed *mailedTo `json:"mailed,omitempty"`
}

func newSecret(tokenID string) string {
	return secretPrefix + tokenID + "-" + strings.ToLower(rand.Text())
}

func tokenIDOf(secret string) string {
	tokenID, _, _ := strings.Cut(strings.TrimPrefix(secret, secretPrefix), "-")
	return tokenID
}

func digest(secret string) []byte {
	sum := sha256.Sum256([]byte(secret))
	return sum[:]
}

func matches(hash []byte, secret string) bool {
	return subtle.ConstantTimeCompare(hash, digest(secret)) == 1
}

// record returns a token's stored record and its revision. It refuses an unknown id as unauthenticated.
func (s *Service) record(ctx context.Context, tokenID string) (tokenRecord, uint64, error) {
	if !events.TokenID.Fits(tokenID) {
		return tokenRecord{}, 0, errUnknownToken()
	}
	record, revision, err := s.tokens.get(ctx, tokenID)
	if errors.Is(err, store.ErrNotFound) {
		err = errUnknownToken()
	}
	return record, revision, err
}

// NewSecret makes the secret of a token and keeps only its hash. The token
// works once the directory has recorded its issue.
func (s *Service) NewSecret(ctx context.Context, tokenID, label string) (string, error) {
	return s.createRecord(ctx, tokenID, tokenRecord{Label: label, TicketKey: []byte(rand.Text())})
}

// createRecord gives a new token's record a secret, stores it, and returns the secret.
func (s *Service) createRecord(ctx context.Context, tokenID string, record tokenRecord) (string, error) {
	secret := newSecret(tokenID)
	record.Hash = digest(secret)
	err := s.tokens.put(ctx, tokenID, record, 0)
	if errors.Is(err, store.ErrConflict) { // only an erasure writes the record of a token that is being issued
		err = errErased()
	}
	return secret, err
}

// Header is a request's headers, as net/http or Connect holds them.
type Header interface {
	Get(name string) string
	Values(name string) []string
}

// Bearer returns a request's caller: the holder of its token, or the user for whom they act.
func (s *Service) Bearer(ctx context.Context, header Header) (access.Caller, error) {
	scheme, secret, _ := strings.Cut(header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return access.Caller{}, errNoToken()
	}
	caller, err := s.Authenticate(ctx, strings.TrimSpace(secret))
	if named := header.Values(ActAsHeader); err == nil && len(named) > 0 {
		return s.actAs(ctx, caller, named)
	}
	return caller, err
}

// Authenticate returns the caller whose bearer token has this secret.
func (s *Service) Authenticate(ctx context.Context, secret string) (access.Caller, error) {
	tokenID, err := s.verify(ctx, secret)
	if err != nil {
		return access.Caller{}, err
	}
	return s.holder(ctx, tokenID)
}

// Issued reports whether the log issued a bearer token with this secret, even one that has since ended.
func (s *Service) Issued(ctx context.Context, secret string) (issued bool, err error) {
	tokenID, err := s.verify(ctx, secret)
	if errors.Is(err, refusal.Unauthenticated) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	err = s.repository.Directory.Current(ctx, func(dir *directory.State) error {
		_, unknown := dir.Token(tokenID)
		issued = unknown == nil
		return nil
	})
	return issued, err
}

// verify returns the id of the bearer token whose stored hash is this secret's.
func (s *Service) verify(ctx context.Context, secret string) (string, error) {
	tokenID, err := s.bearerTokenID(ctx, secret)
	if err != nil {
		return "", err
	}
	hash, cached := s.tokenHashes.Get(tokenID)
	if !cached {
		record, _, err := s.record(ctx, tokenID)
		if err != nil {
			return "", err
		}
		if record.Use != "" {
			return "", refusal.Unauthenticated.New("that is a sign-in link or a session, which only a browser can use; make a token instead")
		}
		hash = record.Hash
		s.tokenHashes.Add(strings.Clone(tokenID), hash)
	}
	if !matches(hash, secret) {
		return "", errUnknownToken()
	}
	return tokenID, nil
}

// holder returns the caller of a token that is neither revoked nor expired.
func (s *Service) holder(ctx context.Context, tokenID string) (caller access.Caller, err error) {
	err = s.repository.Directory.Read(ctx, func(dir *directory.State) error {
		token, err := dir.Token(tokenID)
		if err != nil {
			return errUnknownToken()
		}
		switch expires, revoked := token.Ends(); {
		case !revoked.IsZero():
			return refusal.Unauthenticated.New("this token was revoked at %s; ask for a new one", revoked.Format(time.RFC3339))
		case !token.Works(s.now()):
			return refusal.Unauthenticated.New("this token expired at %s; ask for a new one", expires.Format(time.RFC3339))
		}
		caller = access.Caller{UserID: token.UserID, TokenID: token.ID, Roles: token.Carries(dir.RolesOf(token.UserID)), ReviewOnly: token.ReviewOnly}
		if parent := dir.ParentFor(tokenID); parent != nil {
			caller.Until = parent.ExpiresAt
		}
		return nil
	})
	return caller, err
}

func errUnknownToken() error {
	return refusal.Unauthenticated.New("this engine does not know that token; check that it was copied whole, and is for this server")
}

// Refresh returns a caller with the roles that their token carries now, or
// refuses a token that has stopped working. It is for long requests, which
// outlast the check made at the door.
func (s *Service) Refresh(ctx context.Context, caller access.Caller) (access.Caller, error) {
	holder, err := s.holder(ctx, caller.TokenID)
	if err == nil && caller.DelegateID != "" {
		return s.actAs(ctx, holder, []string{caller.UserID})
	}
	return holder, err
}
