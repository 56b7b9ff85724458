package identity

import (
	"context"
	"errors"

	"google.golang.org/protobuf/types/known/timestamppb"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
)

// User returns a user with their details. The caller has checked who may see them.
func (s *Service) User(ctx context.Context, id string) (shown *v1.User, err error) {
	err = s.repository.Directory.Current(ctx, func(dir *directory.State) error {
		user, err := dir.User(id)
		if err == nil {
			shown = user.Show()
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return shown, s.AddProfiles(ctx, shown)
}

// AddProfiles fills in the names, addresses and external ids of users.
func (s *Service) AddProfiles(ctx context.Context, users ...*v1.User) error {
	for _, user := range users {
		if user.ErasedAt != nil {
			user.DisplayName = ErasedName
			continue
		}
		profile, err := s.Profile(ctx, user.Id)
		if err != nil {
			return err
		}
		profile.AddTo(user)
	}
	return nil
}

// AddTo fills in what the profile says of its user.
func (p Profile) AddTo(user *v1.User) {
	user.DisplayName, user.Email, user.ExternalId, user.HasProviderAccount = p.DisplayName, p.Email, p.ExternalID, p.Account != Account{}
}

// Token describes a token. The caller has checked who may see it.
func (s *Service) Token(ctx context.Context, id string) (shown *v1.TokenInfo, err error) {
	err = s.repository.Directory.Read(ctx, func(dir *directory.State) error {
		token, err := dir.Token(id)
		if err == nil {
			shown = token.Show()
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return shown, s.AddLabels(ctx, shown)
}

// AddLabels fills in the tokens' labels, and the expiry of sign-in links and sessions, which the
// log does not hold.
func (s *Service) AddLabels(ctx context.Context, tokens ...*v1.TokenInfo) error {
	for _, token := range tokens {
		if err := s.describe(ctx, token); err != nil {
			return err
		}
	}
	return nil
}

func (s *Service) describe(ctx context.Context, token *v1.TokenInfo) error {
	record, _, err := s.record(ctx, token.Id)
	if errors.Is(err, refusal.Unauthenticated) {
		return nil
	}
	if token.Label = record.Label; record.Use != "" {
		token.Label = map[string]string{linkUse: "sign-in link", sessionUse: SessionLabel}[record.Use]
		token.ExpiresAt = timestamppb.New(events.Earliest(record.Until, token.ExpiresAt.AsTime()))
	}
	return err
}

// CompleteBundle adds to a bundle what its process's log lacks: the reports
// under audit, and the names of the submitter and the organization where it
// shows their ids.
func (s *Service) CompleteBundle(ctx context.Context, process *aggregate.Process, bundle *v1.Bundle) (err error) {
	if err := s.repository.AddAudited(ctx, process, bundle); err != nil {
		return err
	}
	subject := bundle.Subject
	if subject.SubmitterUserId != "" {
		if subject.SubmitterName, err = s.Name(ctx, subject.SubmitterUserId); err != nil {
			return err
		}
	}
	if subject.OrganizationId == "" {
		return nil
	}
	return s.repository.Directory.Read(ctx, func(dir *directory.State) error {
		organization, err := dir.Group(ev.GroupKind_GROUP_KIND_ORGANIZATION, subject.OrganizationId)
		if err == nil {
			subject.OrganizationName = organization.Name
		}
		return err
	})
}
