package directory

import (
	"slices"
	"time"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
)

// OldestAdmin returns the id of the admin who was created first, or "".
func (d *State) OldestAdmin() string {
	if i := slices.IndexFunc(d.Users, func(user *User) bool { return user.Roles&Admin != 0 }); i >= 0 {
		return d.Users[i].ID
	}
	return ""
}

// RecoverAdmin issues a token to someone who is an admin already.
func (d *State) RecoverAdmin(recovered *ev.AdminRecovered) ([]*ev.Event, error) {
	if len(d.Users) == 0 {
		return nil, refusal.NotFound.New("this log has no admin yet; `engine serve` makes the first")
	}
	user, err := d.Living(recovered.UserId)
	switch {
	case err != nil:
		return nil, err
	case user.Roles&Admin == 0:
		return nil, refusal.WrongRole.New("%s is not an admin, and a recovery makes none; name one, such as %s", user.ID, d.OldestAdmin())
	case d.tokens[recovered.TokenId] != nil:
		return nil, nil
	}
	return events.Wrap(recovered), nil
}

func (d *State) applyRecovery(recovered *ev.AdminRecovered, at time.Time) (fits bool) {
	if user := d.users[recovered.UserId]; user != nil && recovered.RevokeOthers {
		user.revokeTokens(at)
	}
	return d.apply(events.Wrap(&ev.TokenIssued{TokenId: recovered.TokenId, UserId: recovered.UserId})[0], at)
}

// FirstAdmin returns the events that give an empty directory its admin and their token.
func FirstAdmin(userID, tokenID string) []*ev.Event {
	return events.Wrap(&ev.UserCreated{UserId: userID, Roles: Admin.Names()}, &ev.TokenIssued{TokenId: tokenID, UserId: userID})
}
