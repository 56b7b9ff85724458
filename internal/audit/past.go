package audit

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/events"
)

// staleness is how far behind the directory an engine may have been. An engine
// allows half a second; the rest is for engines' clocks that disagree.
const staleness = time.Minute

// past is the directory at each of its versions.
type past struct {
	// now has had every event applied, one at a time.
	now *directory.State
	// times holds the time of each commit.
	times   []time.Time
	roles   map[string]timeline[directory.Roles]
	members map[[2]string]timeline[bool]
	// created is the version that first has each user and group.
	created map[string]uint64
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
	return &past{now: directory.New(), roles: map[string]timeline[directory.Roles]{}, members: map[[2]string]timeline[bool]{}, created: map[string]uint64{}}
}

// then is the directory at one version.
type then struct {
	*past
	version uint64
}

func (t then) Position() uint64 { return t.version }

func (t then) IsReviewer(userID string) bool {
	return t.roles[userID].at(t.version).Grants(directory.Reviewer)
}

func (t then) IsMember(groupID, userID string) bool {
	return t.members[[2]string{groupID, userID}].at(t.version)
}

func (t then) has(id string) bool { return t.created[id] > 0 && t.created[id] <= t.version }

// at returns the version that a commit says it was judged by, if it could have been.
func (p *past) at(version uint64, commit *ev.Commit) (then, error) {
	switch latest := uint64(len(p.times)); {
	case version > latest:
		return then{}, fmt.Errorf("it was judged by directory version %d, and the log had only %d", version, latest)
	case version < latest && commit.Time.AsTime().Sub(p.times[version]) > staleness:
		return then{}, fmt.Errorf("it was judged by directory version %d, which had been out of date since %s", version, instant(p.times[version]))
	}
	return then{p, version}, nil
}

// checkActor checks that a commit's token was its actor's and worked, and that
// the actor had, or had only just lost, one of the roles. With no roles, any will do.
func (p *past) checkActor(commit *ev.Commit, roles directory.Roles) error {
	actor, recently := commit.Actor, commit.Time.AsTime().Add(-staleness)
	if actor.GetDelegateUserId() != "" {
		return p.checkDelegate(commit, roles)
	}
	token, err := p.now.Token(actor.GetTokenId())
	switch {
	case err != nil || token.UserID != actor.UserId:
		return errors.New("its token is not one that was issued to its actor")
	case (!token.RevokedAt.IsZero() && token.RevokedAt.Before(recently)) || (!token.ExpiresAt.IsZero() && token.ExpiresAt.Before(recently)):
		return errors.New("its token had been revoked or had expired")
	case roles == 0:
		return nil
	}
	if p.held(token.UserID, recently, func(held directory.Roles) bool { return token.Carries(held).Grants(roles) }) {
		return nil
	}
	return fmt.Errorf("its actor did not have the %s role", roles.Names()[0])
}

// held reports whether a user's roles fitted at any moment since a time.
func (p *past) held(userID string, since time.Time, fit func(directory.Roles) bool) bool {
	for _, held := range slices.Backward(p.roles[userID]) {
		if fit(held.value) {
			return true
		}
		if p.times[held.version-1].Before(since) {
			break
		}
	}
	return false
}

// checkDelegate is checkActor for a commit that a delegate made for its actor.
func (p *past) checkDelegate(commit *ev.Commit, roles directory.Roles) error {
	actor := commit.Actor
	if _, ofProcess := events.Processes.ID(commit.Aggregate); !ofProcess || roles != 0 {
		return errors.New("a delegate made it for its actor, and it is not a reviewer's command")
	}
	if !p.now.IsSynced(actor.UserId) || !p.held(actor.UserId, commit.Time.AsTime().Add(-staleness), directory.Roles.Delegable) {
		return errors.New("its actor is not someone for whom a delegate could act")
	}
	own := &ev.Commit{Time: commit.Time, Actor: &ev.Actor{UserId: actor.DelegateUserId, TokenId: actor.TokenId}}
	if err := p.checkActor(own, directory.Delegate); err != nil {
		return fmt.Errorf("with its delegate as the actor: %w", err)
	}
	return nil
}

