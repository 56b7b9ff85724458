package audit

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/events"
)

// staleness is how far behind the directory an engine may have been. An engine
// allows half a second; the rest is for engines' clocks that disagree.
const staleness = time.Minute

// past is the directory at each of its versions.
type past struct {
	// now is the current directory. Events are applied to it one at a time.
	now *directory.State
	// times holds the time of each commit.
	times   []time.Time
	roles   map[string]timeline[directory.Roles]
	members map[[2]string]timeline[bool]
	// created holds, for each user and group, the directory version that created it.
	created map[string]uint64
	// reactivated holds when each user was last reactivated.
	reactivated map[string]time.Time
}

type timeline[T any] []moment[T]

type moment[T any] struct {
	version uint64
	value   T
}

func (t timeline[T]) at(version uint64) (value T) {
	after, _ := slices.BinarySearchFunc(t, version+1, func(m moment[T], version uint64) int { return cmp.Compare(m.version, version) })
	if after > 0 {
		value = t[after-1].value
	}
	return value
}

func newPast() *past {
	return &past{
		now: directory.New(), roles: map[string]timeline[directory.Roles]{}, members: map[[2]string]timeline[bool]{},
		created: map[string]uint64{}, reactivated: map[string]time.Time{},
	}
}

// deactivatedSince reports whether a user was deactivated at any moment since the given time.
func (p *past) deactivatedSince(userID string, since time.Time) bool {
	return p.now.IsDeactivated(userID) || p.reactivated[userID].After(since)
}

// then is the directory at one version.
type then struct {
	*past
	version uint64
}

func (t then) Position() uint64 { return t.version }

func (t then) IsReviewer(userID string) bool {
	return access.Reviewer.MetBy(t.roles[userID].at(t.version))
}

func (t then) IsMember(groupID, userID string) bool {
	return t.members[[2]string{groupID, userID}].at(t.version)
}

func (t then) OrganizationsOf(userID string) (ids []string) {
	for _, group := range t.now.Groups {
		if group.Kind == ev.GroupKind_GROUP_KIND_ORGANIZATION && t.IsMember(group.ID, userID) {
			ids = append(ids, group.ID)
		}
	}
	return ids
}

func (t then) Has(prefix events.Prefix, id string) bool {
	return prefix.Fits(id) && t.created[id] > 0 && t.created[id] <= t.version
}

// at returns the directory at the version that a commit says it was judged by. It fails if that
// version did not exist yet, or was too old at the commit's time.
func (p *past) at(version uint64, commit *ev.Commit) (then, error) {
	switch latest := uint64(len(p.times)); {
	case version > latest:
		return then{}, fmt.Errorf("it was judged by directory version %d, and the log had only %d", version, latest)
	case version < latest && commit.Time.AsTime().Sub(p.times[version]) > staleness:
		return then{}, fmt.Errorf("it was judged by directory version %d, which had been out of date since %s", version, instant(p.times[version]))
	}
	return then{p, version}, nil
}

// take checks who recorded each event of a directory commit, and decides the event again. It
// applies the commit even if it finds a fault.
func (p *past) take(commit *ev.Commit) (err error) {
	firstAdmin := p.isFirstAdmin(commit)
	p.times = append(p.times, commit.Time.AsTime())
	for _, event := range commit.Events {
		if !firstAdmin {
			err = cmp.Or(err, p.checkEvent(commit, event, access.DirectoryAuthority(event, p.now, commit.Actor, access.VersionOf(commit))))
		}
		expected, refused := p.decide(event, commit)
		if refused != nil {
			err = cmp.Or(err, fmt.Errorf("the rules refuse it: %w", refused))
		}
		alone := &ev.Commit{FormatVersion: commit.FormatVersion, Aggregate: events.Directory, Time: commit.Time, Actor: commit.Actor, Events: []*ev.Event{event}}
		err = cmp.Or(err, compare(expected, alone.Events), p.now.Apply(alone))
		p.remember(event, uint64(len(p.times)))
	}
	return err
}

