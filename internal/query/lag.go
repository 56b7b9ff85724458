package query

import (
	"context"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/identity"
)

// GetLag says how far this server's view is behind the log.
func (s *Service) GetLag(ctx context.Context, _ *v1.GetLagRequest) (*v1.GetLagResponse, error) {
	if _, err := identity.Require(ctx, directory.Platform|directory.Auditor); err != nil {
		return nil, err
	}
	return s.Lag(ctx)
}

// Lag is GetLag for the server's own use.
func (s *Service) Lag(ctx context.Context) (*v1.GetLagResponse, error) {
	head, err := s.Reader.Log.Head(ctx)
	if err != nil {
		return nil, err
	}
	reached := min(s.View.Position(), head)
	return &v1.GetLagResponse{LogSequence: head, ViewSequence: reached, CommitsBehind: head - reached}, nil
}
