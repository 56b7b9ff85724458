package query

import (
	"cmp"
	"context"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/paging"
	"github.com/assize/assize/internal/repository"
)

// GetCaller says whose token made the request.
func (s *Service) GetCaller(ctx context.Context, _ *v1.GetCallerRequest) (*v1.GetCallerResponse, error) {
	caller, err := identity.Authorize(ctx, access.GetCaller)
	if err != nil {
		return nil, err
	}
	user, err := s.Identity.User(ctx, caller.UserID)
	if err != nil {
		return nil, err
	}
	user.Roles = caller.Roles.Names()
	token, err := s.Identity.Token(ctx, caller.TokenID)
	return &v1.GetCallerResponse{User: user, TokenInfo: token}, err
}

// GetUser returns one user to an admin, or a synced one to a delegate.
func (s *Service) GetUser(ctx context.Context, request *v1.GetUserRequest) (*v1.GetUserResponse, error) {
	caller, err := identity.Authorize(ctx, access.GetUser)
	if err == nil {
		err = s.Identity.Resolve(ctx, events.UserID, &request.UserId)
	}
	if err == nil {
		err = s.Repository.Directory.Read(ctx, func(dir *directory.State) error { return caller.MayOnUser(access.GetUser, dir, request.UserId) })
	}
	if err != nil {
		return nil, err
	}
	user, err := s.Identity.User(ctx, request.UserId)
	return &v1.GetUserResponse{User: user}, err
}

// FindUser gives the id of the one user who has an email address or a name.
func (s *Service) FindUser(ctx context.Context, request *v1.FindUserRequest) (*v1.FindUserResponse, error) {
	if _, err := identity.Authorize(ctx, access.FindUser); err != nil {
		return nil, err
	}
	id, err := s.Identity.Find(ctx, request.NameOrEmail)
	return &v1.FindUserResponse{UserId: id}, err
}

// ListUsers lists users in the order created. A delegate gets the synced ones.
func (s *Service) ListUsers(ctx context.Context, request *v1.ListUsersRequest) (*v1.ListUsersResponse, error) {
	caller, err := identity.Authorize(ctx, access.ListUsers)
	if err != nil {
		return nil, err
	}
	response := new(v1.ListUsersResponse)
	err = s.Repository.Directory.Current(ctx, func(dir *directory.State) (err error) {
		response.Users, response.NextPageToken, err = paging.Of(dir.Users, request, func(user *directory.User) *v1.User {
			if caller.MayOnUser(access.ListUsers, dir, user.ID) != nil {
				return nil
			}
			return user.Show()
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	return response, s.Identity.AddProfiles(ctx, response.Users...)
}

// ListTokens lists a user's tokens, to that user, their delegate or an admin.
func (s *Service) ListTokens(ctx context.Context, request *v1.ListTokensRequest) (*v1.ListTokensResponse, error) {
	caller, err := identity.Authorize(ctx, access.ListTokens)
	if err != nil {
		return nil, err
	}
	userID := cmp.Or(request.UserId, caller.UserID)
	if err := s.Identity.Resolve(ctx, events.UserID, &userID); err != nil {
		return nil, err
	}
	response := new(v1.ListTokensResponse)
	err = s.Repository.Directory.Current(ctx, func(dir *directory.State) error {
		if err := caller.MayOnUser(access.ListTokens, dir, userID); err != nil && userID != caller.UserID {
			return err
		}
		user, err := dir.User(userID)
		if err != nil {
			return err
		}
		for _, token := range user.Tokens {
			if caller.OwnsToken(token) || caller.MayOnToken(access.ListTokens, dir, userID, token.ReviewOnly) == nil {
				response.Tokens = append(response.Tokens, token.Show())
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return response, s.Identity.AddLabels(ctx, response.Tokens...)
}

// GetOrganization returns an organization with its members.
func (s *Service) GetOrganization(ctx context.Context, request *v1.GetOrganizationRequest) (*v1.GetOrganizationResponse, error) {
	if _, err := identity.Authorize(ctx, access.GetOrganization); err != nil {
		return nil, err
	}
	organization, err := repository.Get(ctx, s.Repository.Directory, (*directory.State).Organization, request.OrganizationId)
	return &v1.GetOrganizationResponse{Organization: organization}, err
}

// ListOrganizations lists organizations in the order created.
func (s *Service) ListOrganizations(ctx context.Context, request *v1.ListOrganizationsRequest) (*v1.ListOrganizationsResponse, error) {
	page, next, err := listGroups(ctx, s, access.ListOrganizations, request, (*directory.State).Organization)
	return &v1.ListOrganizationsResponse{Organizations: page, NextPageToken: next}, err
}

// GetCampaign returns a campaign with its reviewers.
func (s *Service) GetCampaign(ctx context.Context, request *v1.GetCampaignRequest) (*v1.GetCampaignResponse, error) {
	if _, err := identity.Authorize(ctx, access.GetCampaign); err != nil {
		return nil, err
	}
	campaign, err := repository.Get(ctx, s.Repository.Directory, (*directory.State).Campaign, request.CampaignId)
	return &v1.GetCampaignResponse{Campaign: campaign}, err
}

// ListCampaigns lists campaigns in the order created.
func (s *Service) ListCampaigns(ctx context.Context, request *v1.ListCampaignsRequest) (*v1.ListCampaignsResponse, error) {
	page, next, err := listGroups(ctx, s, access.ListCampaigns, request, (*directory.State).Campaign)
	return &v1.ListCampaignsResponse{Campaigns: page, NextPageToken: next}, err
}

func listGroups[Shown any](ctx context.Context, s *Service, operation *access.Operation, request paging.Request, get func(*directory.State, string) (*Shown, error)) (page []*Shown, next string, err error) {
	if _, err := identity.Authorize(ctx, operation); err != nil {
		return nil, "", err
	}
	err = s.Repository.Directory.Current(ctx, func(dir *directory.State) (err error) {
		page, next, err = paging.Of(dir.Groups, request, func(group *directory.Group) *Shown {
			shown, _ := get(dir, group.ID) // nil for a group of the other kind
			return shown
		})
		return err
	})
	return page, next, err
}
