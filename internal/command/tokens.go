package command

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/identity"
)

const (
	maxLabelLength = 100
	// maxOwnTokens bounds the working tokens of a user who issues their own.
	maxOwnTokens = 50

	defaultLinkLife = 7 * 24 * time.Hour
	maxLinkLife     = 30 * 24 * time.Hour
)

const unusedToken = "a token may have been recorded, but nobody has its secret; ask for another, and revoke the first if it is listed"

// issue gives a token its id and records it. problems are those of the request, which are reported only
// to a caller who may issue the token.
func (s *Service) issue(ctx context.Context, operation *access.Operation, issued *ev.TokenIssued, problems refusal.Problems) error {
	caller, err := identity.Authorize(ctx, operation)
	if err != nil {
		return err
	}
	issued.TokenId = identity.NewID(events.TokenID, s.Now())
	if issued.ReviewOnly {
		issued.UserId = cmp.Or(issued.UserId, caller.UserID)
	}
	if err := s.Identity.Resolve(ctx, events.UserID, &issued.UserId); err != nil {
		return err
	}
	own := caller.IssuesOwn(issued) && caller.MayOnOthers(operation) != nil
	return s.Repository.Directory.Change(ctx, caller.Actor(), func(dir *directory.State) ([]*ev.Event, error) {
		var refused error
		if !own {
			refused = caller.MayOnToken(operation, dir, issued.UserId, issued.ReviewOnly)
		} else if dir.WorkingTokens(caller.UserID, s.Now()) >= maxOwnTokens {
			refused = refusal.TooManyTokens.New("you have %d working tokens, the most allowed; revoke one first", maxOwnTokens)
		}
		if err := cmp.Or(refused, problems.Refuse(refusal.InvalidRequest, "nothing was issued")); err != nil {
			return nil, err
		}
		return dir.IssueToken(issued)
	})
}

// CreateToken issues a token, and returns its secret for the only time.
func (s *Service) CreateToken(ctx context.Context, request *v1.CreateTokenRequest) (_ *v1.CreateTokenResponse, err error) {
	defer func() { err = refusal.Unrepeatable(err, unusedToken) }()
	issued := &ev.TokenIssued{UserId: request.UserId, ReviewOnly: request.ReviewOnly}
	var problems refusal.Problems
	problems.Text("/label", request.Label, maxLabelLength)
	if request.ExpiresIn != nil {
		issued.ExpiresAt = timestamppb.New(s.Now().Add(request.ExpiresIn.AsDuration()))
		if request.ExpiresIn.AsDuration() <= 0 {
			problems.Add("out_of_range", "/expires_in", "must be above zero; leave it out for a token that does not expire")
		}
	}
	if err := s.issue(ctx, access.CreateToken, issued, problems); err != nil {
		return nil, err
	}
	secret, err := s.Identity.NewSecret(ctx, issued.TokenId, request.Label)
	if err != nil {
		return nil, err
	}
	info, err := s.Identity.Token(ctx, issued.TokenId)
	return &v1.CreateTokenResponse{Token: secret, TokenInfo: info}, err
}

// CreateSignInLink returns a link that signs one browser in, once.
func (s *Service) CreateSignInLink(ctx context.Context, request *v1.CreateSignInLinkRequest) (_ *v1.CreateSignInLinkResponse, err error) {
	defer func() { err = refusal.Unrepeatable(err, unusedToken) }()
	caller, err := identity.Authorize(ctx, access.CreateSignInLink)
	if err != nil {
		return nil, err
	}
	life := defaultLinkLife
	var problems refusal.Problems
	if request.ExpiresIn != nil {
		if life = request.ExpiresIn.AsDuration(); life <= 0 || life > maxLinkLife {
			problems.Add("out_of_range", "/expires_in", "must be above zero and at most 30 days")
		}
	}
	until := events.Earliest(s.Now().Add(life), caller.Until)
	asDelegate := request.UserId != "" && request.UserId != caller.UserID && caller.MayOnOthers(access.CreateSignInLink) != nil
	issued := &ev.TokenIssued{UserId: request.UserId, Browser: true, ReviewOnly: request.ReviewOnly || asDelegate, ExpiresAt: timestamppb.New(until.Add(identity.SessionLength))}
	if err := s.issue(ctx, access.CreateSignInLink, issued, problems); err != nil {
		return nil, err
	}
	secret, err := s.Identity.NewLink(ctx, issued.TokenId, until)
	if err != nil {
		return nil, err
	}
	return &v1.CreateSignInLinkResponse{Url: s.PublicURL + identity.LinkPath + secret, ExpiresAt: timestamppb.New(until), TokenId: issued.TokenId}, nil
}

// RevokeToken ends a token, for its user, their delegate or an admin.
func (s *Service) RevokeToken(ctx context.Context, request *v1.RevokeTokenRequest) (*v1.RevokeTokenResponse, error) {
	caller, err := identity.Authorize(ctx, access.RevokeToken)
	if err != nil {
		return nil, err
	}
	err = s.Repository.Directory.Change(ctx, caller.Actor(), func(dir *directory.State) ([]*ev.Event, error) {
		if token, err := dir.Token(request.TokenId); err == nil && !caller.OwnsToken(token) {
			if err := caller.MayOnToken(access.RevokeToken, dir, token.UserID, token.ReviewOnly); err != nil {
				return nil, err
			}
		}
		return dir.RevokeToken(request.TokenId)
	})
	if err != nil {
		return nil, err
	}
	info, err := s.Identity.Token(ctx, request.TokenId)
	return &v1.RevokeTokenResponse{TokenInfo: info}, err
}

// RecoverAdmin issues a token to an admin, by default the oldest, and returns its secret. It
// authorizes no caller and no door offers it, because only someone with direct access to the log
// can run it.
func (s *Service) RecoverAdmin(ctx context.Context, userID string, revokeOthers bool) (recovered *ev.AdminRecovered, secret string, err error) {
	recovered = &ev.AdminRecovered{TokenId: identity.NewID(events.TokenID, s.Now()), RevokeOthers: revokeOthers}
	err = s.Repository.Directory.Change(ctx, nil, func(dir *directory.State) ([]*ev.Event, error) {
		recovered.UserId = cmp.Or(userID, dir.OldestAdmin())
		decided, err := dir.RecoverAdmin(recovered)
		if err == nil && secret == "" {
			secret, err = s.Identity.NewSecret(ctx, recovered.TokenId, "recovered")
		}
		return decided, err
	})
	return recovered, secret, err
}
