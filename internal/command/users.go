package command

import (
	"cmp"
	"context"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/identity"
)

// setProfile returns an edit that sets a user's details. The edit refuses if the user already has
// different details.
func setProfile(profile identity.Profile) func(*identity.Profile) error {
	return func(stored *identity.Profile) error {
		if profile.Account = stored.Account; *stored != (identity.Profile{}) && *stored != profile {
			return refusal.AlreadyExists.New("a user with that id exists, with another name or address; update the user instead")
		}
		*stored = profile
		return nil
	}
}

// CreateUser adds a user.
func (s *Service) CreateUser(ctx context.Context, request *v1.CreateUserRequest) (*v1.CreateUserResponse, error) {
	id := cmp.Or(request.Id, identity.NewID(events.UserID, s.Now()))
	profile := identity.Profile{DisplayName: request.DisplayName, Email: request.Email}
	err := s.changeDirectory(ctx, access.CreateUser, func(dir *directory.State) ([]*ev.Event, error) {
		decided, err := dir.CreateUser(id, request.Roles)
		return decided, cmp.Or(err, profile.Check())
	})
	if err == nil {
		err = s.Identity.ChangeProfile(ctx, id, setProfile(profile))
	}
	response := new(v1.CreateUserResponse)
	if err == nil {
		response.User, err = s.Identity.User(ctx, id)
	}
	return response, adviseID(err, request.Id, id)
}

// adviseID adds advice to the failure of a call that generated its own id. The caller must retry
// with that id, or the retry would create a second user or group.
func adviseID(err error, given, id string) error {
	if given != "" {
		return err
	}
	return refusal.Unrepeatable(err, "it may have been created all the same; send the request again with the id %s, which records nothing twice", id)
}

// UpdateUser changes a user's details and roles.
func (s *Service) UpdateUser(ctx context.Context, request *v1.UpdateUserRequest) (*v1.UpdateUserResponse, error) {
	if _, err := identity.Authorize(ctx, access.UpdateUser); err != nil {
		return nil, err
	}
	before, err := s.Identity.User(ctx, request.UserId)
	if err != nil {
		return nil, err
	}
	edit := func(profile *identity.Profile) error {
		profile.DisplayName, profile.Email = *cmp.Or(request.DisplayName, &profile.DisplayName), *cmp.Or(request.Email, &profile.Email)
		if request.ForgetProviderAccount {
			profile.Account = identity.Account{}
		}
		return profile.Check()
	}
	add, addErr := directory.ParseRoles(request.AddRoles)
	remove, removeErr := directory.ParseRoles(request.RemoveRoles)
	if err := cmp.Or(addErr, removeErr, edit(&identity.Profile{DisplayName: before.DisplayName, Email: before.Email})); err != nil {
		return nil, err
	}
	changesSignIn := (request.Email != nil && !identity.SameAddress(*request.Email, before.Email)) || (request.ForgetProviderAccount && before.HasProviderAccount)
	err = s.changeDirectory(ctx, access.UpdateUser, func(dir *directory.State) ([]*ev.Event, error) {
		decided, err := dir.ChangeRoles(request.UserId, add, remove)
		if err != nil || !changesSignIn {
			return decided, err
		}
		changed, err := dir.ChangeSignIn(&ev.SignInChanged{UserId: request.UserId})
		return append(decided, changed...), err
	})
	if err == nil {
		err = s.Identity.ChangeProfile(ctx, request.UserId, edit)
	}
	if err != nil {
		return nil, err
	}
	user, err := s.Identity.User(ctx, request.UserId)
	return &v1.UpdateUserResponse{User: user}, err
}

// DeactivateUser ends a user's access, and then frees their seats.
func (s *Service) DeactivateUser(ctx context.Context, request *v1.DeactivateUserRequest) (*v1.DeactivateUserResponse, error) {
	err := s.changeDirectory(ctx, access.DeactivateUser, func(dir *directory.State) ([]*ev.Event, error) { return dir.DeactivateUser(request.UserId) })
	if err != nil {
		return nil, err
	}
	released, err := s.releaseClaims(context.WithoutCancel(ctx), request.UserId, ev.ReleaseCause_RELEASE_CAUSE_USER_DEACTIVATED)
	if err != nil {
		return nil, err
	}
	user, err := s.Identity.User(ctx, request.UserId)
	return &v1.DeactivateUserResponse{User: user, ClaimsReleased: released}, err
}

// ReactivateUser gives a deactivated user their roles back.
func (s *Service) ReactivateUser(ctx context.Context, request *v1.ReactivateUserRequest) (*v1.ReactivateUserResponse, error) {
	err := s.changeDirectory(ctx, access.ReactivateUser, func(dir *directory.State) ([]*ev.Event, error) { return dir.ReactivateUser(request.UserId) })
	if err != nil {
		return nil, err
	}
	user, err := s.Identity.User(ctx, request.UserId)
	return &v1.ReactivateUserResponse{User: user}, err
}
