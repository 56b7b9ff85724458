package identity

import (
	"context"

	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
)

// ActAsHeader names the user for whom a delegate calls.
const ActAsHeader = "Assize-Act-As"

// actAs returns the caller that a delegate becomes by naming a user.
func (s *Service) actAs(ctx context.Context, delegate access.Caller, named []string) (caller access.Caller, err error) {
	// The roles are read again, because they may have been given a moment ago through another engine.
	err = s.repository.Directory.Read(ctx, func(dir *directory.State) error { return delegate.MayActForOthers(dir.RolesOf(delegate.UserID)) })
	if err != nil {
		return access.Caller{}, err
	}
	if len(named) != 1 || named[0] == "" {
		return access.Caller{}, refusal.InvalidRequest.New("%s must be sent once, with a user id or an external id; leave it out to call as yourself", ActAsHeader)
	}
	if !events.UserID.Fits(named[0]) {
		if named, err = s.UserIDs(ctx, named); err != nil {
			return access.Caller{}, err
		}
	}
	err = s.repository.Directory.Read(ctx, func(dir *directory.State) error {
		roles, err := dir.ActFor(named[0])
		if err == nil {
			caller = access.Caller{UserID: named[0], TokenID: delegate.TokenID, DelegateID: delegate.UserID, Roles: roles, Until: delegate.Until}
		}
		return err
	})
	return caller, err
}