// decide returns what the rules give for the command behind one event of a commit.
func (p *past) decide(event *ev.Event, commit *ev.Commit) ([]*ev.Event, error) {
	switch events.OfDirectory(event) {
	case events.UserCreated:
		if event.GetUserCreated().Synced {
			roles, _ := directory.ParseRoles(event.GetUserCreated().Roles) // Apply reports an unknown one
			return p.now.SyncUser(event.GetUserCreated().UserId, roles&access.VersionOf(commit).SyncedRoles())
		}
		return p.now.CreateUser(event.GetUserCreated().UserId, event.GetUserCreated().Roles)
	case events.RolesChanged:
		roles, _ := directory.ParseRoles(event.GetRolesChanged().Roles) // Apply reports an unknown one
		if event.GetRolesChanged().Synced {
			return p.now.SyncUser(event.GetRolesChanged().UserId, roles&access.VersionOf(commit).SyncedRoles())
		}
		return p.now.ChangeRoles(event.GetRolesChanged().UserId, roles, ^roles)
	case events.TokenIssued:
		return p.now.IssueToken(event.GetTokenIssued())
	case events.TokenRevoked:
		return p.now.RevokeToken(event.GetTokenRevoked().TokenId)
	case events.GroupCreated:
		return p.now.CreateGroup(event.GetGroupCreated(), nil)
	case events.GroupRenamed:
		return p.now.RenameGroup(event.GetGroupRenamed())
	case events.MembersChanged:
		changed, group := event.GetMembersChanged(), ev.GroupKind_GROUP_KIND_ORGANIZATION
		if events.CampaignID.Fits(changed.GroupId) {
			group = ev.GroupKind_GROUP_KIND_CAMPAIGN
		}
		return p.now.ChangeMembers(group, changed.GroupId, changed.AddedUserIds, changed.RemovedUserIds)
	case events.UserDeactivated:
		return p.now.DeactivateUser(event.GetUserDeactivated().UserId)
	case events.UserReactivated:
		return p.now.ReactivateUser(event.GetUserReactivated().UserId)
	case events.SignInChanged:
		return p.now.ChangeSignIn(event.GetSignInChanged())
	case events.UserErased:
		return p.now.EraseUser(event.GetUserErased().UserId)
	case events.FileErased:
		return p.now.EraseFile(event.GetFileErased().Sha256), nil
	case events.AdminRecovered:
		return p.now.RecoverAdmin(event.GetAdminRecovered())
	case events.KeyAdded:
		return p.now.AddKey(event.GetKeyAdded())
	case events.FormatRaised:
		return p.now.RaiseFormat(commit.FormatVersion), nil
	case events.LogRestored:
		return p.now.RecordRestore(event.GetLogRestored()), nil
	case events.OriginChanged:
		return p.now.ChangeOrigin(event.GetOriginChanged())
	}
	return nil, nil
}

// remember adds an event, which has been applied, to the timelines.
func (p *past) remember(event *ev.Event, version uint64) {
	if id := cmp.Or(event.GetUserCreated().GetUserId(), event.GetGroupCreated().GetGroupId()); id != "" {
		p.created[id] = version
	}
	if id := cmp.Or(event.GetUserCreated().GetUserId(), event.GetRolesChanged().GetUserId(), event.GetUserErased().GetUserId(),
		event.GetUserDeactivated().GetUserId(), event.GetUserReactivated().GetUserId()); id != "" {
		p.roles[id] = append(p.roles[id], moment[directory.Roles]{version, p.now.RolesOf(id)})
	}
	if back := event.GetUserReactivated(); back != nil {
		p.reactivated[back.UserId] = p.times[version-1]
	}
	if erased := event.GetUserErased(); erased != nil {
		for _, group := range p.now.Groups {
			if key := [2]string{group.ID, erased.UserId}; p.members[key] != nil {
				p.members[key] = append(p.members[key], moment[bool]{version, false})
			}
		}
	}
	changed := event.GetMembersChanged()
	for _, id := range slices.Concat(changed.GetAddedUserIds(), changed.GetRemovedUserIds()) {
		key := [2]string{changed.GroupId, id}
		p.members[key] = append(p.members[key], moment[bool]{version, p.now.IsMember(changed.GroupId, id)})
	}
}
