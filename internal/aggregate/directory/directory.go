// Package directory is the aggregate of users, their roles and tokens,
// organizations and campaigns. It holds ids only: names, addresses and token
// hashes are kept outside the log, where they can be erased.
package directory

import (
	"strings"
	"time"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
)

// State is the directory after some number of commits.
type State struct {
	// Users and Groups are in the order created.
	Users  []*User
	Groups []*Group
	Keys   Keys
	// Origin is the name of the public log, or "" until there is a key.
	Origin string
	// ErasedFiles are SHA-256 hashes, in the order erased.
	ErasedFiles []string

	// format is the highest format version among the directory's commits.
	format  uint32
	version uint64
	users   map[string]*User
	tokens  map[string]*Token
	groups  map[string]*Group
	// nextOrigins holds, for each earlier origin, the event that left it.
	nextOrigins map[string]*ev.OriginChanged
	// restoredAs is the log's identity as of the latest restore.
	restoredAs string
}

// User is a person or a program that holds roles.
type User struct {
	ID        string
	Roles     Roles
	CreatedAt time.Time
	Tokens    []*Token
	// Synced marks a user whom a platform created, and keeps up to date, through SyncUser.
	Synced bool
	// ErasedAt is zero unless the user has been erased.
	ErasedAt time.Time
	// DeactivatedAt is zero unless the user is deactivated. Their Roles then have no effect.
	DeactivatedAt time.Time
	// Lockouts counts the changes, such as a deactivation or a new address, that invalidate every
	// sign-in link mailed to the user before them.
	Lockouts int

	// delegated are the tokens that the user issued as a delegate.
	delegated []*Token
	// signInChangedAt is when an admin last changed who can sign in as the user, or zero.
	signInChangedAt time.Time
	// givenByAdmin are the roles that an admin, and not a sync, has given the user since their creation.
	givenByAdmin Roles
	// everHeld is every role that the user has had.
	everHeld Roles
}

// New returns an empty directory.
func New() *State {
	return &State{users: map[string]*User{}, tokens: map[string]*Token{}, groups: map[string]*Group{}, nextOrigins: map[string]*ev.OriginChanged{}}
}

// User returns a user, or refuses the id.
func (d *State) User(id string) (*User, error) {
	if user := d.users[id]; user != nil {
		return user, nil
	}
	return nil, ErrUnknown(events.UserID, id)
}

// Has reports whether a user, an organization or a campaign has the id. The prefix says which of
// the three to look for.
func (d *State) Has(prefix events.Prefix, id string) bool {
	return prefix.Fits(id) && (d.users[id] != nil || d.groups[id] != nil)
}

// ErrUnknown refuses an unknown id. The prefix says whether the message speaks of a user, an
// organization or a campaign.
func ErrUnknown(prefix events.Prefix, id string) *refusal.Error {
	if prefix == events.UserID && id != "" && !strings.HasPrefix(id, string(prefix)) {
		return refusal.NotFound.New("there is no user %.80q; a user is named by their id, which starts with %s, or in a platform's calls by their external id", id, prefix)
	}
	nouns := map[events.Prefix]string{events.UserID: "user", events.OrganizationID: "organization", events.CampaignID: "campaign"}
	return refusal.Unknown(nouns[prefix], id)
}

// RolesOf returns the roles that a user can use: none if they are unknown or deactivated.
func (d *State) RolesOf(userID string) Roles {
	if d.IsDeactivated(userID) {
		return 0
	}
	return d.RolesGiven(userID)
}

// RolesGiven returns a user's roles, even while they are deactivated.
func (d *State) RolesGiven(userID string) Roles {
	if user := d.users[userID]; user != nil {
		return user.Roles
	}
	return 0
}

// Position returns the number of commits applied.
func (d *State) Position() uint64 { return d.version }

// IsReviewer reports whether a user has the reviewer role.
func (d *State) IsReviewer(userID string) bool { return d.RolesOf(userID).Grants(Reviewer) }

