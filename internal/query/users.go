package query

import (
	"cmp"
	"context"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/projection/fold"
)

// currentDirectory shows the directory with every write so far in it.
func (s *Service) currentDirectory(ctx context.Context, read func(*directory.State) error) error {
	return s.Reader.Directory.Current(ctx, func(dir *directory.State, _ fold.Position) error { return read(dir) })
}

// GetCaller says whose token made the request.
func (s *Service) GetCaller(ctx context.Context, _ *v1.GetCallerRequest) (*v1.GetCallerResponse, error) {
	caller, err := identity.CallerOf(ctx)
	if err != nil {
		return nil, err
	}
	user, err := s.User(ctx, caller.UserID)
	if err != nil {
		return nil, err
	}
	user.Roles = caller.Roles.Names()
	token, err := s.Token(ctx, caller.TokenID)
	return &v1.GetCallerResponse{User: user, TokenInfo: token}, err
}

// GetUser returns one user to an admin.
func (s *Service) GetUser(ctx context.Context, request *v1.GetUserRequest) (*v1.GetUserResponse, error) {
	if _, err := identity.Require(ctx, directory.Admin); err != nil {
		return nil, err
	}
	user, err := s.User(ctx, request.UserId)
	return &v1.GetUserResponse{User: user}, err
}

// User returns a user with their details. The caller has checked who may see them.
func (s *Service) User(ctx context.Context, id string) (shown *v1.User, err error) {
	err = s.currentDirectory(ctx, func(dir *directory.State) error {
		user, err := dir.User(id)
		if err == nil {
			shown = showUser(user)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return shown, s.addProfiles(ctx, shown)
}

// ListUsers lists users in the order created.
func (s *Service) ListUsers(ctx context.Context, request *v1.ListUsersRequest) (*v1.ListUsersResponse, error) {
	if _, err := identity.Require(ctx, directory.Admin); err != nil {
		return nil, err
	}
	response := new(v1.ListUsersResponse)
	err := s.currentDirectory(ctx, func(dir *directory.State) (err error) {
		response.Users, response.NextPageToken, err = PageOf(dir.Users, request, showUser)
		return err
	})
	if err != nil {
		return nil, err
	}
	return response, s.addProfiles(ctx, response.Users...)
}

func showUser(user *directory.User) *v1.User {
	return &v1.User{Id: user.ID, Roles: user.Roles.Names(), CreatedAt: stamp(user.CreatedAt), ErasedAt: stamp(user.ErasedAt)}
}

func (s *Service) addProfiles(ctx context.Context, users ...*v1.User) error {
	for _, user := range users {
		if user.ErasedAt != nil {
			user.DisplayName = identity.ErasedName
			continue
		}
		profile, err := s.Identity.Profile(ctx, user.Id)
		if err != nil {
			return err
		}
		user.DisplayName, user.Email, user.ExternalId = profile.DisplayName, profile.Email, profile.ExternalID
	}
	return nil
}

// ListTokens lists a user's tokens, to that user or an admin.
func (s *Service) ListTokens(ctx context.Context, request *v1.ListTokensRequest) (*v1.ListTokensResponse, error) {
	caller, err := identity.InPerson(ctx)
	if err != nil {
		return nil, err
	}
	userID := cmp.Or(request.UserId, caller.UserID)
	if userID != caller.UserID {
		if err := caller.Require(directory.Admin); err != nil {
			return nil, err
		}
	}
	response := new(v1.ListTokensResponse)
	err = s.currentDirectory(ctx, func(dir *directory.State) error {
		user, err := dir.User(userID)
		if err != nil {
			return err
		}
		for _, token := range user.Tokens {
			if caller.Manages(token) {
				response.Tokens = append(response.Tokens, showToken(token))
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return response, s.addLabels(ctx, response.Tokens...)
}

// Token describes a token. The caller has checked who may see it.
func (s *Service) Token(ctx context.Context, id string) (shown *v1.TokenInfo, err error) {
	err = s.Reader.Directory.Read(ctx, func(dir *directory.State) error {
		token, err := dir.Token(id)
		if err == nil {
			shown = showToken(token)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return shown, s.addLabels(ctx, shown)
}

func showToken(token *directory.Token) *v1.TokenInfo {
	return &v1.TokenInfo{
		Id: token.ID, UserId: token.UserID, ReviewOnly: token.ReviewOnly, Browser: token.Browser,
		CreatedAt: stamp(token.CreatedAt), ExpiresAt: stamp(token.ExpiresAt), RevokedAt: stamp(token.RevokedAt),
	}
}

func (s *Service) addLabels(ctx context.Context, tokens ...*v1.TokenInfo) error {
	for _, token := range tokens {
		if err := s.Identity.Describe(ctx, token); err != nil {
			return err
		}
	}
	return nil
}
