package command

import (
	"context"
	"sync"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/identity"
)

// Bootstrap creates the first admin if the directory is empty. Only then does it call choose, once,
// for the secret of their token. Another engine may still come first.
func (s *Service) Bootstrap(ctx context.Context, choose func() (secret string, err error)) error {
	userID := identity.NewID(events.UserID, s.Now())
	prepare := sync.OnceValues(func() (tokenID string, err error) {
		secret, err := choose()
		if err == nil {
			tokenID, err = s.Identity.AdoptFirstSecret(ctx, secret)
		}
		if err == nil {
			err = s.Identity.ChangeProfile(ctx, userID, setProfile(identity.Profile{DisplayName: "Admin"}))
		}
		return tokenID, err
	})
	return s.Repository.Directory.Change(ctx, nil, func(dir *directory.State) ([]*ev.Event, error) {
		if len(dir.Users) > 0 {
			return nil, nil
		}
		tokenID, err := prepare()
		return directory.FirstAdmin(userID, tokenID), err
	})
}
