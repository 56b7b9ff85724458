package directory

import (
	"cmp"
	"slices"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
)

// syncedRoles are the roles that a sync gives and takes.
const syncedRoles = Submitter | Reviewer

// Delegable reports whether the set holds only roles that a sync can give.
func (r Roles) Delegable() bool { return r&^syncedRoles == 0 }

// RolesToSync returns the roles that a sync asks for, or refuses them.
func RolesToSync(names []string, deactivated bool) (Roles, error) {
	roles, err := ParseRoles(names)
	switch {
	case err != nil:
		return 0, err
	case !roles.Delegable():
		return 0, refusal.WrongRole.New("a sync gives only the reviewer and submitter roles; an admin can add %s with UpdateUser", (roles &^ syncedRoles).Names()[0])
	case deactivated:
		return 0, nil
	}
	return cmp.Or(roles, Reviewer), nil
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
		return 0, errNotSynced(userID)
	case !user.Roles.Delegable():
		return 0, refusal.WrongRole.New("%s has a role beyond reviewer and submitter, so nobody may act for them; they need a token of their own", userID)
	}
	return user.Roles & Reviewer, nil
}

func errNotSynced(id string) error {
	return refusal.WrongRole.New("%s was not made by a sync, so a delegate cannot change it or act for it", id)
}

// SyncUser creates a synced user, or sets their reviewer and submitter roles and
// leaves any other alone.
func (d *State) SyncUser(id string, roles Roles) ([]*ev.Event, error) {
	roles &= syncedRoles
	switch user := d.users[id]; {
	case user == nil:
		return events.Wrap(&ev.UserCreated{UserId: id, Roles: roles.Names(), Synced: true}), checkID(events.UserID, id)
	case !user.Synced:
		return nil, errNotSynced(id)
	}
	return d.ChangeRoles(id, roles, syncedRoles&^roles)
}

// SyncGroup creates a synced group, or gives it this name and these synced
// members. A member who is not synced stays: a platform cannot name them, and
// removing them from an organization would lift their conflict of interest.
func (d *State) SyncGroup(kind ev.GroupKind, id, name string, members []string) ([]*ev.Event, error) {
	wanted := make(map[string]bool, len(members))
	for _, member := range members {
		if wanted[member] = true; !d.IsSynced(member) {
			return nil, errNotSynced(member)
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
		return nil, errNotSynced(renamed.GroupId)
	}
	var problems refusal.Problems
	problems.RequiredText("/name", renamed.Name, MaxNameLength)
	if err := problems.Refuse(refusal.InvalidRequest, "the group was not renamed"); err != nil || group.Name == renamed.Name {
		return nil, err
	}
	return events.Wrap(renamed), nil
}
