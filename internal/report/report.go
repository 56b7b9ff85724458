// Package report answers the reads that cover many processes: statistics,
// rankings, agreement, progress, sheets, what-if and the audit of the whole log. It never writes.
package report

import (
	"cmp"
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/projection"
	"github.com/assize/assize/internal/repository"
)

// Service makes reports for the caller in each context.
type Service struct {
	Repository *repository.Repository
	View       *projection.View
	Identity   *identity.Service
	Now        func() time.Time

	// auditing is held by the one audit of the log that may run at a time.
	auditing     *semaphore.Weighted
	makeAuditing sync.Once
}

// survey authorizes a report, and begins to read the processes that its filter selects.
func (s *Service) survey(ctx context.Context, operation *access.Operation, filter *v1.ProcessFilter) (*projection.Survey, error) {
	caller, err := identity.Authorize(ctx, operation)
	if err != nil {
		return nil, err
	}
	return s.View.For(caller).Survey(ctx, filter)
}

// surveyOne is survey for a report on one protocol, whose plan it also returns.
func (s *Service) surveyOne(ctx context.Context, operation *access.Operation, filter *v1.ProcessFilter) (*projection.Survey, *aggregate.Plan, error) {
	if _, err := identity.Authorize(ctx, operation); err != nil {
		return nil, nil, err
	}
	if filter.GetProtocolId() == "" {
		return nil, nil, refusal.InvalidRequest.New("this report compares the values of one protocol; name it in filter.protocol_id")
	}
	plan, err := s.Repository.ListedPlan(ctx, filter.ProtocolId)
	if err != nil {
		return nil, nil, err
	}
	survey, err := s.survey(ctx, operation, filter)
	return survey, plan, err
}

// maxListedBytes bounds a report's longest list, so that a client with default limits can read the response.
const maxListedBytes = 3 << 20

// names looks up users' names, each once. A user without one has their id.
type names struct {
	identity *identity.Service
	known    map[string]string
}

func (s *Service) names() names { return names{s.Identity, map[string]string{}} }

// learn adds a user's name to those known. It does nothing for "".
func (n names) learn(ctx context.Context, userID string) error {
	if userID == "" || n.known[userID] != "" {
		return nil
	}
	name, err := n.identity.Name(ctx, userID)
	n.known[userID] = cmp.Or(name, userID)
	return err
}
