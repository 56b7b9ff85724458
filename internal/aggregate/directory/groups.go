package directory

import (
	"fmt"
	"iter"
	"maps"
	"slices"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
)

// MaxMembersPerChange keeps a commit inside the log's message limit.
const MaxMembersPerChange = 10_000

// Group is an organization with its members, or a campaign with its reviewers.
type Group struct {
	Kind     ev.GroupKind
	ID, Name string
	Synced   bool
	// former holds those who were removed, and not added again.
	members, former map[string]struct{}
}

// Group returns an organization or a campaign, or refuses the id.
func (d *State) Group(kind ev.GroupKind, id string) (*Group, error) {
	if group := d.groups[id]; group != nil && group.Kind == kind {
		return group, nil
	}
	return nil, refusal.Unknown(events.Word(kind), id)
}

// Organization returns an organization as the API shows it, or refuses the id.
func (d *State) Organization(id string) (*v1.Organization, error) {
	group, err := d.Group(ev.GroupKind_GROUP_KIND_ORGANIZATION, id)
	if err != nil {
		return nil, err
	}
	return &v1.Organization{Id: id, Name: group.Name, MemberUserIds: slices.Sorted(d.Members(id)), FormerMemberUserIds: slices.Sorted(maps.Keys(group.former))}, nil
}

// Campaign returns a campaign as the API shows it, or refuses the id.
func (d *State) Campaign(id string) (*v1.Campaign, error) {
	group, err := d.Group(ev.GroupKind_GROUP_KIND_CAMPAIGN, id)
	if err != nil {
		return nil, err
	}
	return &v1.Campaign{Id: id, Name: group.Name, ReviewerUserIds: slices.Sorted(d.Members(id)), FormerReviewerUserIds: slices.Sorted(maps.Keys(group.former))}, nil
}

// IsMember reports whether the group exists and has the user in it.
func (d *State) IsMember(groupID, userID string) bool {
	group := d.groups[groupID]
	if group == nil {
		return false
	}
	_, member := group.members[userID]
	return member
}

// Members yields a group's user ids in no order: none for an unknown group.
func (d *State) Members(groupID string) iter.Seq[string] {
	if group := d.groups[groupID]; group != nil {
		return maps.Keys(group.members)
	}
	return slices.Values([]string(nil))
}

// GroupPrefix returns the prefix of the ids of a kind of group.
func GroupPrefix(kind ev.GroupKind) events.Prefix {
	if kind == ev.GroupKind_GROUP_KIND_CAMPAIGN {
		return events.CampaignID
	}
	return events.OrganizationID
}

// CheckGroupName refuses a name that no group can have, under the headline.
func CheckGroupName(name, headline string) error {
	var problems refusal.Problems
	problems.RequiredText("/name", name, MaxNameLength)
	return problems.Refuse(refusal.InvalidRequest, headline)
}

// CreateGroup adds an organization or a campaign. A repeat gives no events.
func (d *State) CreateGroup(created *ev.GroupCreated, members []string) ([]*ev.Event, error) {
	if err := CheckID(GroupPrefix(created.Kind), created.GroupId); err != nil {
		return nil, err
	}
	if err := CheckGroupName(created.Name, fmt.Sprintf("the %s was not created", events.Word(created.Kind))); err != nil {
		return nil, err
	}
	joined, err := d.changeMembers(created.GroupId, members, nil)
	if err != nil {
		return nil, err
	}
	if group := d.groups[created.GroupId]; group != nil {
		if group.Synced != created.Synced {
			return nil, refusal.AlreadyExists.New("%s exists, and a platform keeps its members; choose another name or id", group.ID)
		}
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

// OrganizationsOf returns the ids of the organizations that a user is in.
func (d *State) OrganizationsOf(userID string) (ids []string) {
	for _, group := range d.Groups {
		if _, member := group.members[userID]; member && group.Kind == ev.GroupKind_GROUP_KIND_ORGANIZATION {
			ids = append(ids, group.ID)
		}
	}
	return ids
}
