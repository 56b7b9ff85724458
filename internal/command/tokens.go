package command

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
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

// issue records a token. An admin may issue any. Others may issue their own
// review-only tokens and sign-in links, though not with a review-only token,
// which could then outlive its revocation.
func (s *Service) issue(ctx context.Context, issued *ev.TokenIssued, problems refusal.Problems) error {
	caller, err := identity.InPerson(ctx)
	if err != nil {
		return err
	}
	if issued.TokenId = identity.NewID(events.TokenID, s.now()); issued.ReviewOnly {
		issued.UserId = cmp.Or(issued.UserId, caller.UserID)
	}
	notAdmin := caller.Require(directory.Admin)
	if notAdmin != nil && (issued.UserId != caller.UserID || caller.ReviewOnly || !directory.SelfService(issued)) {
		return notAdmin
	}
	if err := problems.Refuse(refusal.InvalidRequest, "nothing was issued"); err != nil {
		return err
	}
	return change(ctx, s, s.reader.Directory, caller.Actor(), func(dir *directory.State) ([]*ev.Event, error) {
		if notAdmin != nil && dir.WorkingTokens(caller.UserID, s.now()) >= maxOwnTokens {
			return nil, refusal.TooManyTokens.New("you have %d working tokens, the most allowed; revoke one first", maxOwnTokens)
		}
		return dir.IssueToken(issued)
	})
}

// CreateToken issues a token, and returns its secret for the only time.
func (s *Service) CreateToken(ctx context.Context, request *v1.CreateTokenRequest) (*v1.CreateTokenResponse, error) {
	issued := &ev.TokenIssued{UserId: request.UserId, ReviewOnly: request.ReviewOnly}
	var problems refusal.Problems
	problems.Text("/label", request.Label, maxLabelLength)
	if request.ExpiresIn != nil {
		issued.ExpiresAt = timestamppb.New(s.now().Add(request.ExpiresIn.AsDuration()))
		if request.ExpiresIn.AsDuration() <= 0 {
			problems.Add("out_of_range", "/expires_in", "must be above zero; leave it out for a token that does not expire")
		}
	}
	if err := s.issue(ctx, issued, problems); err != nil {
		return nil, err
	}
	secret, err := s.identity.NewSecret(ctx, issued.TokenId, request.Label)
	if err := cmp.Or(err, s.undoIfErased(ctx, issued.UserId)); err != nil {
		return nil, err
	}
	info, err := s.queries.Token(ctx, issued.TokenId)
	return &v1.CreateTokenResponse{Token: secret, TokenInfo: info}, err
}

// CreateSignInLink returns a link that signs one browser in, once.
func (s *Service) CreateSignInLink(ctx context.Context, request *v1.CreateSignInLinkRequest) (*v1.CreateSignInLinkResponse, error) {
	life := defaultLinkLife
	var problems refusal.Problems
	if request.ExpiresIn != nil {
		if life = request.ExpiresIn.AsDuration(); life <= 0 || life > maxLinkLife {
			problems.Add("out_of_range", "/expires_in", "must be above zero and at most 30 days")
		}
	}
	until := s.now().Add(life)
	issued := &ev.TokenIssued{UserId: request.UserId, Browser: true, ExpiresAt: timestamppb.New(until.Add(identity.SessionLength))}
	if err := s.issue(ctx, issued, problems); err != nil {
		return nil, err
	}
	secret, err := s.identity.NewLink(ctx, issued.TokenId, until)
	return &v1.CreateSignInLinkResponse{Url: s.queries.PublicURL + "/reviews/sign-in/" + secret, ExpiresAt: timestamppb.New(until), TokenId: issued.TokenId}, err
}

// RevokeToken ends a token, for its user or an admin.
func (s *Service) RevokeToken(ctx context.Context, request *v1.RevokeTokenRequest) (*v1.RevokeTokenResponse, error) {
	caller, err := identity.InPerson(ctx)
	if err != nil {
		return nil, err
	}
	err = change(ctx, s, s.reader.Directory, caller.Actor(), func(dir *directory.State) ([]*ev.Event, error) {
		if token, err := dir.Token(request.TokenId); err == nil && !caller.Manages(token) {
			return nil, caller.Require(directory.Admin)
		}
		return dir.RevokeToken(request.TokenId)
	})
	if err != nil {
		return nil, err
	}
	info, err := s.queries.Token(ctx, request.TokenId)
	return &v1.RevokeTokenResponse{TokenInfo: info}, err
}
