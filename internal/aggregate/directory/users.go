package directory

import (
	"slices"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
)

// MaxNameLength bounds the name of a user or a group, in characters.
const MaxNameLength = 200

// CheckID refuses an id that a caller chose, unless it has the form of the prefix's ids.
func CheckID(prefix events.Prefix, id string) error {
	if prefix.Fits(id) {
		return nil
	}
	return refusal.InvalidRequest.New("the id %.80q must be %s followed by 10 to 32 of a-z and 0-9; leave it out to have one made", id, prefix)
}

// CreateUser adds a user, a reviewer unless roles are named. A repeat gives no events.
func (d *State) CreateUser(id string, roleNames []string) ([]*ev.Event, error) {
	if err := CheckID(events.UserID, id); err != nil {
		return nil, err
	}
	roles, err := ParseRoles(roleNames)
	if err != nil {
		return nil, err
	}
	if roles == 0 {
		roles = Reviewer
	}
	if user := d.users[id]; user != nil {
		if _, err := d.Living(id); err != nil {
			return nil, err
		}
		if user.Roles != roles {
			return nil, refusal.AlreadyExists.New("user %s exists with other roles; update the user instead", id)
		}
		return nil, nil
	}
	return events.Wrap(&ev.UserCreated{UserId: id, Roles: roles.Names()}), nil
}

// ChangeRoles gives and takes away roles.
func (d *State) ChangeRoles(userID string, add, remove Roles) ([]*ev.Event, error) {
	user, err := d.Living(userID)
	if err != nil {
		return nil, err
	}
	if both := add & remove; both != 0 {
		return nil, refusal.InvalidRequest.New("the role %s is both added and removed", both.Names()[0])
	}
	roles := (user.Roles | add) &^ remove
	if roles == user.Roles {
		return nil, nil
	}
	if remove&Admin != 0 {
		if err := d.checkMayLeave(userID); err != nil {
			return nil, err
		}
	}
	return events.Wrap(&ev.RolesChanged{UserId: userID, Roles: roles.Names()}), nil
}

// checkMayLeave refuses a user who is unknown or erased, or who is the only active admin.
func (d *State) checkMayLeave(userID string) error {
	user, err := d.Living(userID)
	if err != nil {
		return err
	}
	isAdmin := func(u *User) bool { return d.RolesOf(u.ID)&Admin != 0 }
	if isAdmin(user) && !slices.ContainsFunc(d.Users, func(other *User) bool { return other != user && isAdmin(other) }) {
		return refusal.LastAdmin.New("%s is the only admin; make another first", userID)
	}
	return nil
}

// ChangeSignIn records that a user's address, or their account at the provider, is being changed.
func (d *State) ChangeSignIn(changed *ev.SignInChanged) ([]*ev.Event, error) {
	if _, err := d.Living(changed.UserId); err != nil {
		return nil, err
	}
	return events.Wrap(changed), nil
}

// IsDeactivated reports whether there is such a user, and they are deactivated.
func (d *State) IsDeactivated(userID string) bool {
	user := d.users[userID]
	return user != nil && !user.DeactivatedAt.IsZero()
}

// Active returns a user, or refuses an id that is unknown, erased or deactivated.
func (d *State) Active(userID string) (*User, error) {
	user, err := d.Living(userID)
	if err == nil && d.IsDeactivated(userID) {
		return nil, refusal.Deactivated.New("%s is deactivated; an admin can reactivate them", userID)
	}
	return user, err
}

// DeactivateUser ends a user's tokens and suspends their roles. A repeat gives no events.
func (d *State) DeactivateUser(userID string) ([]*ev.Event, error) {
	if err := d.checkMayLeave(userID); err != nil || d.IsDeactivated(userID) {
		return nil, err
	}
	return events.Wrap(&ev.UserDeactivated{UserId: userID}), nil
}

// ReactivateUser gives a user their roles back. A repeat gives no events.
func (d *State) ReactivateUser(userID string) ([]*ev.Event, error) {
	if _, err := d.Living(userID); err != nil || !d.IsDeactivated(userID) {
		return nil, err
	}
	return events.Wrap(&ev.UserReactivated{UserId: userID}), nil
}

// OldestAdmin returns the id of the admin who was created first, or "".
func (d *State) OldestAdmin() string {
	if i := slices.IndexFunc(d.Users, func(user *User) bool { return d.RolesOf(user.ID)&Admin != 0 }); i >= 0 {
		return d.Users[i].ID
	}
	return ""
}

// FirstAdmin returns the events that give an empty directory its admin and their token.
func FirstAdmin(userID, tokenID string) []*ev.Event {
	return events.Wrap(&ev.UserCreated{UserId: userID, Roles: Admin.Names()}, &ev.TokenIssued{TokenId: tokenID, UserId: userID})
}

// Show returns the user as the API shows them, without the details that the log does not hold.
func (u *User) Show() *v1.User {
	return &v1.User{
		Id: u.ID, Roles: u.Roles.Names(), FormerRoles: (u.everHeld &^ u.Roles).Names(),
		CreatedAt: events.Stamp(u.CreatedAt), ErasedAt: events.Stamp(u.ErasedAt), DeactivatedAt: events.Stamp(u.DeactivatedAt),
	}
}
