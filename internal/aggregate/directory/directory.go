// Package directory is the aggregate of users, their roles and tokens,
// organizations and campaigns. It holds ids only: names, addresses and token
// hashes are kept outside the log, where they can be erased.
package directory

import (
	"iter"
	"maps"
	"slices"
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
	// ErasedFiles are SHA-256 hashes, in the order erased.
	ErasedFiles []string

	version uint64
	users   map[string]*User
	tokens  map[string]*Token
	groups  map[string]*Group
}

// User is a person or a program that holds roles.
type User struct {
	ID        string
	Roles     Roles
	CreatedAt time.Time
	Tokens    []*Token
	// Synced marks a user whom a platform keeps in step.
	Synced bool
	// ErasedAt is zero unless the user has been erased.
	ErasedAt time.Time
}

// Token is a credential without its secret. A zero time means never.
type Token struct {
	ID, UserID                      string
	ReviewOnly, Browser             bool
	CreatedAt, ExpiresAt, RevokedAt time.Time
}

// Works reports whether a token is neither revoked nor expired.
func (t *Token) Works(now time.Time) bool {
	return t.RevokedAt.IsZero() && (t.ExpiresAt.IsZero() || now.Before(t.ExpiresAt))
}

// Carries returns those of its user's roles that the token may use.
func (t *Token) Carries(roles Roles) Roles {
	if t.ReviewOnly {
		return roles & Reviewer
	}
	return roles
}

// Group is an organization with its members, or a campaign with its reviewers.
type Group struct {
	Kind     ev.GroupKind
	ID, Name string
	Synced   bool
	members  map[string]struct{}
}

// New returns an empty directory.
func New() *State {
	return &State{users: map[string]*User{}, tokens: map[string]*Token{}, groups: map[string]*Group{}}
}

// User returns a user, or refuses the id.
func (d *State) User(id string) (*User, error) {
	if user := d.users[id]; user != nil {
		return user, nil
	}
	if id != "" && !strings.HasPrefix(id, string(events.UserID)) {
		return nil, refusal.NotFound.New("there is no user %.80q; a user is named by their id, which starts with %s", id, events.UserID)
	}
	return nil, refusal.Unknown("user", id)
}

// Token returns a token, or refuses the id.
func (d *State) Token(id string) (*Token, error) {
	if token := d.tokens[id]; token != nil {
		return token, nil
	}
	if !events.TokenID.Fits(id) { // not quoted: it may be the secret
		return nil, refusal.InvalidRequest.New("a token is named by its id, which starts with %s, and not by its secret; list the user's tokens to find it", events.TokenID)
	}
	return nil, refusal.Unknown("token", id)
}

// WorkingTokens counts those of a user's tokens that work.
func (d *State) WorkingTokens(userID string, now time.Time) (count int) {
	if user := d.users[userID]; user != nil {
		for _, token := range user.Tokens {
			if token.Works(now) {
				count++
			}
		}
	}
	return count
}

// Group returns an organization or a campaign, or refuses the id.
func (d *State) Group(kind ev.GroupKind, id string) (*Group, error) {
	if group := d.groups[id]; group != nil && group.Kind == kind {
		return group, nil
	}
	return nil, refusal.Unknown(events.Word(kind), id)
}

// RolesOf returns a user's roles: none for an unknown user.
func (d *State) RolesOf(userID string) Roles {
	if user := d.users[userID]; user != nil {
		return user.Roles
	}
	return 0
}

// Position returns the number of commits applied.
func (d *State) Position() uint64 { return d.version }

// IsReviewer reports whether a user has the reviewer role.
func (d *State) IsReviewer(userID string) bool { return d.RolesOf(userID).Grants(Reviewer) }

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

// Apply folds a commit into the state.
func (d *State) Apply(commit *ev.Commit) error {
	for _, event := range commit.Events {
		if !d.apply(event, commit.Time.AsTime()) {
			return events.Misplaced(commit, event)
		}
	}
	d.version++
	return nil
}

func (d *State) apply(event *ev.Event, at time.Time) (fits bool) {
	switch kind := event.Kind.(type) {
	case *ev.Event_UserCreated:
		roles, err := ParseRoles(kind.UserCreated.Roles)
		user := &User{ID: kind.UserCreated.UserId, Roles: roles, CreatedAt: at, Synced: kind.UserCreated.Synced}
		d.users[user.ID], d.Users = user, append(d.Users, user)
		return err == nil
	case *ev.Event_RolesChanged:
		roles, err := ParseRoles(kind.RolesChanged.Roles)
		if user := d.users[kind.RolesChanged.UserId]; user != nil && err == nil {
			user.Roles = roles
			return true
		}
	case *ev.Event_TokenIssued:
		issued := kind.TokenIssued
		token := &Token{ID: issued.TokenId, UserID: issued.UserId, ReviewOnly: issued.ReviewOnly, Browser: issued.Browser, CreatedAt: at}
		if issued.ExpiresAt != nil {
			token.ExpiresAt = issued.ExpiresAt.AsTime()
		}
		if user := d.users[token.UserID]; user != nil {
			d.tokens[token.ID], user.Tokens = token, append(user.Tokens, token)
			return true
		}
	case *ev.Event_TokenRevoked:
		if token := d.tokens[kind.TokenRevoked.TokenId]; token != nil {
			token.RevokedAt = at
			return true
		}
	case *ev.Event_UserErased:
		return d.applyErasure(kind.UserErased.UserId, at)
	case *ev.Event_FileErased:
		d.ErasedFiles = append(d.ErasedFiles, kind.FileErased.Sha256)
		return true
	case *ev.Event_AdminRecovered:
		return d.applyRecovery(kind.AdminRecovered, at)
	case *ev.Event_KeyAdded:
		d.Keys = append(d.Keys, kind.KeyAdded)
		return true
	case *ev.Event_GroupCreated:
		created := kind.GroupCreated
		group := &Group{Kind: created.Kind, ID: created.GroupId, Name: created.Name, Synced: created.Synced, members: map[string]struct{}{}}
		d.groups[group.ID], d.Groups = group, append(d.Groups, group)
		return true
	case *ev.Event_GroupRenamed:
		if group := d.groups[kind.GroupRenamed.GroupId]; group != nil {
			group.Name = kind.GroupRenamed.Name
			return true
		}
	case *ev.Event_MembersChanged:
		if group := d.groups[kind.MembersChanged.GroupId]; group != nil {
			for _, id := range kind.MembersChanged.AddedUserIds {
				group.members[id] = struct{}{}
			}
			for _, id := range kind.MembersChanged.RemovedUserIds {
				delete(group.members, id)
			}
			return true
		}
	}
	return false
}
