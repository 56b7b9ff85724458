package directory

import (
	"fmt"
	"slices"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
)

const (
	// MaxNameLength bounds the name of a user or a group, in characters.
	MaxNameLength = 200
	// MaxMembersPerChange keeps a commit inside the log's message limit.
	MaxMembersPerChange = 10_000
)

// GroupPrefix returns the prefix of the ids of a kind of group.
func GroupPrefix(kind ev.GroupKind) events.Prefix {
	if kind == ev.GroupKind_GROUP_KIND_CAMPAIGN {
		return events.CampaignID
	}
	return events.OrganizationID
}

func checkID(prefix events.Prefix, id string) error {
	if prefix.Fits(id) {
		return nil
	}
	return refusal.InvalidRequest.New("the id %.80q must be %s followed by 10 to 32 of a-z and 0-9; leave it out to have one made", id, prefix)
}

// CreateUser adds a user, a reviewer unless roles are named. A repeat gives no events.
func (d *State) CreateUser(id string, roleNames []string) ([]*ev.Event, error) {
	if err := checkID(events.UserID, id); err != nil {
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
	otherAdmin := func(other *User) bool { return other != user && other.Roles&Admin != 0 }
	if user.Roles&remove&Admin != 0 && !slices.ContainsFunc(d.Users, otherAdmin) {
		return nil, refusal.LastAdmin.New("%s is the only admin; make another first", userID)
	}
	return events.Wrap(&ev.RolesChanged{UserId: userID, Roles: roles.Names()}), nil
}

// SelfService reports whether users may issue such a token to themselves.
func SelfService(issued *ev.TokenIssued) bool { return issued.ReviewOnly || issued.Browser }

// IssueToken records a new token.
func (d *State) IssueToken(issued *ev.TokenIssued) ([]*ev.Event, error) {
	user, err := d.Living(issued.UserId)
	if err != nil {
		return nil, err
	}
	if d.tokens[issued.TokenId] != nil {
		return nil, nil
	}
	if issued.ReviewOnly && user.Roles&Reviewer == 0 {
		return nil, refusal.InvalidRequest.New("%s lacks the reviewer role, so a review-only token could do nothing", user.ID)
	}
	return events.Wrap(issued), nil
}

// RevokeToken ends a token. A repeat gives no events.
func (d *State) RevokeToken(id string) ([]*ev.Event, error) {
	token, err := d.Token(id)
	if err != nil || !token.RevokedAt.IsZero() {
		return nil, err
	}
	return events.Wrap(&ev.TokenRevoked{TokenId: id}), nil
}

// CreateGroup adds an organization or a campaign. A repeat gives no events.
func (d *State) CreateGroup(created *ev.GroupCreated, members []string) ([]*ev.Event, error) {
	if err := checkID(GroupPrefix(created.Kind), created.GroupId); err != nil {
		return nil, err
	}
	var problems refusal.Problems
	problems.RequiredText("/name", created.Name, MaxNameLength)
	if err := problems.Refuse(refusal.InvalidRequest, fmt.Sprintf("the %s was not created", events.Word(created.Kind))); err != nil {
		return nil, err
	}
	joined, err := d.changeMembers(created.GroupId, members, nil)
	if err != nil {
		return nil, err
	}
	if group := d.groups[created.GroupId]; group != nil {
		if group.Name != created.Name || len(joined) > 0 {
			return nil, refusal.AlreadyExists.New("%s exists with another name or other members; change its members instead", group.ID)
		}
		return nil, nil
	}
	return append(events.Wrap(created), joined...), nil
}

// ChangeMembers adds users to a group and removes others. It records only what changes.
func (d *State) ChangeMembers(kind ev.GroupKind, groupID string, add, remove []string) ([]*ev.Event, error) {
	if _, err := d.Group(kind, groupID); err != nil {
		return nil, err
	}
	return d.changeMembers(groupID, add, remove)
}

func (d *State) changeMembers(groupID string, add, remove []string) ([]*ev.Event, error) {
	if count := len(add) + len(remove); count > MaxMembersPerChange {
		return nil, refusal.InvalidRequest.New("%d users were named, and one change takes at most %d; split it", count, MaxMembersPerChange)
	}
	changed := &ev.MembersChanged{GroupId: groupID}
	wanted := make(map[string]bool, len(add)+len(remove))
	for i, id := range slices.Concat(add, remove) {
		joins := i < len(add)
		if user, err := d.Living(id); user == nil && (joins || !d.IsErased(id)) {
			return nil, err
		}
		earlier, named := wanted[id]
		wanted[id] = joins
		switch {
		case named && earlier != joins:
			return nil, refusal.InvalidRequest.New("%s is both added and removed", id)
		case named || joins == d.IsMember(groupID, id):
		case joins:
			changed.AddedUserIds = append(changed.AddedUserIds, id)
		default:
			changed.RemovedUserIds = append(changed.RemovedUserIds, id)
		}
	}
	if len(changed.AddedUserIds)+len(changed.RemovedUserIds) == 0 {
		return nil, nil
	}
	return events.Wrap(changed), nil
}
