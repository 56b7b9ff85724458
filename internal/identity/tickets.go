package identity

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate/refusal"
)

// A ticket lets its bearer act as a caller, for one purpose and a short time. It is signed with a
// random key that is stored with the caller's token, so every engine can check it and the ticket
// itself need not be stored.
type ticket struct {
	TokenID string `json:"t"`
	Payload string `json:"p"`
	Until   int64  `json:"u"`
	// ActAs is the user for whom a delegate asked.
	ActAs string `json:"a,omitempty"`
}

func sign(key []byte, purpose, body string) string {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(purpose + "." + body))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

// Seal returns a URL-safe ticket that stands for the caller, with a payload
// that anyone can read and nobody can change.
func (s *Service) Seal(ctx context.Context, caller access.Caller, purpose, payload string, until time.Time) (string, error) {
	record, _, err := s.record(ctx, caller.TokenID)
	if err != nil {
		return "", err
	}
	sealed := ticket{TokenID: caller.TokenID, Payload: payload, Until: until.Unix()}
	if caller.DelegateID != "" {
		sealed.ActAs = caller.UserID
	}
	encoded, err := json.Marshal(sealed)
	body := base64.RawURLEncoding.EncodeToString(encoded)
	return body + "." + sign(record.TicketKey, purpose, body), err
}

// Unseal returns the caller and the payload of a ticket that has not expired,
// as long as the caller's own token works.
func (s *Service) Unseal(ctx context.Context, purpose, text string) (access.Caller, string, error) {
	invalid := refusal.Unauthenticated.New("this link has expired or was not copied whole; ask for a new one")
	body, signature, _ := strings.Cut(text, ".")
	var sealed ticket
	if encoded, err := base64.RawURLEncoding.DecodeString(body); err != nil || json.Unmarshal(encoded, &sealed) != nil {
		return access.Caller{}, "", invalid
	}
	record, _, err := s.record(ctx, sealed.TokenID)
	if err != nil && !errors.Is(err, refusal.Unauthenticated) {
		return access.Caller{}, "", err
	}
	if len(record.TicketKey) == 0 || !hmac.Equal([]byte(signature), []byte(sign(record.TicketKey, purpose, body))) || s.now().Unix() >= sealed.Until {
		return access.Caller{}, "", invalid
	}
	caller, err := s.holder(ctx, sealed.TokenID)
	if err == nil && sealed.ActAs != "" {
		caller, err = s.actAs(ctx, caller, []string{sealed.ActAs})
	}
	return caller, sealed.Payload, err
}