// take decides each event of a directory commit again, and applies it whatever it finds.
func (p *past) take(commit *ev.Commit) (err error) {
	err = p.checkAuthority(commit)
	p.times = append(p.times, commit.Time.AsTime())
	for _, event := range commit.Events {
		expected, refused := p.decide(event)
		if refused != nil {
			err = cmp.Or(err, fmt.Errorf("the rules refuse it: %w", refused))
		}
		err = cmp.Or(err, compare(expected, []*ev.Event{event}), p.now.Apply(&ev.Commit{Aggregate: events.Directory, Time: commit.Time, Events: []*ev.Event{event}}))
		p.remember(event, uint64(len(p.times)))
	}
	return err
}

func (p *past) rolesNeeded(commit *ev.Commit) directory.Roles {
	first, self := commit.Events[0], commit.Actor.UserId
	if issued := first.GetTokenIssued(); len(commit.Events) == 1 && issued.GetUserId() == self && directory.SelfService(issued) {
		return 0
	}
	if token, err := p.now.Token(first.GetTokenRevoked().GetTokenId()); len(commit.Events) == 1 && err == nil && token.UserID == self {
		return 0
	}
	if p.now.IsSync(commit.Events) {
		return directory.Syncers
	}
	return directory.Admin
}

func (p *past) decide(event *ev.Event) ([]*ev.Event, error) {
	switch kind := event.Kind.(type) {
	case *ev.Event_UserCreated:
		if kind.UserCreated.Synced {
			roles, _ := directory.ParseRoles(kind.UserCreated.Roles) // Apply reports an unknown one
			return p.now.SyncUser(kind.UserCreated.UserId, roles)
		}
		return p.now.CreateUser(kind.UserCreated.UserId, kind.UserCreated.Roles)
	case *ev.Event_RolesChanged:
		roles, _ := directory.ParseRoles(kind.RolesChanged.Roles) // Apply reports an unknown one
		return p.now.ChangeRoles(kind.RolesChanged.UserId, roles, ^roles)
	case *ev.Event_TokenIssued:
		return p.now.IssueToken(kind.TokenIssued)
	case *ev.Event_TokenRevoked:
		return p.now.RevokeToken(kind.TokenRevoked.TokenId)
	case *ev.Event_GroupCreated:
		return p.now.CreateGroup(kind.GroupCreated, nil)
	case *ev.Event_GroupRenamed:
		return p.now.RenameGroup(kind.GroupRenamed)
	case *ev.Event_MembersChanged:
		changed, group := kind.MembersChanged, ev.GroupKind_GROUP_KIND_ORGANIZATION
		if events.CampaignID.Fits(changed.GroupId) {
			group = ev.GroupKind_GROUP_KIND_CAMPAIGN
		}
		return p.now.ChangeMembers(group, changed.GroupId, changed.AddedUserIds, changed.RemovedUserIds)
	case *ev.Event_UserErased:
		return p.now.EraseUser(kind.UserErased.UserId)
	case *ev.Event_FileErased:
		return p.now.EraseFile(kind.FileErased.Sha256), nil
	case *ev.Event_AdminRecovered:
		return p.now.RecoverAdmin(kind.AdminRecovered)
	case *ev.Event_KeyAdded:
		return p.now.AddKey(kind.KeyAdded)
	}
	return nil, nil
}

func (p *past) remember(event *ev.Event, version uint64) {
	if id := cmp.Or(event.GetUserCreated().GetUserId(), event.GetGroupCreated().GetGroupId()); id != "" {
		p.created[id] = version
	}
	if id := cmp.Or(event.GetUserCreated().GetUserId(), event.GetRolesChanged().GetUserId(), event.GetUserErased().GetUserId()); id != "" {
		p.roles[id] = append(p.roles[id], moment[directory.Roles]{version, p.now.RolesOf(id)})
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