// Apply updates the state with a commit.
func (d *State) Apply(commit *ev.Commit) error {
	for _, event := range commit.Events {
		if !d.apply(event, commit) {
			return events.Misplaced(commit, event)
		}
	}
	d.version, d.format, d.Origin = d.version+1, max(d.format, commit.FormatVersion), OriginAfter(d.Origin, commit)
	return nil
}

func (d *State) apply(event *ev.Event, commit *ev.Commit) (fits bool) {
	at := commit.Time.AsTime()
	switch events.OfDirectory(event) {
	case events.UserCreated:
		roles, err := ParseRoles(event.GetUserCreated().Roles)
		user := &User{ID: event.GetUserCreated().UserId, Roles: roles, CreatedAt: at, Synced: event.GetUserCreated().Synced}
		d.users[user.ID], d.Users = user, append(d.Users, user)
		return err == nil
	case events.RolesChanged:
		roles, err := ParseRoles(event.GetRolesChanged().Roles)
		if user := d.users[event.GetRolesChanged().UserId]; user != nil && err == nil {
			user.givenByAdmin &= roles
			if !event.GetRolesChanged().Synced {
				user.givenByAdmin |= roles &^ user.Roles
			}
			if roles&Delegate == 0 {
				revoke(user.delegated, at)
			}
			user.Roles, user.everHeld = roles, user.everHeld|user.Roles
			return true
		}
	case events.TokenIssued:
		return d.applyIssue(event.GetTokenIssued(), commit.Actor, at)
	case events.TokenRevoked:
		if token := d.tokens[event.GetTokenRevoked().TokenId]; token != nil {
			token.RevokedAt = at
			return true
		}
	case events.UserDeactivated:
		if user := d.users[event.GetUserDeactivated().UserId]; user != nil {
			user.DeactivatedAt = at
			user.revokeTokens(at)
			return true
		}
	case events.UserReactivated:
		if user := d.users[event.GetUserReactivated().UserId]; user != nil {
			user.DeactivatedAt = time.Time{}
			return true
		}
	case events.SignInChanged:
		if user := d.users[event.GetSignInChanged().UserId]; user != nil {
			user.changeSignIn(event.GetSignInChanged(), at)
			return true
		}
	case events.UserErased:
		return d.applyErasure(event.GetUserErased().UserId, at)
	case events.FileErased:
		d.ErasedFiles = append(d.ErasedFiles, event.GetFileErased().Sha256)
		return true
	case events.AdminRecovered:
		return d.applyRecovery(event.GetAdminRecovered(), at)
	case events.FormatRaised:
		return true // Apply notes the commit's format
	case events.LogRestored:
		d.restoredAs = event.GetLogRestored().LogId
		return true
	case events.OriginChanged:
		d.nextOrigins[d.Origin] = event.GetOriginChanged() // Apply then changes the origin
		return true
	case events.KeyAdded:
		d.Keys = append(d.Keys, event.GetKeyAdded())
		return true
	case events.GroupCreated:
		created := event.GetGroupCreated()
		group := &Group{Kind: created.Kind, ID: created.GroupId, Name: created.Name, Synced: created.Synced, members: map[string]struct{}{}, former: map[string]struct{}{}}
		d.groups[group.ID], d.Groups = group, append(d.Groups, group)
		return true
	case events.GroupRenamed:
		if group := d.groups[event.GetGroupRenamed().GroupId]; group != nil {
			group.Name = event.GetGroupRenamed().Name
			return true
		}
	case events.MembersChanged:
		if group := d.groups[event.GetMembersChanged().GroupId]; group != nil {
			for _, id := range event.GetMembersChanged().AddedUserIds {
				group.members[id] = struct{}{}
				delete(group.former, id)
			}
			for _, id := range event.GetMembersChanged().RemovedUserIds {
				delete(group.members, id)
				group.former[id] = struct{}{}
			}
			return true
		}
	}
	return false
}
