package audit

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/events"
)

// checkAuthority checks that whoever made a commit could record each of its
// events, by the access table.
func (p *past) checkAuthority(commit *ev.Commit, authorityOf func(*ev.Event) access.Authority) error {
	commanded := false
	for _, event := range commit.Events {
		if authority := authorityOf(event); !authority.Follows {
			commanded = true
			if err := p.checkEvent(commit, event, authority); err != nil {
				return err
			}
		}
	}
	if !commanded {
		return errors.New("each of its events only follows from another, so it records no command")
	}
	return nil
}

func (p *past) checkEvent(commit *ev.Commit, event *ev.Event, authority access.Authority) error {
	switch {
	case commit.Actor == nil && authority.Engine:
		return nil
	case commit.Actor == nil:
		return fmt.Errorf("it names no actor, and the engine does not record this %s event by itself", events.Kind(event))
	case authority.Operation == nil:
		return fmt.Errorf("it names an actor, and no user may record this %s event", events.Kind(event))
	case commit.Actor.DelegateUserId != "":
		return p.checkDelegate(commit, authority)
	}
	return p.checkActor(commit, authority.Needs())
}

// checkActor checks that a commit's token belonged to its actor and worked, and that the actor had
// the needed role. A token or a role that was lost within the staleness allowance still counts.
func (p *past) checkActor(commit *ev.Commit, need access.Need) error {
	actor, recently := commit.Actor, commit.Time.AsTime().Add(-staleness)
	token, err := p.now.Token(actor.GetTokenId())
	switch {
	case err != nil || token.UserID != actor.UserId:
		return errors.New("its token is not one that was issued to its actor")
	case !token.WorkedAt(recently):
		return errors.New("its token had been revoked or had expired")
	case access.VersionOf(commit).TokensEndWithParents && token.Parent != nil && !token.Parent.WorkedAt(recently):
		return errors.New("its token had ended with the token that made it")
	case !p.held(token.UserID, recently, func(held directory.Roles) bool { return need.MetBy(token.Carries(held)) }):
		return fmt.Errorf("its actor did not have the %s role", strings.Join(need.Roles().Names(), " or "))
	}
	return nil
}

// checkDelegate is checkActor for a commit that a delegate made for its actor.
func (p *past) checkDelegate(commit *ev.Commit, authority access.Authority) error {
	actor, manages := commit.Actor, access.VersionOf(commit).DelegatesManageUsers
	reviews := authority.Operation.Shows == access.OwnReviews
	if publishes := authority.Needs()&access.Author != 0; !reviews && (!publishes || !manages) {
		return errors.New("a delegate made it for its actor, and it is not a command that a delegate could give for anyone")
	}
	couldAct := func(held directory.Roles) bool {
		if manages {
			return reviews || held&directory.Author != 0 // a claim records whether its reviewer had the role
		}
		return held.Within(directory.ReviewRoles)
	}
	if !p.now.IsSynced(actor.UserId) || !p.held(actor.UserId, commit.Time.AsTime().Add(-staleness), couldAct) {
		return errors.New("its actor is not someone for whom a delegate could act")
	}
	own := &ev.Commit{FormatVersion: commit.FormatVersion, Time: commit.Time, Actor: &ev.Actor{UserId: actor.DelegateUserId, TokenId: actor.TokenId}}
	if err := p.checkActor(own, access.Delegate); err != nil {
		return fmt.Errorf("with its delegate as the actor: %w", err)
	}
	return nil
}

// isFirstAdmin reports whether a commit is the one, with no actor, that gives an empty directory its admin.
func (p *past) isFirstAdmin(commit *ev.Commit) bool {
	issued := commit.Events[len(commit.Events)-1].GetTokenIssued()
	return commit.Actor == nil && len(p.now.Users) == 0 && compare(directory.FirstAdmin(issued.GetUserId(), issued.GetTokenId()), commit.Events) == nil
}

// held reports whether a user's roles satisfied fit at any moment since the given time.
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
