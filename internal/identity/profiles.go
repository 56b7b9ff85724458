package identity

import (
	"context"
	"errors"
	"net/mail"
	"time"

	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/store"
)

const (
	maxEmailLength = 254
	// nameMaxAge is how long another engine's change of a name can go unseen.
	nameMaxAge = time.Second
)

// Profile is a user's personal details.
type Profile struct {
	DisplayName string `json:"display_name"`
	Email       string `json:"email,omitempty"`
	// ExternalID is set for a synced user. It is their key in the index of external ids.
	ExternalID string `json:"external_id,omitempty"`
	// Erased is set in the otherwise empty profile of an erased user.
	Erased bool `json:"erased,omitempty"`
}

type cachedName struct {
	name string
	read time.Time
}

// Check refuses a profile that cannot be stored.
func (p Profile) Check() error {
	var problems refusal.Problems
	problems.RequiredText("/display_name", p.DisplayName, directory.MaxNameLength)
	problems.Text("/email", p.Email, maxEmailLength)
	if parsed, err := mail.ParseAddress(p.Email); p.Email != "" && (err != nil || parsed.Address != p.Email) {
		problems.Add("invalid", "/email", "must be an address such as ana@example.org")
	}
	return problems.Refuse(refusal.InvalidRequest, "the user was not saved")
}

// Profile returns a user's details, which are empty if there are none.
func (s *Service) Profile(ctx context.Context, userID string) (Profile, error) {
	profile, _, err := s.profiles.get(ctx, userID)
	if errors.Is(err, store.ErrNotFound) {
		return Profile{}, nil
	}
	return profile, err
}

// ChangeProfile edits a user's details, which start empty, and stores the
// result if it differs and passes Check.
func (s *Service) ChangeProfile(ctx context.Context, userID string, edit func(*Profile) error) error {
	defer s.names.Remove(userID)
	for {
		before, revision, err := s.profiles.get(ctx, userID)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
		if before.Erased {
			return errErased()
		}
		after := before
		if err := edit(&after); err != nil || after == before {
			return err
		}
		if err := after.Check(); err != nil {
			return err
		}
		if err := s.profiles.put(ctx, userID, after, revision); !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
}

// Name returns a user's display name, ErasedName, or "" if they have none.
func (s *Service) Name(ctx context.Context, userID string) (string, error) {
	var erased bool
	err := s.repository.Directory.Read(ctx, func(dir *directory.State) error {
		erased = dir.IsErased(userID)
		return nil
	})
	if err != nil {
		return "", err
	}
	if erased {
		return ErasedName, nil
	}
	if cached, ok := s.names.Get(userID); ok && time.Since(cached.read) < nameMaxAge {
		return cached.name, nil
	}
	read := time.Now()
	profile, err := s.Profile(ctx, userID)
	if err == nil {
		s.names.Add(userID, cachedName{profile.DisplayName, read})
	}
	return profile.DisplayName, err
}
