package directory

import (
	"slices"
	"time"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
)

// Erased reports whether the user has been erased.
func (u *User) Erased() bool { return !u.ErasedAt.IsZero() }

// IsErased reports whether there is such a user, and they have been erased.
func (d *State) IsErased(userID string) bool {
	user := d.users[userID]
	return user != nil && user.Erased()
}

// Living returns a user, or refuses an id that is unknown or erased.
func (d *State) Living(userID string) (*User, error) {
	if d.IsErased(userID) {
		return nil, refusal.Erased.New("%s was erased, and that id can never be used again; create a user with a new id", userID)
	}
	return d.User(userID)
}

// EraseUser takes away a user's roles, tokens and memberships for good. A repeat gives no events.
func (d *State) EraseUser(userID string) ([]*ev.Event, error) {
	if d.IsErased(userID) {
		return nil, nil
	}
	if err := d.checkMayLeave(userID); err != nil {
		return nil, err
	}
	return events.Wrap(&ev.UserErased{UserId: userID}), nil
}

func (d *State) applyErasure(userID string, at time.Time) (fits bool) {
	user := d.users[userID]
	if user == nil {
		return false
	}
	user.Roles, user.everHeld, user.ErasedAt = 0, 0, at
	user.revokeTokens(at)
	for _, group := range d.Groups {
		delete(group.members, userID)
		delete(group.former, userID)
	}
	return true
}

// EraseFile records that a file is erased. A repeat gives no events.
func (d *State) EraseFile(sha256 string) []*ev.Event {
	if slices.Contains(d.ErasedFiles, sha256) {
		return nil
	}
	return events.Wrap(&ev.FileErased{Sha256: sha256})
}
