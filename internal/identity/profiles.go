package identity

import (
	"context"
	"maps"
	"net/mail"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/refusal"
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
	// Account is set by the user's first single sign-on.
	Account Account `json:"account,omitzero"`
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
	profile, _, err := s.profiles.find(ctx, userID)
	return profile, err
}

// Profiles returns every user's details, by id. An erased user has only ErasedName.
func (s *Service) Profiles(ctx context.Context) (map[string]Profile, error) {
	profiles := map[string]Profile{}
	if err := s.profiles.scan(ctx, func(id string, profile Profile) { profiles[id] = profile }); err != nil {
		return nil, err
	}
	return profiles, s.repository.Directory.Read(ctx, func(dir *directory.State) error {
		for id := range profiles {
			if dir.IsErased(id) {
				profiles[id] = Profile{DisplayName: ErasedName}
			}
		}
		return nil
	})
}

// ChangeProfile edits a user's details, which start empty, and stores the
// result if it differs and passes Check.
func (s *Service) ChangeProfile(ctx context.Context, userID string, edit func(*Profile) error) error {
	defer s.names.Remove(userID)
	return s.profiles.change(ctx, userID, func(profile *Profile) error {
		if profile.Erased {
			return errErased()
		}
		before := *profile
		if err := edit(profile); err != nil || *profile == before {
			return err
		}
		return profile.Check()
	})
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

// Find returns the id of the one user who has an email address, a name or an external id. A match by
// address is preferred to the others.
func (s *Service) Find(ctx context.Context, nameOrEmail string) (string, error) {
	wanted := NameKey(nameOrEmail)
	if wanted == "" {
		return "", refusal.InvalidRequest.New("give a user's id, email address or name")
	}
	byEmail, byName := map[string]bool{}, map[string]bool{}
	err := s.profiles.scan(ctx, func(id string, profile Profile) {
		if NameKey(profile.Email) == wanted {
			byEmail[id] = true
		} else if NameKey(profile.DisplayName) == wanted || profile.ExternalID == nameOrEmail {
			byName[id] = true
		}
	})
	if err != nil {
		return "", err
	}
	ids := slices.Sorted(maps.Keys(byEmail))
	if len(ids) == 0 {
		ids = slices.Sorted(maps.Keys(byName))
	}
	switch len(ids) {
	case 0:
		return "", refusal.NotFound.New("no user has the address or the whole name %.80q", nameOrEmail)
	case 1:
		return ids[0], nil
	}
	return "", refusal.InvalidRequest.New("%.80q fits %d users, among them %s and %s; give the id or the address of one", nameOrEmail, len(ids), ids[0], ids[1])
}

// NameKey makes two spellings equal if they differ only in case, in white space, or in how their accents are composed.
func NameKey(text string) string {
	return cases.Fold().String(norm.NFC.String(strings.Join(strings.Fields(text), " ")))
}
