package command

import (
	"cmp"
	"context"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/identity"
)

// RecoverAdmin issues a token to an admin, by default the oldest, and returns its
// secret. It has no caller, and no door offers it: the authority is access to the log.
func (s *Service) RecoverAdmin(ctx context.Context, userID string, revokeOthers bool) (recovered *ev.AdminRecovered, secret string, err error) {
	recovered = &ev.AdminRecovered{TokenId: identity.NewID(events.TokenID, s.now()), RevokeOthers: revokeOthers}
	err = change(ctx, s, s.reader.Directory, nil, func(dir *directory.State) ([]*ev.Event, error) {
		recovered.UserId = cmp.Or(userID, dir.OldestAdmin())
		decided, err := dir.RecoverAdmin(recovered)
		if err == nil && secret == "" {
			secret, err = s.identity.NewSecret(ctx, recovered.TokenId, "recovered")
		}
		return decided, err
	})
	return recovered, secret, err
}
