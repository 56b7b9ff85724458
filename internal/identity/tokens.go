package identity

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	v1 "github.com/assize/assize/gen/assize/v1"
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

// record returns what is kept of a token, or refuses its id as a bad credential.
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
	secret := newSecret(tokenID)
	return secret, s.tokens.put(ctx, tokenID, tokenRecord{Hash: digest(secret), Label: label, TicketKey: []byte(rand.Text())}, 0)
}

// Describe adds to a token's description what the log does not hold.
func (s *Service) Describe(ctx context.Context, token *v1.TokenInfo) error {
	record, _, err := s.record(ctx, token.Id)
	if errors.Is(err, refusal.Unauthenticated) {
		return nil
	}
	if token.Label = record.Label; record.Use != "" {
		token.Label = map[string]string{linkUse: "sign-in link", sessionUse: "browser session"}[record.Use]
		token.ExpiresAt = timestamppb.New(record.Until)
	}
	return err
}

// Header is a request's headers, as net/http or Connect holds them.
type Header interface {
	Get(name string) string
	Values(name string) []string
}

// Bearer returns a request's caller: the holder of its token, or the user for whom they act.
func (s *Service) Bearer(ctx context.Context, header Header) (Caller, error) {
	scheme, secret, _ := strings.Cut(header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return Caller{}, errNoToken()
	}
	caller, err := s.Authenticate(ctx, strings.TrimSpace(secret))
	if named := header.Values(ActAsHeader); err == nil && len(named) > 0 {
		return s.actAs(ctx, caller, named)
	}
	return caller, err
}

// Authenticate returns the caller whose bearer token has this secret.
func (s *Service) Authenticate(ctx context.Context, secret string) (Caller, error) {
	tokenID := tokenIDOf(secret)
	hash, cached := s.tokenHashes.Get(tokenID)
	if !cached {
		record, _, err := s.record(ctx, tokenID)
		if err != nil {
			return Caller{}, err
		}
		if record.Use != "" {
			return Caller{}, refusal.Unauthenticated.New("that is a sign-in link or a session, which only a browser can use; make a token instead")
		}
		hash = record.Hash
		s.tokenHashes.Add(strings.Clone(tokenID), hash)
	}
	if !matches(hash, secret) {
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
		case !token.Works(s.now()):
			return refusal.Unauthenticated.New("this token expired at %s; ask for a new one", token.ExpiresAt.Format(time.RFC3339))
		}
		caller = Caller{UserID: token.UserID, TokenID: token.ID, Roles: token.Carries(dir.RolesOf(token.UserID)), ReviewOnly: token.ReviewOnly}
		return nil
	})
	return caller, err
}

func errUnknownToken() error {
	return refusal.Unauthenticated.New("this engine does not know that token; check that it was copied whole, and is for this server")
}
