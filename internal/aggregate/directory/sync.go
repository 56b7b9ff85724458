package directory

import (
	"cmp"
	"slices"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
)

const (
	// ReviewRoles are the roles that a sync always sets, whoever gave them.
	ReviewRoles = Submitter | Reviewer
	// SyncedRoles are those that a sync can give.
	SyncedRoles = ReviewRoles | Author
	// actedRoles are those that a delegate can use for a user.
	actedRoles = Reviewer | Author
)

// RolesToSync returns the roles that a sync asks for, or refuses them.
func RolesToSync(names []string, deactivated bool) (Roles, error) {
	roles, err := ParseRoles(names)
	switch {
	case err != nil:
		return 0, err
	case !roles.Within(SyncedRoles):
		return 0, refusal.WrongRole.New("a sync gives only the reviewer, submitter and author roles; an admin can add %s with UpdateUser", (roles &^ SyncedRoles).Names()[0])
	case deactivated:
		return 0, nil
	case roles == 0:
		return 0, refusal.InvalidRequest.New("no role was named; give roles, such as [\"reviewer\"], or set deactivated for a user who should have none")
	}
	return roles, nil
}

// IsSynced reports whether a sync made the user or the group.
func (d *State) IsSynced(id string) bool {
	user, group := d.users[id], d.groups[id]
	return (user != nil && user.Synced) || (group != nil && group.Synced)
}

// ActFor returns the roles with which a delegate acts for a user, or refuses the user.
func (d *State) ActFor(userID string) (Roles, error) {
	user, err := d.Active(userID)
	switch {
	case err != nil:
		return 0, err
	case !user.Synced:
		return 0, ErrNotSynced(userID)
	}
	return user.Roles & actedRoles, nil
}

// ErrNotSynced refuses a delegate access to a user or a group that no sync made.
func ErrNotSynced(id string) error {
	return refusal.WrongRole.New("%s was not made by a sync, so a delegate cannot read it, change it or act for it", id)
}

// SyncUser creates a synced user, or sets the roles that a sync can give. If an admin made them an
// author, they stay one.
func (d *State) SyncUser(id string, roles Roles) ([]*ev.Event, error) {
	roles &= SyncedRoles
	user := d.users[id]
	switch {
	case user == nil:
		return events.Wrap(&ev.UserCreated{UserId: id, Roles: roles.Names(), Synced: true}), CheckID(events.UserID, id)
	case !user.Synced:
		return nil, ErrNotSynced(id)
	}
	decided, err := d.ChangeRoles(id, roles, user.removableBySync()&^roles)
	for _, event := range decided {
		event.GetRolesChanged().Synced = true
	}
	return decided, err
}

// removableBySync returns the roles that a sync may take from the user.
func (u *User) removableBySync() Roles { return SyncedRoles &^ (u.givenByAdmin & Author) }

// OnlySynced reports whether a user was made by a sync, and has no role that a sync could not take away.
func (d *State) OnlySynced(userID string) bool {
	user := d.users[userID]
	return user != nil && user.Synced && user.Roles.Within(user.removableBySync())
}

// SyncGroup creates a synced group, or gives it this name and these synced
// members. A member who is not synced stays: a platform cannot name them, and
// removing them from an organization would lift their conflict of interest.
func (d *State) SyncGroup(kind ev.GroupKind, id, name string, members []string) ([]*ev.Event, error) {
	wanted := make(map[string]bool, len(members))
	for _, member := range members {
		wanted[member] = true
		if !d.IsSynced(member) {
			return nil, ErrNotSynced(member)
		}
	}
	if d.groups[id] == nil {
		return d.CreateGroup(&ev.GroupCreated{Kind: kind, GroupId: id, Name: name, Synced: true}, members)
	}
	leaving := slices.DeleteFunc(slices.Sorted(d.Members(id)), func(member string) bool { return wanted[member] || !d.IsSynced(member) })
	renamed, renameErr := d.RenameGroup(&ev.GroupRenamed{GroupId: id, Name: name})
	joined, joinErr := d.ChangeMembers(kind, id, members, nil)
	left, leaveErr := d.ChangeMembers(kind, id, nil, leaving)
	if err := cmp.Or(renameErr, joinErr, leaveErr); err != nil {
		return nil, err
	}
	return slices.Concat(renamed, joined, left), nil
}

// RenameGroup renames a synced group. A repeat gives no events.
func (d *State) RenameGroup(renamed *ev.GroupRenamed) ([]*ev.Event, error) {
	group := d.groups[renamed.GroupId]
	if group == nil || !group.Synced {
		return nil, ErrNotSynced(renamed.GroupId)
	}
	if err := CheckGroupName(renamed.Name, "the group was not renamed"); err != nil || group.Name == renamed.Name {
		return nil, err
	}
	return events.Wrap(renamed), nil
}
