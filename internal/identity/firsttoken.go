package identity

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/store"
)

// The limits on a secret that an operator supplies. The last two refuse one that is plainly not
// random; 32 random hex digits fail them less than once in ten million.
const (
	minSecretLength      = 32
	maxSecretLength      = 512
	minDistinctLetters   = 8
	minDistinctSequences = 20 // of three characters
)

// bearerSyntax is what RFC 6750 allows in a bearer token.
var bearerSyntax = regexp.MustCompile(`^[A-Za-z0-9._~+/-]+=*$`)

// CheckFirstSecret refuses a supplied secret that is malformed or weak. The error does not show it.
func CheckFirstSecret(secret string) error {
	var problem string
	_, private := splitSecret(secret)
	switch {
	case secret != "" && !bearerSyntax.MatchString(secret):
		problem = "must be one line of ASCII letters, digits and -._~+/, with = only at its end"
	case len(secret) < minSecretLength || len(secret) > maxSecretLength:
		problem = fmt.Sprintf("has %d characters, and needs %d to %d", len(secret), minSecretLength, maxSecretLength)
	case distinctSequences(private, 1) < minDistinctLetters || distinctSequences(private, 3) < minDistinctSequences:
		problem = "repeats itself, so it could be guessed"
	default:
		return nil
	}
	return fmt.Errorf("the token %s; make one with `openssl rand -hex 32`", problem)
}

// splitSecret returns the token id and the random part of a secret in the form that newSecret makes.
// Any other secret has no id and is private as a whole, even if it looks like an id.
func splitSecret(secret string) (tokenID, private string) {
	const randomLength = 26
	tokenID = tokenIDOf(secret)
	if private, ok := strings.CutPrefix(secret, secretPrefix+tokenID+"-"); ok && events.TokenID.Fits(tokenID) && len(private) >= randomLength {
		return tokenID, private
	}
	return "", secret
}

func distinctSequences(text string, length int) int {
	seen := map[string]bool{}
	for i := range len(text) - length + 1 {
		seen[text[i:i+length]] = true
	}
	return len(seen)
}

// NewFirstSecret makes a secret for AdoptFirstSecret, and stores nothing.
func NewFirstSecret(now time.Time) string { return newSecret(NewID(events.TokenID, now)) }

// AdoptFirstSecret keeps the hash of the first admin's secret, and returns the id under which the
// directory must record the token. It may be repeated, as it is after a crash.
func (s *Service) AdoptFirstSecret(ctx context.Context, secret string) (tokenID string, err error) {
	if tokenID, _ = splitSecret(secret); tokenID == "" {
		tokenID = NewID(events.TokenID, s.now())
	}
	err = s.tokens.put(ctx, tokenID, tokenRecord{Hash: digest(secret), Label: "first start", TicketKey: []byte(rand.Text())}, 0)
	if errors.Is(err, store.ErrConflict) {
		_, err = s.verify(ctx, secret)
	}
	return tokenID, err
}

// bearerTokenID returns the id of the only token that a secret can belong to. A secret that names
// no id can only have been supplied for the log's first token. That id is not derived from the
// secret, because records show token ids, and their readers could then test guesses offline.
func (s *Service) bearerTokenID(ctx context.Context, secret string) (tokenID string, err error) {
	if tokenID, _ = splitSecret(secret); tokenID != "" {
		return tokenID, nil
	}
	err = s.repository.Directory.Read(ctx, func(dir *directory.State) error {
		if len(dir.Users) == 0 || len(dir.Users[0].Tokens) == 0 {
			return errUnknownToken()
		}
		tokenID = dir.Users[0].Tokens[0].ID
		return nil
	})
	return tokenID, err
}
