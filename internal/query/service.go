// Package query answers single reads from the view and the log, with as much as
// the caller may see. It never writes, so a projector can serve all of it.
package query

import (
	"context"
	"time"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/material"
	"github.com/assize/assize/internal/projection"
	"github.com/assize/assize/internal/repository"
	"github.com/assize/assize/internal/signing"
)

// Service answers queries for the caller in each context.
type Service struct {
	Repository *repository.Repository
	View       *projection.View
	Identity   *identity.Service
	Signing    *signing.Service
	// Checkpoints signs the public log.
	Checkpoints *signing.Checkpoints
	Files       *material.Files
	Drafts      material.Drafts
	Now         func() time.Time
	// PublicURL is where people reach the engine, without a trailing slash.
	PublicURL string
}

// GetLag says how far this server's view is behind the log.
func (s *Service) GetLag(ctx context.Context, _ *v1.GetLagRequest) (*v1.GetLagResponse, error) {
	if _, err := identity.Authorize(ctx, access.GetLag); err != nil {
		return nil, err
	}
	return s.View.Lag(ctx)
}
