package identity

import (
	"context"
	"encoding/json"
	"time"

	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
)

// mailedTo says to whom a sign-in link was mailed. The log records such a link only when it is used.
// Anyone can ask for one and anyone can see the log grow, which would tell a known address from an unknown one.
type mailedTo struct {
	UserID string `json:"user_id"`
	// AddressHash is of the link's secret and the address, so it tells nothing without the link.
	AddressHash []byte `json:"address_sha256"`
	// Lockouts is the user's count when the link was made.
	Lockouts int `json:"lockouts,omitempty"`
}

// NewMailedLink makes the secret of a sign-in link that is to be mailed. The link stops working if
// the user's address changes, or if all of their tokens are revoked.
func (s *Service) NewMailedLink(ctx context.Context, to Addressee, until time.Time) (string, error) {
	tokenID := NewID(events.TokenID, s.now())
	secret := newSecret(tokenID)
	mailed := &mailedTo{UserID: to.UserID, AddressHash: digest(secret + addressKey(to.Email)), Lockouts: to.lockouts}
	return secret, s.tokens.put(ctx, tokenID, tokenRecord{Hash: digest(secret), Use: linkUse, Until: until, Mailed: mailed}, 0)
}

// checkMailed refuses a link whose mail would no longer reach its user.
func (s *Service) checkMailed(ctx context.Context, secret string, mailed *mailedTo) error {
	to, err := s.Addressee(ctx, mailed.UserID)
	if refusal.As(err) != nil || (err == nil && (to.lockouts != mailed.Lockouts || !matches(mailed.AddressHash, secret+addressKey(to.Email)))) {
		return errUnknownToken()
	}
	return err
}

// SweepMailedLinks deletes the mailed links that expired unused.
func (s *Service) SweepMailedLinks(ctx context.Context) error {
	return s.dropMailedLinks(ctx, func(link tokenRecord) bool { return !s.now().Before(link.Until) })
}

func (s *Service) dropMailedLinks(ctx context.Context, chosen func(link tokenRecord) bool) error {
	_, err := s.tokens.DeleteIf(ctx, func(_ string, data []byte) (bool, error) {
		var record tokenRecord
		err := json.Unmarshal(data, &record)
		return record.Mailed != nil && chosen(record), err
	})
	return err
}
